//! A non-idempotent call whose outcome is unknown is neither retried nor called a failure.

use crate::billing::*;

#[tokio::test]
async fn every_unknown_outcome_is_a_doubt_that_the_model_never_hears_of() {
    let cluster = billing(&[AUTO, SHORT_TIMEOUT]).await;
    let Cluster { api, world, .. } = &cluster;
    let timeout = Act::succeed().held_after(&Gate::new());
    let acts = [Act::hang_up(), Act::fail(500), Act::fail(503).retry_after(0), Act::fail(409), Act::fail(307), timeout];
    for (n, act) in acts.into_iter().enumerate() {
        let input = n.to_string();
        world.bank().next([act]);
        let task = cluster.play("billing", &input, [pay(&input, 5)]).await;
        assert_task(&task, "waiting", &["in_doubt"]);
        let doubt = api.doubt(&task.id).await;
        assert_eq!((doubt.tool.as_str(), parsed(&doubt.arguments)), ("send_payment", invoice(&input, 5)));
        assert_eq!(doubt.key, world.bank().requests()[n].key);
    }
    assert_eq!(world.bank().requests().len(), 6);
    assert!((0..6).all(|n| world.asked(&n.to_string()).len() == 1));
}

#[tokio::test]
async fn a_person_says_that_it_happened_and_gives_the_result() {
    let cluster = billing(&[AUTO]).await;
    let Cluster { api, world, .. } = &cluster;
    world.bank().next([Act::fail(502).with_effect()]);
    let id = cluster.play("billing", "pay", [pay("A", 5), pay("A", 5)]).await.id;
    let doubt = api.doubt(&id).await.id;

    assert_has(&api.resolve(&doubt, json!({})).await.refused(400), "happened");
    api.resolve(&doubt, json!({"happened": false})).await.refused(409);
    api.resolve(&doubt, json!({"happened": true, "result": {"id": "from the statement"}})).await.ok::<Value>();
    assert_task(&api.wait(&id).await, "completed", &["succeeded", "deduplicated"]);
    api.resolve(&doubt, json!({"happened": true})).await.refused(409);
    assert!(world.told("pay").iter().all(|result| result.text.contains("from the statement") && !result.is_error));
    assert_eq!((world.bank().count(), api.doubts(&id).await.len()), (1, 0));
}

#[tokio::test]
async fn after_it_did_not_happen_only_a_person_orders_another_attempt() {
    let cluster = billing(&[AUTO, SHORT_LEASE, SHORT_TIMEOUT]).await;
    let Cluster { api, world, .. } = &cluster;
    world.bank().next([Act::hang_up()]);
    let submitted = Instant::now();
    let id = cluster.play("billing", "pay", [pay("A", 5), pay("A", 5)]).await.id;
    api.deny(&api.doubt(&id).await.id).await;
    assert!(submitted.elapsed() >= Duration::from_secs(2));

    assert!(api.approve(&id).await.earlier.is_some());
    let task = api.ended(&id).await;
    assert_task(&task, "completed", &["failed", "succeeded"]);
    assert_eq!((call_codes(&task), world.bank().count()), (vec!["did_not_happen", ""], 1));
    assert_ne!(world.bank().requests()[0].key, world.bank().requests()[1].key);
}

#[tokio::test]
async fn a_probe_that_finds_the_effect_settles_the_doubt_with_no_person() {
    let cluster = billing(&[AUTO, VERIFY]).await;
    let Cluster { api, world, .. } = &cluster;
    world.bank().next([Act::hang_up().with_effect()]);
    let task = cluster.play("billing", "pay", [pay("A", 5)]).await;
    assert_task(&task, "completed", &["succeeded"]);
    assert_has(&world.told("pay")[0].text, "send_payment-1");
    assert_eq!(world.tool("find_payment").effects(), [json!({"key": world.bank().requests()[0].key})]);
    assert_eq!((world.bank().count(), times_audited(api, &task.id, "doubt_raised").await), (1, 0));
}

#[tokio::test]
async fn a_probe_that_finds_nothing_is_no_proof() {
    let cluster = billing(&[AUTO, VERIFY, "tools.send_payment.timeout = '500ms'"]).await;
    let (Cluster { api, world, .. }, slow) = (&cluster, Gate::new());
    world.bank().next([Act::succeed().held_before(&slow)]);
    let task = cluster.play("billing", "pay", [pay("A", 5)]).await;
    assert_task(&task, "waiting", &["in_doubt"]);
    assert_has(&api.doubt(&task.id).await.probe.unwrap(), "found nothing");

    slow.open();
    assert_task(&api.ended(&task.id).await, "completed", &["succeeded"]);
    assert_eq!(world.bank().requests().len(), 1);
}

#[tokio::test]
async fn the_holders_late_result_settles_the_doubt() {
    let mut cluster = deployment(&[AUTO, SHORT_LEASE, "tools.send_payment.timeout = '5m'"]).subagents(1).start().await;
    let answer = Gate::new();
    cluster.world.bank().next([Act::succeed().held_after(&answer)]);
    cluster.world.script("pay", [pay("A", 5)]);
    let id = cluster.api.submit("billing", "pay").await;
    answer.reached().await;
    cluster.subagents[0].pause();
    answer.open();
    cluster.add_subagent(Launch::new()).await;
    cluster.api.doubt(&id).await;

    cluster.subagents[0].resume();
    assert_task(&cluster.api.ended(&id).await, "completed", &["succeeded"]);
    assert_has(&cluster.world.told("pay")[0].text, "send_payment-1");
    assert_eq!(cluster.world.bank().count(), 1);
}

#[tokio::test]
async fn a_late_result_that_contradicts_a_person_is_recorded_and_keeps_the_key() {
    let mut cluster = deployment(&[AUTO, SHORT_LEASE, SHORT_TIMEOUT]).subagents(0).start().await;
    let store = cluster.store_proxy().await;
    cluster.add_subagent(Launch::new().store(&store)).await;
    store.stall_before("send_payment-1");
    cluster.world.script("pay", [pay("A", 5)]);
    let id = cluster.api.submit("billing", "pay").await;
    store.stalled().await;
    cluster.add_subagent(Launch::new()).await;
    let Cluster { api, world, .. } = &cluster;
    api.deny(&api.doubt(&id).await.id).await;
    api.ended(&id).await;

    store.heal();
    audited(api, &id, "doubt_contradicted").await;
    assert_task(&api.run("billing", "pay").await, "completed", &["deduplicated"]);
    assert_eq!(world.bank().count(), 1);
}

#[tokio::test]
async fn a_probe_is_given_the_bound_values_of_a_narrowed_task() {
    let bound =
        "tools.send_payment.bind.account = 'context.account' \n tools.find_payment.bind.account = 'context.account'";
    let cluster = billing(&[AUTO, VERIFY, bound]).await;
    let Cluster { api, world, .. } = &cluster;
    world.bank().next([Act::hang_up().with_effect()]);
    world.script("pay", [pay("A", 5)]);
    let submission =
        json!({"agent": "billing", "input": "pay", "tools": ["send_payment"], "context": {"account": "x"}});
    assert_task(&api.run_with(submission).await, "completed", &["succeeded"]);
    assert_eq!(world.tool("find_payment").effects()[0]["account"], "x");
}
