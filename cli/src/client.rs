//! Finding an orchestrator, and calling it.

use crate::{
    args::Global,
    dev_folder::DevFolder,
    exit::{Exit, Failure},
    show::{self, dim},
};
use interlock_common::{
    clock::backoff,
    tls::{self, root_cause},
};
use interlock_proto::{ERROR_CODE_KEY, interlock_client::InterlockClient};
use std::{
    error::Error,
    time::{Duration, Instant},
};
use tonic::{
    Code, Request, Response, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};

const USUAL_URL: &str = "http://127.0.0.1:7420";
const ANSWER_BYTES_MAX: usize = 1 << 30;
/// How long a command that follows something outlasts a missing orchestrator.
const PATIENCE: Duration = Duration::from_secs(60);

pub type Client = InterlockClient<InterceptedService<Channel, Bearer>>;

#[derive(Clone)]
pub struct Bearer(AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        Ok(request)
    }
}

pub fn token_from_environment() -> Option<String> {
    std::env::var("INTERLOCK_TOKEN").ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// A bare `HOST:PORT` means plain HTTP.
pub fn full_url(address: &str) -> String {
    let address = address.trim().trim_end_matches('/');
    if address.contains("://") { address.into() } else { format!("http://{address}") }
}

pub fn named_url(global: &Global) -> Option<String> {
    global.url.as_deref().filter(|url| !url.trim().is_empty()).map(full_url)
}

/// The configuration's own, unless nothing points there and a guard from `interlock mcp -- SERVER` runs.
pub fn nearest_folder(global: &Global, named: Option<&str>) -> Result<DevFolder, Failure> {
    let own = DevFolder::within(global.folder());
    if own.url().is_some_and(|url| named.is_none_or(|named| named == url))
        || (named.is_none() && token_from_environment().is_some())
    {
        return Ok(own);
    }
    Ok(crate::mcp::running_guard(named)?.unwrap_or(own))
}

/// The orchestrator that the user named, or else the folder's `interlock dev`, whose token goes to no other.
pub async fn find(global: &Global) -> Result<Client, Failure> {
    let named = named_url(global);
    let dev = nearest_folder(global, named.as_deref())?;
    let dev_url = dev.url().filter(|url| named.as_ref().is_none_or(|named| named == url));
    let Some(token) = token_from_environment().or_else(|| dev_url.as_ref().and_then(|_| dev.token())) else {
        let remedy = "start `interlock dev` in this folder, or set INTERLOCK_URL and INTERLOCK_TOKEN";
        return Err(match named {
            Some(_) => Failure::usage("set INTERLOCK_TOKEN to the secret of one of that orchestrator's [tokens]"),
            None => Failure::new(Exit::Unavailable, "unavailable", format!("no orchestrator is known; {remedy}")),
        });
    };
    connect(named.or(dev_url).as_deref().unwrap_or(USUAL_URL), &token).await
}

pub async fn connect(url: &str, token: &str) -> Result<Client, Failure> {
    let mut bearer = AsciiMetadataValue::try_from(format!("Bearer {token}"))
        .map_err(|_| Failure::usage("INTERLOCK_TOKEN holds a character that no token has; copy it again"))?;
    bearer.set_sensitive(true);
    let unreachable = |error: tonic::transport::Error| {
        let remedy = if url.starts_with("https") {
            "check INTERLOCK_URL, and INTERLOCK_CA_FILE for an authority of your own"
        } else {
            "start `interlock dev`, or check INTERLOCK_URL"
        };
        Failure::new(Exit::Unavailable, "unavailable", format!("cannot reach {url}: {}; {remedy}", root_cause(&error)))
    };
    let endpoint = (Endpoint::from_shared(url.to_owned()).ok())
        .filter(|endpoint| matches!(endpoint.uri().scheme_str(), Some("http" | "https")))
        .ok_or_else(|| Failure::usage(format!("the orchestrator's address is not a URL; write it like {USUAL_URL}")))?
        .connect_timeout(Duration::from_secs(10))
        .timeout(Duration::from_secs(120))
        .http2_keep_alive_interval(Duration::from_secs(15));
    let endpoint = tls::secure(endpoint).map_err(|error| Failure::usage(error.to_string()))?;
    let channel = endpoint.connect().await.map_err(unreachable)?;
    Ok(InterlockClient::with_interceptor(channel, Bearer(bearer)).max_decoding_message_size(ANSWER_BYTES_MAX))
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let code = status.metadata().get(ERROR_CODE_KEY).and_then(|code| code.to_str().ok());
        let is_passing = matches!(status.code(), Code::Unavailable | Code::DeadlineExceeded);
        match (code, status.source()) {
            (None, Some(cause)) => {
                let message = format!("the orchestrator did not answer: {}", root_cause(cause));
                Self::new(Exit::Unavailable, "unavailable", message)
            }
            _ if is_passing => Self::new(Exit::Unavailable, code.unwrap_or("unavailable"), status.message()),
            _ => Self::new(Exit::Error, code.unwrap_or("error"), status.message()),
        }
    }
}

pub async fn answer<T>(call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T, Failure> {
    Ok(call.await?.into_inner())
}

/// Repeats a call that is safe to repeat, while the orchestrator restarts or its store is away.
pub async fn patiently<T>(mut call: impl AsyncFnMut() -> Result<T, Failure>) -> Result<T, Failure> {
    let (mut failures, mut since) = (0, None);
    loop {
        match call().await {
            Err(failure) if failure.exit == Exit::Unavailable => {
                if since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                    return Err(failure);
                }
                failures += 1;
                if failures == 2 {
                    _ = show::err([dim(format!("{failure}; trying again"))]);
                }
                tokio::time::sleep(backoff(Duration::from_millis(50), Duration::from_secs(2), failures)).await;
            }
            answer => return answer,
        }
    }
}
