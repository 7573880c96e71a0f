//! What approvers and operators do.

use crate::project::{Project, text};
use interlock_tests::{Act, Value, call, json};

#[tokio::test]
async fn an_edit_runs_in_place_of_what_the_model_asked() {
    let (project, world, _dev) = Project::billing().await;
    world.script("pay", [call("send_payment", json!({"to": "007", "amount": 500}))]);
    let task = project.task("pay", 14).await;
    let id = project.only("approvals").await;
    project.run(&["approvals", "approve", &id, "--set", "amont=50"]).await.exits(2).says(&["no argument `amont`"]);
    project.run(&["approvals", "approve", &id, "--set", "amount=50", "--set", "to=8"]).await.exits(0);
    project.run(&["tasks", "watch", &task, "--wait"]).await.exits(0);
    assert_eq!(world.bank().effects(), [json!({"to": "8", "amount": 50})]);
    project.run(&["approvals", "reject", &id]).await.exits(1);
}

#[tokio::test]
async fn a_doubt_is_listed_and_resolved() {
    let (project, world, _dev) = Project::billing().await;
    world.script("pay", [call("send_payment", json!({"amount": 5}))]);
    world.bank().always(Act::hang_up().with_effect());
    let task = project.task("pay", 14).await;
    project.json(&["approvals", "approve", &project.only("approvals").await]).await;
    project.run(&["tasks", "watch", &task]).await.exits(14).says(&["in_doubt", "interlock doubts resolve"]);
    project.run(&["doubts"]).await.exits(0).says(&["may or may not have happened", "amount"]);
    let id = project.only("doubts").await;
    project.run(&["doubts", "resolve", &id, "--happened", "--result", r#"{"receipt":7}"#]).await.exits(0);
    let task = project.json(&["tasks", "watch", &task, "--wait"]).await;
    assert_eq!((text(&task["calls"][0]["status"]), world.bank().count()), ("succeeded".into(), 1));
}

#[tokio::test]
async fn a_partial_task_is_accepted_undone_or_retried() {
    let (project, world, _dev) = Project::billing().await;
    world.script("half", [call("update", json!({})), call("notify", json!({}))]);
    world.tool("notify").always(Act::fail(400));
    let ids = [project.task("half", 11).await, project.task("half", 11).await, project.task("half", 11).await];

    let page = project.json(&["tasks", "list", "--status", "Attention", "--limit", "2"]).await;
    let rest = project.json(&["tasks", "list", "--status", "attention", "--cursor", &text(&page["next"])]).await;
    assert_eq!([&page, &rest].map(|page| page["items"].as_array().unwrap().len()), [2, 1]);

    assert!(project.json(&["tasks", "accept", &ids[0]]).await["settled"].is_string());
    project.json(&["tasks", "undo", &ids[1]]).await;
    project.run(&["tasks", "watch", &ids[1], "--wait"]).await.exits(13);
    assert_eq!(world.tool("revert").count(), 1);
    assert_ne!(text(&project.json(&["tasks", "retry", &ids[2]]).await["id"]), ids[2]);
}

#[tokio::test]
async fn the_audit_log_is_filtered_and_followed() {
    let (project, world, _dev) = Project::billing().await;
    world.script("go", [call("search", json!({})), call("update", json!({}))]);
    let mut follower = project.spawn(&["audit", "--follow"]);
    let [first, second] = [project.task("go", 0).await, project.task("go", 0).await];
    follower.logged(&format!("{second}  task_completed")).await;

    let entries = async |filters: &[&str]| -> Vec<Value> {
        let lines = project.run(&[&["audit", "--json"], filters].concat()).await.exits(0).out;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let updates = entries(&["--task", &first, "--tool", "update"]).await;
    assert!(!updates.is_empty() && updates.iter().all(|it| it["task_id"] == first && it["tool"] == "update"));
    let by_key = entries(&["--key", &text(&updates[0]["key"])]).await;
    assert!(by_key.contains(&updates[0]) && by_key.iter().all(|it| it["key"] == updates[0]["key"]));
    let all = entries(&["--since", "1h"]).await;
    assert_eq!(follower.log().lines().count(), all.len());
    assert_eq!(entries(&["--newest-first", "--limit", "1"]).await, all[all.len() - 1..]);
    assert!(entries(&["--until", "2020-01-01"]).await.is_empty());
}
