//! What `[notify]` must satisfy.

use super::{Checker, is_name};
use crate::{
    config::{
        AlertConfig, Risk, Span, WebhookConfig,
        error::{Place, suggest},
    },
    rules::outbox,
    tool::covers,
};

const NAME_REMEDY: &str = "a name has 1 to 64 letters, digits, `_`, `-` and `.`; rename it";

impl Checker<'_> {
    pub(super) fn notify(&self) {
        let (notify, place) = (&self.config.notify, Place::of(&["notify"]));
        self.unless(
            !notify.has_destination() || self.config.server.public_url.is_some(),
            place.clone(),
            "notifications link to the console; set server.public_url to where people reach it",
        );
        self.unless(notify.timeout <= Span::seconds(300), place.and("timeout"), "write at most 5min");
        for token in notify.slack.iter().flat_map(|slack| slack.users.values()) {
            self.refers(place.and("slack").and("users"), "token", token, self.config.tokens.keys());
        }
        for (name, webhook) in &notify.webhooks {
            self.webhook(place.and("webhooks").and(name), name, webhook);
        }
        for (name, alert) in &notify.alerts {
            self.alert(place.and("alerts").and(name), name, alert);
        }
    }

    fn webhook(&self, place: Place, name: &str, webhook: &WebhookConfig) {
        self.unless(is_name(name), place.clone(), NAME_REMEDY);
        self.unless(!webhook.events.is_empty(), place.and("events"), "list some events, or leave it out for all");
        let known = outbox::webhook_types();
        for pattern in webhook.events.iter().filter(|pattern| !known.iter().any(|event| covers(pattern, event))) {
            let remedy = suggest(pattern, known.iter().map(String::as_str));
            self.faults.add(place.and("events"), format!("unknown event `{pattern}`; {remedy}"));
        }
    }

    fn alert(&self, place: Place, name: &str, alert: &AlertConfig) {
        self.unless(is_name(name), place.clone(), NAME_REMEDY);
        self.unless(alert.window >= Span::seconds(1), place.and("window"), "write at least 1s");
        let told = self.config.notify.has_destination();
        self.unless(told, place.clone(), "nobody would hear of it; add [notify.pagerduty], Slack or a webhook");
        if alert.tool != "*" {
            self.whitelisted(place.and("tool"), &alert.tool);
        }
        let is_counted = self.config.tools.get(&alert.tool).is_none_or(|it| it.policy.risk() == Risk::NonIdempotent);
        self.unless(is_counted, place.and("tool"), "only non-idempotent calls are counted; name such a tool");
    }
}
