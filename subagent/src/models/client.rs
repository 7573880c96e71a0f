//! One configured model: its requests, and the reading of its replies, for any API.

use super::{
    api::{Api, List, Reply},
    conversation::Conversation,
    errors::{self, permanent, transient},
};
use crate::{
    SetupError,
    http::{self as client, Client, Departure, Endpoint, ReadError, Response},
    secrets::Secrets,
};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{HeaderValue, Method};
use interlock_common::{
    config::ModelConfig,
    model::{Chat, Model, ModelError},
};
use interlock_proto::{Brief, ModelTurn};
use parking_lot::Mutex;
use prost::Message;
use serde_json::{Map, Value};
use sse_stream::SseStream;
use std::{
    marker::PhantomData,
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::time::{Instant, timeout, timeout_at};

const TURN_BYTES_MAX: usize = 16 << 20;
/// A stream wraps each token in an event.
const STREAM_BYTES_MAX: usize = 128 << 20;
const ERROR_BYTES_MAX: usize = 1 << 20;
const REASON_CHARS_MAX: usize = 1000;
/// A stream that is never silent ends after this many times `timeout`.
const TIMEOUTS_PER_STREAM: u32 = 12;
/// How long the end of a body is awaited after its last event, to keep the connection.
const LINGER: Duration = Duration::from_millis(20);
/// Taken for a server's own allowance, once a turn has run out of it.
const ASSUMED_MAX_TOKENS: u32 = 4096;
/// Doubling stops here, since an API refuses an allowance above its model's.
const DOUBLED_MAX_TOKENS: u32 = 64_000;
const OPENINGS_MAX: usize = 256;

pub struct ModelClient<A> {
    /// Like `models.claude`.
    section: String,
    client: Arc<Client>,
    endpoint: Endpoint,
    secrets: Secrets,
    model: String,
    stream: bool,
    extra: Map<String, Value>,
    limit_field: &'static str,
    max_tokens: Option<u32>,
    timeout: Duration,
    /// How requests begin, for each brief in use.
    openings: Mutex<Vec<(Weak<Brief>, Bytes)>>,
    api: PhantomData<A>,
}

impl<A: Api> ModelClient<A> {
    pub fn new(name: &str, config: &ModelConfig) -> Result<Self, SetupError> {
        let section = format!("models.{name}");
        let (url_setting, key_setting) = (format!("{section}.base_url"), format!("{section}.api_key"));
        let base = config.base_url.as_ref().map_or(Ok(A::BASE_URL.into()), |url| url.resolve(&url_setting))?;
        let (base, query) = base.split_at(base.find('?').unwrap_or(base.len()));
        let mut endpoint = Endpoint::parse(&(A::url(base.trim_end_matches('/')) + query), &url_setting)?;

        let key = config.api_key.as_ref().map(|key| key.resolve(&key_setting)).transpose()?;
        endpoint.headers.insert("content-type", HeaderValue::from_static("application/json"));
        for (name, value) in A::headers(key.as_deref(), config) {
            let fault = |_| SetupError::invalid(&key_setting, "it has a line break or a control character; remove it");
            endpoint.headers.insert(name, value.parse().map_err(fault)?);
        }
        endpoint.headers.extend(client::headers(&config.headers, &section)?);

        let limit_field = A::limit_field(config, endpoint.origin.host().unwrap_or_default());
        let mut extra = config.extra.clone();
        let extra_limit = extra.shift_remove(limit_field).and_then(|limit| limit.as_u64()?.try_into().ok());
        if let Some(field) = [A::LIST, "tools", "stream"].into_iter().find(|field| extra.contains_key(*field)) {
            return Err(SetupError::invalid(&format!("{section}.extra.{field}"), "Interlock writes this; remove it"));
        }
        Ok(Self {
            client: Client::new(endpoint.origin.clone()).map_err(|fault| SetupError::invalid(&url_setting, fault))?,
            endpoint,
            secrets: Secrets::of_model(config),
            model: config.model.resolve(&format!("{section}.model"))?,
            stream: config.stream,
            extra,
            limit_field,
            max_tokens: extra_limit.or(config.max_tokens).or(A::MAX_TOKENS),
            timeout: config.timeout.0,
            openings: Mutex::default(),
            api: PhantomData,
            section,
        })
    }

    fn opening(&self, brief: &Arc<Brief>) -> Bytes {
        let mut openings = self.openings.lock();
        if let Some((_, opening)) = openings.iter().find(|(known, _)| known.as_ptr() == Arc::as_ptr(brief)) {
            return opening.clone();
        }
        openings.retain(|(known, _)| known.strong_count() > 0);
        openings.truncate(OPENINGS_MAX);
        let opening = self.write_opening(brief);
        openings.push((Arc::downgrade(brief), opening.clone()));
        opening
    }

    /// The request's object with its list of messages left open.
    fn write_opening(&self, brief: &Brief) -> Bytes {
        let mut list = List::default();
        let mut fields = A::open(brief, self.stream, &mut list);
        fields.insert("model".into(), self.model.as_str().into());
        fields.insert("stream".into(), self.stream.into());
        for (name, value) in &self.extra {
            // TOML has no null, so `false` is how a field that a server does not know is left out.
            if *value == false && matches!(name.as_str(), "cache_control" | "stream_options" | "include") {
                fields.shift_remove(name);
            } else {
                fields.insert(name.clone(), value.clone());
            }
        }
        let mut text = Value::Object(fields).to_string();
        text.pop();
        [text.as_bytes(), format!(",\"{}\":[", A::LIST).as_bytes(), list.0.get(1..).unwrap_or_default()].concat().into()
    }

    pub async fn complete(&self, pieces: &[Bytes], cut_offs: u32) -> Result<ModelTurn, ModelError> {
        self.exchange(pieces, self.allowance(cut_offs)).await.map_err(|error| {
            let reason = self.secrets.scrub(format!("{}: {}", self.section, error.reason));
            ModelError { reason: reason.chars().take(REASON_CHARS_MAX).collect(), ..error }
        })
    }

    fn allowance(&self, cut_offs: u32) -> Option<u32> {
        let first = self.max_tokens.or((cut_offs > 0).then_some(ASSUMED_MAX_TOKENS))?;
        Some(first.saturating_mul(1 << cut_offs.min(16)).min(DOUBLED_MAX_TOKENS).max(first))
    }

    async fn exchange(&self, pieces: &[Bytes], max_tokens: Option<u32>) -> Result<ModelTurn, ModelError> {
        let close = max_tokens.map_or("]}".into(), |tokens| format!("],\"{}\":{tokens}}}", self.limit_field).into());
        let request = self.endpoint.request(Method::POST, pieces.iter().cloned().chain([close]).collect());
        let started = Instant::now();
        let departure = Departure { fresh: false, send_by: None, answer_by: started + self.timeout };
        let mut response = self.client.send(request, departure).await.map_err(errors::unanswered)?;

        let read_by = Instant::now() + self.timeout;
        if !response.status.is_success() {
            let body = response.read(ERROR_BYTES_MAX, read_by).await.unwrap_or_default();
            return Err(errors::of_response(&response, &String::from_utf8_lossy(&body)));
        }
        let mut reply = A::Reply::default();
        if response.has_type("text/event-stream") || self.stream && !response.has_type("application/json") {
            Box::pin(self.follow(&mut response, &mut reply)).await?;
        } else {
            let body = response.read(TURN_BYTES_MAX, read_by).await.map_err(|error| errors::unread(&error))?;
            reply.whole(&String::from_utf8_lossy(&body))?;
        }

        let mut turn = reply.finish(max_tokens)?;
        if turn.encoded_len() > TURN_BYTES_MAX {
            return Err(errors::unread(&ReadError::TooLarge(TURN_BYTES_MAX)));
        }
        if !turn.raw.is_empty() {
            turn.api = A::NAME.into();
        }
        turn.took_ms = started.elapsed().as_millis().try_into().unwrap_or(u32::MAX);
        Ok(turn)
    }

    async fn follow(&self, response: &mut Response, reply: &mut A::Reply) -> Result<(), ModelError> {
        if response.has_type("text/html") {
            return Err(permanent("the answer is a web page; check base_url"));
        }
        let end_by = Instant::now() + self.timeout * TIMEOUTS_PER_STREAM;
        // Some servers do not end their last event.
        let chunks = response.chunks(STREAM_BYTES_MAX).chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
        let mut events = SseStream::from_bytes_stream(chunks);
        loop {
            let next = timeout_at(end_by.min(Instant::now() + self.timeout), events.next()).await;
            let event = match next.map_err(|_| errors::unread(&ReadError::TimedOut))? {
                Some(Ok(event)) => event,
                Some(Err(sse_stream::Error::Body(error))) => {
                    return Err(error.downcast_ref().map_or_else(|| transient(&error), errors::unread));
                }
                Some(Err(error)) => return Err(transient(format!("the reply is not an event stream ({error})"))),
                None => return Ok(()),
            };
            if let Some(data) = event.data.filter(|data| !data.is_empty())
                && reply.event(&data)?
            {
                _ = timeout(LINGER, events.next()).await;
                return Ok(());
            }
        }
    }
}

impl<A: Api> Model for ModelClient<A> {
    fn open(self: Arc<Self>, brief: &Arc<Brief>) -> Box<dyn Chat> {
        let opening = self.opening(brief);
        Box::new(Conversation::new(self, opening))
    }
}
