//! What a subagent tells probes and Prometheus, if it is given an address.

use crate::Worker;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use interlock_common::telemetry::metrics::{self, Scrape};
use std::sync::Arc;
use tokio::net::TcpListener;

pub async fn serve(worker: Arc<Worker>, listener: TcpListener) {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape));
    // It outlasts every error of a connection.
    _ = axum::serve(listener, routes.with_state(worker)).await;
}

async fn ready(worker: State<Arc<Worker>>) -> impl IntoResponse {
    if worker.is_ready().await { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}

async fn scrape(worker: State<Arc<Worker>>) -> impl IntoResponse {
    let (mut scrape, (slots, busy)) = (Scrape::default(), worker.slots());
    scrape.gauge("subagent_ready", "Whether it has its store and an orchestrator", f64::from(worker.is_ready().await));
    scrape.gauge("subagent_slots", "Its slots", slots.into());
    scrape.gauge("subagent_slots_busy", "The tasks that it runs", busy as f64);
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], scrape.text())
}
