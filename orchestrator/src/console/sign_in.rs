//! Signing in, by token or by one-time link, and signing out.

use super::{
    HOME, SIGN_IN,
    guard::{Fields, Visit, cookie, session_of},
    parts::{
        frame::{self, Page},
        text::sentence,
    },
    session::Session,
};
use crate::{ApiError, Service};
use axum::{
    extract::{Request, State},
    http::HeaderMap,
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use std::sync::Arc;

/// A one-time link is spent by the form that its page sends, and not by whatever previews the link.
pub async fn show(service: State<Arc<Service>>, request: Request) -> Result<Markup, ApiError> {
    let (head, body) = request.into_parts();
    let fields = Fields::read(&service, &head, body).await?;
    Ok(form(fields.get("next"), fields.get("code"), None))
}

pub async fn submit(service: State<Arc<Service>>, request: Request) -> Response {
    let refuse = |next, error: ApiError| (error.kind.statuses().0, form(next, "", Some(&error))).into_response();
    let (head, body) = request.into_parts();
    let fields = match Fields::read(&service, &head, body).await {
        Ok(fields) => fields,
        Err(error) => return refuse("", error),
    };
    let session = match fields.get("code") {
        "" => Session::open(&service, fields.get("token")).await,
        link => Session::redeem(&service, link).await,
    };
    let next = fields.get("next");
    let is_ours = next.starts_with(HOME) && next.chars().all(|c| c.is_ascii_graphic());
    match session {
        Ok(session) => {
            (cookie(&service, Some(&session), &head.headers), Redirect::to(if is_ours { next } else { HOME }))
                .into_response()
        }
        // The link is still in the terminal, and is the nearest way back to the console.
        Err(_) if !fields.get("code").is_empty() && is_signed_in(&service, &head.headers).await => {
            Redirect::to(HOME).into_response()
        }
        Err(error) => refuse(next, error),
    }
}

async fn is_signed_in(service: &Service, headers: &HeaderMap) -> bool {
    let Some(session) = session_of(headers) else { return false };
    matches!(session.caller(service).await, Ok(Some(_)))
}

pub async fn sign_out(visit: Visit, headers: HeaderMap) -> Result<impl IntoResponse, ApiError> {
    visit.session.close(&visit.service).await?;
    Ok((cookie(&visit.service, None, &headers), Redirect::to(SIGN_IN)))
}

fn form(next: &str, code: &str, error: Option<&ApiError>) -> Markup {
    let body = html! {
        form.sign-in.panel method="post" action=(SIGN_IN) data-send-at-once[!code.is_empty()] {
            h1 { "Sign in" }
            input type="hidden" name="next" value=(next);
            @if code.is_empty() {
                p.quiet { "Your token's roles decide what you see, and its name goes on record with each decision." }
                label.field {
                    span { "Token" }
                    input type="password" name="token" autocomplete="current-password" required autofocus;
                }
            } @else {
                p.quiet { "This link signs one browser in, once." }
                input type="hidden" name="code" value=(code);
            }
            @if let Some(error) = error { p.problem role="alert" { (sentence(&error.message)) } }
            button.primary { "Sign in" }
        }
    };
    frame::bare(Page::new("Sign in", None, body))
}
