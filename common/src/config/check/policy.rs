//! Refuses a policy that would not do what it seems to say.

use super::Checker;
use crate::{
    config::{AutoApprove, Policy, Risk, ToolConfig, TransportConfig, error::Place},
    expr::Expr,
};
use rust_decimal::Decimal;

impl Checker<'_> {
    pub(super) fn tool(&self, place: &Place, tool: &ToolConfig) {
        self.policy(place, &tool.policy);
        self.arguments(place, tool);
        if let TransportConfig::Http(http) = &tool.transport {
            self.before_result(place.and("http").and("body"), &http.body);
        }
        let remedy = "only an MCP tool has this; an HTTP tool lists statuses in http.refused";
        self.unless(!tool.policy.errors_have_no_effect, place.and("errors_have_no_effect"), remedy);
    }

    pub(super) fn policy(&self, place: &Place, policy: &Policy) {
        self.fits_risk(place, policy);
        self.other_tools(place, policy);
        self.before_result(place.and("allow"), &policy.allow);
        self.before_result(place.and("summary"), &policy.summary);
        let reads_the_call = |bound: &Expr| ["args", "call", "result"].iter().any(|name| bound.reads(name));
        let remedy = "a bound value may read only `context`; to derive one from `args`, use http.body";
        self.unless(!policy.bind.values().any(reads_the_call), place.and("bind"), remedy);
        let has_key = policy.key.as_ref().is_none_or(|key| !key.is_empty());
        self.unless(has_key, place.and("key"), "name the arguments that identify an effect, or leave it out");
        if let Some(rule) = &policy.auto_approve {
            self.rule(&place.and("auto_approve"), rule, policy);
        }
        for name in policy.approver_names.iter().filter(|_| !self.config.tokens.is_empty()) {
            self.refers(place.and("approver_names"), "token", name, self.config.tokens.keys());
        }
        let are_enough = policy.approver_names.is_empty() || policy.approver_names.len() >= policy.approvers as usize;
        self.unless(are_enough, place.and("approvers"), "more than `approver_names` lists, so nothing could pass");
    }

    fn fits_risk(&self, place: &Place, policy: &Policy) {
        let (is_write, runs_once) = (policy.is_write(), policy.risk() == Risk::NonIdempotent);
        let settings = [
            ("key", policy.key.is_some(), is_write, "a read-only tool has no effect to identify"),
            ("undo", policy.undo.is_some(), is_write, "a read-only tool has no effect to undo"),
            ("then", !policy.then.is_empty(), is_write, "a read-only tool has no effect that others must follow"),
            ("verify", policy.verify.is_some(), runs_once, "only a non-idempotent call is ever in doubt"),
            ("auto_approve", policy.auto_approve.is_some(), runs_once, "a tool of this risk needs no approval"),
        ];
        for (key, is_set, has_meaning, reason) in settings {
            self.unless(!is_set || has_meaning, place.and(key), &format!("{reason}; remove this, or change `risk`"));
        }
    }

    fn other_tools(&self, place: &Place, policy: &Policy) {
        let refers = |place: Place, name: &str| {
            self.unless(!name.contains('*'), place.clone(), "name one tool, not a pattern");
            self.refers_to_tool(place, name);
        };
        policy.then.iter().for_each(|name| refers(place.and("then"), name));
        if let Some(undo) = &policy.undo {
            let place = place.and("undo").and("tool");
            refers(place.clone(), &undo.tool);
            let remedy = format!("`{}` is read-only, so it can undo nothing; name a write", undo.tool);
            self.unless(self.risk_of(&undo.tool) != Some(Risk::ReadOnly), place, &remedy);
        }
        if let Some(verify) = &policy.verify {
            self.before_result(place.and("verify").and("args"), verify.call.args.values());
            let (place, name) = (place.and("verify").and("tool"), &verify.call.tool);
            refers(place.clone(), name);
            let remedy = format!("a probe runs many times without approval, so `{name}` needs risk = \"read_only\"");
            self.unless(self.risk_of(name).is_none_or(|risk| risk == Risk::ReadOnly), place, &remedy);
        }
    }

    /// `None` where the file does not settle it.
    fn risk_of(&self, name: &str) -> Option<Risk> {
        match self.config.server_of(name) {
            Some((server, tool)) => server.tools.get(tool)?.stated_risk,
            None => self.config.tools.get(name).map(|tool| tool.policy.risk()),
        }
    }

    fn rule(&self, place: &Place, rule: &AutoApprove, policy: &Policy) {
        let needs = [
            (policy.key.is_some(), r#"needs the tool's key = ["ARGUMENT"], or a reworded repeat would pass as new"#),
            (!policy.always_ask, r#"contradicts approval = "always"; remove one"#),
            (rule.amount.is_none() || rule.below.is_some(), "`amount` needs a cap; add below = 100"),
            (rule.amount.is_some() || rule.below.is_none(), r#"`below` caps a sum; add amount = "ARGUMENT""#),
            (rule.calls != Some(0), "with calls = 0 nothing passes; remove the rule"),
            (
                rule.per.is_none() || rule.per_hour.or(rule.per_day).is_some(),
                "`per` divides an hourly or daily total; add per_hour or per_day",
            ),
        ];
        for (holds, remedy) in needs {
            self.unless(holds, place.clone(), remedy);
        }
        let is_name = rule.amount.as_ref().is_none_or(|name| !name.is_empty() && !name.starts_with("args."));
        self.unless(is_name, place.and("amount"), r#"write the argument's bare name, like "amount""#);
        for (key, cap) in [("below", rule.below), ("per_hour", rule.per_hour), ("per_day", rule.per_day)] {
            self.unless(cap.is_none_or(|cap| cap > Decimal::ZERO), place.and(key), "write a number above 0");
        }
        self.before_result(place.and("when"), &rule.when);
        self.before_result(place.and("per"), &rule.per);
    }

    /// Where the schema lists every argument, a policy can name no other.
    fn arguments(&self, place: &Place, tool: &ToolConfig) {
        let (schema, policy) = (tool.schema.value(), &tool.policy);
        let is_closed = schema["additionalProperties"] == false && schema["patternProperties"].is_null();
        let Some(properties) = schema["properties"].as_object().filter(|_| is_closed) else { return };
        let amount = policy.auto_approve.iter().flat_map(|rule| &rule.amount).map(|name| ("auto_approve", name));
        let key = policy.key.iter().flatten().map(|name| ("key", name));
        for (setting, name) in key.chain(amount).chain(policy.vouched.iter().map(|name| ("vouched", name))) {
            self.refers(place.and(setting), "argument", name, properties.keys().chain(policy.bind.keys()));
        }
    }

    fn before_result<'e>(&self, place: Place, expressions: impl IntoIterator<Item = &'e Expr>) {
        let is_early = expressions.into_iter().any(|expression| expression.reads("result"));
        self.unless(!is_early, place, "there is no `result` yet when this is evaluated; use args or context");
    }
}
