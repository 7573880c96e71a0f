//! A response, whose body is read within a limit.

use super::{Client, cause, connection::Connection};
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use http::{HeaderMap, StatusCode, header};
use hyper::body::{Body, Incoming};
use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Duration, SystemTime},
};
use tokio::time::{Instant, timeout_at};

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Incoming,
    connection: Option<Connection>,
    /// Who keeps the connection afterwards.
    client: Option<Arc<Client>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("is larger than {0} bytes")]
    TooLarge(usize),
    #[error("did not end in time")]
    TimedOut,
    #[error("broke off: {0}")]
    Broken(String),
}

impl Response {
    pub(super) fn new(response: http::Response<Incoming>, connection: Connection, client: Option<Arc<Client>>) -> Self {
        let (head, body) = response.into_parts();
        Self { status: head.status, headers: head.headers, body, connection: Some(connection), client }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn has_type(&self, media_type: &str) -> bool {
        let stated = self.headers.get(header::CONTENT_TYPE).and_then(|value| value.as_bytes().get(..media_type.len()));
        stated.is_some_and(|stated| stated.eq_ignore_ascii_case(media_type.as_bytes()))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let seconds =
            |text: &str, per_second: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? / per_second).ok();
        let until =
            |date| Some(httpdate::parse_http_date(date).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
        let precise = self.header("retry-after-ms").and_then(|text| seconds(text, 1000.0));
        precise.or_else(|| self.header("retry-after").and_then(|text| seconds(text, 1.0).or_else(|| until(text))))
    }

    /// What the server itself says about trying again, as Anthropic, OpenAI and Stripe do.
    pub fn should_retry(&self) -> Option<bool> {
        self.header("x-should-retry").or_else(|| self.header("stripe-should-retry"))?.parse().ok()
    }

    pub async fn read(&mut self, bytes_max: usize, by: Instant) -> Result<Vec<u8>, ReadError> {
        let announced = usize::try_from(self.body.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > bytes_max {
            return Err(ReadError::TooLarge(bytes_max));
        }
        let mut whole = Vec::with_capacity(announced);
        let mut chunks = self.chunks(bytes_max);
        let read = async {
            while let Some(chunk) = chunks.try_next().await? {
                whole.extend_from_slice(&chunk);
            }
            Ok(())
        };
        timeout_at(by, read).await.unwrap_or(Err(ReadError::TimedOut))?;
        Ok(whole)
    }

    pub fn chunks(&mut self, bytes_max: usize) -> impl Stream<Item = Result<Bytes, ReadError>> + Unpin {
        let mut total = 0;
        futures::stream::poll_fn(move |cx| self.poll_chunk(cx)).and_then(move |chunk| {
            total += chunk.len();
            std::future::ready(if total > bytes_max { Err(ReadError::TooLarge(bytes_max)) } else { Ok(chunk) })
        })
    }

    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes, ReadError>>> {
        while !self.body.is_end_stream() {
            if let Some(connection) = &mut self.connection {
                connection.drive(cx);
            }
            match ready!(Pin::new(&mut self.body).poll_frame(cx)) {
                Some(Ok(frame)) => match frame.into_data() {
                    Ok(chunk) => return Poll::Ready(Some(Ok(chunk))),
                    Err(_trailers) => {}
                },
                Some(Err(error)) => {
                    self.connection = None;
                    return Poll::Ready(Some(Err(ReadError::Broken(cause(&error)))));
                }
                None => break,
            }
        }
        if let (Some(connection), Some(client)) = (self.connection.take(), &self.client) {
            client.keep(connection);
        }
        Poll::Ready(None)
    }
}
