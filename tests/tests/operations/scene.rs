//! One traced tree that meets every hazard: a delegation, a retry, an approval, and kill -9 during the payment.

use crate::{billing::*, collector::Collector, support::stop};
use reqwest::Method;

pub const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

/// Submits the input `root` from within a caller's span, if there is one.
pub async fn submit_traced(api: &Api, agent: &str, traceparent: Option<&str>) -> String {
    let request = api.request(Method::POST, "/v1/tasks").json(&json!({"agent": agent, "input": "root"}));
    let request = traceparent.into_iter().fold(request, |request, value| request.header("traceparent", value));
    Answer::to(request).await.ok::<Task>().id
}

/// Every process has stopped when this returns.
pub async fn eventful_tree(collector: &Collector, traceparent: Option<&str>) -> (Cluster, Task) {
    let only = |agent| Launch::new().args(&["--agents", agent]);
    let traced = deployment(&[VERIFY]).env(ENDPOINT, &collector.url);
    let mut cluster = traced.subagents(1).each_subagent(only("lead")).start().await;
    let victim = cluster.add_subagent(only("billing")).await;
    let (api, world, gate) = (cluster.api.clone(), &cluster.world, Gate::new());
    world.script("root", [delegate("billing", "child")]);
    world.script("child", [search("A"), pay("A", 500), pay("A", 500)]);
    world.tool("search_db").next([Act::fail(503)]);
    world.bank().next([Act::succeed().held_after(&gate)]);

    let id = submit_traced(&api, "lead", traceparent).await;
    api.waiting_for(&id, "children").await;
    api.waiting_for(&api.approval(&id).await.task_id, "approval").await;
    api.approve(&id).await;
    gate.reached().await;
    // A killed process takes its unsent spans with it.
    collector.named("execute_tool search_db", 2).await;
    collector.named("chat scripted", 3).await;
    cluster.subagents[victim].kill();
    cluster.add_subagent(only("billing")).await;

    let task = api.ended(&id).await;
    assert_task(&task.children[0], "completed", &["succeeded", "succeeded", "deduplicated"]);
    assert_eq!(cluster.world.bank().count(), 1);
    stop(&mut cluster).await;
    (cluster, task)
}
