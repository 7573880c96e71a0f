//! Reads `[notify]`.

use super::{
    not_empty,
    section::{Section, Word},
    transports::url,
};
use crate::config::{AlertConfig, NotifyConfig, PagerDutyConfig, SlackConfig, Template, WebhookConfig};
use std::collections::BTreeMap;

pub fn notify(section: &mut Section<'_>) -> NotifyConfig {
    let usual = NotifyConfig::default();
    NotifyConfig {
        timeout: section.get("timeout").unwrap_or(usual.timeout),
        give_up_after: section.get("give_up_after").unwrap_or(usual.give_up_after),
        slack: section.table("slack", slack),
        pagerduty: section.table("pagerduty", pagerduty),
        webhooks: section.each("webhooks", webhook),
        alerts: section.each("alerts", alert),
    }
}

fn slack(section: &mut Section<'_>) -> Option<SlackConfig> {
    let bot_token = section.require("bot_token", r#""${SLACK_BOT_TOKEN}""#).convert("bot_token", not_empty);
    let channel = section.require("channel", r##""#approvals""##).convert("channel", not_empty);
    let (signing_secret, app_token) =
        (section.convert("signing_secret", not_empty), section.convert("app_token", not_empty));
    if section.has("signing_secret") == section.has("app_token") {
        section.fault_here("clicks need one way in; set either `app_token` (Socket Mode) or `signing_secret` (HTTP)");
    }
    let api_url = section.convert("api_url", url).unwrap_or_else(|| Template::new("https://slack.com/api"));
    let users = section.require("users", r#"{ U012AB3CD = "TOKEN_NAME" }"#).convert("users", members);
    Some(SlackConfig { bot_token: bot_token?, channel: channel?, signing_secret, app_token, api_url, users: users? })
}

fn members(written: BTreeMap<String, Word>) -> Result<BTreeMap<String, String>, String> {
    let mut users = BTreeMap::new();
    for (member, Word(token)) in written {
        let id = member.trim().to_uppercase();
        let is_id = id.starts_with(['U', 'W']) && id.len() >= 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
        if !is_id {
            return Err(format!("`{member}` is not a member id like U012AB3CD; copy it from the person's profile"));
        }
        if users.insert(id, token).is_some() {
            return Err(format!("`{member}` is listed twice; keep one"));
        }
    }
    Ok(users)
}

fn pagerduty(section: &mut Section<'_>) -> Option<PagerDutyConfig> {
    let routing_key = section.require("routing_key", r#""${PAGERDUTY_KEY}""#).convert("routing_key", not_empty);
    let url = section.convert("url", url).unwrap_or_else(|| Template::new("https://events.pagerduty.com/v2/enqueue"));
    Some(PagerDutyConfig { routing_key: routing_key?, url })
}

fn webhook(section: &mut Section<'_>) -> Option<WebhookConfig> {
    let url = section.require("url", r#""https://example.com/hooks""#).convert("url", url);
    let secret = section.require("secret", r#""${WEBHOOK_SECRET}""#).convert("secret", not_empty);
    let events = section.names("events").unwrap_or_else(|| vec!["*".into()]);
    Some(WebhookConfig { url: url?, secret: secret?, events: events.iter().map(|name| name.to_lowercase()).collect() })
}

fn alert(section: &mut Section<'_>) -> Option<AlertConfig> {
    let calls = section.require("calls", "100").count("calls", 1_000_000_000);
    let window = section.require("window", r#""5min""#).get("window");
    let tool = section.get("tool").map_or("*".into(), |Word(name)| name);
    Some(AlertConfig { calls: calls?, window: window?, tool })
}
