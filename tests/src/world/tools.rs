//! Tools that record each request, count their effects, and misbehave when told to.

use super::{Response, respond_json};
use crate::wait::{Gate, eventually};
use anyhow::Context;
use hyper::{HeaderMap, http::request::Parts};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

#[derive(Clone, Debug)]
pub struct ToolRequest {
    /// The JSON body, or else the query's pairs.
    pub arguments: Value,
    /// Its `Idempotency-Key`.
    pub key: String,
    pub headers: HeaderMap,
    /// The path and query.
    pub target: String,
    pub at: Instant,
}

impl ToolRequest {
    pub(super) fn read(head: &Parts, body: &[u8]) -> Self {
        let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        Self {
            arguments: serde_json::from_slice(body).unwrap_or_else(|_| query.collect()),
            key: head.headers.get("idempotency-key").and_then(|key| key.to_str().ok()).unwrap_or_default().into(),
            headers: head.headers.clone(),
            target: head.uri.to_string(),
            at: Instant::now(),
        }
    }
}

/// What a tool does with one request.
#[derive(Clone, Debug)]
pub struct Act {
    before: Option<Gate>,
    effect: bool,
    after: Option<Gate>,
    delay: Option<Duration>,
    /// `None` drops the connection.
    status: Option<u16>,
    retry_after: Option<u32>,
}

impl Act {
    /// Takes effect and answers 200.
    pub fn succeed() -> Self {
        Self { before: None, effect: true, after: None, delay: None, status: Some(200), retry_after: None }
    }

    /// Answers with this status, and has no effect.
    pub fn fail(status: u16) -> Self {
        Self { effect: false, status: Some(status), ..Self::succeed() }
    }

    /// Closes the connection without an answer, and has no effect.
    pub fn hang_up() -> Self {
        Self { effect: false, status: None, ..Self::succeed() }
    }

    /// Takes effect, whatever it answers.
    pub fn with_effect(self) -> Self {
        Self { effect: true, ..self }
    }

    pub fn retry_after(self, seconds: u32) -> Self {
        Self { retry_after: Some(seconds), ..self }
    }

    /// Takes this long between the effect and the answer.
    pub fn slow(self, delay: Duration) -> Self {
        Self { delay: Some(delay), ..self }
    }

    /// Waits at the gate before the effect.
    pub fn held_before(self, gate: &Gate) -> Self {
        Self { before: Some(gate.clone()), ..self }
    }

    /// Waits at the gate between the effect and the answer.
    pub fn held_after(self, gate: &Gate) -> Self {
        Self { after: Some(gate.clone()), ..self }
    }
}

type Answer = Arc<dyn Fn(&Value) -> Value + Send + Sync>;

/// By default every request takes effect, and the nth effect is answered with `{"id": "NAME-n"}`.
#[derive(Clone)]
pub struct Tool {
    name: Arc<str>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    next: VecDeque<Act>,
    always: Option<Act>,
    answer: Option<Answer>,
    requests: Vec<ToolRequest>,
    effects: Vec<ToolRequest>,
}

impl Tool {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.into(), state: Arc::default() }
    }

    /// What it does with its next requests, one each.
    pub fn next(&self, acts: impl IntoIterator<Item = Act>) {
        self.state.lock().next.extend(acts);
    }

    /// What it does with all others.
    pub fn always(&self, act: Act) {
        self.state.lock().always = Some(act);
    }

    /// Makes the body of a 200 from the arguments.
    pub fn answers(&self, answer: impl Fn(&Value) -> Value + Send + Sync + 'static) {
        self.state.lock().answer = Some(Arc::new(answer));
    }

    /// Answers `{"found", "id"}` for the effect of `other` that has all the given arguments, or the given `key`.
    pub fn looks_up(&self, other: &Tool) {
        let other = other.clone();
        self.answers(move |wanted| {
            let fits = |effect: &ToolRequest| {
                let mut wanted = wanted.as_object().into_iter().flatten();
                wanted.all(|(name, value)| effect.arguments[name] == *value || name == "key" && *value == effect.key)
            };
            let place = other.state.lock().effects.iter().position(fits);
            json!({"found": place.is_some(), "id": place.map(|place| other.id(place + 1))})
        });
    }

    /// Every request that arrived, with or without an effect.
    pub fn requests(&self) -> Vec<ToolRequest> {
        self.state.lock().requests.clone()
    }

    /// The arguments of each effect, in order.
    pub fn effects(&self) -> Vec<Value> {
        self.state.lock().effects.iter().map(|effect| effect.arguments.clone()).collect()
    }

    /// How many effects it has had.
    pub fn count(&self) -> usize {
        self.state.lock().effects.len()
    }

    pub async fn requested(&self, times: usize) {
        let what = format!("{times} requests to {}", self.name);
        eventually(&what, async || self.state.lock().requests.len() >= times).await;
    }

    fn id(&self, number: usize) -> String {
        format!("{}-{number}", self.name)
    }

    pub(super) async fn serve(self, request: ToolRequest) -> anyhow::Result<Response> {
        let act = {
            let mut state = self.state.lock();
            state.requests.push(request.clone());
            state.next.pop_front().or_else(|| state.always.clone()).unwrap_or_else(Act::succeed)
        };
        if let Some(gate) = &act.before {
            gate.pass().await;
        }
        let (number, answer) = {
            let mut state = self.state.lock();
            state.effects.extend(act.effect.then(|| request.clone()));
            (state.effects.len(), state.answer.clone())
        };
        if let Some(gate) = &act.after {
            gate.pass().await;
        }
        if let Some(delay) = act.delay {
            tokio::time::sleep(delay).await;
        }
        let status = act.status.context("told to hang up")?;
        let body = match (status, answer) {
            (200, Some(answer)) => answer(&request.arguments),
            (200, None) => json!({"id": self.id(number)}),
            _ => json!({"error": format!("{} says no", self.name)}),
        };
        let mut response = respond_json(status, &body);
        if let Some(seconds) = act.retry_after {
            response.headers_mut().insert("retry-after", seconds.into());
        }
        Ok(response)
    }
}
