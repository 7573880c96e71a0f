//! Everything outside Interlock, on one HTTP server: a scripted model, and tools that count their effects.

mod messages;
mod script;
mod tools;

pub use messages::{ModelRequest, ToolResult};
pub use script::{Reply, call, calls, delegate, say};
pub use tools::{Act, Tool, ToolRequest};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use std::{collections::HashMap, sync::Arc};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;

type Response = hyper::Response<Full<Bytes>>;
type Script = Arc<dyn Fn(&ModelRequest) -> Reply + Send + Sync>;

#[derive(Default)]
struct State {
    scripts: HashMap<String, Script>,
    unscripted: Option<Script>,
    model_requests: Vec<ModelRequest>,
    invalid_requests: Vec<String>,
    tools: HashMap<String, Tool>,
}

/// Serves the Anthropic Messages API at `/v1/messages`, and any tool at `/tools/NAME`.
///
/// A model request that the real API would refuse is refused, and fails the test when the world is dropped.
pub struct World {
    url: String,
    state: Arc<Mutex<State>>,
    _server: AbortOnDropHandle<()>,
}

impl World {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("a bound socket"));
        let state = Arc::<Mutex<State>>::default();
        let server = AbortOnDropHandle::new(tokio::spawn(serve(listener, state.clone())));
        let world = Self { url, state, _server: server };
        world.tool("find_payment").looks_up(&world.bank());
        world
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The model's turns for a task with this input. After the last one it says "done".
    pub fn script(&self, input: &str, turns: impl IntoIterator<Item = Reply>) {
        let turns: Vec<_> = turns.into_iter().collect();
        self.script_with(input, move |request| turns.get(request.turn).cloned().unwrap_or_else(|| say("done")));
    }

    pub fn script_with(&self, input: &str, reply: impl Fn(&ModelRequest) -> Reply + Send + Sync + 'static) {
        self.state.lock().scripts.insert(input.into(), Arc::new(reply));
    }

    /// Answers every input that has no script of its own. Without this, the model says "done" to them.
    pub fn script_others(&self, reply: impl Fn(&ModelRequest) -> Reply + Send + Sync + 'static) {
        self.state.lock().unscripted = Some(Arc::new(reply));
    }

    /// What the model was asked for tasks with this input, oldest first.
    pub fn asked(&self, input: &str) -> Vec<ModelRequest> {
        self.state.lock().model_requests.iter().filter(|request| request.input == input).cloned().collect()
    }

    /// Empties what [`Self::asked`] gives, so that a long run does not keep every conversation.
    pub fn forget_asked(&self) {
        self.state.lock().model_requests.clear();
    }

    /// The results in the last request for this input: all that the model was told about its calls.
    pub fn told(&self, input: &str) -> Vec<ToolResult> {
        self.asked(input).pop().unwrap_or_else(|| panic!("the model was never asked about {input:?}")).results
    }

    pub fn tool(&self, name: &str) -> Tool {
        self.state.lock().tool(name)
    }

    /// The tool `send_payment`. Like every tool here it never deduplicates. `find_payment` looks its payments up.
    pub fn bank(&self) -> Tool {
        self.tool("send_payment")
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let invalid = std::mem::take(&mut self.state.lock().invalid_requests);
        assert!(invalid.is_empty() || std::thread::panicking(), "the model got invalid requests: {invalid:#?}");
    }
}

impl State {
    fn tool(&mut self, name: &str) -> Tool {
        self.tools.entry(name.into()).or_insert_with(|| Tool::new(name)).clone()
    }
}

async fn serve(listener: TcpListener, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let state = state.clone();
        let service = service_fn(move |request| route(state.clone(), request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

/// An error drops the connection.
async fn route(state: Arc<Mutex<State>>, request: Request<Incoming>) -> anyhow::Result<Response> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    match head.uri.path().split('/').collect::<Vec<_>>()[..] {
        ["", "v1", "messages"] => Ok(answer_as_model(&state, head.headers, &body).await),
        ["", "tools", name, ..] => {
            let tool = state.lock().tool(name);
            // Like a real server, it carries on when its caller has gone.
            tokio::spawn(tool.serve(ToolRequest::read(&head, &body))).await?
        }
        _ => Ok(respond(404, "text/plain", "no such path".into())),
    }
}

async fn answer_as_model(state: &Mutex<State>, headers: hyper::HeaderMap, body: &[u8]) -> Response {
    let (request, script) = {
        let mut state = state.lock();
        let request = match ModelRequest::read(headers, body, |text| state.scripts.contains_key(text)) {
            Ok(request) => request,
            Err(fault) => {
                state.invalid_requests.push(fault.clone());
                return messages::error(400, &fault);
            }
        };
        state.model_requests.push(request.clone());
        let script = state.scripts.get(&request.input).or(state.unscripted.as_ref()).cloned();
        (request, script)
    };
    let reply = script.map_or_else(|| say("done"), |script| script(&request));
    if let Some(gate) = &reply.gate {
        gate.pass().await;
    }
    messages::answer(&request, reply)
}

fn respond(status: u16, content_type: &str, body: String) -> Response {
    let head = hyper::Response::builder().status(status).header("content-type", content_type);
    head.body(body.into()).expect("a valid status")
}

fn respond_json(status: u16, body: &Value) -> Response {
    respond(status, "application/json", body.to_string())
}
