//! A server that speaks Streamable HTTP.

use super::{
    framing::{Events, Frame},
    wire::{Inbox, Terms, Wire},
};
use crate::{
    http::{Body, Client, Departure, Endpoint, Response},
    tools::{
        http::status_failure,
        outcome::{Reading, permanent, transient},
    },
};
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use futures::TryStreamExt;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use interlock_common::tool::{Failure, Outcome};
use parking_lot::Mutex;
use serde_json::Value;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, timeout_at};

const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
/// Not 404, which also answers a session that was forgotten in the middle of a call.
const REFUSALS: [u16; 5] = [400, 401, 403, 422, 429];
const RESUME_AFTER_MS: std::ops::RangeInclusive<u64> = 100..=60_000;
const CLOSE_TIME_MAX: Duration = Duration::from_secs(2);

pub struct Streamable {
    pub client: Arc<Client>,
    pub endpoint: Arc<Endpoint>,
    pub reading: Arc<Reading>,
    pub bytes_max: usize,
    pub inbox: Arc<Inbox>,
    /// The session's id and revision, where there was a handshake.
    pub agreed: Mutex<HeaderMap>,
}

impl Streamable {
    fn request(&self, method: Method, body: Body) -> http::Request<Body> {
        let mut request = self.endpoint.request(method, body);
        request.headers_mut().insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        request.headers_mut().extend(self.agreed.lock().clone());
        request
    }

    async fn rejection(&self, mut response: Response, by: Instant) -> Outcome {
        let body = response.read(self.reading.bytes_max, by).await.unwrap_or_default();
        let mut failure = status_failure(&response, self.reading.complaint(body));
        let status = response.status.as_u16();
        if matches!(status, 400 | 404) && self.agreed.lock().contains_key(SESSION) {
            self.inbox.ended.cancel();
            failure = Failure { reason: format!("HTTP {status}: the session has ended"), transient: true, ..failure };
        }
        if REFUSALS.contains(&status) { Outcome::Refused(failure) } else { Outcome::Unknown(failure) }
    }

    async fn answer(&self, mut response: Response, id: &Value, departure: Departure) -> Result<Value, Failure> {
        if !response.has_type("text/event-stream") {
            let (mut chunks, mut body) = (response.chunks(usize::MAX), Frame::new(self.bytes_max));
            while let Some(chunk) = chunks.try_next().await.map_err(|error| transient(format!("the answer {error}")))? {
                body.push(&chunk);
            }
            let answer = Inbox::read(&body).filter(|message| answers(message, id));
            return answer.ok_or_else(|| permanent("the answer is not MCP; check the url"));
        }
        let mut events = Events::new(self.bytes_max);
        loop {
            if let Some(answer) = self.listen(&mut response, &mut events, id).await {
                return Ok(answer);
            }
            let resumed = self.resume(&mut events, departure).await;
            response = resumed.ok_or_else(|| transient("the connection broke before an answer came"))?;
        }
    }

    async fn listen(&self, response: &mut Response, events: &mut Events, id: &Value) -> Option<Value> {
        let mut chunks = response.chunks(usize::MAX);
        loop {
            for message in events.push(&chunks.try_next().await.ok()??).iter().filter_map(Inbox::read) {
                if answers(&message, id) {
                    return Some(message);
                }
                self.inbox.deliver(message).await;
            }
        }
    }

    /// Asks for the rest of a stream, which does not repeat its request.
    async fn resume(&self, events: &mut Events, departure: Departure) -> Option<Response> {
        let last_id = events.last_id.as_ref()?.parse().ok()?;
        events.restart();
        let wait = events.retry_ms.unwrap_or(0).clamp(*RESUME_AFTER_MS.start(), *RESUME_AFTER_MS.end());
        tokio::time::sleep(Duration::from_millis(wait)).await;
        let mut request = self.request(Method::GET, Body::default());
        request.headers_mut().insert("last-event-id", last_id);
        let response = self.client.send(request, Departure { send_by: None, ..departure }).await.ok()?;
        (response.status.is_success() && response.has_type("text/event-stream")).then_some(response)
    }
}

#[async_trait]
impl Wire for Streamable {
    async fn send(&self, message: Value, Terms { departure, headers }: Terms) -> Result<(), Outcome> {
        let mut request = self.request(Method::POST, message.to_string().into_bytes().into());
        request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        request.headers_mut().extend(headers);
        let params = &message["params"];
        let version = &params["_meta"]["io.modelcontextprotocol/protocolVersion"];
        if version.is_string() {
            for (name, value) in [(VERSION, version), ("mcp-method", &message["method"]), ("mcp-name", &params["name"])]
            {
                request.headers_mut().extend(value.as_str().and_then(|value| mirror(name, value)));
            }
        }
        let response = self.client.send(request, departure).await?;
        if !response.status.is_success() {
            return Err(self.rejection(response, departure.answer_by).await);
        }
        let Some(id) = message.get("id").filter(|_| message.get("method").is_some()) else { return Ok(()) };
        let is_handshake = message["method"] == "initialize";
        if let Some(session) = response.headers.get(SESSION).filter(|_| is_handshake) {
            self.agreed.lock().insert(SESSION, session.clone());
        }
        let answer = timeout_at(departure.answer_by, self.answer(response, id, departure)).await;
        let mut answer =
            answer.unwrap_or_else(|_| Err(transient("no answer came in time"))).map_err(Outcome::Unknown)?;
        if let Some(version) = answer["result"]["protocolVersion"].as_str().filter(|_| is_handshake) {
            self.agreed.lock().extend(mirror(VERSION, version));
        }
        answer["id"] = id.clone();
        self.inbox.deliver(answer).await;
        Ok(())
    }

    async fn close(&self) {
        let request = self.request(Method::DELETE, Body::default());
        if request.headers().contains_key(SESSION) && !self.inbox.ended.is_cancelled() {
            _ = self.client.send(request, Terms::until(Instant::now() + CLOSE_TIME_MAX).departure).await;
        }
    }
}

/// A server that could not read a request's id answers without one.
fn answers(message: &Value, id: &Value) -> bool {
    message.get("method").is_none() && (message["id"] == *id || message["id"].is_null())
}

/// A header that repeats part of the message, as the stateless revision asks. What a header cannot hold is Base64.
pub fn mirror(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    let is_plain = value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && value.trim() == value;
    let value = match is_plain && !value.starts_with("=?base64?") {
        true => value.parse(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(value)).parse(),
    };
    Some((name.parse().ok()?, value.ok()?))
}
