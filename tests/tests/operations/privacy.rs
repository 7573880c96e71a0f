//! What must not leak, however talkative the logs are and whatever servers send back.

use crate::{billing::*, collector::*, scene::ENDPOINT, support::*};
use axum::{
    Router,
    extract::Path,
    http::{HeaderMap, StatusCode, Uri},
    routing::any,
};
use std::{collections::BTreeMap, fs};
use tokio::net::TcpListener;

const CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
const CARD: &str = "4242424242424242";
const STREET: &str = "Wisteria";

/// Answers `/STATUS/...` with that status, and quotes the request.
async fn parrot() -> String {
    let quote = async |Path((status, _)): Path<(u16, String)>, uri: Uri, headers: HeaderMap, body: String| {
        let headers: Vec<_> = headers.values().map(|value| value.to_str().unwrap()).collect();
        let message = format!("parrot: {headers:?} {uri} {body}");
        (StatusCode::from_u16(status).unwrap(), axum::Json(json!({"error": {"message": message}})))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/{status}/{*rest}", any(quote))).into_future());
    url
}

/// Stops the cluster, and gives all that it has told those who watch it.
async fn telemetry(cluster: &mut Cluster, probes: &Port, collector: &Collector) -> BTreeMap<&'static str, String> {
    let metrics = cluster.api.get("/metrics").await.text + &client(probes).get("/metrics").await.text;
    stop(cluster).await;
    let spans = collector.spans().into_iter().map(|span| Span { headers: HeaderMap::new(), ..span });
    BTreeMap::from([
        ("metrics", metrics),
        ("logs", cluster.orchestrators[0].log() + &cluster.subagents[0].log()),
        ("spans", format!("{:#?}", spans.collect::<Vec<_>>())),
    ])
}

#[track_caller]
fn assert_nowhere(places: &BTreeMap<&str, String>, planted: &[&str]) {
    let lines = places.iter().flat_map(|(place, text)| text.lines().map(move |line| (place, line)));
    let leaks: Vec<_> = lines.filter(|(_, line)| planted.iter().any(|it| line.contains(it))).collect();
    assert!(leaks.is_empty(), "{leaks:#?}");
}

#[tokio::test]
async fn a_card_number_and_an_address_reach_no_span_log_or_metric() {
    let (collector, parrot, probes, nobody) =
        (Collector::start().await, parrot().await, Port::reserve(), Port::reserve());
    let config = format!(
        "agents.a.tools = ['*']
         agents.refused.model = 'parrot'
         models.parrot = {{ api = 'chat', model = 'm', base_url = '{parrot}/400' }}
         mcp.s = {{ command = ['python3', {server:?}], tools.reply.risk = 'read_only' }}
         [tools]
         charge = {{ http.url = '{parrot}/200/{{card}}' }}
         refuses = {{ risk = 'read_only', http.url = '{parrot}/422/{{card}}' }}
         breaks = {{ risk = 'read_only', http.url = '{parrot}/500/{{card}}' }}
         absent = {{ risk = 'read_only', http.url = 'http://{nobody}/{{card}}' }}
         complains = {{ risk = 'read_only', command = ['sh', '-c', 'cat >&2; exit 1'] }}
         strict = {{ risk = 'read_only', schema.properties.card.type = 'integer' }}
         guarded = {{ risk = 'read_only', allow = 'int(args.address) > 0' }}
         doubted = {{ http.url = '{parrot}/502/{{card}}' }}",
        server = repository("tests/tests/edges/fixtures/unruly_server.py"),
        nobody = address(&nobody),
    );
    let watched = Cluster::builder(&config).env(ENDPOINT, &collector.url).env("RUST_LOG", "trace");
    let mut cluster = watched.subagents(1).each_subagent(probed(&probes)).start().await;
    let Cluster { api, world, .. } = &cluster;
    let (details, input) = (json!({"card": CARD, "address": STREET}), format!("Charge {CARD} of {STREET}"));
    let each = |tools: &[&str]| calls(tools.iter().map(|tool| call(tool, details.clone())));
    let failing = each(&["refuses", "breaks", "absent", "complains", "strict", "guarded", STREET]);
    let mcp_error = call("s__reply", json!({"error": {"code": -32000, "message": input}}));
    world.script(&input, [failing, mcp_error, each(&["charge"]), each(&["doubted"]), say(&input)]);

    let id = api.submit_with(json!({"agent": "a", "input": input, "thread": STREET, "context": details})).await;
    api.approve(&id).await;
    api.decide(&api.approval(&id).await.id, "approve", json!({"comment": input})).await.ok::<Value>();
    api.resolve(&api.doubt(&id).await.id, json!({"happened": true, "result": details})).await.ok::<Value>();
    let statuses = [&["failed"; 4][..], &["denied"; 3], &["failed", "succeeded", "succeeded"]].concat();
    assert_task(&api.ended(&id).await, "partial", &statuses);
    assert_has(&api.run("refused", &input).await.error.unwrap().message, "parrot");

    let places = telemetry(&mut cluster, &probes, &collector).await;
    places.values().for_each(|text| assert_has(text, "complains"));
    assert_nowhere(&places, &[CARD, STREET]);
}

#[tokio::test]
async fn content_is_in_spans_on_request_except_what_a_tool_redacts() {
    let collector = Collector::start().await;
    let traced = deployment(&["tools.search_db.redact = ['card']"]).env(ENDPOINT, &collector.url);
    let cluster = traced.env(CONTENT, "true").subagents(1).start().await;
    cluster.world.tool("search_db").answers(Value::clone);
    cluster.play("billing", "look", [call("search_db", json!({"card": CARD, "address": STREET})), say("seen")]).await;

    let task = collector.named("invoke_agent billing", 1).await.remove(0);
    assert_has(task.get("gen_ai.input.messages"), "look");
    assert_has(task.get("gen_ai.output.messages"), "seen");
    let call = collector.named("execute_tool search_db", 1).await.remove(0);
    for content in [call.get("gen_ai.tool.call.arguments"), call.get("gen_ai.tool.call.result")] {
        assert!(content.contains(STREET) && !content.contains(CARD), "{content}");
    }
}

#[tokio::test]
async fn a_planted_secret_is_in_no_log_span_record_error_or_prompt() {
    let (collector, parrot, probes, nobody) =
        (Collector::start().await, parrot().await, Port::reserve(), Port::reserve());
    let data = tempfile::tempdir().unwrap();
    let redis =
        redis::Redis::start_with(&["--requirepass", "planted-redis", "--dir", data.path().to_str().unwrap()]).await;
    let config = format!(
        "agents.a.tools = ['answers', 'refuses', 'absent', 'complains', 's__*', 'broken__*']
         mcp.broken = {{ command = ['sh', '-c', 'echo $KEY >&2; exit 1'], env.KEY = '${{TOOL_KEY}}' }}
         agents.refused.model = 'parrot'
         models.parrot = {{ api = 'chat', model = 'm', base_url = '{parrot}/401', api_key = '${{MODEL_KEY}}' }}
         models.scripted.api_key = '${{MODEL_KEY}}'
         [mcp.s]
         command = ['sh', '-c', 'echo $KEY >&2; exec python3 $0', {server:?}]
         env.KEY = '${{TOOL_KEY}}'
         tools.echo.risk = 'read_only'
         [tools]
         answers = {{ risk = 'read_only', http = {{ url = '{parrot}/200/x', headers.Authorization = 'Bearer ${{TOOL_KEY}}' }} }}
         refuses = {{ risk = 'read_only', http.url = '{parrot}/403/x?key=${{TOOL_KEY}}' }}
         absent = {{ risk = 'read_only', http.url = 'http://{nobody}/?key=${{TOOL_KEY}}' }}
         complains = {{ risk = 'read_only', command = ['sh', '-c', 'env >&2; exit 1'], env.KEY = '${{TOOL_KEY}}' }}",
        server = repository("tests/tests/edges/fixtures/unruly_server.py"),
        nobody = address(&nobody),
    );
    let planted = (Cluster::builder(&config).store_url(&format!("redis://:planted-redis@127.0.0.1:{}", redis.port())))
        .env("TOOL_KEY", "planted-tool")
        .env("MODEL_KEY", "planted-model")
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=planted-collector");
    let watched = planted.env(ENDPOINT, &collector.url).env(CONTENT, "true").env("RUST_LOG", "trace");
    let mut cluster = watched.subagents(1).each_subagent(probed(&probes)).start().await;

    let tools = ["answers", "refuses", "absent", "complains", "s__echo"];
    let task = cluster.play("a", "try", [calls(tools.map(|tool| call(tool, json!({}))))]).await;
    assert_task(&task, "completed", &["succeeded", "failed", "failed", "failed", "succeeded"]);
    let refused = cluster.api.run("refused", "try").await;
    let wrong_token = Api::new(cluster.api.url(), "planted-by-mistake").get("/v1/tasks").await.refused(401);
    let audit = cluster.api.get("/v1/audit").await.text;

    let mut places = telemetry(&mut cluster, &probes, &collector).await;
    // Every write that Redis ever took.
    let files = fs::read_dir(data.path().join("appendonlydir")).unwrap();
    let writes: Vec<u8> = files.flat_map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    places.extend([
        ("store", String::from_utf8_lossy(&writes).into()),
        ("answers", format!("{task:#?} {refused:#?} {wrong_token} {audit}")),
        ("prompts", cluster.world.asked("try").iter().map(|request| request.body.to_string()).collect()),
    ]);
    ["logs", "spans", "store", "answers", "prompts"].iter().for_each(|place| assert_has(&places[place], "[secret]"));
    assert_has(&refused.error.unwrap().message, "[secret]");
    assert_nowhere(&places, &["planted-", &secret("admin"), &secret("worker")]);
}
