//! What every request passes: the session, the checks against forged forms, and the headers that confine a page.

use super::{
    SIGN_IN,
    parts::{
        frame::{self, Page},
        link,
    },
    session::{LIFETIME, Session},
};
use crate::{ApiError, Caller, ErrorKind, Service, api::extract::read_body};
use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, Method, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use interlock_common::config::Role;
use std::{collections::BTreeMap, sync::Arc};
use subtle::ConstantTimeEq;

pub const ANY_PERSON: &[Role] = &[Role::Submit, Role::Approve, Role::Operate];
const COOKIE: &str = "interlock_session";
const FIELDS_MAX: usize = 16;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub type Visit = Extension<Arc<Visitor>>;

/// Someone who is signed in, and what they sent.
pub struct Visitor {
    pub service: Arc<Service>,
    pub caller: Caller,
    pub session: Session,
    /// The query of a GET, or the form of a POST.
    pub fields: Fields,
}

pub struct Fields(BTreeMap<String, String>);

impl Fields {
    /// Without the spaces around it; empty if it was not sent.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |value| value.trim())
    }

    pub async fn read(service: &Service, head: &Parts, body: Body) -> Result<Self, ApiError> {
        if head.method != Method::POST {
            return Ok(Self::parse(head.uri.query().unwrap_or_default().as_bytes()));
        }
        if !is_from_here(service, head) {
            return Err(forged());
        }
        Ok(Self::parse(&read_body(service, body).await?))
    }

    fn parse(encoded: &[u8]) -> Self {
        let pairs = url::form_urlencoded::parse(encoded).take(FIELDS_MAX);
        Self(pairs.map(|(name, value)| (name.into(), value.replace("\r\n", "\n"))).collect())
    }
}

/// Lets only a signed-in person through, and puts the page or error that they get in the console's frame.
pub async fn admit(State(service): State<Arc<Service>>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let visitor = match identify(service, &head, body).await {
        Ok(visitor) => Arc::new(visitor),
        Err(error) if error.kind == ErrorKind::Unauthenticated && head.method != Method::POST => {
            let wanted = head.uri.path_and_query().map_or("", |wanted| wanted.as_str());
            return Redirect::to(&link(SIGN_IN, [("next", wanted)])).into_response();
        }
        Err(error) => return (error.kind.statuses().0, frame::bare(Page::problem(&error))).into_response(),
    };
    head.extensions.insert(visitor.clone());
    let mut response = next.run(Request::from_parts(head, Body::empty())).await;
    let problem = response.extensions().get().map(Page::problem);
    match problem.or_else(|| response.extensions_mut().remove()) {
        Some(page) => (response.status(), frame::around(&visitor, page).await).into_response(),
        None => response,
    }
}

async fn identify(service: Arc<Service>, head: &Parts, body: Body) -> Result<Visitor, ApiError> {
    let signed_out = || {
        ErrorKind::Unauthenticated
            .error("unauthenticated", "you are signed out; sign in again in another tab, and then send this again")
    };
    let session = session_of(&head.headers).ok_or_else(signed_out)?;
    let caller = session.caller(&service).await?.ok_or_else(signed_out)?;
    caller.require(ANY_PERSON)?;
    let fields = Fields::read(&service, head, body).await?;
    if head.method == Method::POST && !bool::from(fields.get("csrf").as_bytes().ct_eq(session.csrf_token().as_bytes()))
    {
        return Err(forged());
    }
    Ok(Visitor { service, caller, session, fields })
}

fn forged() -> ApiError {
    ErrorKind::Forbidden.error("forbidden", "this form did not come from your console; reload the page and try again")
}

/// A browser says where a form comes from. What says nothing is no browser, and has nobody's cookie to borrow.
fn is_from_here(service: &Service, head: &Parts) -> bool {
    if let Some(site) = head.headers.get("sec-fetch-site") {
        return site == "same-origin";
    }
    let Some(origin) = text(&head.headers, header::ORIGIN) else { return true };
    let host = text(&head.headers, header::HOST).or(head.uri.authority().map(|authority| authority.as_str()));
    let public = service.namespace.config.server.public_url.as_ref().and_then(|url| url.resolve("").ok());
    origin.split_once("://").is_some_and(|(_, from)| Some(from) == host)
        || public
            .and_then(|url| url::Url::parse(&url).ok())
            .is_some_and(|url| url.origin().ascii_serialization() == origin)
}

pub fn session_of(headers: &HeaderMap) -> Option<Session> {
    // Another program's cookie on the same host may hold any bytes.
    let cookies = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let mut pairs = cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
    pairs.find(|(name, _)| *name == COOKIE).map(|(_, code)| Session(code.into()))
}

/// `Lax`, so that a link in a notification opens signed in. Without a session, it removes the cookie.
pub fn cookie(service: &Service, session: Option<&Session>, request: &HeaderMap) -> [(HeaderName, String); 1] {
    let (code, seconds) = session.map_or(("", 0), |session| (&session.0, LIFETIME.0.as_secs()));
    // TLS may end at a proxy, and then only the browser knows the scheme.
    let is_https = service.namespace.config.server.tls.is_some()
        || text(request, header::ORIGIN).is_some_and(|origin| origin.starts_with("https://"));
    let secure = if is_https { "; Secure" } else { "" };
    [(header::SET_COOKIE, format!("{COOKIE}={code}; Path=/console; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"))]
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub async fn harden(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
