//! `/mcp/{agent}`, message by message.

use crate::sdk::{about, text};
use interlock_proto::{Approval, Doubt};
use interlock_tests::*;
use reqwest::{Method, RequestBuilder};

const CONFIG: &str = "
    agents.billing = { tools = ['search', 'set', 'send_payment', 'local'], delegates = ['other'] }
    agents.other.tools = ['secret']
    tools.search.risk = 'read_only'
    tools.set.risk = 'idempotent'
    tools.send_payment = {}
    tools.local.caller = true
    tools.secret.risk = 'read_only'
";

fn message(api: &Api, method: &str, params: Value) -> RequestBuilder {
    let request = api.request(Method::POST, "/mcp/billing").header("accept", "application/json, text/event-stream");
    request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
}

fn calling(api: &Api, tool: &str, arguments: Value) -> RequestBuilder {
    message(api, "tools/call", json!({"name": tool, "arguments": arguments}))
}

async fn result(request: RequestBuilder) -> Value {
    let mut answer: Value = Answer::to(request).await.ok();
    assert!(answer["result"].is_object(), "{answer}");
    answer["result"].take()
}

async fn pay(api: &Api) -> Value {
    result(calling(api, "send_payment", json!({"amount": 5}))).await
}

async fn decide(api: &Api, pending: &Value, decision: &str) -> Answer {
    api.decide(about(pending, "approval_id"), decision, json!({})).await
}

#[tokio::test]
async fn each_handshake_revision_lists_and_calls_only_the_whitelist() {
    let Cluster { api, world, .. } = &Cluster::start(CONFIG).await;
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let hello =
            json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
        assert_eq!(result(message(api, "initialize", hello)).await["protocolVersion"], revision);
        let list = result(message(api, "tools/list", json!({})).header("mcp-protocol-version", revision)).await;
        let tools = list["tools"].as_array().unwrap().iter();
        let tools: Value = tools.map(|tool| json!([tool["name"], tool["annotations"]["readOnlyHint"]])).collect();
        assert_eq!(tools, json!([["search", true], ["send_payment", false], ["set", false]]));
        let read = calling(api, "search", json!({"n": 9_007_199_254_740_993_u64}));
        assert_eq!(result(read.header("mcp-protocol-version", revision)).await["isError"], false);
    }
    assert_eq!(world.tool("search").effects(), vec![json!({"n": 9_007_199_254_740_993_u64}); 4]);
    for tool in ["secret", "local", "delegate", "*"] {
        assert_eq!(about(&result(calling(api, tool, json!({}))).await, "code"), "not_whitelisted", "{tool}");
    }
}

#[tokio::test]
async fn a_pending_call_says_where_to_approve_and_its_own_token_cannot() {
    let mut cluster = Cluster::builder(CONFIG).config("server.public_url = 'https://gate.example/'").start().await;
    let other = cluster.add_orchestrator(Launch::new()).await;
    let (api, elsewhere) = (&cluster.api, &cluster.orchestrators[other].api);
    let pending = pay(api).await;
    let link = format!("https://gate.example/console/approvals/{}", about(&pending, "approval_id"));
    assert!(pending["isError"] == true && text(&pending).contains(&link), "{pending}");
    assert_eq!(pay(elsewhere).await, pending);
    assert!(result(message(elsewhere, "tools/list", json!({}))).await["tools"][0].is_object());

    decide(api, &pending, "approve").await.refused(403);
    assert_eq!(cluster.world.bank().count(), 0);
    decide(&api.as_token("approver"), &pending, "approve").await.ok::<Approval>();
    let (done, again) = (pay(elsewhere).await, pay(api).await);
    assert_eq!((about(&done, "status"), about(&again, "status")), ("succeeded", "deduplicated"));
    assert!(text(&again).starts_with(&text(&done)) && text(&again).contains("not run again"), "{again}");
    assert_eq!(cluster.world.bank().count(), 1);
}

#[tokio::test]
async fn a_rejection_holds_in_its_thread_and_context_is_bound() {
    let binding = "tools.search.bind = { user = 'context.user' }
        tools.search.schema = { type = 'object', required = ['user'], properties = { user = { type = 'string' } } }";
    let Cluster { api, world, .. } = &Cluster::builder(CONFIG).config(binding).start().await;
    let pay_in = |thread| result(calling(api, "send_payment", json!({})).header("interlock-thread", thread));
    decide(api, &pay_in("one").await, "reject").await.ok::<Approval>();
    for _ in 0..2 {
        assert_eq!(about(&pay_in("one").await, "status"), "rejected");
    }
    assert_eq!(about(&pay_in("two").await, "status"), "awaiting_approval");

    let list = result(message(api, "tools/list", json!({}))).await;
    assert_eq!(list["tools"][0]["inputSchema"]["properties"], json!({}));
    result(calling(api, "search", json!({})).header("interlock-context", r#"{"user": "Zoë"}"#.as_bytes())).await;
    assert_eq!(world.tool("search").effects(), [json!({"user": "Zoë"})]);
    let broken: Value = Answer::to(calling(api, "search", json!({})).header("interlock-context", "{")).await.ok();
    assert!(broken["error"]["message"].as_str().unwrap().contains("`context`"), "{broken}");
}

#[tokio::test]
async fn an_unknown_outcome_is_not_told_as_a_failure_nor_sent_again() {
    let Cluster { api, world, .. } = &Cluster::start(CONFIG).await;
    world.bank().next([Act::hang_up().with_effect()]);
    decide(&api.as_token("approver"), &pay(api).await, "approve").await.ok::<Approval>();
    let unknown = until("a doubt", async || pay(api).await, |call| about(call, "status") == "in_doubt").await;
    assert!(unknown["isError"] == false && text(&unknown).contains("unknown"), "{unknown}");

    api.resolve(about(&unknown, "doubt_id"), json!({"happened": true})).await.ok::<Doubt>();
    assert_eq!(about(&pay(api).await, "status"), "succeeded");
    assert_eq!(world.bank().requests().len(), 1);
}

#[tokio::test]
async fn a_call_that_another_write_has_overtaken_is_not_joined() {
    let Cluster { api, world, .. } = &Cluster::builder(CONFIG).config("tools.set.approval = 'always'").start().await;
    for (count, value) in [(1, "A"), (2, "B"), (3, "A")] {
        let pending = result(calling(api, "set", json!({"to": value}))).await;
        decide(&api.as_token("approver"), &pending, "approve").await.ok::<Approval>();
        api.ended(about(&pending, "id").split('.').next().unwrap()).await;
        assert_eq!(world.tool("set").count(), count);
    }
}

#[tokio::test]
async fn a_servers_result_passes_whole_but_for_secrets() {
    let config = format!(
        "agents.billing.tools = ['s__reply']
        [mcp.s]
        command = ['python3', '{}/tests/edges/fixtures/unruly_server.py']
        env.API_KEY = 'hush-hush'
        tools.reply.risk = 'read_only'",
        env!("CARGO_MANIFEST_DIR")
    );
    let Cluster { api, .. } = &Cluster::builder(&config).subagents(1).start().await;
    let reply = |word: &str| {
        let audio = json!({"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"});
        let resource = json!({"type": "resource", "resource": {"uri": "test://a", "text": word}});
        json!({"content": [audio, {"type": "text", "text": word}, resource], "structuredContent": {"word": word}})
    };
    let passed = result(calling(api, "s__reply", json!({"result": reply("hush-hush")}))).await;
    for part in ["content", "structuredContent"] {
        assert_eq!(passed[part], reply("[secret]")[part]);
    }
}

#[tokio::test]
async fn untrusted_content_makes_later_writes_need_a_person() {
    let Cluster { api, .. } = &Cluster::builder(CONFIG).config("tools.search.untrusted = true").start().await;
    assert_eq!(about(&result(calling(api, "set", json!({}))).await, "status"), "succeeded");
    result(calling(api, "search", json!({}))).await;
    assert_eq!(about(&result(calling(api, "set", json!({}))).await, "status"), "awaiting_approval");
}

#[tokio::test]
async fn with_no_subagent_it_says_so_and_the_call_runs_once_when_one_comes() {
    let mut cluster = Cluster::builder(CONFIG).subagents(0).start().await;
    let api = cluster.api.clone();
    let list: Value = Answer::to(message(&api, "tools/list", json!({}))).await.ok();
    assert_eq!(list["error"]["data"]["code"], "no_subagent");
    assert!(text(&result(calling(&api, "set", json!({}))).await).contains("start `interlock subagent`"));

    cluster.add_subagent(Launch::new()).await;
    until(
        "the result",
        async || result(calling(&api, "set", json!({}))).await,
        |call| about(call, "status") == "succeeded",
    )
    .await;
    assert_eq!(cluster.world.tool("set").count(), 1);
}

#[tokio::test]
async fn it_checks_the_token_the_origin_and_the_size_and_takes_any_host() {
    let settings = "server.public_url = 'https://gate.example' \n limits.request_bytes = 2000";
    let Cluster { api, .. } = &Cluster::builder(CONFIG).config(settings).subagents(0).start().await;
    let ping = |api: &Api| message(api, "ping", json!({}));
    Answer::to(ping(&api.as_token("nobody"))).await.refused(401);
    Answer::to(ping(&api.as_token("approver"))).await.refused(403);
    for origin in ["https://other.example", "http://gate.example", "null", "http://localhost:1", ""] {
        Answer::to(ping(api).header("origin", origin)).await.refused(403);
    }
    Answer::to(ping(api).header("origin", "http://other.example").header("host", "other.example")).await.refused(403);
    result(ping(api).header("origin", "https://gate.example").header("host", "gate.example")).await;
    result(ping(api).header("origin", api.url())).await;

    assert!(api.post("/mcp/biling", json!({})).await.refused(422).contains("billing"));
    assert!(
        Answer::to(calling(api, "set", json!({"x": "x".repeat(2000)}))).await.refused(413).contains("request_bytes")
    );
    api.get("/mcp/billing").await.refused(405);
}

#[tokio::test]
async fn the_callers_trace_reaches_the_tool_from_the_header_or_the_message() {
    let Cluster { api, world, .. } = &Cluster::start(CONFIG).await;
    let [first, second] = ["1", "2"].map(|digit| format!("00-{}-{}-01", digit.repeat(32), digit.repeat(16)));
    result(calling(api, "search", json!({})).header("traceparent", &first)).await;
    result(message(api, "tools/call", json!({"name": "search", "_meta": {"traceparent": second}}))).await;
    let requests = world.tool("search").requests();
    assert_eq!([&requests[0].headers["traceparent"], &requests[1].headers["traceparent"]], [&first, &second]);
}
