//! Which subagent runs a task, and when.

use crate::billing::*;
use futures::future::join_all;

#[tokio::test]
async fn a_task_that_no_subagent_can_serve_says_so_until_one_can() {
    let only = |agent| Launch::new().args(&["--agents", agent]);
    let mut cluster = deployment(&[]).subagents(1).each_subagent(only("lead")).start().await;
    let api = cluster.api.clone();
    let id = api.submit("billing", "go").await;
    assert_task(&api.run("lead", "served").await, "completed", &[]);
    assert_eq!(api.waiting_for(&id, "no_subagent").await.status, "queued");
    assert_eq!(api.subagents().await[0].agents, ["lead"]);

    cluster.add_subagent(only("billing")).await;
    assert_task(&api.ended(&id).await, "completed", &[]);
}

#[tokio::test]
async fn subagents_fill_their_slots_and_no_more() {
    let cluster = deployment(&[]).each_subagent(Launch::new().args(&["--slots", "2"])).start().await;
    let (Cluster { api, world, .. }, gate) = (&cluster, Gate::new());
    world.script("think", [say("thought").held(&gate)]);
    let ids = join_all((0..7).map(|_| api.submit("billing", "think"))).await;
    gate.reached_by(4).await;
    assert_eq!(api.list::<Task>("/v1/tasks?status=queued").await.len(), 3);
    assert_eq!(api.subagents().await.iter().map(|each| (each.slots, each.running)).collect::<Vec<_>>(), [(2, 2); 2]);
    gate.open();
    join_all(ids.iter().map(|id| api.ended(id))).await;
    assert_eq!(gate.arrivals(), 7);
}

#[tokio::test]
async fn one_submitters_flood_fills_only_its_own_queue_and_starves_nobody() {
    let mut cluster = deployment(&["limits.queued_tasks = 40"]).subagents(0).start().await;
    let (shop, desk) = (cluster.api.as_token("shop"), cluster.api.as_token("desk"));
    let mut flood = Vec::new();
    for _ in 0..40 {
        flood.push(shop.submit("billing", "flood").await);
    }
    let full = shop.post("/v1/tasks", json!({"agent": "billing", "input": "flood"})).await;
    assert_has(&full.refused(429), "queued_tasks");
    let request =
        interlock_proto::SubmitTaskRequest { agent: "billing".into(), input: "x".into(), ..Default::default() };
    assert_eq!(shop.grpc().await.submit_task(request).await.unwrap_err().code(), tonic::Code::ResourceExhausted);
    let id = desk.submit("billing", "one").await;

    cluster.add_subagent(Launch::new().args(&["--slots", "1"])).await;
    desk.ended(&id).await;
    let served = cluster.world.asked("one")[0].at;
    let ahead = cluster.world.asked("flood").iter().filter(|request| request.at < served).count();
    assert!(ahead <= 2, "{ahead} went first");
    shop.ended(&flood[39]).await;
    assert_task(&shop.run("billing", "room again").await, "completed", &[]);
}

#[tokio::test]
async fn a_task_submitted_to_one_orchestrator_runs_on_anothers_subagent() {
    let mut cluster = billing(&[]).await;
    let other = cluster.add_orchestrator(Launch::new()).await;
    cluster.world.script("go", [set("paid")]);
    assert_task(&cluster.orchestrators[other].api.run("billing", "go").await, "completed", &["succeeded"]);
}
