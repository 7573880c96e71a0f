//! Clicks by Socket Mode, which needs no address that Slack can reach.

use super::Slack;
use crate::notify::web::Failure;
use futures::{SinkExt, StreamExt};
use interlock_common::clock::backoff;
use serde_json::{Value, json};
use std::{sync::Arc, time::Duration};
use tokio::{task::JoinSet, time::timeout};
use tokio_tungstenite::tungstenite::{self, Message};

/// After this much silence it pings, and after as much again it reconnects.
const SILENCE: Duration = Duration::from_secs(15);
const CLICKS_AT_ONCE: usize = 64;

/// Returns at once if there is no `app_token`, and otherwise never.
pub async fn listen(slack: Arc<Slack>) {
    let Some(token) = &slack.app_token else { return };
    let (mut failures, mut clicks) = (0_u32, JoinSet::new());
    loop {
        let mut rest = Duration::ZERO;
        if let Err(failure) = session(&slack, token, &mut clicks, &mut failures).await {
            (failures, rest) = (failures.saturating_add(1), failure.retry_after);
            tracing::warn!(%failure, "Slack's Socket Mode is not connected; trying again");
        }
        tokio::time::sleep(rest.max(backoff(Duration::from_millis(250), Duration::from_secs(30), failures))).await;
    }
}

/// Ends without an error when Slack asks for a new connection.
async fn session(slack: &Arc<Slack>, token: &str, clicks: &mut JoinSet<()>, failures: &mut u32) -> Result<(), Failure> {
    let opened = slack.call("apps.connections.open", token, &json!({})).await?;
    let silent = |_| Failure::passing("the socket is silent");
    let connecting = tokio_tungstenite::connect_async(opened["url"].as_str().unwrap_or_default());
    let (mut socket, _) = timeout(SILENCE, connecting).await.map_err(silent)??;
    loop {
        let next = match timeout(SILENCE, socket.next()).await {
            Ok(next) => next,
            Err(_) => {
                socket.send(Message::Ping(Default::default())).await?;
                timeout(SILENCE, socket.next()).await.map_err(silent)?
            }
        };
        let Message::Text(text) = next.ok_or_else(|| Failure::passing("the socket was closed"))?? else { continue };
        let Ok(Value::Object(mut envelope)) = serde_json::from_str(&text) else { continue };
        if let Some(id) = envelope.get("envelope_id") {
            socket.send(json!({"envelope_id": id}).to_string().into()).await?;
        }
        match envelope.get("type").and_then(Value::as_str) {
            Some("hello") => *failures = 0,
            Some("disconnect") => return Ok(()),
            Some("interactive") => {
                if clicks.len() >= CLICKS_AT_ONCE {
                    clicks.join_next().await;
                }
                clicks.spawn(slack.clone().heed(envelope.remove("payload").unwrap_or_default()));
            }
            Some(_) | None => {}
        }
    }
}

impl From<tungstenite::Error> for Failure {
    fn from(error: tungstenite::Error) -> Self {
        // The address holds a ticket.
        Self::passing(match error {
            tungstenite::Error::Url(_) => "the socket's address could not be reached".into(),
            error => error.to_string(),
        })
    }
}
