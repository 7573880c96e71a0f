//! A click on Approve or Reject, whichever way it arrived. The member acts as the token that they are mapped to.

use super::{Slack, message};
use crate::{ApiError, Caller, ErrorKind};
use interlock_common::config::Role;
use interlock_proto::DecideRequest;
use serde_json::Value;
use std::sync::Arc;

impl Slack {
    pub(super) fn caller(&self, token: &str) -> Option<Caller> {
        let roles = self.service.namespace.config.tokens.get(token)?.roles.as_slice();
        Some(Caller { name: token.into(), roles: roles.into() })
    }

    /// Whoever's click has no effect is told why, and nobody else is.
    pub(super) async fn heed(self: Arc<Self>, payload: Value) {
        let text = |pointer| payload.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let approves = match (text("/type"), text("/actions/0/action_id")) {
            ("block_actions", message::APPROVE) => true,
            ("block_actions", message::REJECT) => false,
            _ => return,
        };
        let member = text("/user/id");
        let Err(refusal) = self.decide(member, text("/actions/0/value"), approves).await else { return };
        let mut reply = message::notice(&format!("Your click did not count: {refusal}."));
        (reply["channel"], reply["user"]) = (text("/container/channel_id").into(), member.into());
        if let Err(failure) = self.call("chat.postEphemeral", &self.bot_token, &reply).await {
            tracing::warn!(%failure, member, "a Slack member was not told why their click did not count");
        }
    }

    async fn decide(&self, member: &str, id: &str, approves: bool) -> Result<(), ApiError> {
        let service = &self.service;
        let Some(caller) = self.users.get(member).and_then(|token| self.caller(token)) else {
            let why = format!("the Slack member {member} is not an approver; they would be in notify.slack.users");
            return self.refuse(id, &format!("slack:{member}"), why).await;
        };
        if let Err(refusal) = caller.require(&[Role::Approve]) {
            return self.refuse(id, &caller.name, refusal.message).await;
        }
        let request = DecideRequest { id: id.into(), ..DecideRequest::default() };
        if !approves {
            return service.reject(&caller, request).await.map(drop);
        }
        if !message::shows_whole(&service.approval(id).await?.1) {
            let why = "the arguments are too long for Slack to show; approve the call in the console".into();
            return self.refuse(id, &caller.name, why).await;
        }
        service.approve(&caller, request).await.map(drop)
    }

    async fn refuse(&self, id: &str, by: &str, why: String) -> Result<(), ApiError> {
        self.service.note_refused_decision(id, by, &why).await?;
        Err(ErrorKind::Forbidden.error("forbidden", why))
    }
}
