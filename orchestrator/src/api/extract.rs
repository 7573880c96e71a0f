//! Reads the parts of an HTTP request, with errors that name the place.

use crate::{ApiError, Caller, Service};
use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::{header, request::Parts},
};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body as _;
use serde::de::DeserializeOwned;
use std::{sync::Arc, time::Duration};

const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const DISCARDED_BYTES_MAX: usize = 256 << 20;

/// A JSON body. An empty one is `{}`.
pub struct Body<T>(pub T);
pub struct Query<T>(pub T);
pub struct Path<T>(pub T);

impl FromRequestParts<Arc<Service>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, ApiError> {
        service.tokens.by_header(parts.headers.get(header::AUTHORIZATION).map(|value| value.as_bytes()))
    }
}

/// A whole body, within `limits.request_bytes` and a time.
pub async fn read_body(service: &Service, mut body: axum::body::Body) -> Result<Bytes, ApiError> {
    let most = service.namespace.config.limits.request_bytes;
    if body.size_hint().lower() <= most as u64 {
        match tokio::time::timeout(BODY_TIMEOUT, Limited::new(&mut body, most).collect()).await {
            Ok(Ok(body)) => return Ok(body.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {}
            Ok(Err(_)) | Err(_) => {
                return Err(ApiError::malformed("the body did not arrive whole and in time; send it again"));
            }
        }
    }
    tokio::spawn(tokio::time::timeout(BODY_TIMEOUT, discard(body)));
    Err(ApiError::too_large(most))
}

/// If the connection were closed on a caller that is still sending, it would see a broken pipe and not the refusal.
async fn discard(body: axum::body::Body) {
    let mut rest = Limited::new(body, DISCARDED_BYTES_MAX);
    while let Some(Ok(_)) = rest.frame().await {}
}

impl<T: DeserializeOwned> FromRequest<Arc<Service>> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, service: &Arc<Service>) -> Result<Self, ApiError> {
        let bytes = read_body(service, request.into_body()).await?;
        let json = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
            [] => b"{}",
            // UTF-16 without its mark has a zero after the brace.
            json @ [b'{', 1..=u8::MAX, ..] if str::from_utf8(json).is_ok() => json,
            _ => return Err(ApiError::malformed("the body is not a JSON object in UTF-8; send one")),
        };
        serde_json::from_slice(json).map(Self).map_err(|error| {
            let located = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json));
            let place = located.err().map(|error| error.path().to_string()).filter(|path| path.len() > 1);
            ApiError::malformed(format!("{}: {error}", place.map_or("the body".into(), |place| format!("`{place}`"))))
        })
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| ApiError::malformed(rejection.body_text()))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| ApiError::malformed(rejection.body_text()))
    }
}
