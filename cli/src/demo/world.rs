//! What the demo's agent acts on: a ledger, a file store, and a bank that pays whatever it is sent.

use super::model;
use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::{get, post, put},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value, json};
use std::sync::Arc;
use tokio::sync::oneshot;

const PAYMENTS_MAX: usize = 100_000;

#[derive(Clone, Default)]
pub struct World(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    has_stumbled: bool,
    deletions: usize,
    payments: Vec<Payment>,
    silence: Option<oneshot::Sender<()>>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Payment {
    pub invoice: String,
    pub amount: Number,
}

impl World {
    pub fn router(&self) -> Router {
        Router::new()
            .route("/healthz", get(async || "ok"))
            .route("/v1/chat/completions", post(model::complete))
            .route("/invoices/{invoice}", get(find_invoice).delete(delete_invoice))
            .route("/files/{name}", put(async || Json(json!({"stored": true}))))
            .route("/payments", post(pay).get(async |State(world): State<Self>| Json(world.payments())))
            .route("/payments/{invoice}", get(find_payment))
            .with_state(self.clone())
    }

    pub fn payments(&self) -> Vec<Payment> {
        self.0.lock().payments.clone()
    }

    pub fn deletions(&self) -> usize {
        self.0.lock().deletions
    }

    /// The bank will make the next payment and never answer. The receiver hears once the money has moved.
    pub fn withhold_next_answer(&self) -> oneshot::Receiver<()> {
        let (moved, heard) = oneshot::channel();
        self.0.lock().silence = Some(moved);
        heard
    }
}

async fn find_invoice(State(world): State<World>, Path(invoice): Path<String>) -> Result<Json<Value>, StatusCode> {
    if !std::mem::replace(&mut world.0.lock().has_stumbled, true) {
        return Err(StatusCode::SERVICE_UNAVAILABLE);
    }
    Ok(Json(json!({"supplier": "Acme Paper", "due": model::amount_of(&invoice)})))
}

async fn delete_invoice(State(world): State<World>) -> StatusCode {
    world.0.lock().deletions += 1;
    StatusCode::NO_CONTENT
}

async fn pay(State(world): State<World>, Json(payment): Json<Payment>) -> Result<Json<Value>, StatusCode> {
    let (number, silence) = {
        let mut books = world.0.lock();
        if books.payments.len() >= PAYMENTS_MAX || payment.invoice.len() > 64 {
            return Err(StatusCode::UNPROCESSABLE_ENTITY);
        }
        books.payments.push(payment);
        (books.payments.len(), books.silence.take())
    };
    if let Some(moved) = silence {
        _ = moved.send(());
        std::future::pending::<()>().await;
    }
    Ok(Json(json!({"payment": number})))
}

async fn find_payment(State(world): State<World>, Path(invoice): Path<String>) -> Json<Value> {
    let place = world.0.lock().payments.iter().position(|payment| payment.invoice == invoice);
    Json(json!({"found": place.is_some(), "payment": place.map(|place| place + 1)}))
}
