//! Rules that are expensive to evaluate, and tools that never finish their answer.

use crate::{
    server::{STREAM, Server, Step, answer, chunk, write},
    support::{Tools, assert_has},
};
use interlock_tests::*;

const CUBIC: &str = "args.n.all(a, args.n.all(b, args.n.all(c, a + b + c >= 0)))";

#[tokio::test]
async fn a_rule_that_runs_out_of_time_lets_nothing_through() {
    let config = format!(
        r#"
        agents.desk.tools = ["search", "send_payment"]
        tools.search = {{ risk = "read_only", allow = "{CUBIC}" }}
        tools.send_payment = {{ key = ["id"], auto_approve.when = "{CUBIC}", summary = "string({CUBIC})" }}
        "#
    );
    let cluster = Cluster::builder(&config).subagents(1).start().await;
    let arguments = json!({"id": 1, "n": vec![1; 5000]});
    let task = cluster.play("desk", "go", ["search", "send_payment"].map(|tool| call(tool, arguments.clone()))).await;
    assert_task(&task, "waiting", &["denied", "awaiting_approval"]);
    assert_has(&cluster.world.told("go")[0].text, "took more than");
    let asked = cluster.api.approval(&task.id).await;
    assert_has(&asked.reason, "took more than");
    assert!(asked.summary.starts_with("send_payment"), "{}", asked.summary);
    assert_eq!((cluster.world.tool("search").count(), cluster.world.bank().count()), (0, 0));
}

#[tokio::test]
async fn a_turn_full_of_costly_rules_holds_up_no_other_task_on_a_subagent_with_one_core() {
    let config =
        format!("agents.desk.tools = ['search'] \n tools.search = {{ risk = 'read_only', allow = '{CUBIC}' }}");
    let one_core = Launch::new().env("TOKIO_WORKER_THREADS", "1");
    let cluster = Cluster::builder(&config).subagents(1).each_subagent(one_core).start().await;
    let Cluster { api, world, .. } = &cluster;
    // Half a minute of work.
    world.script("costly", [calls((0..128).map(|n| call("search", json!({"n": vec![n; 300]}))))]);
    let costly = api.submit("desk", "costly").await;
    eventually("its turn", async || !world.asked("costly").is_empty()).await;

    let cheap = cluster.play("desk", "cheap", (0..3).map(|n| call("search", json!({"n": [n]})))).await;
    assert_task(&cheap, "completed", &["succeeded"; 3]);
    assert_eq!((api.task(&costly).await.status.as_str(), world.asked("costly").len()), ("running", 1));
}

/// Comparing each pair of items would take billions of steps.
#[tokio::test]
async fn unique_items_are_checked_in_a_long_list() {
    let config = r#"
        agents.desk.tools = ["search"]
        tools.search = { risk = "read_only", schema = { type = "object", properties.n.uniqueItems = true } }
    "#;
    let cluster = Cluster::builder(config).subagents(1).start().await;
    let list = Vec::from_iter((0..80_000).chain([79_999]));
    assert_task(&cluster.play("desk", "go", [call("search", json!({"n": list}))]).await, "completed", &["denied"]);
    assert_has(&cluster.world.told("go")[0].text, "at /n: ");
}

#[tokio::test]
async fn a_command_that_drips_for_ever_is_ended() {
    let tools = Tools::one("command = ['sh', '-c', 'while printf .; do echo . > began; sleep 0.02; done']");
    tools.time_out("t", "unknown for now", || tools.folder.path().join("began").exists()).await;
}

#[tokio::test]
async fn an_mcp_server_that_reports_progress_or_drips_for_ever_is_given_up_on() {
    let progress =
        json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": 1, "progress": 1}});
    for drop in [format!("data: {progress}\n\n"), ": alive\n\n".into(), "data: x".into()] {
        let server = Server::start(move |seen| {
            let request = if seen.method == "POST" { seen.json() } else { json!({}) };
            let result = |result: Value| answer(200, json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
            let info = json!({"name": "r", "version": "1"});
            match request["method"].as_str().unwrap_or_default() {
                "initialize" => {
                    result(json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info}))
                }
                "notifications/initialized" | "notifications/cancelled" => answer(202, ""),
                "tools/list" => result(json!({"tools": [{"name": "pay"}]})),
                "tools/call" => vec![write(STREAM), Step::Drip(chunk(drop.as_bytes()))],
                _ => answer(400, ""),
            }
        });
        let server = server.await;
        let tools = Tools::new(&format!("mcp.r.url = '{}/mcp'", server.url));
        let was_called = || server.seen().iter().any(|seen| seen.body.contains("tools/call"));
        tools.time_out("r__pay", "unknown for now", was_called).await;
    }
}

#[tokio::test]
async fn a_payment_whose_head_drips_is_in_doubt_and_one_whose_body_drips_is_done() {
    let server = Server::start(|seen| match seen.json()["id"].as_str() {
        Some("head") => vec![write("HTTP/1.1 200 OK\r\nx-note: "), Step::Drip(b"x".into())],
        _ => vec![write(STREAM), Step::Drip(chunk(b"."))],
    });
    let server = server.await;
    let config = "agents.desk.tools = ['pay'] \n [tools.pay] \n key = ['id'] \n auto_approve = {} \n timeout = '3s'";
    let cluster = Cluster::builder(&format!("{config} \n http.url = '{}'", server.url)).subagents(1).start().await;
    let pay = |id: &'static str| cluster.play("desk", id, [call("pay", json!({"id": id}))]);
    let (head, body) = tokio::join!(pay("head"), pay("body"));
    assert_task(&head, "waiting", &["in_doubt"]);
    assert_task(&body, "completed", &["succeeded"]);
    assert_eq!(server.seen().len(), 2);
    eventually("both connections to be closed", async || server.closed() == 2).await;
}
