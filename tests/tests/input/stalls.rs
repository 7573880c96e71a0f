//! Clients that are slow, or that stop partway.

use crate::wire::{begin, head, rest};
use futures::future::join_all;
use interlock_common::{
    clock::Clock,
    config::Config,
    store::{Memory, Store},
};
use interlock_proto::Task;
use interlock_tests::*;
use std::{sync::Arc, time::Duration};
use tokio::{
    io::AsyncWriteExt,
    net::TcpListener,
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

const BODY: &str = r#"{"agent": "desk", "input": "송장"}"#;
const HTTP_2: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// The documented two minutes, and a little.
const DROPPED_WITHIN: Duration = Duration::from_secs(150);

fn request() -> String {
    head(&format!("Content-Length: {}", BODY.len())) + BODY
}

/// Where a client may stop: before its first byte, before its HTTP version is plain, in the head, and in the body.
fn beginnings() -> [String; 7] {
    let whole = request();
    let idle = "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n";
    ["", "P", &HTTP_2[..12], HTTP_2, &whole[..40], idle, &whole[..whole.len() - 1]].map(String::from)
}

/// In this process, so that its minutes pass on the test's paused clock.
async fn orchestrator(shutdown: &CancellationToken) -> (String, JoinHandle<()>) {
    let config = format!("tokens.admin = {{ secret = '{}', roles = ['submit'] }}", secret("admin"));
    let config = Arc::new(Config::parse(&config, ".").unwrap());
    let store = Store::new(Arc::new(Memory::new(Clock::System)), Clock::System);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let serving = interlock_orchestrator::serve(config, store, listener, shutdown.clone());
    (address, tokio::spawn(async { serving.await.unwrap() }))
}

#[tokio::test(start_paused = true)]
async fn a_client_that_stalls_anywhere_is_dropped() {
    let (address, _serving) = orchestrator(&CancellationToken::new()).await;
    let mut answer = String::new();
    for text in beginnings() {
        let mut stream = begin(&address, &text).await;
        answer = timeout(DROPPED_WITHIN, rest(&mut stream)).await.unwrap_or_else(|_| panic!("kept after {text:?}"));
    }
    assert!(answer.starts_with("HTTP/1.1 400") && answer.contains("whole and in time"), "{answer}");
}

#[tokio::test(start_paused = true)]
async fn a_head_or_a_body_that_drips_for_ever_is_dropped() {
    let (address, _serving) = orchestrator(&CancellationToken::new()).await;
    for text in ["POST /v1/tasks HTTP/1.1\r\nX-Note: ".into(), head("Content-Length: 100000")] {
        let (mut reader, mut writer) = begin(&address, &text).await.into_split();
        let drip = tokio::spawn(async move {
            while writer.write_all(b" ").await.is_ok() {
                sleep(Duration::from_secs(5)).await;
            }
        });
        timeout(DROPPED_WITHIN, rest(&mut reader)).await.unwrap_or_else(|_| panic!("kept after {text:?}"));
        drip.abort();
    }
}

#[tokio::test(start_paused = true)]
async fn stalled_clients_do_not_keep_an_orchestrator_from_stopping() {
    let shutdown = CancellationToken::new();
    let (address, serving) = orchestrator(&shutdown).await;
    let _stalled = join_all(beginnings().iter().map(|text| begin(&address, text))).await;
    sleep(Duration::from_secs(2)).await;
    shutdown.cancel();
    timeout(Duration::from_secs(15), serving).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_slow_client_is_served_among_stalled_ones_and_half_a_body_makes_no_task() {
    let cluster = Cluster::builder("[agents.desk]").subagents(1).start().await;
    let (api, address) = (&cluster.api, &cluster.orchestrators[0].address);
    let mut stalled = Vec::new();
    for text in beginnings().iter().cycle().take(70) {
        stalled.push(begin(address, text).await);
    }
    // Its JSON is whole, but it is shorter than was announced.
    drop(begin(address, &(head("Content-Length: 500") + BODY)).await);

    let mut slow = begin(address, "").await;
    for byte in request().bytes() {
        slow.write_all(&[byte]).await.unwrap();
        sleep(Duration::from_millis(1)).await;
    }
    let answer = in_time("the answer", rest(&mut slow)).await;
    let task: Task = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
    assert_eq!((api.ended(&task.id).await.status.as_str(), task.input.as_str()), ("completed", "송장"));
    assert_eq!(api.list::<Task>("/v1/tasks").await.len(), 1);
}

#[tokio::test]
async fn a_watcher_that_reads_nothing_holds_up_neither_its_task_nor_other_watchers() {
    let config = "agents.desk.tools = ['note'] \n tools.note.risk = 'idempotent'";
    let (cluster, gate) = (Cluster::builder(config).subagents(1).start().await, Gate::new());
    let Cluster { api, world, .. } = &cluster;
    // Each event repeats the input, so a few are more than a connection buffers.
    let input = "x".repeat(2 << 20);
    world.script(&input, (0..3).map(|n| call("note", json!({"n": n})).held(&gate)));
    let id = api.submit("desk", &input).await;
    let watch = async || api.request(reqwest::Method::GET, &format!("/v1/tasks/{id}/events")).send().await.unwrap();
    let (deaf, attentive) = (watch().await, watch().await);
    gate.open();
    for watcher in [attentive, deaf] {
        let events = watcher.text().await.unwrap();
        let last = events.lines().filter_map(|line| line.strip_prefix("data:")).next_back().unwrap();
        assert_eq!(serde_json::from_str::<Task>(last).unwrap().status, "completed");
    }
}
