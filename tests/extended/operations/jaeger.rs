//! A trace in a real Jaeger. The packaged one is older than OTLP, so exported spans are handed on in Zipkin's format.

use crate::{billing::*, collector::*, scene::eventful_tree, support::*, tool};
use std::process::Command;

const UNUSED_LISTENERS: [&str; 8] = [
    "query.grpc-server.host-port",
    "collector.http-server.host-port",
    "collector.grpc-server.host-port",
    "admin.http.host-port",
    "http-server.host-port",
    "processor.zipkin-compact.server-host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
];

fn for_zipkin(span: &Span) -> Value {
    let mut tags = span.attributes.clone();
    tags.extend(span.error.clone().map(|message| ("error".into(), message)));
    json!({
        "traceId": span.trace,
        "id": span.id,
        "parentId": Some(&span.parent).filter(|parent| !parent.is_empty()),
        "name": span.name,
        "timestamp": span.nanos.start / 1000,
        "duration": ((span.nanos.end - span.nanos.start) / 1000).max(1),
        "localEndpoint": {"serviceName": span.resource["service.name"]},
        "tags": tags,
    })
}

#[tokio::test]
async fn jaeger_assembles_the_whole_tree_with_no_warning() {
    let (query, intake, mut command) = (Port::reserve(), Port::reserve(), tool("jaeger-all-in-one"));
    command
        .env_clear()
        .env("JAEGER_DISABLED", "true")
        .args(UNUSED_LISTENERS.map(|flag| format!("--{flag}=127.0.0.1:0")));
    command.args([
        "--query.http-server.host-port",
        &address(&query),
        "--collector.zipkin.host-port",
        &address(&intake),
    ]);
    let (_process, jaeger, collector) = (Process::spawn("jaeger", command), client(&query), Collector::start().await);
    let trace_id = eventful_tree(&collector, None).await.1.trace_id.unwrap();
    answers(&jaeger, "/", 200).await;

    let sent: Vec<_> = collector.spans().iter().map(for_zipkin).collect();
    assert_eq!(client(&intake).post("/api/v2/spans", json!(sent)).await.status, 202);
    let stored = async || parsed(&jaeger.get(&format!("/api/traces/{trace_id}")).await.text)["data"][0]["spans"].take();
    let spans = until("every span", stored, |spans| items(spans).len() == sent.len()).await;
    // A missing parent is a warning.
    assert!(items(&spans).iter().all(|span| span["warnings"].is_null()), "{spans:#}");
    let roots: Vec<_> = items(&spans).iter().filter(|span| items(&span["references"]).is_empty()).collect();
    assert_eq!((roots.len(), text(&roots[0]["operationName"])), (1, "invoke_agent lead"));

    // The picture in docs/observability.md.
    if let Ok(path) = std::env::var("INTERLOCK_TEST_TRACE_PICTURE") {
        let (profile, mut chromium) = (tempfile::tempdir().unwrap(), Command::new("chromium"));
        chromium.args(["--headless", "--no-sandbox", "--no-proxy-server", "--disable-background-networking"]);
        chromium.args(["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--virtual-time-budget=8000"]);
        chromium.args(["--window-size=1760,760", &format!("--user-data-dir={}", profile.path().display())]);
        let page = format!("{}/trace/{trace_id}?uiEmbed=v0&uiTimelineHideMinimap=1", jaeger.url());
        chromium.args([format!("--screenshot={path}"), page]);
        succeeds(chromium).await;
    }
}
