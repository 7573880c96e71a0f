//! Sessions and one-time links. They are kept in the store, so any orchestrator honours them.
//!
//! Each is a random code. The store holds only its digest and a proof that ties it to a token's secret, so neither
//! the browser nor the store has the token, the store cannot sign anyone in, and a changed secret ends them all.

use super::SIGN_IN;
use crate::{
    ApiError, Caller, ErrorKind, Service,
    auth::{Fingerprint, fingerprint},
};
use hmac::Mac;
use interlock_common::{change::Change, config::Span, names, namespace::Namespace, store::Stamp};
use interlock_proto::Pointer;
use sha2::{Digest, Sha256};

pub const LIFETIME: Span = Span::seconds(12 * 3600);

/// What a session's cookie holds.
pub struct Session(pub String);

/// Signs one browser in.
pub struct OneTimeLink(String);

impl OneTimeLink {
    /// For the token that has this secret.
    pub async fn issue(namespace: &Namespace, secret: &str) -> Result<Self, ApiError> {
        let mut change = namespace.change();
        let code = issue(&mut change, names::sign_in_link, &fingerprint(secret))?;
        namespace.apply(change).await?;
        Ok(Self(code))
    }

    pub fn at(&self, orchestrator_url: &str) -> String {
        format!("{orchestrator_url}{SIGN_IN}?code={}", self.0)
    }

    pub async fn is_spent(&self, namespace: &Namespace) -> Result<bool, ApiError> {
        Ok(namespace.get::<Pointer>(names::sign_in_link(&digest(&self.0))).await?.is_none())
    }
}

impl Session {
    pub async fn open(service: &Service, secret: &str) -> Result<Self, ApiError> {
        service.tokens.by_secret(secret)?.require(super::guard::ANY_PERSON)?;
        let mut change = service.namespace.change();
        let code = issue(&mut change, names::session, &fingerprint(secret))?;
        service.apply(change).await?;
        Ok(Self(code))
    }

    /// Spends a one-time link.
    pub async fn redeem(service: &Service, link: &str) -> Result<Self, ApiError> {
        let spent = || {
            let message = "this link has been used or has expired; sign in with a token, such as .interlock/token";
            ErrorKind::Unauthenticated.error("unauthenticated", message)
        };
        let (stamp, token, _) = look_up(service, names::sign_in_link, link).await?.ok_or_else(spent)?;
        let (record, mut change) = (names::sign_in_link(&digest(link)), service.namespace.change());
        change.guard(record.clone(), stamp);
        change.delete(record);
        let code = issue(&mut change, names::session, token)?;
        service.apply(change).await?.then_some(Self(code)).ok_or_else(spent)
    }

    pub async fn caller(&self, service: &Service) -> Result<Option<Caller>, ApiError> {
        Ok(look_up(service, names::session, &self.0).await?.map(|(_, _, caller)| caller.clone()))
    }

    pub async fn close(&self, service: &Service) -> Result<(), ApiError> {
        let mut change = service.namespace.change();
        change.delete(names::session(&digest(&self.0)));
        Ok(service.apply(change).await.map(drop)?)
    }

    /// What every form must send back. Only one who has the cookie can work it out.
    pub fn csrf_token(&self) -> String {
        digest(&format!("csrf {}", self.0))
    }
}

fn issue(change: &mut Change, name: fn(&str) -> String, token: &Fingerprint) -> Result<String, ApiError> {
    let code = interlock_common::ids::secret()
        .map_err(|error| ErrorKind::Internal.error("internal", format!("the system gives no random bytes: {error}")))?;
    change.put(name(&digest(&code)), &Pointer { to: proof(token, &code) }, LIFETIME.ms());
    Ok(code)
}

async fn look_up<'a>(
    service: &'a Service,
    name: fn(&str) -> String,
    code: &str,
) -> Result<Option<(Stamp, &'a Fingerprint, &'a Caller)>, ApiError> {
    let Some(record) = service.namespace.get::<Pointer>(name(&digest(code))).await? else { return Ok(None) };
    let proved = service.tokens.all().find(|(token, _)| proof(token, code) == record.to);
    Ok(proved.map(|(token, caller)| (record.stamp, token, caller)))
}

fn proof(token: &Fingerprint, code: &str) -> String {
    hex::encode(crate::auth::hmac(token, &[code.as_bytes()]).finalize().into_bytes())
}

fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
