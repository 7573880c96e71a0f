//! What carries messages to and from one server, and how `rmcp` is put on top of it.

use super::framing::Frame;
use crate::{http::Departure, tools::outcome::permanent};
use async_trait::async_trait;
use http::HeaderMap;
use interlock_common::tool::Outcome;
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, CustomResult, GetExtensions, ServerJsonRpcMessage, ServerResult},
};
use serde::Deserialize;
use serde_json::Value;
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::{sync::mpsc, time::Instant};
use tokio_util::sync::CancellationToken;

/// Marks a result of which only the outline was kept.
pub const TOO_LARGE: &str = "interlock/too_large";
pub const START_TIME_MAX: Duration = Duration::from_secs(30);
const INBOX_MESSAGES_MAX: usize = 16;
/// A server's requests are passed over while this many of them await their answers.
const OPEN_REQUESTS_MAX: usize = 16;

#[async_trait]
pub trait Wire: Send + Sync + 'static {
    /// Sends the message at most once. What the server says goes to the [`Inbox`].
    async fn send(&self, message: Value, terms: Terms) -> Result<(), Outcome>;

    /// What the server said outside the protocol, which may explain why it failed.
    fn last_words(&self) -> Vec<u8> {
        Vec::new()
    }

    async fn close(&self) {}
}

/// Travels with a request, through `rmcp`, to the wire.
#[derive(Clone)]
pub struct Terms {
    pub departure: Departure,
    pub headers: HeaderMap,
}

impl Terms {
    pub fn until(answer_by: Instant) -> Self {
        Self { departure: Departure { fresh: false, send_by: None, answer_by }, headers: HeaderMap::new() }
    }
}

pub struct Inbox {
    messages: mpsc::Sender<ServerJsonRpcMessage>,
    open_requests: AtomicUsize,
    /// The handshake is over.
    pub is_open: AtomicBool,
    /// The server's tools should be listed again before the next call.
    pub is_outdated: AtomicBool,
    /// The server has exited, or has forgotten the session.
    pub ended: CancellationToken,
}

impl Inbox {
    pub fn new() -> (Arc<Self>, mpsc::Receiver<ServerJsonRpcMessage>) {
        let (messages, received) = mpsc::channel(INBOX_MESSAGES_MAX);
        let ended = CancellationToken::new();
        (
            Arc::new(Self {
                messages,
                open_requests: 0.into(),
                is_open: false.into(),
                is_outdated: false.into(),
                ended,
            }),
            received,
        )
    }

    /// `None` for anything but a JSON-RPC message.
    pub fn read(frame: &Frame) -> Option<Value> {
        let mut message: Value = serde_json::from_str(&String::from_utf8_lossy(&frame.bytes)).ok()?;
        if let Some(result) = message.get_mut("result").and_then(Value::as_object_mut).filter(|_| frame.is_outline) {
            result.insert(TOO_LARGE.into(), true.into());
        }
        message.get("jsonrpc").is_some().then_some(message)
    }

    /// Results stay plain JSON, so that one odd tool or block does not make a whole answer unreadable.
    pub async fn deliver(&self, mut message: Value) {
        if message["method"] == "notifications/tools/list_changed" {
            self.is_outdated.store(true, Relaxed);
        }
        let message = match message.get_mut("result").filter(|_| self.is_open.load(Relaxed)).map(Value::take) {
            Some(result) => Deserialize::deserialize(&message["id"])
                .map(|id| ServerJsonRpcMessage::response(ServerResult::CustomResult(CustomResult(result)), id)),
            None if message.get("method").is_some() && (message.get("id").is_none() || self.is_swamped()) => return,
            None => serde_json::from_value(message),
        };
        if let Ok(message) = message {
            self.open_requests.fetch_add(matches!(message, ServerJsonRpcMessage::Request(_)).into(), Relaxed);
            _ = self.messages.send(message).await;
        }
    }

    fn is_swamped(&self) -> bool {
        self.open_requests.load(Relaxed) >= OPEN_REQUESTS_MAX
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the message was not answered")]
pub struct Unanswered(pub Outcome);

pub struct Adapter {
    pub wire: Arc<dyn Wire>,
    pub inbox: Arc<Inbox>,
    pub received: mpsc::Receiver<ServerJsonRpcMessage>,
    /// No more messages will come.
    pub silenced: CancellationToken,
}

impl rmcp::transport::Transport<RoleClient> for Adapter {
    type Error = Unanswered;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), Unanswered>> + Send + 'static {
        let (wire, inbox) = (self.wire.clone(), self.inbox.clone());
        async move {
            let terms = match &message {
                ClientJsonRpcMessage::Request(request) => request.request.extensions().get::<Terms>().cloned(),
                _ => None,
            };
            let terms = terms.unwrap_or_else(|| Terms::until(Instant::now() + START_TIME_MAX));
            let message =
                serde_json::to_value(message).map_err(|error| Unanswered(Outcome::NeverSent(permanent(error))))?;
            let is_answer = message.get("method").is_none();
            let sent = wire.send(message, terms).await;
            _ = inbox.open_requests.fetch_update(Relaxed, Relaxed, |open| open.checked_sub(is_answer.into()));
            sent.map_err(Unanswered)
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        tokio::select! {
            biased;
            message = self.received.recv() => message,
            () = self.silenced.cancelled() => None,
        }
    }

    async fn close(&mut self) -> Result<(), Unanswered> {
        self.wire.close().await;
        Ok(())
    }
}
