//! How subagents and the command line reach an orchestrator over `https://`.

use std::{error::Error, path::PathBuf};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

const CA_FILE: &str = "INTERLOCK_CA_FILE";
const CERT_FILE: &str = "INTERLOCK_CERT_FILE";
const KEY_FILE: &str = "INTERLOCK_KEY_FILE";

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read {}: {error}; set {variable} to a PEM file", path.display())]
    Unreadable { variable: &'static str, path: PathBuf, error: std::io::Error },
    #[error("a client certificate needs both {CERT_FILE} and {KEY_FILE}; set the other")]
    HalfAnIdentity,
    #[error("TLS cannot be set up: {0}; check {CA_FILE}, {CERT_FILE} and {KEY_FILE}")]
    Unusable(String),
}

/// Leaves an `http://` endpoint as it is.
pub fn secure(endpoint: Endpoint) -> Result<Endpoint, TlsError> {
    if endpoint.uri().scheme_str() != Some("https") {
        return Ok(endpoint);
    }
    let tls = match file(CA_FILE)? {
        Some(authorities) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authorities)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    let tls = match (file(CERT_FILE)?, file(KEY_FILE)?) {
        (Some(certificate), Some(key)) => tls.identity(Identity::from_pem(certificate, key)),
        (None, None) => tls,
        (Some(_), None) | (None, Some(_)) => return Err(TlsError::HalfAnIdentity),
    };
    endpoint.tls_config(tls).map_err(|error| TlsError::Unusable(root_cause(&error)))
}

/// What went wrong with a connection, which the outer errors call only a "transport error".
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// The text of a PEM file, without the mark that some editors put first.
pub fn read_pem(path: &std::path::Path) -> std::io::Result<String> {
    Ok(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}').into())
}

fn file(variable: &'static str) -> Result<Option<String>, TlsError> {
    let path = std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    path.map(|path| read_pem(&path).map_err(|error| TlsError::Unreadable { variable, path, error })).transpose()
}
