//! A tool that is an HTTP endpoint.

use super::{
    encoding::{self, Lists},
    outcome::{self, Reading, transient},
    route::Route,
};
use crate::{
    SetupError,
    http::{self as client, Body, Client, Departure, Endpoint, ReadError, Response, SendError},
};
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderName, HeaderValue, Method, Uri, header};
use interlock_common::{
    config::{Encoding, HttpConfig, Policy},
    expr::Scope,
    tool::{Failure, Outcome, Output, Request, Transport},
};
use interlock_proto::Image;
use serde_json::{Map, Value};
use std::{
    borrow::Cow,
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};
use tokio::time::Instant;

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// Tools on one server share its connections.
pub type Clients = HashMap<Uri, Arc<Client>>;

pub struct HttpTool {
    config: HttpConfig,
    route: Route,
    endpoint: Endpoint,
    client: Arc<Client>,
    reading: Arc<Reading>,
    is_write: bool,
    /// Its `Content-Type` is not JSON, so a `body` that is a string is sent as it is.
    sends_text: bool,
}

impl HttpTool {
    pub fn new(
        name: &str,
        config: &HttpConfig,
        policy: &Policy,
        reading: Arc<Reading>,
        clients: &mut Clients,
    ) -> Result<Self, SetupError> {
        let (section, setting) = (format!("tools.{name}.http"), format!("tools.{name}.http.url"));
        let (route, mut endpoint) = Route::parse(&config.url, &setting)?;
        let client = match clients.entry(endpoint.origin.clone()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let client = Client::new(new.key().clone()).map_err(|fault| SetupError::invalid(&setting, fault))?;
                new.insert(client).clone()
            }
        };
        let headers = &mut endpoint.headers;
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, */*;q=0.8"));
        let (name, value) = match config.encoding {
            Encoding::Json => (header::CONTENT_TYPE, "application/json"),
            Encoding::Form => (header::CONTENT_TYPE, "application/x-www-form-urlencoded"),
            Encoding::Query => (header::CONTENT_LENGTH, "0"),
        };
        if config.encoding != Encoding::Query || [Method::POST, Method::PUT, Method::PATCH].contains(&config.method) {
            headers.insert(name, HeaderValue::from_static(value));
        }
        headers.extend(client::headers(&config.headers, &section)?);
        let media_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let sends_text = !media_type.to_ascii_lowercase().contains("json");
        let is_write = policy.is_write();
        Ok(Self { config: config.clone(), route, endpoint, client, reading, is_write, sends_text })
    }

    /// What `body` makes, or else the arguments that the URL has not taken.
    fn payload<'a>(&self, request: &Request<'a>) -> Result<Cow<'a, Value>, String> {
        if let Some(body) = &self.config.body {
            let Request { arguments, context, key, .. } = *request;
            let scope = Scope { args: Some(arguments), context: Some(context), key: Some(key), result: None };
            return body.value(scope).map(Cow::Owned).map_err(|error| error.to_string());
        }
        if self.route.is_fixed() {
            return Ok(Cow::Borrowed(request.arguments));
        }
        let rest = request.arguments.as_object().into_iter().flatten().filter(|(name, _)| !self.route.takes(name));
        Ok(Cow::Owned(Map::from_iter(rest.map(|(name, value)| (name.clone(), value.clone()))).into()))
    }

    fn build(&self, request: &Request<'_>) -> Result<http::Request<Body>, String> {
        let payload = self.payload(request)?;
        let pairs = |lists| {
            let fields =
                payload.as_object().ok_or("the tool's `body` must be a map to be sent as a form or a query")?;
            encoding::pairs(fields, lists, &self.route.parameters)
        };
        let (body, query) = match (self.config.encoding, &*payload) {
            (Encoding::Json, Value::String(text)) if self.sends_text => (text.clone().into_bytes(), String::new()),
            (Encoding::Json, value) => (serde_json::to_vec(value).map_err(|error| error.to_string())?, String::new()),
            (Encoding::Form, _) => (pairs(Lists::Indexed)?.into_bytes(), String::new()),
            (Encoding::Query, _) => (Vec::new(), pairs(Lists::Repeated)?),
        };
        let is_empty = body.is_empty() && self.config.encoding != Encoding::Query;
        let mut built = self.endpoint.request(self.config.method.clone(), body.into());
        if is_empty {
            built.headers_mut().insert(header::CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        if !self.route.is_fixed() || !query.is_empty() {
            let mut target = self.route.target(request.arguments)?;
            if !query.is_empty() {
                target.push(if target.contains('?') { '&' } else { '?' });
            }
            *built.uri_mut() = Uri::try_from(target + &query).map_err(|_| "the URL is too long; send less")?;
        }
        for (name, value) in [("idempotency-key", Some(request.key)), ("traceparent", request.traceparent.as_deref())] {
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                let value = value.parse().map_err(|_| format!("the {name} cannot be a header"))?;
                built.headers_mut().insert(HeaderName::from_static(name), value);
            }
        }
        Ok(built)
    }

    async fn judge(&self, mut response: Response, by: Instant) -> Outcome {
        let body = response.read(self.reading.bytes_max, by).await;
        let status = response.status.as_u16();
        let is_refusal = self.config.refused.contains(&status);
        if response.status.is_success() && !is_refusal {
            return match body {
                Ok(body) => Outcome::Done(self.output(&response, body)),
                Err(ReadError::TooLarge(_)) => outcome::answer_lost(self.is_write, self.reading.too_large()),
                Err(error) => outcome::answer_lost(self.is_write, transient(format!("the answer {error}"))),
            };
        }
        let failure = status_failure(&response, self.reading.complaint(body.unwrap_or_default()));
        if is_refusal { Outcome::Refused(failure) } else { Outcome::Unknown(failure) }
    }

    fn output(&self, response: &Response, body: Vec<u8>) -> Output {
        match IMAGE_TYPES.into_iter().find(|media_type| response.has_type(media_type)) {
            Some(media_type) => {
                let image = Image { media_type: media_type.into(), data: BASE64_STANDARD.encode(body) };
                Output { images: vec![image], ..Output::default() }
            }
            None => self.reading.output(body),
        }
    }
}

#[async_trait]
impl Transport for HttpTool {
    async fn send(&self, request: Request<'_>) -> Outcome {
        let answer_by = Instant::now() + request.timeout;
        let built = match self.build(&request) {
            Ok(built) => built,
            Err(why) => return outcome::unsendable(self.reading.secrets.scrub(why)),
        };
        match self.client.send(built, Departure { fresh: request.once, send_by: request.send_by, answer_by }).await {
            Ok(response) => self.judge(response, answer_by).await,
            Err(error) => error.into(),
        }
    }
}

/// `answer` is what the body said.
pub fn status_failure(response: &Response, answer: String) -> Failure {
    let status = response.status.as_u16();
    let remedy = if response.status.is_redirection() { "; redirects are not followed, so change the url" } else { "" };
    Failure {
        reason: format!("HTTP {status}{remedy}"),
        answer,
        transient: response.should_retry().unwrap_or(matches!(status, 408 | 409 | 425 | 429 | 500 | 502..)),
        retry_after: response.retry_after(),
    }
}

impl From<SendError> for Outcome {
    fn from(error: SendError) -> Self {
        match error {
            SendError::NeverSent(_) => Self::NeverSent(transient(error)),
            SendError::Withheld => Self::Withheld,
            SendError::TimedOut | SendError::Broken(_) => Self::Unknown(transient(error)),
        }
    }
}
