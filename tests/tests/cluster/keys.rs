//! Keys are derived from meaning, and what happens when one is met again.

use crate::billing::*;
use futures::{StreamExt, stream};

#[tokio::test]
async fn a_repeat_gets_the_stored_result_and_another_submitter_learns_only_that_it_was_done() {
    let cluster = billing(&[AUTO]).await;
    let Cluster { api, world, .. } = &cluster;
    let task = cluster.play("billing", "twice", [pay("A", 42), pay("A", 42.0)]).await;
    assert_task(&task, "completed", &["succeeded", "deduplicated"]);
    assert_eq!(task.calls[0].key.as_ref(), Some(&world.bank().requests()[0].key));

    assert_task(&cluster.play("billing", "again", [pay("A", 42)]).await, "completed", &["deduplicated"]);
    let told = &world.told("again")[0];
    assert!(told.text.contains("not run again") && told.text.contains("send_payment-1") && !told.is_error, "{told:?}");

    world.script("desk's", [pay("A", 42)]);
    let task = api.as_token("desk").run("billing", "desk's").await;
    assert_task(&task, "completed", &["deduplicated"]);
    assert!(!format!("{task:?} {:?}", world.told("desk's")).contains("send_payment-1"));
    assert_eq!(world.bank().count(), 1);
}

#[tokio::test]
async fn integers_too_large_for_a_float_are_different_keys() {
    let cluster = billing(&[AUTO]).await;
    let payments = [1_u64 << 53, (1 << 53) + 1].map(|id| json!({"invoice_id": id, "amount": 1}));
    let task = cluster.play("billing", "pay", payments.clone().map(|each| call("send_payment", each))).await;
    assert_task(&task, "completed", &["succeeded"; 2]);
    assert_eq!(cluster.world.bank().effects(), payments);
}

#[tokio::test]
async fn the_same_email_twice_in_one_turn_is_one_request_one_email_and_two_results() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    let orders = [r#"{"to": "a", "body": "b"}"#, r#"{"body": "b", "to": "a"}"#];
    let id = cluster.play("billing", "mail", [calls(orders.map(|text| call("send_email", parsed(text))))]).await.id;
    api.approve(&id).await;
    assert_task(&api.ended(&id).await, "completed", &["succeeded", "deduplicated"]);
    assert_eq!((world.tool("send_email").count(), world.told("mail").len()), (1, 2));

    // With no `key`, another tree's email is another email.
    let id = api.submit("billing", "mail").await;
    assert_eq!(api.approve(&id).await.earlier, None);
    api.ended(&id).await;
    assert_eq!(world.tool("send_email").count(), 2);
}

#[tokio::test]
async fn an_unkeyed_repeat_after_another_write_goes_to_a_person() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    let id = cluster.play("billing", "mail", [mail("a"), mail("b"), mail("a")]).await.id;
    for is_repeat in [false, false, true] {
        assert_eq!(api.approve(&id).await.earlier.is_some(), is_repeat);
    }
    assert_task(&api.ended(&id).await, "completed", &["succeeded"; 3]);
    let sent = world.tool("send_email").requests();
    assert!(sent.len() == 3 && sent[0].key != sent[2].key, "{sent:#?}");
}

#[tokio::test]
async fn on_repeat_ask_puts_an_identical_repeat_to_a_person() {
    let cluster = billing(&[AUTO, "tools.send_payment.on_repeat = 'ask'"]).await;
    let task = cluster.play("billing", "pay", [pay("A", 1), pay("A", 1)]).await;
    assert_task(&task, "waiting", &["succeeded", "awaiting_approval"]);
    cluster.api.approve(&task.id).await;
    cluster.api.ended(&task.id).await;
    assert_eq!(cluster.world.bank().count(), 2);
}

#[tokio::test]
async fn after_other_arguments_a_failure_or_an_undo_a_person_decides_and_is_shown_both() {
    let cluster = billing(&[AUTO, UNDO]).await;
    let Cluster { api, world, .. } = &cluster;
    cluster.play("billing", "first paid", [pay("succeeded", 5)]).await;
    world.bank().next([Act::fail(422)]);
    cluster.play("billing", "first refused", [pay("failed", 5)]).await;
    world.tool("set_status").next([Act::fail(400)]);
    let partial = cluster.play("billing", "first undone", [pay("undone", 5), set("paid")]).await;
    api.order(&partial.id, "undo").await.ok::<Task>();
    api.task_when(&partial.id, "the undo", |task| task.status == "rolled_back").await;

    for (earlier, amount) in [("succeeded", 6), ("failed", 5), ("undone", 5)] {
        let task = cluster.play("billing", earlier, [pay(earlier, amount)]).await;
        assert_task(&task, "waiting", &["awaiting_approval"]);
        let approval = api.approve(&task.id).await;
        let shown = approval.earlier.unwrap();
        assert_eq!((shown.status.as_str(), parsed(&shown.arguments)), (earlier, invoice(earlier, 5)));
        assert_eq!(parsed(&approval.arguments), invoice(earlier, amount));
        assert_task(&api.ended(&task.id).await, "completed", &["succeeded"]);
    }
    let keys: std::collections::HashSet<_> = world.bank().requests().into_iter().map(|request| request.key).collect();
    assert_eq!((keys.len(), world.bank().count()), (6, 5));
}

#[tokio::test]
async fn a_call_waits_for_one_that_is_running_or_in_doubt() {
    let cluster = billing(&[AUTO]).await;
    let (Cluster { api, world, .. }, gate) = (&cluster, Gate::new());
    world.bank().next([Act::hang_up().with_effect().held_after(&gate)]);
    world.script("pay", [pay("A", 5)]);
    let first = api.submit("billing", "pay").await;
    gate.reached().await;
    let while_running = api.submit("billing", "pay").await;
    api.waiting_for(&while_running, "key").await;

    gate.open();
    let doubt = api.doubt(&first).await;
    let while_in_doubt = api.submit("billing", "pay").await;
    api.waiting_for(&while_in_doubt, "key").await;
    api.resolve(&doubt.id, json!({"happened": true})).await.ok::<Value>();
    for id in [while_running, while_in_doubt] {
        assert_task(&api.ended(&id).await, "completed", &["deduplicated"]);
    }
    assert_eq!(world.bank().requests().len(), 1);
}

#[tokio::test]
async fn two_approved_requests_for_one_key_make_one_payment() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    let first = cluster.play("billing", "pay", [pay("A", 5)]).await.id;
    let second = api.run("billing", "pay").await.id;
    // The first holds no key while it waits.
    api.approve(&second).await;
    assert_task(&api.ended(&second).await, "completed", &["succeeded"]);
    api.approve(&first).await;
    assert_task(&api.ended(&first).await, "completed", &["deduplicated"]);
    assert_eq!(world.bank().count(), 1);
}

#[tokio::test]
async fn a_key_lasts_as_long_and_reaches_as_far_as_its_settings_say() {
    let by_tree = "tools.send_email = { key = ['to'], key_scope = 'tree', auto_approve = {} }";
    let cluster = billing(&[AUTO, by_tree, "tools.send_payment.key_ttl = '200ms'"]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("go", [pay("A", 5), mail("a"), mail("a")]);
    assert_task(&api.run("billing", "go").await, "completed", &["succeeded", "succeeded", "deduplicated"]);
    world.bank().next([Act::hang_up()]);
    let unsettled = cluster.play("billing", "unsettled", [pay("B", 5)]).await.id;
    api.doubt(&unsettled).await;

    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_task(&api.run("billing", "go").await, "completed", &["succeeded", "succeeded", "deduplicated"]);
    api.waiting_for(&api.submit("billing", "unsettled").await, "key").await;
    assert_eq!((world.bank().requests().len(), world.tool("send_email").count()), (3, 2));
}

#[tokio::test]
async fn a_thousand_tasks_racing_on_one_key_make_one_payment() {
    let cluster = billing(&[AUTO]).await;
    let (Cluster { api, world, .. }, start) = (&cluster, Gate::new());
    world.script("pay", [pay("A", 5).held(&start)]);
    let ids: Vec<_> = stream::iter(0..1000).map(|_| api.submit("billing", "pay")).buffered(32).collect().await;
    start.reached_by(32).await;
    start.open();

    let tasks: Vec<_> = stream::iter(&ids).map(|id| api.ended(id)).buffered(8).collect().await;
    assert!(tasks.iter().all(|task| task.status == "completed"));
    let with = |status: &str| tasks.iter().filter(|task| task.calls[0].status == status).count();
    assert_eq!((world.bank().requests().len(), with("succeeded"), with("deduplicated")), (1, 1, 999));
}
