//! Which failures of a model are worth another try, and what to tell the operator.

use super::api::PARTS_MAX;
use crate::http::{ReadError, Response, SendError};
use interlock_common::model::{ModelError, ModelErrorKind};
use interlock_proto::Usage;
use serde::Deserialize;
use serde_json::Value;
use std::fmt::Display;

const TRANSIENT: ModelErrorKind = ModelErrorKind::Transient { retry_after: None };
const OUT_OF_MONEY: [&str; 6] = [
    "insufficient_quota",
    "credit_balance",
    "spend_limit",
    "billing_error",
    "billing_hard_limit",
    "billing_not_active",
];
const CONTEXT_FULL: [&str; 7] = [
    "context_length_exceeded",
    "context length",
    "context window",
    "context size",
    "exceed_context_size",
    "prompt is too long",
    "request_too_large",
];
const FILTERED: [&str; 3] = ["content_filter", "content_policy", "invalid_prompt"];
const NOT_ALLOWED: [&str; 4] = ["invalid_request", "authentication", "permission", "not_found"];

/// Why a model stopped, where that leaves no turn to act on.
pub enum Stop<'a> {
    CutOff,
    Refused(&'a str),
    ContextFull,
    /// The server gave up, or the reply has no proper end.
    Unfinished,
    Unknown(&'a str),
}

impl Stop<'_> {
    pub fn error(self, usage: Usage) -> ModelError {
        let (kind, reason) = match self {
            Self::CutOff => (ModelErrorKind::CutOff, "the turn ran out of output tokens; raise max_tokens".into()),
            Self::Refused("") => (ModelErrorKind::Refused, "the model or its filter declined to answer".into()),
            Self::Refused(why) => (ModelErrorKind::Refused, format!("the model declined to answer: {why}")),
            Self::ContextFull => (
                ModelErrorKind::ContextFull,
                "the conversation has filled the context window; lower limits.model_sees_bytes or split the task"
                    .into(),
            ),
            Self::Unfinished => (TRANSIENT, "the reply ended before the turn was complete".into()),
            Self::Unknown(why) => {
                (ModelErrorKind::Permanent, format!("the turn stopped for `{why}`, which does not say it is complete"))
            }
        };
        ModelError { kind, reason, usage }
    }
}

pub fn transient(reason: impl Display) -> ModelError {
    ModelError { kind: TRANSIENT, reason: reason.to_string(), usage: Usage::default() }
}

pub fn permanent(reason: impl Display) -> ModelError {
    ModelError { kind: ModelErrorKind::Permanent, ..transient(reason) }
}

pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, ModelError> {
    // The parser's own message may quote the conversation.
    serde_json::from_str(text).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        transient(format!("the reply is not this API's JSON (line {line}, column {column}); check api and base_url"))
    })
}

pub fn check_parts(count: usize) -> Result<(), ModelError> {
    if count < PARTS_MAX { Ok(()) } else { Err(permanent(format!("the reply has more than {PARTS_MAX} parts"))) }
}

pub fn unanswered(error: SendError) -> ModelError {
    match error {
        SendError::NeverSent(_) => transient(format!("{error}; check base_url and the network")),
        SendError::TimedOut => transient(format!("{error}; raise timeout if the model needs longer")),
        SendError::Withheld | SendError::Broken(_) => transient(error),
    }
}

pub fn unread(error: &ReadError) -> ModelError {
    match error {
        ReadError::TooLarge(_) => permanent(format!("the reply {error}; lower max_tokens")),
        ReadError::TimedOut => transient(format!("the reply {error}; raise timeout if the model needs longer")),
        ReadError::Broken(_) => transient(format!("the reply {error}")),
    }
}

pub fn of_response(response: &Response, body: &str) -> ModelError {
    let body = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body.trim()));
    let body = body.get(0).unwrap_or(&body);
    let mut error = classify(Some(response.status.as_u16().into()), body.get("error").unwrap_or(body));
    error.kind = match (error.kind, response.should_retry()) {
        (ModelErrorKind::Transient { .. }, Some(false)) => ModelErrorKind::Permanent,
        (ModelErrorKind::Transient { .. }, _) | (ModelErrorKind::Permanent, Some(true)) => {
            ModelErrorKind::Transient { retry_after: response.retry_after() }
        }
        (kind, _) => kind,
    };
    if let Some(id) = response.header("request-id").or_else(|| response.header("x-request-id")) {
        error.reason += &format!(" (request {id})");
    }
    error
}

/// An error that arrives after HTTP 200.
pub fn of_event(error: &Value) -> ModelError {
    classify(error["code"].as_u64().filter(|code| (400..600).contains(code)), error)
}

fn classify(status: Option<u64>, error: &Value) -> ModelError {
    let whole = error.to_string().to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| whole.contains(word));
    let (kind, remedy) = match status {
        _ if says(&OUT_OF_MONEY) => (ModelErrorKind::Permanent, "; check the account's credit and spending limits"),
        Some(408 | 409 | 429) => (TRANSIENT, ""),
        _ if status == Some(413) || says(&CONTEXT_FULL) => {
            (ModelErrorKind::ContextFull, "; lower limits.model_sees_bytes or split the task")
        }
        Some(500..) => (TRANSIENT, ""),
        _ if says(&FILTERED) => (ModelErrorKind::Refused, ""),
        Some(401 | 403) => (ModelErrorKind::Permanent, "; check api_key"),
        Some(404 | 405) => (ModelErrorKind::Permanent, "; check model, api and base_url"),
        Some(300..=399) => {
            (ModelErrorKind::Permanent, "; redirects are not followed, so set base_url to the new place")
        }
        None if !says(&NOT_ALLOWED) => (TRANSIENT, ""),
        Some(_) | None => (ModelErrorKind::Permanent, ""),
    };
    let message = error.get("message").unwrap_or(error);
    let message = message.as_str().map_or_else(|| message.to_string(), str::to_owned);
    let origin = status.map_or("the server reported an error".into(), |status| format!("HTTP {status}"));
    let colon = if message.is_empty() { "" } else { ": " };
    ModelError { kind, ..transient(format!("{origin}{colon}{}{remedy}", message.trim_end_matches('.'))) }
}
