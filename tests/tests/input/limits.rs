//! The default limits, at their very edge and far past it. The cluster's tests take them one step past it.

use crate::{
    server::{STREAM, Server, Step, answer_with, chunk, write},
    support::{Tools, assert_has, done, failed},
    wire::{begin, head, problem},
};
use interlock_proto::{Call, ERROR_CODE_KEY, SubmitTaskRequest, Task};
use interlock_tests::*;
use reqwest::Method;
use tokio::io::AsyncWriteExt;

const MIB: usize = 1 << 20;
const CONFIG: &str = r#"
    agents.desk.tools = ["search", "send_payment"]
    tools.search.risk = "read_only"
    tools.send_payment = {}
"#;

async fn start(more: &str) -> Cluster {
    Cluster::builder(CONFIG).config(more).subagents(1).start().await
}

/// An object whose JSON has exactly this many bytes.
fn of_size(bytes: usize) -> Value {
    json!({"a": "x".repeat(bytes - r#"{"a":""}"#.len())})
}

fn of_depth(levels: usize) -> String {
    format!("{{\"a\":{}{}}}", "[".repeat(levels - 1), "]".repeat(levels - 1))
}

async fn post(api: &Api, path: &str, body: String) -> Answer {
    Answer::to(api.request(Method::POST, path).body(body)).await
}

#[tokio::test]
async fn a_request_of_4_mib_reaches_the_model_whole() {
    let cluster = start("").await;
    let body = |input: &str| json!({"agent": "desk", "input": input});
    let input = "x".repeat(4 * MIB - body("").to_string().len());
    assert_eq!(cluster.api.run_with(body(&input)).await.status, "completed");
    assert_eq!(cluster.world.asked(&input).len(), 1);
}

#[tokio::test]
async fn a_huge_request_is_refused_by_name_before_it_has_been_sent() {
    let cluster = Cluster::builder(CONFIG).subagents(0).start().await;
    let (api, address) = (&cluster.api, &cluster.orchestrators[0].address);
    for length in [4 * MIB + 1, MIB * MIB] {
        let mut announced = begin(address, &head(&format!("Content-Length: {length}"))).await;
        assert_has(&problem(&mut announced).await, "request_too_large");
    }

    let (mut reader, mut writer) = begin(address, &head("Transfer-Encoding: chunked")).await.into_split();
    let piece = chunk(&vec![b' '; MIB]);
    for _ in 0..16 {
        writer.write_all(&piece).await.unwrap();
    }
    assert_has(&problem(&mut reader).await, "request_too_large");

    let request = SubmitTaskRequest { agent: "desk".into(), input: "x".repeat(32 * MIB), ..Default::default() };
    let refusal = api.grpc().await.submit_task(request).await.unwrap_err();
    assert_has(refusal.message(), "limits.request_bytes");
    assert_eq!(refusal.metadata().get(ERROR_CODE_KEY).unwrap(), "request_too_large");
    assert_eq!(api.list::<Task>("/v1/tasks").await, []);
}

#[tokio::test]
async fn arguments_of_1_mib_or_64_levels_are_approved_and_sent_whole() {
    let cluster = start("").await;
    let Cluster { api, world, .. } = &cluster;
    let payments = [of_size(MIB), parsed(&of_depth(64))];
    world.script("pay", payments.clone().map(|arguments| call("send_payment", arguments)));
    let id = api.submit("desk", "pay").await;
    api.approve(&id).await;
    api.approve(&id).await;
    assert_eq!(api.ended(&id).await.status, "completed");
    assert!(world.bank().effects() == payments);
}

#[tokio::test]
async fn json_far_past_the_limits_is_refused_by_name_at_every_door_and_can_still_be_read_back() {
    let cluster = start("").await;
    let Cluster { api, world, .. } = &cluster;
    let waiting = cluster.play("desk", "pay", [call("send_payment", json!({}))]).await.id;
    let approval = api.approval(&waiting).await;
    let external = api.submit_with(json!({"agent": "desk", "external": true})).await;
    for (json, limit) in [(of_depth(100_000), "json_depth"), (of_size(3 * MIB).to_string(), "arguments_bytes")] {
        let submission = format!(r#"{{"agent": "desk", "input": "go", "context": {json}}}"#);
        assert_has(&post(api, "/v1/tasks", submission).await.refused(400), limit);
        let edit = format!(r#"{{"arguments": {json}}}"#);
        assert_has(&post(api, &format!("/v1/approvals/{}/approve", approval.id), edit).await.refused(422), limit);
        let search = format!(r#"{{"tool": "search", "arguments": {json}}}"#);
        let denied: Call = post(api, &format!("/v1/tasks/{external}/calls"), search).await.ok();
        assert_has(&denied.error.unwrap().message, limit);
    }
    assert_eq!((api.approval(&waiting).await, world.tool("search").count()), (approval, 0));
    // Like most JSON libraries, this one gives up on deep nesting.
    for path in [format!("/v1/tasks/{external}"), "/v1/audit".into()] {
        let text = api.get(&path).await.text;
        assert!(text.contains("[[[[") && text.parse::<Value>().is_ok(), "{path}");
    }
}

#[tokio::test]
async fn a_turn_of_thousands_of_calls_runs_none() {
    let cluster = start("").await;
    let task = cluster.play("desk", "flood", [calls((0..3000).map(|n| call("search", json!({"n": n}))))]).await;
    assert_eq!((task.status.as_str(), task.calls.len(), cluster.world.tool("search").count()), ("failed", 0, 0));
    assert_has(&task.error.unwrap().message, "limits.calls_per_turn");
}

#[tokio::test]
async fn the_model_sees_128_kib_uncut() {
    let cluster = start("").await;
    cluster.world.tool("search").answers(|arguments| of_size(arguments["bytes"].as_u64().unwrap() as usize));
    cluster.play("desk", "look", [128 << 10, (128 << 10) + 1].map(|n| call("search", json!({"bytes": n})))).await;
    let told = cluster.world.told("look");
    assert!(told[0].text == serde_json::to_string(&of_size(128 << 10)).unwrap());
    assert!(told[1].text.contains("only the first 131072"));
}

#[tokio::test]
async fn a_tools_answer_is_read_up_to_16_mib_and_no_further() {
    let server = Server::giving(answer_with(200, "", vec![b'x'; 16 * MIB])).await;
    let tools = Tools::one(&format!("risk = 'read_only'\nhttp.url = '{}'", server.url));
    assert_eq!(done(tools.call("t", json!({})).await).len(), 16 * MIB);
    for steps in [
        vec![write(&format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", MIB * MIB)), Step::Drip(vec![b'x'; MIB])],
        vec![write(STREAM), Step::Drip(chunk(&vec![b'x'; MIB]))],
    ] {
        server.give(steps);
        assert_has(&failed(tools.call("t", json!({})).await, "unknown").reason, "limits.tool_read_bytes");
    }
}

#[tokio::test]
async fn an_external_task_is_refused_past_its_calls_and_names_past_their_length() {
    let cluster = start("limits.external_calls = 2").await;
    let api = &cluster.api;
    let open = |thread: usize| json!({"agent": "desk", "external": true, "thread": "t".repeat(thread)});
    assert_has(&api.post("/v1/tasks", open(256)).await.refused(400), "255 bytes");
    let path = format!("/v1/tasks/{}/calls", api.submit_with(open(255)).await);
    let search = async |n: u32| api.post(&path, json!({"tool": "search", "arguments": {"n": n}})).await;
    for n in 0..2 {
        assert_eq!(search(n).await.ok::<Call>().status, "succeeded");
    }
    assert_has(&search(2).await.refused(422), "limits.external_calls");
    assert_eq!(cluster.world.tool("search").count(), 2);
}
