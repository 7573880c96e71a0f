//! `[notify]`: where people and other systems are told, and the alerts.

use super::{Span, Template};
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct NotifyConfig {
    /// For one request to a destination.
    pub timeout: Span,
    /// A notification that has not been delivered by then is dropped, on record.
    pub give_up_after: Span,
    pub slack: Option<SlackConfig>,
    pub pagerduty: Option<PagerDutyConfig>,
    pub webhooks: BTreeMap<String, WebhookConfig>,
    pub alerts: BTreeMap<String, AlertConfig>,
}

impl Default for NotifyConfig {
    fn default() -> Self {
        Self {
            timeout: Span::seconds(10),
            give_up_after: Span::days(7),
            slack: None,
            pagerduty: None,
            webhooks: BTreeMap::new(),
            alerts: BTreeMap::new(),
        }
    }
}

impl NotifyConfig {
    pub fn has_destination(&self) -> bool {
        self.slack.is_some() || self.pagerduty.is_some() || !self.webhooks.is_empty()
    }
}

#[derive(Clone, Debug)]
pub struct SlackConfig {
    pub bot_token: Template,
    pub channel: Template,
    /// Clicks arrive by HTTP.
    pub signing_secret: Option<Template>,
    /// Clicks arrive by Socket Mode.
    pub app_token: Option<Template>,
    pub api_url: Template,
    /// The token that each member acts as, by member id in capitals.
    pub users: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct PagerDutyConfig {
    pub routing_key: Template,
    pub url: Template,
}

#[derive(Clone, Debug)]
pub struct WebhookConfig {
    pub url: Template,
    pub secret: Template,
    /// Names, or patterns like `approval.*`.
    pub events: Vec<String>,
}

/// Raised when more than `calls` non-idempotent calls are made within `window`.
#[derive(Clone, Debug)]
pub struct AlertConfig {
    pub calls: u32,
    pub window: Span,
    /// A name or a pattern. `*` is every tool.
    pub tool: String,
}
