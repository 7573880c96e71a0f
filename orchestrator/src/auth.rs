//! Who is calling, and what their roles allow.

use crate::error::{ApiError, ErrorKind, StartError};
use hmac::{Hmac, Mac};
use interlock_common::config::{Config, Role, SECRET_BYTES_MIN};
use interlock_proto::TaskRecord;
use sha2::{Digest, Sha256};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone, Debug)]
pub struct Caller {
    /// The token's name, which is what the audit log shows.
    pub name: Arc<str>,
    pub roles: Arc<[Role]>,
}

/// The digest of a token's secret.
pub type Fingerprint = [u8; 32];

pub fn fingerprint(secret: &str) -> Fingerprint {
    Sha256::digest(secret.trim()).into()
}

pub fn hmac(key: &[u8], parts: &[&[u8]]) -> Hmac<Sha256> {
    let mac = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().fold(mac, Mac::chain_update)
}

/// By fingerprint, so that the time a lookup takes says nothing about any secret.
pub struct Tokens(BTreeMap<Fingerprint, Caller>);

impl Tokens {
    pub fn new(config: &Config) -> Result<Self, StartError> {
        let mut tokens = BTreeMap::new();
        for (name, token) in &config.tokens {
            let secret = token.secret.resolve(&format!("tokens.{name}.secret"))?;
            if secret.len() < SECRET_BYTES_MIN {
                return Err(StartError::WeakSecret(name.clone()));
            }
            let caller = Caller { name: name.as_str().into(), roles: token.roles.as_slice().into() };
            if let Some(other) = tokens.insert(fingerprint(&secret), caller) {
                return Err(StartError::SharedSecret(other.name.to_string(), name.clone()));
            }
        }
        if tokens.is_empty() { Err(StartError::NoTokens) } else { Ok(Self(tokens)) }
    }

    pub fn all(&self) -> impl Iterator<Item = (&Fingerprint, &Caller)> {
        self.0.iter()
    }

    pub fn by_secret(&self, secret: &str) -> Result<Caller, ApiError> {
        let unknown = || {
            ErrorKind::Unauthenticated
                .error("unauthenticated", "the token is not known; use the secret of one of [tokens]")
        };
        self.0.get(&fingerprint(secret)).cloned().ok_or_else(unknown)
    }

    pub fn by_header(&self, authorization: Option<&[u8]>) -> Result<Caller, ApiError> {
        match authorization.and_then(|value| str::from_utf8(value).ok()?.trim().split_once(' ')) {
            Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => self.by_secret(secret),
            _ => Err(ErrorKind::Unauthenticated
                .error("unauthenticated", "no token was sent; send `Authorization: Bearer TOKEN`")),
        }
    }
}

impl Caller {
    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    /// Any one of the roles will do.
    pub fn require(&self, roles: &[Role]) -> Result<(), ApiError> {
        if roles.iter().any(|role| self.has(*role)) {
            return Ok(());
        }
        let names: Vec<_> = roles.iter().map(|role| format!("`{role:?}`").to_lowercase()).collect();
        let message = format!(
            "this needs the role {}; add it to tokens.{}.roles, or use another token",
            names.join(" or "),
            self.name
        );
        Err(ErrorKind::Forbidden.error("forbidden", message))
    }

    pub fn sees_all_tasks(&self) -> bool {
        self.has(Role::Approve) || self.has(Role::Operate)
    }

    pub fn owns(&self, task: &TaskRecord) -> bool {
        self.has(Role::Submit) && task.submitter == *self.name
    }
}
