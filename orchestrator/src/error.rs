//! Errors, each with a stable code that docs/errors.md lists, and a message that names the cause and the remedy.

use interlock_common::{config::MissingVariable, store::StoreError};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("no token is configured, so nobody could call it; add [tokens.NAME] with `secret` and `roles`")]
    NoTokens,
    #[error("tokens.{0} and tokens.{1} have the same secret, so the audit log could not tell them apart; change one")]
    SharedSecret(String, String),
    #[error(
        "tokens.{0}.secret is too short to resist guessing; use at least 16 characters, as from `openssl rand -hex 24`"
    )]
    WeakSecret(String),
    #[error("server.tls.{setting} cannot be used: {cause}; give the path of the right PEM file")]
    Tls { setting: &'static str, cause: String },
    #[error(transparent)]
    Variable(#[from] MissingVariable),
    #[error("{setting}: {remedy}")]
    Setting { setting: String, remedy: String },
    #[error("gRPC reflection could not be set up: {0}")]
    Reflection(#[from] tonic_reflection::server::Error),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub kind: ErrorKind,
    pub code: &'static str,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Malformed,
    Unauthenticated,
    Forbidden,
    NotFound,
    /// The thing is not in a state that allows it.
    Conflict,
    TooLarge,
    Unprocessable,
    /// It may work later.
    Busy,
    /// It may work later.
    Unavailable,
    Internal,
}

impl ErrorKind {
    pub fn error(self, code: &'static str, message: impl Into<String>) -> ApiError {
        ApiError { kind: self, code, message: message.into() }
    }
}

impl ApiError {
    pub fn malformed(message: impl Into<String>) -> Self {
        ErrorKind::Malformed.error("invalid_request", message)
    }

    /// Also for what the caller may not see.
    pub fn not_found(what: &str) -> Self {
        ErrorKind::NotFound.error("not_found", format!("there is no such {what}; check its id"))
    }

    pub fn too_large(bytes_max: usize) -> Self {
        let message = format!("the request is over {bytes_max} bytes (limits.request_bytes); send less");
        ErrorKind::TooLarge.error("request_too_large", message)
    }

    pub fn contended() -> Self {
        ErrorKind::Unavailable.error("contended", "others kept changing it at the same moment; try again")
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(_) | StoreError::Unsafe(_) => {
                ErrorKind::Unavailable.error("store_unavailable", format!("{error}. Nothing was changed; try again"))
            }
            StoreError::Unconfirmed(_) => ErrorKind::Unavailable.error(
                "store_unavailable",
                format!("{error}. It may yet take effect; try again, a submission with the same Idempotency-Key"),
            ),
            StoreError::Unreadable(_) => ErrorKind::Internal.error("store_unreadable", error.to_string()),
        }
    }
}
