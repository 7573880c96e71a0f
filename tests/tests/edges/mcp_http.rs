use crate::{server::*, support::*};
use interlock_common::tool::Toolbox;
use interlock_tests::{Process, Value, eventually, json, parsed, redis::Port};
use parking_lot::Mutex;
use std::{process::Command, sync::Arc};

type Script = Box<dyn Fn(&Value) -> Vec<Step> + Send>;

/// A server with sessions and the tool `pay`.
pub struct Remote {
    pub server: Server,
    /// The number of the one session that it knows.
    session: Arc<Mutex<u32>>,
    on_call: Arc<Mutex<Script>>,
}

fn paid(id: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": {"content": [{"type": "text", "text": "paid"}]}})
}

impl Remote {
    pub async fn start(revision: &'static str) -> Self {
        let session = Arc::new(Mutex::new(0));
        let on_call = Arc::new(Mutex::new(Box::new(|id: &Value| answer(200, paid(id))) as Script));
        let (current, script, call_id) = (session.clone(), on_call.clone(), Mutex::new(Value::Null));
        let server = Server::start(move |seen| {
            let request = if seen.method == "POST" { seen.json() } else { json!({"method": seen.method}) };
            let result = |result: Value| json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string();
            match request["method"].as_str().unwrap() {
                "initialize" => {
                    *current.lock() += 1;
                    let headers = format!("content-type: application/json\r\nmcp-session-id: {}\r\n", current.lock());
                    let info = json!({"protocolVersion": revision, "capabilities": {}, "serverInfo": {"name": "r", "version": "1"}});
                    answer_with(200, &headers, result(info))
                }
                _ if seen.header("mcp-protocol-version") != revision => answer(400, "no session"),
                _ if seen.header("mcp-session-id") != current.lock().to_string() => answer(404, ""),
                "tools/list" => answer(200, result(json!({"tools": [{"name": "pay"}]}))),
                "tools/call" => {
                    *call_id.lock() = request["id"].clone();
                    script.lock()(&request["id"])
                }
                "GET" => stream(&format!("data: {}\n\n", paid(&call_id.lock())), || 4096),
                _ => answer(202, ""),
            }
        });
        Self { server: server.await, session, on_call }
    }

    pub fn config(&self) -> String {
        format!("[mcp.r]\nurl = '{}/mcp'\nheaders.Authorization = 'Bearer hush-hush'\n", self.server.url)
    }

    pub fn on_call(&self, script: impl Fn(&Value) -> Vec<Step> + Send + 'static) {
        *self.on_call.lock() = Box::new(script);
    }

    pub fn calls(&self) -> usize {
        self.server.seen().iter().filter(|seen| seen.body.contains("tools/call")).count()
    }
}

#[tokio::test]
async fn each_revision_with_sessions_works_and_the_session_is_closed() {
    for revision in ["2025-03-26", "2025-06-18", "2025-11-25"] {
        let remote = Remote::start(revision).await;
        assert_eq!(done(Tools::new(&remote.config()).call("r__pay", json!({})).await), "paid");
        eventually("the session's end", async || remote.server.last().method == "DELETE").await;
        assert!(remote.server.seen().iter().all(|seen| seen.header("authorization") == "Bearer hush-hush"));
    }
}

#[tokio::test]
async fn an_event_stream_is_read_however_it_is_cut() {
    let remote = Remote::start("2025-11-25").await;
    let tools = Tools::new(&format!("{}tools.pay.risk = 'read_only'", remote.config()));
    for size in 1..40 {
        remote.on_call(move |id| {
            let lines = format!("{:#}", paid(id)).replace('\n', "\r\ndata: ");
            let progress = json!({"jsonrpc": "2.0", "method": "notifications/progress"});
            stream(
                &format!("id: 1\ndata:\n\n: alive\n\ndata: {progress}\n\nevent: message\r\ndata: {lines}\r\n\r\n"),
                || size,
            )
        });
        assert_eq!(done(tools.call("r__pay", json!({})).await), "paid");
    }
}

#[tokio::test]
async fn a_call_that_may_have_been_committed_is_never_sent_again() {
    let remote = Remote::start("2025-11-25").await;
    let tools = Tools::new(&remote.config());
    let endings = [
        (vec![Step::Close], "unknown for now"),
        (vec![write(STREAM), Step::Close], "unknown for now"),
        (answer(404, ""), "unknown for now"),
        (answer_with(307, "location: /mcp\r\n", ""), "unknown"),
        (answer(500, ""), "unknown for now"),
        (answer(200, "<html>"), "unknown"),
        (answer(401, ""), "refused"),
    ];
    for (before, (steps, expected)) in endings.into_iter().enumerate() {
        remote.on_call(move |_| steps.clone());
        failed(tools.call("r__pay", json!({})).await, expected);
        assert_eq!(remote.calls(), before + 1);
    }
}

#[tokio::test]
async fn a_session_that_expired_earlier_puts_no_write_in_doubt() {
    let remote = Remote::start("2025-11-25").await;
    let tools = Tools::new(&remote.config());
    done(tools.call("r__pay", json!({})).await);
    *remote.session.lock() += 1;
    done(tools.call("r__pay", json!({})).await);
    assert_eq!(remote.calls(), 2);

    remote.server.give(vec![Step::Close]);
    failed(tools.call("r__pay", json!({})).await, "never sent for now");
    assert_eq!(remote.calls(), 2);
}

#[tokio::test]
async fn a_stream_that_can_be_resumed_is_and_the_call_is_not_repeated() {
    let remote = Remote::start("2025-11-25").await;
    remote.on_call(|_| stream("id: e7\nretry: 10\ndata:\n\n", || 4096));
    let tools = Tools::new(&remote.config());
    assert_eq!(done(tools.call("r__pay", json!({})).await), "paid");
    assert_eq!((remote.calls(), remote.server.last().header("last-event-id")), (1, "e7"));
}

#[tokio::test]
async fn the_official_python_server_is_called_without_a_session() {
    let port = Port::reserve();
    let mut command = Command::new(venv("python"));
    command.arg(fixture("sdk_server.py")).arg(port.number().to_string());
    let mut server = Process::spawn("the SDK's server", command);
    server.logged("Uvicorn running").await;
    let tools =
        Tools::new(&format!("[mcp.sdk]\nurl = 'http://127.0.0.1:{}/mcp'\nheaders.X-Team = 'billing'", port.number()));
    assert_eq!(tools.catalog.list(&["sdk__*".into()]).await.len(), 1, "{:?}", tools.catalog.faults().await);
    for region in ["eu", " 서울"] {
        let found = parsed(&done(tools.call("sdk__locate", json!({"region": region})).await));
        assert_eq!(found, json!({"region": region, "revision": "2026-07-28", "team": "billing"}));
    }
}
