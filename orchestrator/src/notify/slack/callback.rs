//! Clicks that Slack posts to `/slack/actions`.

use super::Slack;
use crate::{ApiError, ErrorKind, api::extract::read_body};
use axum::{Router, body::Body, extract::State, http::HeaderMap, routing::post};
use hmac::Mac;
use std::{sync::Arc, time::Duration};

const SKEW_MAX_S: u64 = 300;
/// Slack waits three seconds for an answer.
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

pub fn routes(slack: &Arc<Slack>) -> Router {
    match slack.signing_secret {
        Some(_) => Router::new().route("/slack/actions", post(receive)).with_state(slack.clone()),
        None => Router::new(),
    }
}

async fn receive(State(slack): State<Arc<Slack>>, headers: HeaderMap, body: Body) -> Result<(), ApiError> {
    let body = read_body(&slack.service, body).await?;
    if verify(&slack, &headers, &body).is_none() {
        let message = "the request is not signed with notify.slack.signing_secret, or is over 5 minutes off this clock";
        return Err(ErrorKind::Unauthenticated.error("unauthenticated", message));
    }
    // Slack's checks of the address have no payload.
    let Some((_, payload)) = url::form_urlencoded::parse(&body).find(|(name, _)| name == "payload") else {
        return Ok(());
    };
    let payload = serde_json::from_str(&payload).map_err(|_| ApiError::malformed("`payload` is not JSON"))?;
    _ = tokio::time::timeout(ANSWER_WITHIN, tokio::spawn(slack.heed(payload))).await;
    Ok(())
}

fn verify(slack: &Slack, headers: &HeaderMap, body: &[u8]) -> Option<()> {
    let header = |name| headers.get(name)?.to_str().ok();
    let (secret, time) = (slack.signing_secret.as_ref()?, header("x-slack-request-timestamp")?);
    time.parse().ok().filter(|time| (slack.service.namespace.now() / 1000).abs_diff(*time) <= SKEW_MAX_S)?;
    let signature = hex::decode(header("x-slack-signature")?.strip_prefix("v0=")?).ok()?;
    crate::auth::hmac(secret.as_bytes(), &[b"v0:", time.as_bytes(), b":", body]).verify_slice(&signature).ok()
}
