//! A tool's policy, in a few words for each part.

use super::count;
use crate::{
    config::{AutoApprove, Config, KeyScope, Policy, Risk},
    tool::covers,
};
use serde::Serialize;

#[derive(Serialize)]
pub struct ToolRules {
    pub risk: &'static str,
    pub attempts: String,
    pub approval: String,
    pub once_per: Option<String>,
    /// Those whose whitelist has the tool.
    pub agents: Vec<String>,
}

impl ToolRules {
    pub fn of(config: &Config, name: &str, policy: &Policy) -> Self {
        let attempts = match policy.risk() {
            Risk::ReadOnly => format!("{}, at once", policy.attempts),
            Risk::Idempotent => format!("{}, backoff from {}", policy.attempts, policy.backoff),
            Risk::NonIdempotent => "1".into(),
        };
        let agents = config.agents.iter().filter(|(_, agent)| agent.tools.iter().any(|pattern| covers(pattern, name)));
        Self {
            risk: risk_name(policy.risk()),
            attempts,
            approval: approval(policy),
            once_per: (policy.risk() == Risk::NonIdempotent).then(|| key(policy)),
            agents: agents.map(|(name, _)| name.clone()).collect(),
        }
    }
}

pub fn risk_name(risk: Risk) -> &'static str {
    crate::view::risk(risk.into())
}

fn approval(policy: &Policy) -> String {
    let people = if policy.approvers == 1 { "a person".into() } else { format!("{} people", policy.approvers) };
    match &policy.auto_approve {
        Some(rule) => format!("automatic {}; else {people}", terms(rule)),
        None if policy.always_ask || policy.risk() == Risk::NonIdempotent => people,
        None => "none".into(),
    }
}

fn terms(rule: &AutoApprove) -> String {
    let calls = rule.calls.or(rule.amount.is_none().then_some(1));
    let terms = [
        rule.when.as_ref().map(|when| format!("when {}", when.source())),
        rule.amount.as_ref().zip(rule.below).map(|(amount, below)| format!("while total {amount} < {below}")),
        calls.map(|calls| format!("for {} a tree", count(calls as usize, "call"))),
        rule.per_hour.map(|cap| format!("up to {cap} an hour")),
        rule.per_day.map(|cap| format!("up to {cap} a day")),
        rule.per.as_ref().map(|per| format!("for each {}", per.source())),
    ];
    terms.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn key(policy: &Policy) -> String {
    match (&policy.key, policy.key_scope) {
        (Some(names), KeyScope::Namespace) => format!("{} in {}", names.join(" + "), policy.key_ttl),
        (Some(names), KeyScope::Tree) => format!("{} in a tree", names.join(" + ")),
        (None, _) => "arguments in a tree".into(),
    }
}
