//! Slack: one message for each matter, kept true to it, with buttons while an approval is pending.

mod callback;
mod clicks;
mod message;
mod socket;

pub use callback::routes;
pub use socket::listen;

use super::{
    destination::Step,
    matter::Matter,
    web::{self, Failure},
};
use crate::{Service, StartError};
use http_body_util::{BodyExt, Limited};
use interlock_common::{
    config::{Role, SlackConfig, Template},
    ids,
};
use interlock_proto::{ApprovalRecord, Delivery};
use reqwest::{Client, header::CONTENT_TYPE};
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc};

const ANSWER_BYTES_MAX: usize = 1 << 20;
const MENTIONS_MAX: usize = 50;
/// Other errors pass by themselves, or once someone mends the app or the channel.
const HOPELESS: [&str; 6] = [
    "cant_update_message",
    "edit_window_closed",
    "invalid_blocks",
    "message_not_found",
    "msg_blocks_too_long",
    "msg_too_long",
];

pub struct Slack {
    service: Arc<Service>,
    client: Client,
    api_url: String,
    bot_token: String,
    channel: String,
    signing_secret: Option<String>,
    app_token: Option<String>,
    users: BTreeMap<String, String>,
}

impl Slack {
    pub fn new(service: &Arc<Service>, config: &SlackConfig, client: &Client) -> Result<Self, StartError> {
        let resolve = |value: &Template, key: &str| value.resolve(&format!("notify.slack.{key}"));
        let optional = |value: &Option<Template>, key| value.as_ref().map(|value| resolve(value, key)).transpose();
        Ok(Self {
            service: service.clone(),
            client: client.clone(),
            api_url: web::url(&config.api_url, "notify.slack.api_url")?.as_str().trim_end_matches('/').into(),
            bot_token: resolve(&config.bot_token, "bot_token")?,
            channel: resolve(&config.channel, "channel")?,
            signing_secret: optional(&config.signing_secret, "signing_secret")?,
            app_token: optional(&config.app_token, "app_token")?,
            users: config.users.clone(),
        })
    }

    /// Makes the one request that brings Slack nearer to how the matter stands.
    pub async fn step(&self, matter: &Matter, delivery: &mut Delivery) -> Result<Step, Failure> {
        let mut message = message::of(matter);
        let shown = ids::hash(&[&message.to_string()]);
        if !delivery.told && (matter.is_open || matter.is_news()) {
            message["channel"] = self.channel.as_str().into();
            let posted = self.call("chat.postMessage", &self.bot_token, &message).await?;
            let text = |name: &str| posted[name].as_str().unwrap_or_default().to_owned();
            let remind_at = matter.approval.as_ref().map_or(0, |request| request.remind_at);
            *delivery =
                Delivery { told: true, channel: text("channel"), ts: text("ts"), shown, remind_at, ..delivery.clone() };
        } else if delivery.told && delivery.shown != shown {
            (message["channel"], message["ts"]) = (json!(delivery.channel), json!(delivery.ts));
            self.call("chat.update", &self.bot_token, &message).await?;
            delivery.shown = shown;
        } else if let Some(request) = matter.approval.as_ref().filter(|_| matter.is_open)
            && (request.remind_at, request.escalated) != (delivery.remind_at, delivery.escalated)
        {
            let escalates = request.escalated && !delivery.escalated;
            let mut reply = message::nudge(request, &self.awaited(request), escalates);
            (reply["channel"], reply["thread_ts"]) = (json!(delivery.channel), json!(delivery.ts));
            self.call("chat.postMessage", &self.bot_token, &reply).await?;
            (delivery.remind_at, delivery.escalated) = (request.remind_at, request.escalated);
        } else {
            return Ok(Step::Needless);
        }
        Ok(Step::Partway)
    }

    /// The members whose approval would count.
    fn awaited(&self, request: &ApprovalRecord) -> Vec<&str> {
        let counts = |name: &String| {
            self.caller(name).is_some_and(|caller| caller.has(Role::Approve))
                && (request.approver_names.is_empty() || request.approver_names.contains(name))
                && !request.approved_by.contains(name)
                && !(request.bar_submitter && request.submitter == *name)
        };
        self.users.iter().filter(|(_, name)| counts(name)).map(|(id, _)| id.as_str()).take(MENTIONS_MAX).collect()
    }

    /// Slack reports most errors with a status of 200.
    async fn call(&self, method: &str, token: &str, body: &Value) -> Result<Value, Failure> {
        let request = self.client.post(format!("{}/{method}", self.api_url)).bearer_auth(token);
        let request = request.header(CONTENT_TYPE, "application/json; charset=utf-8").body(body.to_string());
        let answer =
            Limited::new(reqwest::Body::from(web::send(request, None).await?), ANSWER_BYTES_MAX).collect().await;
        let answer = answer.ok().and_then(|body| serde_json::from_slice::<Value>(&body.to_bytes()).ok());
        let answer = answer.ok_or_else(|| Failure::passing(format!("{method} gave no readable answer")))?;
        if answer["ok"] == true {
            return Ok(answer);
        }
        let error = answer["error"].as_str().unwrap_or("no reason");
        let failure = Failure::passing(format!("{method} failed with {:?}", interlock_common::text::cut(error, 100)));
        Err(Failure { is_final: HOPELESS.contains(&error), ..failure })
    }
}
