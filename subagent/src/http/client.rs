//! Sending a request to one server, and keeping its idle connections.

use super::{
    Body, Response, cause,
    connection::{Connection, Connector},
};
use http::{HeaderValue, Uri, header};
use interlock_common::clock::Deadline;
use parking_lot::Mutex;
use std::{
    collections::VecDeque,
    future::poll_fn,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::time::{Instant, timeout_at};

/// Under the five seconds after which many servers close an idle connection.
const IDLE_TIME_MAX: Duration = Duration::from_secs(4);
const IDLE_CONNECTIONS_MAX: usize = 512;
const CONNECT_TIME_MAX: Duration = Duration::from_secs(30);

pub struct Client {
    origin: Uri,
    connector: Connector,
    pool: Mutex<Pool>,
}

#[derive(Default)]
struct Pool {
    /// The oldest first.
    idle: VecDeque<(Instant, Connection)>,
    is_swept: bool,
}

/// The terms on which a request leaves.
#[derive(Clone, Copy)]
pub struct Departure {
    /// On a connection of its own: if a kept one broke, nobody could tell whether the server had read the request.
    pub fresh: bool,
    pub send_by: Option<Deadline>,
    /// For the head of the response.
    pub answer_by: Instant,
}

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("could not connect: {0}")]
    NeverSent(String),
    #[error("the time to send it had passed")]
    Withheld,
    #[error("no answer came in time")]
    TimedOut,
    #[error("the connection broke before an answer came: {0}")]
    Broken(String),
}

impl Client {
    pub fn new(origin: Uri) -> Result<Arc<Self>, String> {
        Ok(Arc::new(Self { connector: Connector::new(&origin)?, origin, pool: Mutex::default() }))
    }

    pub async fn send(
        self: &Arc<Self>,
        mut request: http::Request<Body>,
        departure: Departure,
    ) -> Result<Response, SendError> {
        if departure.fresh {
            request.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        loop {
            let kept = if departure.fresh { None } else { self.take() };
            let was_kept = kept.is_some();
            let mut connection = match kept {
                Some(connection) => connection,
                None => Box::pin(self.connect(departure.answer_by)).await?,
            };
            if departure.send_by.is_some_and(Deadline::has_passed) {
                return Err(SendError::Withheld);
            }
            let mut answer = pin!(connection.sender.try_send_request(request));
            let answer = poll_fn(|cx| {
                connection.drive(cx);
                answer.as_mut().poll(cx)
            });
            let mut error = match timeout_at(departure.answer_by, answer).await.map_err(|_| SendError::TimedOut)? {
                Ok(response) => {
                    return Ok(Response::new(response, connection, (!departure.fresh).then(|| self.clone())));
                }
                Err(error) => error,
            };
            // Hyper hands a request back only if it wrote none of it.
            request = match error.take_message() {
                Some(unsent) if was_kept => unsent,
                Some(_) => return Err(SendError::NeverSent(cause(&error.into_error()))),
                None => return Err(SendError::Broken(cause(&error.into_error()))),
            };
        }
    }

    async fn connect(&self, by: Instant) -> Result<Connection, SendError> {
        let by = by.min(Instant::now() + CONNECT_TIME_MAX);
        let opened = timeout_at(by, self.connector.open(self.origin.clone())).await;
        opened.unwrap_or_else(|_| Err("timed out".into())).map_err(SendError::NeverSent)
    }

    fn take(&self) -> Option<Connection> {
        loop {
            let (since, mut connection) = self.pool.lock().idle.pop_back()?;
            if since.elapsed() < IDLE_TIME_MAX && connection.is_usable() {
                return Some(connection);
            }
        }
    }

    /// For a connection whose response was read to its end.
    pub(super) fn keep(self: &Arc<Self>, connection: Connection) {
        let mut pool = self.pool.lock();
        if connection.sender.is_closed() || pool.idle.len() >= IDLE_CONNECTIONS_MAX {
            return;
        }
        pool.idle.push_back((Instant::now(), connection));
        if !std::mem::replace(&mut pool.is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
    }
}

/// Closes connections that have been idle too long, until none is left.
async fn sweep(client: Weak<Client>) {
    loop {
        tokio::time::sleep(IDLE_TIME_MAX).await;
        let Some(client) = client.upgrade() else { return };
        let mut pool = client.pool.lock();
        pool.idle.retain(|(since, _)| since.elapsed() < IDLE_TIME_MAX);
        pool.is_swept = !pool.idle.is_empty();
        if !pool.is_swept {
            return;
        }
    }
}
