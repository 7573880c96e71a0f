//! One run of a server, or one session with it, from its handshake on.

use super::{
    http::Streamable,
    stdio::Pipes,
    wire::{Adapter, Inbox, START_TIME_MAX, Terms, Unanswered, Wire},
};
use crate::{
    SetupError,
    http::{self as client, Client, Endpoint},
    tools::{
        outcome::{Reading, permanent, transient},
        process::Program,
    },
};
use interlock_common::{
    config::McpServer,
    tool::{Failure, Outcome},
};
use rmcp::{
    RoleClient, ServiceError,
    model::{
        ClientConfig, ClientRequest, ErrorCode, ErrorData, GetExtensions, Implementation, ProtocolVersion, ServerResult,
    },
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, PeerRequestOptions, RunningService},
    transport::DynamicTransportError,
};
use serde_json::Value;
use std::{
    path::Path,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};
use tokio::time::{Instant, timeout_at};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// A list of tools may be this large, however low the limit on answers is set.
pub const LIST_BYTES_MAX: usize = 16 << 20;
/// Lets the wire, which knows more, be the one to report a timeout.
const GRACE: Duration = Duration::from_millis(50);

/// How a server is reached.
pub enum Address {
    Program(Program, Vec<String>),
    Url(Arc<Client>, Arc<Endpoint>),
}

impl Address {
    pub fn new(section: &str, server: &McpServer, folder: &Path) -> Result<Self, SetupError> {
        match server {
            McpServer::Stdio(command) => {
                let arguments = command.argv.iter().skip(1).map(|word| word.resolve(&format!("{section}.command")));
                Ok(Self::Program(Program::new(command, folder, section)?, arguments.collect::<Result<_, _>>()?))
            }
            McpServer::Http { url, headers } => {
                let setting = format!("{section}.url");
                let mut endpoint = Endpoint::parse(&url.resolve(&setting)?, &setting)?;
                endpoint.headers.extend(client::headers(headers, section)?);
                let client =
                    Client::new(endpoint.origin.clone()).map_err(|fault| SetupError::invalid(&setting, fault))?;
                Ok(Self::Url(client, Arc::new(endpoint)))
            }
        }
    }
}

pub struct Session {
    service: RunningService<RoleClient, ClientConfig>,
    pub inbox: Arc<Inbox>,
    reading: Arc<Reading>,
    _process: Option<AbortOnDropHandle<()>>,
}

impl Session {
    /// The error is for people, and may hold the server's own words.
    pub async fn open(address: &Address, reading: &Arc<Reading>) -> Result<Self, String> {
        let by = Instant::now() + START_TIME_MAX;
        let newest_first =
            ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::V_2026_07_28], legacy_version: None };
        match Self::open_as(newest_first, address, reading, by).await {
            // Older servers may crash on, or refuse outright, the newest revision's first request.
            Err(_) if Instant::now() < by => Self::open_as(ClientLifecycleMode::Initialize, address, reading, by).await,
            opened => opened,
        }
    }

    async fn open_as(
        mode: ClientLifecycleMode,
        address: &Address,
        reading: &Arc<Reading>,
        by: Instant,
    ) -> Result<Self, String> {
        let ((inbox, received), silenced) = (Inbox::new(), CancellationToken::new());
        let bytes_max = reading.bytes_max.max(LIST_BYTES_MAX);
        let (wire, process): (Arc<dyn Wire>, _) = match address {
            Address::Program(program, arguments) => {
                let started = Pipes::start(program, arguments, bytes_max, inbox.clone(), silenced.clone());
                let (pipes, process) = started.map_err(|error| error.to_string())?;
                (Arc::new(pipes), Some(process))
            }
            Address::Url(client, endpoint) => {
                let (client, endpoint, reading, inbox) =
                    (client.clone(), endpoint.clone(), reading.clone(), inbox.clone());
                (Arc::new(Streamable { client, endpoint, reading, bytes_max, inbox, agreed: Default::default() }), None)
            }
        };
        let mut interlock = ClientConfig::default();
        interlock.client_info = Implementation::new("interlock", env!("CARGO_PKG_VERSION"));
        interlock.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        let adapter = Adapter { wire: wire.clone(), inbox: inbox.clone(), received, silenced: silenced.clone() };
        let fault = match timeout_at(by, interlock.serve_with_lifecycle(adapter, mode)).await {
            Ok(Ok(service)) => {
                inbox.is_open.store(true, Relaxed);
                return Ok(Self { service, inbox, reading: reading.clone(), _process: process });
            }
            Ok(Err(ClientInitializeError::ConnectionClosed(_))) => "it exited before it answered".into(),
            Ok(Err(ClientInitializeError::TransportError { error, .. })) => describe(unanswered(error)),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("it did not answer within {START_TIME_MAX:?}"),
        };
        if process.is_some() && inbox.ended.is_cancelled() {
            silenced.cancelled().await;
        }
        let words = wire.last_words();
        let lead = if words.is_empty() { "" } else { "; it said: " };
        Err(reading.complaint([fault.as_bytes(), lead.as_bytes(), &words].concat()))
    }

    /// Sends the request at most once. The inner error is the server's own answer.
    pub async fn ask(&self, mut request: ClientRequest, terms: Terms) -> Result<Result<Value, Rejection>, Outcome> {
        let time = terms.departure.answer_by.saturating_duration_since(Instant::now()) + GRACE;
        request.extensions_mut().insert(terms);
        let queued = self.service.send_request_with_option(request, PeerRequestOptions::with_timeout(time)).await;
        let handle = queued.map_err(|_| Outcome::NeverSent(transient("the server has exited")))?;
        let outcome = match handle.await_response().await {
            Ok(ServerResult::CustomResult(result)) => return Ok(Ok(result.0)),
            Err(ServiceError::McpError(error)) => return Ok(Err(self.rejection(&error))),
            Err(ServiceError::TransportSend(error)) => unanswered(error),
            Err(ServiceError::Timeout { .. }) => Outcome::Unknown(transient("no answer came in time")),
            Err(ServiceError::TransportClosed) => Outcome::Unknown(transient("the server exited before it answered")),
            Ok(_) | Err(_) => Outcome::Unknown(permanent("the answer is not MCP")),
        };
        // Listing its tools shows whether the server still works.
        self.inbox.is_outdated.store(true, Relaxed);
        Err(outcome)
    }

    fn rejection(&self, error: &ErrorData) -> Rejection {
        let failure = Failure {
            answer: self.reading.complaint(error.message.as_bytes().into()),
            transient: error.code == ErrorCode::INTERNAL_ERROR,
            ..permanent(format!("the server answered with JSON-RPC error {}", error.code.0))
        };
        // Not "invalid params": SDKs also give that code to errors raised after a tool has done its work.
        let unread = [ErrorCode::PARSE_ERROR, ErrorCode::INVALID_REQUEST, ErrorCode::METHOD_NOT_FOUND];
        Rejection { failure, was_unread: unread.contains(&error.code) }
    }
}

pub struct Rejection {
    pub failure: Failure,
    /// The request did not get as far as a tool.
    pub was_unread: bool,
}

fn unanswered(error: DynamicTransportError) -> Outcome {
    error
        .error
        .downcast::<Unanswered>()
        .map_or_else(|_| Outcome::Unknown(transient("the connection broke")), |error| error.0)
}

pub fn describe(outcome: Outcome) -> String {
    match outcome {
        Outcome::NeverSent(failure) | Outcome::Refused(failure) | Outcome::Unknown(failure) => {
            format!("{} {}", failure.reason, failure.answer).trim_end().into()
        }
        Outcome::Done(_) | Outcome::Withheld => "nothing was sent".into(),
    }
}
