//! Orchestrators and Redis go away and come back, and everything resumes by itself.

use crate::billing::*;

#[tokio::test]
async fn an_orchestrators_restart_does_not_disturb_a_running_task() {
    let mut cluster = billing(&[AUTO]).await;
    let gate = Gate::new();
    cluster.world.bank().next([Act::succeed().held_after(&gate)]);
    cluster.world.script("pay", [pay("A", 5)]);
    let id = cluster.api.submit("billing", "pay").await;
    gate.reached().await;
    cluster.orchestrators[0].restart().await;

    let Cluster { api, world, .. } = &cluster;
    assert_task(&api.run("billing", "another").await, "completed", &[]);
    gate.open();
    assert_task(&api.wait(&id).await, "completed", &["succeeded"]);
    assert_eq!((world.bank().count(), times_audited(api, &id, "task_reassigned").await), (1, 0));
}

#[tokio::test]
async fn an_approval_outlives_every_process_and_is_granted_on_another_orchestrator() {
    let mut cluster = billing(&[]).await;
    let id = cluster.play("billing", "pay", [pay("A", 5)]).await.id;
    cluster.subagents.iter_mut().for_each(|subagent| subagent.kill());
    cluster.orchestrators[0].kill();
    cluster.redis().restart().await;

    let other = cluster.add_orchestrator(Launch::new()).await;
    cluster.orchestrators[0].restart().await;
    for subagent in &mut cluster.subagents {
        subagent.restart().await;
    }
    cluster.orchestrators[other].api.approve(&id).await;
    assert_task(&cluster.orchestrators[other].api.ended(&id).await, "completed", &["succeeded"]);
    assert_eq!((cluster.world.bank().count(), cluster.world.asked("pay").len()), (1, 2));
}

#[tokio::test]
async fn an_acknowledged_task_survives_a_crash_of_its_orchestrator_and_redis() {
    let mut cluster = deployment(&[]).subagents(0).start().await;
    let id = cluster.api.submit("billing", "go").await;
    cluster.orchestrators[0].kill();
    cluster.redis().restart().await;
    cluster.orchestrators[0].restart().await;
    cluster.add_subagent(Launch::new()).await;
    assert_task(&cluster.api.ended(&id).await, "completed", &[]);
}

#[tokio::test]
async fn servers_that_start_while_redis_is_down_wait_for_it() {
    let mut cluster = deployment(&[]).subagents(1).start().await;
    cluster.redis().kill();
    for server in [&mut *cluster.orchestrators[0], &mut *cluster.subagents[0]] {
        server.respawn();
        server.logged("waiting for the store").await;
    }
    cluster.redis().restart().await;
    cluster.subagents[0].logged("connected to").await;
    assert_task(&cluster.api.run("billing", "go").await, "completed", &[]);
}

#[tokio::test]
async fn work_sent_into_a_silent_partition_moves_to_another_subagent() {
    let mut cluster = deployment(&[AUTO, SHORT_LEASE]).subagents(0).start().await;
    let link = Proxy::start(&cluster.orchestrators[0].address).await;
    cluster.add_subagent(Launch::new().orchestrator(link.address())).await;
    link.stall();
    cluster.world.script("pay", [pay("A", 5)]);
    let id = cluster.api.submit("billing", "pay").await;
    let heir = cluster.add_subagent(Launch::new()).await;
    assert_task(&cluster.api.ended(&id).await, "completed", &["succeeded"]);

    link.heal();
    cluster.subagents[heir].kill();
    assert_task(&cluster.api.run("billing", "back in service").await, "completed", &[]);
    assert_eq!(cluster.world.bank().requests().len(), 1);
}

#[tokio::test]
async fn a_cut_between_subagent_and_orchestrator_pays_once_and_needs_no_person() {
    let mut cluster = deployment(&[AUTO]).subagents(0).start().await;
    let (link, gate) = (Proxy::start(&cluster.orchestrators[0].address).await, Gate::new());
    cluster.add_subagent(Launch::new().orchestrator(link.address())).await;
    cluster.world.bank().next([Act::succeed().held_after(&gate)]);
    cluster.world.script("pay", [pay("A", 5)]);
    let id = cluster.api.submit("billing", "pay").await;
    gate.reached().await;
    link.cut();
    cluster.add_subagent(Launch::new()).await;
    gate.open();
    assert_task(&cluster.api.ended(&id).await, "completed", &["succeeded"]);
    assert_eq!(cluster.world.bank().requests().len(), 1);
}

#[tokio::test]
async fn a_subagent_that_is_told_to_stop_finishes_its_payment_and_hands_over() {
    let mut cluster = deployment(&[AUTO]).subagents(1).start().await;
    let gate = Gate::new();
    cluster.world.bank().next([Act::succeed().held_after(&gate)]);
    cluster.world.script("pay", [pay("A", 5), pay("B", 5)]);
    let id = cluster.api.submit("billing", "pay").await;
    gate.reached().await;
    cluster.subagents[0].terminate();
    cluster.add_subagent(Launch::new()).await;
    gate.open();
    assert!(cluster.subagents[0].exited().await.success());
    assert_task(&cluster.api.ended(&id).await, "completed", &["succeeded"; 2]);
    assert_eq!((cluster.world.bank().count(), times_audited(&cluster.api, &id, "doubt_opened").await), (2, 0));
}

/// The model asks for two writes just after Redis has broken.
async fn no_write_runs_until_redis_is_back(
    r#break: impl AsyncFnOnce(&mut redis::Redis),
    mend: impl AsyncFnOnce(&mut redis::Redis),
) {
    let mut cluster = billing(&[AUTO]).await;
    let (api, gate) = (cluster.api.clone(), Gate::new());
    let (bank, status) = (cluster.world.bank(), cluster.world.tool("set_status"));
    cluster.world.script("pay", [calls([pay("A", 5), set("paid")]).held(&gate)]);
    cluster.world.script("set", [set("open").held(&gate)]);
    let ids = [api.submit("billing", "pay").await, api.submit("billing", "set").await];
    gate.reached_by(2).await;

    r#break(cluster.redis()).await;
    gate.open();
    let submission = json!({"agent": "billing", "input": "meanwhile"});
    let answer = api.post("/v1/tasks", submission.clone()).await;
    answer.refused(503);
    assert!(answer.headers.contains_key("retry-after"));
    // Time for a write to run that should not.
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_eq!((bank.requests().len(), status.requests().len()), (0, 0));

    mend(cluster.redis()).await;
    until("a submission", async || api.post("/v1/tasks", submission.clone()).await, |answer| answer.status == 200)
        .await;
    assert_task(&api.ended(&ids[0]).await, "completed", &["succeeded"; 2]);
    assert_task(&api.ended(&ids[1]).await, "completed", &["succeeded"]);
    assert_eq!((bank.count(), status.count()), (1, 2));
}

#[tokio::test]
async fn redis_is_down() {
    no_write_runs_until_redis_is_back(async |redis| redis.kill(), async |redis| redis.restart().await).await;
}

#[tokio::test]
async fn redis_is_full() {
    no_write_runs_until_redis_is_back(
        async |redis| redis.command(&["CONFIG", "SET", "maxmemory", "1"]).await,
        async |redis| redis.command(&["CONFIG", "SET", "maxmemory", "0"]).await,
    )
    .await;
}

#[tokio::test]
async fn redis_is_read_only() {
    let nobody = redis::Port::reserve();
    no_write_runs_until_redis_is_back(
        async |redis| redis.command(&["REPLICAOF", "127.0.0.1", &nobody.number().to_string()]).await,
        async |redis| redis.command(&["REPLICAOF", "NO", "ONE"]).await,
    )
    .await;
}

#[tokio::test]
async fn a_payment_in_flight_through_an_outage_longer_than_the_lease_is_recorded() {
    let mut cluster = billing(&[AUTO, SHORT_LEASE]).await;
    let (api, gate) = (cluster.api.clone(), Gate::new());
    cluster.world.bank().next([Act::succeed().held_after(&gate)]);
    cluster.world.script("pay", [pay("A", 5)]);
    let id = api.submit("billing", "pay").await;
    gate.reached().await;
    cluster.redis().kill();
    gate.open();
    until("not to be ready", async || api.get("/readyz").await, |answer| answer.status == 503).await;
    assert_eq!(api.get("/healthz").await.status, 200);
    tokio::time::sleep(Duration::from_millis(2500)).await;

    cluster.redis().restart().await;
    until("to be ready", async || api.get("/readyz").await, |answer| answer.status == 200).await;
    assert_task(&api.ended(&id).await, "completed", &["succeeded"]);
    assert_eq!(cluster.world.bank().requests().len(), 1);
}
