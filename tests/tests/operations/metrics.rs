//! What the two services count and gauge.

use crate::{billing::*, support::*};
use std::collections::BTreeSet;

/// Leaves something in every metric. Its one subagent has two slots, and serves `billing` alone.
pub async fn busy_cluster(probes: &Port) -> Cluster {
    let subagent = probed(probes).args(&["--slots", "2", "--agents", "billing"]);
    let watched =
        deployment(&[AUTO, &format!("tokens.monitor = {{ secret = '{}', roles = 'monitor' }}", secret("monitor"))]);
    let cluster = watched.subagents(1).each_subagent(subagent).start().await;
    let Cluster { api, world, .. } = &cluster;
    world.tool("search_db").next([Act::fail(503)]);
    cluster.play("billing", "pays", [search("a"), pay("A", 5), pay("A", 5)]).await;
    api.approve(&cluster.play("billing", "mails", [mail("a")]).await.id).await;
    world.bank().next([Act::hang_up()]);
    cluster.play("billing", "doubts", [pay("B", 5)]).await;
    cluster.play("billing", "waits", [pay("C", 500)]).await;
    world.tool("set_status").next([Act::succeed(), Act::fail(422)]);
    cluster.play("billing", "stops halfway", [set("open"), set("paid")]).await;
    api.submit("lead", "queues").await;
    let gate = Gate::new();
    world.script("runs", [say("never").held(&gate)]);
    api.submit("billing", "runs").await;
    gate.reached().await;
    cluster
}

async fn shows(server: &Api, expected: &[(&str, u32)]) -> String {
    let is_right = |page: &String| expected.iter().all(|(series, value)| sample(page, series) == Some((*value).into()));
    until(&format!("{expected:#?}"), async || server.get("/metrics").await.text, is_right).await
}

#[tokio::test]
async fn the_metrics_say_what_happened_and_what_waits_and_each_is_documented() {
    let probes = Port::reserve();
    let cluster = busy_cluster(&probes).await;
    let counts = [
        (r#"non_idempotent_calls_total{tool="send_payment"}"#, 2),
        (r#"non_idempotent_calls_total{tool="send_email"}"#, 1),
        (r#"tool_calls_total{tool="send_payment",risk="non_idempotent",outcome="succeeded"}"#, 1),
        (r#"tool_calls_total{tool="set_status",risk="idempotent",outcome="failed"}"#, 1),
        (r#"tool_retries_total{tool="search_db"}"#, 1),
        (r#"tool_duration_seconds_count{tool="search_db"}"#, 2),
        (r#"duplicates_stopped_total{tool="send_payment"}"#, 1),
        (r#"tasks_total{agent="billing",status="completed"}"#, 2),
        (r#"tasks_total{agent="billing",status="partial"}"#, 1),
        ("subagent_slots", 2),
        ("subagent_slots_busy", 1),
    ];
    let counted = shows(&client(&probes), &counts).await;
    let turns = sample(&counted, r#"model_requests_total{model="scripted",outcome="succeeded"}"#).unwrap();
    assert_eq!(sample(&counted, r#"model_tokens_total{model="scripted",type="output"}"#), Some(turns * 5.0));
    assert_eq!(sample(&counted, r#"non_idempotent_calls_total{tool="set_status"}"#), None);

    let state = [
        ("approvals_waiting", 1),
        ("doubts_open", 1),
        ("tasks_needing_operator", 1),
        (r#"queued_tasks{agent="lead"}"#, 1),
        (r#"queued_tasks{agent="billing"}"#, 0),
        (r#"wait_duration_seconds_count{reason="approval"}"#, 1),
        ("subagents", 1),
        ("slots", 2),
        ("slots_busy", 1),
        ("store_up", 1),
    ];
    let gauged = shows(&cluster.api.as_token("monitor"), &state).await;
    for age in ["approval_age_seconds", "doubt_age_seconds", r#"queue_age_seconds{agent="lead"}"#] {
        assert!(sample(&gauged, age).is_some_and(|age| age > 0.0 && age < 600.0), "{age} in {gauged}");
    }
    cluster.api.as_token("shop").get("/metrics").await.refused(403);
    cluster.api.as_token("monitor").get("/v1/tasks").await.refused(403);

    let manual = text_of("docs/observability.md");
    for line in (counted + &gauged).lines().filter_map(|line| line.strip_prefix("# TYPE interlock_")) {
        let (name, kind) = line.split_once(' ').unwrap();
        assert_has(&manual, &format!("`{name}{}`", if kind == "counter" { "_total" } else { "" }));
    }
}

#[tokio::test]
async fn names_that_a_model_invents_share_one_label() {
    let probes = Port::reserve();
    let server = repository("tests/tests/edges/fixtures/unruly_server.py");
    let config = format!("agents.a.tools = ['s__*']\nmcp.s.command = ['python3', {server:?}]");
    let cluster = Cluster::builder(&config).subagents(1).each_subagent(probed(&probes)).start().await;
    // Half of them fit the whitelist's pattern.
    let invented = (0..50).flat_map(|n| [format!("made_up_{n}"), format!("s__made_up_{n}")]);
    let task = cluster.play("a", "invent", [calls(invented.map(|name| call(&name, json!({}))))]).await;
    assert_eq!(task.calls.len(), 100);

    let page = client(&probes).get("/metrics").await.text + &cluster.api.get("/metrics").await.text;
    let tools: BTreeSet<_> = page.split("tool=\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert_eq!(tools, ["(other)"].into());
}
