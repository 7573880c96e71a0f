//! What the destinations share: their HTTP client, its failures, and signatures.

use crate::StartError;
use interlock_common::config::{Span, Template};
use reqwest::{Client, RequestBuilder, Response, StatusCode, header::RETRY_AFTER, redirect};
use std::{error::Error, time::Duration};
use url::Url;

const RETRY_AFTER_MAX: Duration = Duration::from_secs(3600);

/// Its text holds no secret and no URL, which may be one.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{why}")]
pub struct Failure {
    pub why: String,
    /// The same request would always fail.
    pub is_final: bool,
    pub retry_after: Duration,
}

impl Failure {
    pub fn passing(why: impl Into<String>) -> Self {
        Self { why: why.into(), is_final: false, retry_after: Duration::ZERO }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        Self::passing(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

pub fn client(timeout: Span) -> Result<Client, StartError> {
    let client = Client::builder().timeout(timeout.0).redirect(redirect::Policy::none()).user_agent("interlock");
    client.build().map_err(|error| wrong("notify", &format!("no HTTP client: {}", Failure::from(error))))
}

/// An answer of 2xx. Every failure is worth another try, but for the status `hopeless`.
pub async fn send(request: RequestBuilder, hopeless: Option<StatusCode>) -> Result<Response, Failure> {
    let response = request.send().await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
    let retry_after = Duration::from_secs(seconds.unwrap_or(0)).min(RETRY_AFTER_MAX);
    Err(Failure { why: format!("it answered {status}"), is_final: Some(status) == hopeless, retry_after })
}

pub fn url(template: &Template, setting: &str) -> Result<Url, StartError> {
    let url = Url::parse(&template.resolve(setting)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| wrong(setting, "write a URL that starts with http:// or https://"))
}

pub fn wrong(setting: &str, remedy: &str) -> StartError {
    StartError::Setting { setting: setting.into(), remedy: remedy.into() }
}
