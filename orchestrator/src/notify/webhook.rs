//! Webhooks in the Standard Webhooks format.

use super::{
    destination::Step,
    matter::Matter,
    web::{self, Failure},
};
use crate::StartError;
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::Mac;
use interlock_common::{clock::Clock, config::WebhookConfig, rules::outbox};
use interlock_proto::json::time;
use reqwest::{Client, StatusCode, header::CONTENT_TYPE};
use serde_json::json;
use url::Url;

const SECRET_BYTES_MIN: usize = 24;

pub struct Webhook {
    client: Client,
    url: Url,
    key: Vec<u8>,
}

impl Webhook {
    pub fn new(name: &str, config: &WebhookConfig, client: &Client) -> Result<Self, StartError> {
        let setting = format!("notify.webhooks.{name}.secret");
        let secret = config.secret.resolve(&setting)?;
        let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(&secret)).ok();
        let key = key.filter(|key| key.len() >= SECRET_BYTES_MIN).ok_or_else(|| {
            web::wrong(&setting, "use whsec_ and then at least 24 bytes in Base64, as from `openssl rand -base64 32`")
        })?;
        Ok(Self { client: client.clone(), url: web::url(&config.url, &format!("notify.webhooks.{name}.url"))?, key })
    }

    pub async fn step(&self, id: &str, matter: &Matter) -> Result<Step, Failure> {
        let (kind, at) = (outbox::webhook_type(matter.cause.event()), time::format(matter.cause.at).to_string());
        let body = json!({"type": kind, "timestamp": at, "data": matter.details}).to_string();
        let now = (Clock::System.now() / 1000).to_string();
        let signature =
            crate::auth::hmac(&self.key, &[id, ".", &now, ".", &body].map(str::as_bytes)).finalize().into_bytes();
        let request = (self.client.post(self.url.clone()))
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
        web::send(request.body(body), Some(StatusCode::GONE)).await.map(|_| Step::Done)
    }
}
