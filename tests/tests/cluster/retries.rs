//! Each risk class has its own rule for trying again, and an outage is not amplified.

use crate::billing::*;
use futures::future::join_all;

#[tokio::test]
async fn a_read_has_three_attempts_and_only_for_transient_failures() {
    let cluster = billing(&[]).await;
    let db = cluster.world.tool("search_db");

    db.next([Act::fail(503), Act::hang_up()]);
    assert_task(&cluster.play("billing", "flaky", [search("a")]).await, "completed", &["succeeded"]);
    assert_eq!(db.requests().len(), 3);

    db.next([Act::fail(500), Act::fail(500), Act::fail(500)]);
    let task = cluster.play("billing", "down", [search("a")]).await;
    assert_task(&task, "completed", &["failed"]);
    assert_eq!((db.requests().len(), task.calls[0].attempts.len()), (6, 3));
    assert!(cluster.world.told("down")[0].is_error);

    db.next([Act::fail(404)]);
    assert_task(&cluster.play("billing", "missing", [search("a")]).await, "completed", &["failed"]);
    assert_eq!(db.requests().len(), 7);
    assert_has(&cluster.world.told("missing")[0].text, "search_db says no");
}

#[tokio::test]
async fn an_idempotent_write_backs_off_honours_retry_after_and_keeps_its_key() {
    let cluster = billing(&["tools.set_status.backoff = '200ms'"]).await;
    let tool = cluster.world.tool("set_status");
    tool.next([Act::fail(503), Act::fail(429).retry_after(1)]);

    let task = cluster.play("billing", "set", [set("paid")]).await;
    assert_task(&task, "completed", &["succeeded"]);
    let [first, second, third] = &tool.requests()[..] else { panic!("{:#?}", tool.requests()) };
    assert!(second.at - first.at >= Duration::from_millis(90));
    assert!(third.at - second.at >= Duration::from_millis(990));
    assert_eq!([&first.key, &second.key, &third.key], [task.calls[0].key.as_ref().unwrap(); 3]);
}

#[tokio::test]
async fn setting_a_then_b_then_a_sends_all_three() {
    let cluster = billing(&[]).await;
    let task = cluster.play("billing", "set", [set("a"), set("b"), set("a")]).await;
    assert_task(&task, "completed", &["succeeded"; 3]);
    let requests = cluster.world.tool("set_status").requests();
    assert_eq!(requests.iter().map(|request| &request.arguments["status"]).collect::<Vec<_>>(), ["a", "b", "a"]);
    assert_ne!(requests[0].key, requests[2].key);
}

#[tokio::test]
async fn a_later_refusal_does_not_clear_an_unknown_idempotent_write() {
    let cluster = billing(&[]).await;
    cluster.world.tool("set_status").next([Act::hang_up().with_effect(), Act::fail(400)]);
    let task = cluster.play("billing", "set", [set("paid")]).await;
    assert_task(&task, "partial", &["failed"]);
    assert_eq!(call_codes(&task), ["outcome_unknown"]);
    assert_has(&cluster.world.told("set")[0].text, "unknown");
}

#[tokio::test]
async fn a_refused_payment_is_tried_once_and_told_to_the_model() {
    let cluster = billing(&[AUTO]).await;
    for (sent, status) in (1..).zip([400, 401, 403, 404, 422, 429]) {
        cluster.world.bank().next([Act::fail(status).retry_after(0)]);
        let input = format!("refused with {status}");
        let task = cluster.play("billing", &input, [pay(&input, 1)]).await;
        assert_task(&task, "failed", &["failed"]);
        assert_eq!((call_codes(&task), cluster.world.bank().requests().len()), (vec!["refused"], sent));
        assert!(cluster.world.told(&input)[0].is_error);
    }
}

#[tokio::test]
async fn a_long_wait_parks_the_task_and_frees_its_slot() {
    let cluster = deployment(&[]).subagents(1).each_subagent(Launch::new().args(&["--slots", "1"])).start().await;
    let Cluster { api, world, .. } = &cluster;
    world.tool("set_status").next([Act::fail(503).retry_after(3600)]);
    world.script("later", [set("paid")]);

    let id = api.submit("billing", "later").await;
    assert!(!api.waiting_for(&id, "backoff").await.needs_person);
    assert_task(&api.run("billing", "meanwhile").await, "completed", &[]);
    api.order(&id, "cancel").await.ok::<Task>();
    api.ended(&id).await;
    assert_eq!(world.tool("set_status").requests().len(), 1);
}

#[tokio::test]
async fn a_server_that_asks_for_a_week_has_said_no() {
    let cluster = billing(&[]).await;
    cluster.world.tool("set_status").next([Act::fail(429).retry_after(604_800)]);
    assert_task(&cluster.play("billing", "later", [set("paid")]).await, "failed", &["failed"]);
    assert_eq!(cluster.world.tool("set_status").requests().len(), 1);
}

#[tokio::test]
async fn a_parked_task_comes_back_for_its_next_attempt() {
    let cluster = billing(&[]).await;
    let tool = cluster.world.tool("set_status");
    tool.next([Act::fail(503).retry_after(6)]);
    assert_task(&cluster.play("billing", "later", [set("paid")]).await, "completed", &["succeeded"]);
    let requests = tool.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_millis(5990) && requests[0].key == requests[1].key);
}

#[tokio::test]
async fn the_retry_budget_keeps_an_outage_from_being_amplified() {
    let cluster = deployment(&["tools.search_db.attempts = 100"]).subagents(1).start().await;
    let db = cluster.world.tool("search_db");
    db.always(Act::fail(503));
    let task = cluster.play("billing", "look", [calls((0..50).map(|n| search(&n.to_string())))]).await;
    assert_task(&task, "completed", &["failed"; 50]);
    let sent = db.requests().len();
    assert!((51..500).contains(&sent), "{sent} of a possible 5000 requests");
}

#[tokio::test]
async fn a_tool_keeps_to_its_concurrency_and_rate() {
    let limits = ["tools.search_db.concurrency = 2", "tools.set_status.per_second = 10"];
    let cluster = deployment(&limits).subagents(1).start().await;
    let (Cluster { api, world, .. }, gate) = (&cluster, Gate::new());
    world.tool("search_db").always(Act::succeed().held_before(&gate));
    world.script("look", [calls((0..6).map(|n| search(&n.to_string())))]);
    let id = api.submit("billing", "look").await;
    gate.reached_by(2).await;

    let started = Instant::now();
    let task = cluster.play("billing", "set", [calls((0..6).map(|n| set(&n.to_string())))]).await;
    assert_task(&task, "completed", &["succeeded"; 6]);
    assert!(started.elapsed() >= Duration::from_millis(480));

    assert_eq!(gate.arrivals(), 2);
    gate.open();
    assert_task(&api.ended(&id).await, "completed", &["succeeded"; 6]);
}

#[tokio::test]
async fn a_model_keeps_to_its_concurrency_and_rate() {
    let cluster = deployment(&["models.scripted = { concurrency = 2, per_second = 10 }"]).subagents(1).start().await;
    let (Cluster { api, world, .. }, gate) = (&cluster, Gate::new());
    world.script("think", [say("thought").held(&gate)]);
    let ids = join_all((0..6).map(|_| api.submit("billing", "think"))).await;
    gate.reached_by(2).await;
    // Long enough for the rate alone to have let more through.
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_eq!(gate.arrivals(), 2);

    let opened = Instant::now();
    gate.open();
    join_all(ids.iter().map(|id| api.ended(id))).await;
    assert!(world.asked("think")[5].at - opened >= Duration::from_millis(280));
}
