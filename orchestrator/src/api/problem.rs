//! The one mapping of an error to each protocol: RFC 9457 over HTTP, and a status over gRPC.

use crate::{ApiError, ErrorKind};
use axum::{
    Extension, Json,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use interlock_proto::ERROR_CODE_KEY;
use serde::Serialize;
use tonic::{Code, Status, metadata::MetadataValue};

impl ErrorKind {
    pub fn statuses(self) -> (StatusCode, Code) {
        match self {
            Self::Malformed => (StatusCode::BAD_REQUEST, Code::InvalidArgument),
            Self::Unauthenticated => (StatusCode::UNAUTHORIZED, Code::Unauthenticated),
            Self::Forbidden => (StatusCode::FORBIDDEN, Code::PermissionDenied),
            Self::NotFound => (StatusCode::NOT_FOUND, Code::NotFound),
            Self::Conflict => (StatusCode::CONFLICT, Code::FailedPrecondition),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, Code::OutOfRange),
            Self::Unprocessable => (StatusCode::UNPROCESSABLE_ENTITY, Code::InvalidArgument),
            Self::Busy => (StatusCode::TOO_MANY_REQUESTS, Code::ResourceExhausted),
            Self::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, Code::Unavailable),
            Self::Internal => (StatusCode::INTERNAL_SERVER_ERROR, Code::Internal),
        }
    }
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct ProblemDetails {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// The cause and the remedy.
    detail: String,
    /// Stable.
    code: &'static str,
}

impl ProblemDetails {
    pub fn of(error: ApiError, status: StatusCode) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { r#type: "about:blank", title, status: status.as_u16(), detail: error.message, code: error.code }
    }
}

fn respond(error: ApiError, status: StatusCode) -> Response {
    let mut headers = HeaderMap::new();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
    if error.kind == ErrorKind::Unauthenticated {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    } else if matches!(error.kind, ErrorKind::Busy | ErrorKind::Unavailable) {
        headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    }
    // The console shows the error as a page instead.
    (status, headers, Extension(error.clone()), Json(ProblemDetails::of(error, status))).into_response()
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let (status, _) = self.kind.statuses();
        respond(self, status)
    }
}

impl From<ApiError> for Status {
    fn from(error: ApiError) -> Self {
        let mut status = Self::new(error.kind.statuses().1, error.message);
        status.metadata_mut().insert(ERROR_CODE_KEY, MetadataValue::from_static(error.code));
        status
    }
}

pub async fn no_route(headers: HeaderMap) -> Response {
    if headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc")) {
        return Status::unimplemented("there is no such service; list them by reflection").into_http();
    }
    ErrorKind::NotFound.error("not_found", "there is no such path; the API is under /v1").into_response()
}

pub async fn wrong_method() -> Response {
    respond(
        ApiError::malformed("this path does not take that method; see the Allow header"),
        StatusCode::METHOD_NOT_ALLOWED,
    )
}
