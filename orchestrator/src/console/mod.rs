//! The web console: pages rendered from what the [`Service`] answers, which also decides what each role may do.

mod guard;
mod live;
mod pages;
mod parts;
mod session;
mod sign_in;

pub use session::OneTimeLink;

use crate::Service;
use axum::{
    Router,
    http::header::CONTENT_TYPE,
    middleware::{from_fn_with_state, map_response},
    response::Redirect,
    routing::{MethodRouter, get, post},
};
use pages::{approvals, audit, doubts, inbox, subagents, task, tasks, tools};
use std::sync::Arc;

const HOME: &str = "/console";
const SIGN_IN: &str = "/console/sign-in";

pub fn routes(service: &Arc<Service>) -> Router {
    let signed_in = Router::new()
        .route(HOME, get(inbox::show))
        .route("/console/approvals/{id}", get(approvals::show))
        .route("/console/approvals/{id}/approve", post(approvals::approve))
        .route("/console/approvals/{id}/reject", post(approvals::reject))
        .route("/console/doubts/{id}", get(doubts::show))
        .route("/console/doubts/{id}/resolve", post(doubts::resolve))
        .route("/console/tasks", get(tasks::show))
        .route("/console/tasks/{id}", get(task::show))
        .route("/console/tasks/{id}/{order}", post(task::order))
        .route("/console/tools", get(tools::show))
        .route("/console/subagents", get(subagents::show))
        .route("/console/audit", get(audit::show))
        .route("/console/audit.jsonl", get(audit::export))
        .route("/console/changes", get(live::changes))
        .route("/console/sign-out", post(sign_in::sign_out))
        .route("/console/{*unknown}", get(pages::unknown))
        .route_layer(from_fn_with_state(service.clone(), guard::admit));
    Router::new()
        .route("/", get(Redirect::to(HOME)))
        .route("/console/", get(Redirect::to(HOME)))
        .route(SIGN_IN, get(sign_in::show).post(sign_in::submit))
        .route("/console/console.css", asset("text/css; charset=utf-8", include_str!("assets/console.css")))
        .route("/console/console.js", asset("text/javascript; charset=utf-8", include_str!("assets/console.js")))
        .route("/console/logo.svg", asset("image/svg+xml", include_str!("assets/logo.svg")))
        .merge(signed_in)
        .route_layer(map_response(guard::harden))
        .with_state(service.clone())
}

fn asset(content_type: &'static str, text: &'static str) -> MethodRouter<Arc<Service>> {
    get(([(CONTENT_TYPE, content_type)], text))
}
