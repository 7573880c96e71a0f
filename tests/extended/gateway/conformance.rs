//! The official conformance suite, with Interlock as the server and a server on the Python SDK behind it.

use crate::{beside, installed, python};
use axum::{Router, body::Bytes, http::HeaderMap, routing::post};
use interlock_tests::*;
use reqwest::Method;
use std::process::Command;
use tokio::net::TcpListener;

/// The suite's other tool scenarios need logging, progress, sampling or elicitation, which the gateway does not offer.
const SCENARIOS: [&str; 10] = [
    "server-initialize",
    "ping",
    "tools-list",
    "tools-call-simple-text",
    "tools-call-image",
    "tools-call-audio",
    "tools-call-embedded-resource",
    "tools-call-mixed-content",
    "tools-call-error",
    "json-schema-2020-12",
];

/// The suite sends no token, and knows its tools by their bare names. This adds the token and the server's prefix.
async fn front(api: Api) -> String {
    let pass_on = async move |mut headers: HeaderMap, body: Bytes| {
        let body = str::from_utf8(&body).unwrap().replace(r#""name":"test_"#, r#""name":"s__test_"#);
        headers.remove("content-length");
        let answer = api.request(Method::POST, "/mcp/a").headers(headers).body(body).send().await.unwrap();
        (answer.status(), answer.headers().clone(), answer.bytes().await.unwrap())
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/mcp", post(pass_on))).into_future());
    url
}

#[tokio::test]
async fn the_conformance_suites_server_scenarios_pass() {
    let config = format!(
        "agents.a.tools = ['s__*', 'json_schema_2020_12_tool']
        mcp.s = {{ command = [{:?}, {:?}], trust_annotations = true }}
        [tools.json_schema_2020_12_tool]
        description = 'Has a schema with references.'
        schema.'$schema' = 'https://json-schema.org/draft/2020-12/schema'
        schema.'$defs'.address.type = 'object'
        schema.properties.address.'$ref' = '#/$defs/address'
        schema.additionalProperties = false",
        python(),
        beside("fixtures/conformance_tools.py")
    );
    let cluster = Cluster::builder(&config).subagents(1).start().await;
    let url = front(cluster.api.as_token("shop")).await;
    let suite = format!("{}/.bin/conformance", installed("INTERLOCK_TEST_NODE_MODULES"));
    for scenario in SCENARIOS {
        let mut node = Command::new(installed("INTERLOCK_TEST_NODE"));
        node.current_dir(cluster.folder()).args(["--require", &beside("../edges/loopback.cjs"), &suite]);
        node.args(["server", "--url", &url, "--scenario", scenario]);
        let mut run = Process::spawn(scenario, node);
        assert!(run.exited().await.success() && run.log().contains(" 0 failed, 0 warnings"), "{scenario}");
    }

    // The suite would take a refusal of Interlock's for a tool's text or error.
    let tasks: Vec<Value> = cluster.api.list("/v1/tasks").await;
    let calls = tasks.iter().filter(|task| task["input"].as_str().unwrap().starts_with("s__"));
    let mut ends = Vec::new();
    for task in calls {
        let call = cluster.api.task(task["id"].as_str().unwrap()).await.calls.remove(0);
        ends.push(call.error.map_or(call.status, |error| error.code));
    }
    assert_eq!(ends, ["tool_failed", "succeeded", "succeeded", "succeeded", "succeeded", "succeeded"]);
}
