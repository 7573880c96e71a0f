//! The outside world, the same for every system: a scripted model, three tools that count calls, and a sink for spans.

use anyhow::{Context, bail};
use axum::{
    Json, Router,
    body::Bytes,
    extract::{Path, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use rig::script::{as_events, check_pairs, delegations, fresh_id, next_block, setting, text};
use serde::Serialize;
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

const USAGE: &str = "world [--port N] [--model-delay-ms N] [--tool-delay-ms N] \
                     [--payment-delay-ms N] [--search-bytes N] [--trace]";

struct Options {
    port: u16,
    model_delay: Duration,
    tool_delay: Duration,
    /// Replaces `tool_delay` for `send_payment`.
    payment_delay: Option<Duration>,
    search_bytes: usize,
    /// Record the time of every call.
    trace: bool,
}

impl Options {
    fn parse() -> anyhow::Result<Self> {
        let mut options = Self {
            port: 21000,
            model_delay: Duration::ZERO,
            tool_delay: Duration::ZERO,
            payment_delay: None,
            search_bytes: 1024,
            trace: false,
        };
        let mut args = std::env::args().skip(1);
        while let Some(flag) = args.next() {
            let mut number = || args.next().and_then(|v| v.parse::<u64>().ok()).context(USAGE);
            match flag.as_str() {
                "--port" => options.port = number()?.try_into()?,
                "--model-delay-ms" => options.model_delay = Duration::from_millis(number()?),
                "--tool-delay-ms" => options.tool_delay = Duration::from_millis(number()?),
                "--payment-delay-ms" => options.payment_delay = Some(Duration::from_millis(number()?)),
                "--search-bytes" => options.search_bytes = number()?.try_into()?,
                "--trace" => options.trace = true,
                _ => bail!(USAGE),
            }
        }
        Ok(options)
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    Model,
    SearchDb,
    UploadFile,
    SendPayment,
}

#[derive(Default, Serialize)]
struct Counts {
    model: u64,
    search_db: u64,
    upload_file: u64,
    send_payment: u64,
}

impl Counts {
    fn add(&mut self, call: Call) {
        match call {
            Call::Model => self.model += 1,
            Call::SearchDb => self.search_db += 1,
            Call::UploadFile => self.upload_file += 1,
            Call::SendPayment => self.send_payment += 1,
        }
    }
}

#[derive(Default, Serialize)]
struct Effects {
    totals: Counts,
    /// Times paid, by invoice.
    payments: HashMap<String, u64>,
    /// Calls made, by task.
    tasks: HashMap<String, Counts>,
    /// Arrival time, task and kind of every call, with `--trace`.
    trace: Vec<(f64, String, Call)>,
}

struct World {
    options: Options,
    search_reply: Bytes,
    effects: Mutex<Effects>,
}

impl World {
    fn effects(&self) -> MutexGuard<'_, Effects> {
        self.effects.lock().expect("no holder panics")
    }

    /// Counts the call at once and only then waits, so a caller that dies has still had its effect.
    async fn take(&self, id: &str, call: Call) {
        {
            let mut effects = self.effects();
            effects.totals.add(call);
            effects.tasks.entry(id.into()).or_default().add(call);
            if let Call::SendPayment = call {
                *effects.payments.entry(id.into()).or_default() += 1;
            }
            if self.options.trace {
                effects.trace.push((rig::now(), id.into(), call));
            }
        }
        let delay = match call {
            Call::Model => self.options.model_delay,
            Call::SendPayment => self.options.payment_delay.unwrap_or(self.options.tool_delay),
            Call::SearchDb | Call::UploadFile => self.options.tool_delay,
        };
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
    }
}

/// A 400 reply in the Messages API's error format.
struct Invalid(String);

impl<E: ToString> From<E> for Invalid {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl IntoResponse for Invalid {
    fn into_response(self) -> Response {
        let error = json!({"type": "error", "error": {"type": "invalid_request_error", "message": self.0}});
        (StatusCode::BAD_REQUEST, Json(error)).into_response()
    }
}

async fn model(State(world): State<Arc<World>>, body: Bytes) -> Result<Response, Invalid> {
    let request: Value = serde_json::from_slice(&body)?;
    let messages = request["messages"].as_array().ok_or("messages: Field required")?;
    check_pairs(messages)?;
    let prompt = messages.iter().find(|m| m["role"] == "user").map(text).unwrap_or_default();
    let id = setting(&prompt, "ref").ok_or("the first user message must hold ref=<id>")?;
    world.take(id, Call::Model).await;

    let content = delegations(id, &prompt, messages).unwrap_or_else(|| vec![next_block(id, &prompt, messages)]);
    let reply = json!({
        "id": fresh_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "stop_reason": if content[0]["type"] == "tool_use" { "tool_use" } else { "end_turn" },
        "stop_sequence": null,
        "content": content,
        "usage": {"input_tokens": body.len() / 4, "output_tokens": 50},
    });
    Ok(if request["stream"] == true {
        ([(CONTENT_TYPE, "text/event-stream")], as_events(reply)).into_response()
    } else {
        Json(reply).into_response()
    })
}

async fn tool(State(world): State<Arc<World>>, Path(name): Path<String>, body: Bytes) -> Result<Response, Invalid> {
    let input: Value = serde_json::from_slice(&body)?;
    let field = |key: &str| input[key].as_str().ok_or_else(|| format!("{key}: Field required"));
    Ok(match name.as_str() {
        "search_db" => {
            let query = field("query")?;
            world.take(query.strip_prefix("order ").unwrap_or(query), Call::SearchDb).await;
            ([(CONTENT_TYPE, "application/json")], world.search_reply.clone()).into_response()
        }
        "upload_file" => {
            let (path, content) = (field("path")?, field("content")?);
            let id = path.strip_prefix("receipts/").and_then(|file| file.strip_suffix(".txt"));
            world.take(id.unwrap_or(path), Call::UploadFile).await;
            Json(json!({"path": path, "bytes": content.len()})).into_response()
        }
        "send_payment" => {
            world.take(field("invoice_id")?, Call::SendPayment).await;
            Json(json!({"status": "paid", "payment_id": fresh_id("pay_")})).into_response()
        }
        _ => StatusCode::NOT_FOUND.into_response(),
    })
}

async fn effects(State(world): State<Arc<World>>) -> Response {
    Json(&*world.effects()).into_response()
}

async fn totals(State(world): State<Arc<World>>) -> Response {
    Json(&world.effects().totals).into_response()
}

async fn reset(State(world): State<Arc<World>>) -> StatusCode {
    *world.effects() = Effects::default();
    StatusCode::NO_CONTENT
}

/// About `bytes` of JSON rows, the same on every run.
fn search_reply(bytes: usize) -> Bytes {
    let mut rng = fastrand::Rng::with_seed(1);
    let rows = (0..bytes.div_ceil(128)).map(|row| {
        let note: String = std::iter::repeat_with(|| rng.alphanumeric()).take(80).collect();
        json!({"row": 10_000 + row, "status": "open", "total": 42, "note": note})
    });
    json!({"rows": rows.collect::<Vec<_>>()}).to_string().into()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse()?;
    let port = options.port;
    let world = World { search_reply: search_reply(options.search_bytes), options, effects: Mutex::default() };
    let app = Router::new()
        .route("/v1/messages", post(model))
        .route("/tools/{name}", post(tool))
        .route("/v1/traces", post(async |_: Bytes| ()))
        .route("/effects", get(effects))
        .route("/effects/totals", get(totals))
        .route("/reset", post(reset));
    rig::serve(port, app.with_state(Arc::new(world))).await
}
