//! What a file must satisfy as a whole: legal names, references that lead somewhere, and limits that can work.

mod notify;
mod policy;

use super::{
    AgentConfig, Config, Span,
    error::{Faults, Place, suggest},
};
use crate::tool::{DELEGATE, covers};
use std::{collections::HashMap, time::Duration};

const NAME_CHARS_MAX: usize = 64;
const LEASE_MIN: Span = Span(Duration::from_millis(100));

struct Checker<'a> {
    config: &'a Config,
    faults: &'a Faults,
}

pub(super) fn all(config: &Config, faults: &Faults) {
    let checker = Checker { config, faults };
    checker.names();
    checker.addresses();
    checker.limits();
    checker.tokens();
    checker.notify();
    for (name, agent) in &config.agents {
        checker.agent(&Place::of(&["agents", name]), agent);
    }
    for (name, tool) in &config.tools {
        checker.tool(&Place::of(&["tools", name]), tool);
    }
    for (server, mcp) in &config.mcp {
        for (name, policy) in &mcp.tools {
            checker.policy(&Place::of(&["mcp", server, "tools", name]), policy);
        }
    }
}

/// Marks are allowed with letters, since many scripts cannot be written without them.
fn is_name(name: &str) -> bool {
    let is_legal = |c: char| {
        c.is_alphanumeric()
            || "_-.".contains(c)
            || !c.is_ascii() && !crate::text::is_hidden(c) && c.escape_debug().len() > 1 && !c.is_whitespace()
    };
    name.chars().count() <= NAME_CHARS_MAX && name.chars().all(is_legal) && !name.trim_matches('.').is_empty()
}

/// As model APIs demand.
fn is_tool_name(name: &str) -> bool {
    is_name(name) && name.is_ascii() && !name.contains('.')
}

impl Checker<'_> {
    fn unless(&self, holds: bool, place: Place, message: &str) {
        if !holds {
            self.faults.add(place, message);
        }
    }

    fn names(&self) {
        let Config { tokens, agents, tools, mcp, store, .. } = self.config;
        let general = "a name has 1 to 64 letters, digits, `_`, `-` and `.`; rename it";
        let strict = "models accept only 1 to 64 ASCII letters, digits, `_` and `-` in a tool's name; rename it";
        for (table, name) in
            tokens.keys().map(|name| ("tokens", name)).chain(agents.keys().map(|name| ("agents", name)))
        {
            self.unless(is_name(name), Place::of(&[table, name]), general);
        }
        self.unless(is_name(&store.namespace.replace(':', "_")), Place::of(&["store", "namespace"]), general);
        for name in tools.keys() {
            let place = || Place::of(&["tools", name]);
            self.unless(is_tool_name(name), place(), strict);
            self.unless(name != DELEGATE, place(), "this name is reserved for handing work to agents; rename it");
            self.unless(
                self.config.server_of(name).is_none(),
                place(),
                "this prefix belongs to an MCP server; rename it",
            );
        }
        for name in mcp.keys() {
            let place = || Place::of(&["mcp", name]);
            self.unless(is_tool_name(name), place(), strict);
            let is_prefix = name.len() <= 32 && !name.contains("__") && !name.ends_with('_');
            self.unless(is_prefix, place(), "a server's name has at most 32 characters, no `__` and no `_` at its end");
        }
    }

    fn addresses(&self) {
        let Config { store, server, .. } = self.config;
        if let Some(url) = &store.url {
            let outline = url.outline("$").to_lowercase();
            let is_redis = ["redis://", "rediss://", "$"].iter().any(|start| outline.starts_with(start));
            let remedy = "write redis://HOST:PORT or rediss://HOST:PORT, or leave it out for the embedded store";
            self.unless(is_redis, Place::of(&["store", "url"]), remedy);
        }
        let needs_url = !store.sentinels.is_empty() || store.ca_file.is_some() || store.replicas.unwrap_or(0) > 0;
        self.unless(
            store.url.is_some() || !needs_url,
            Place::of(&["store"]),
            "these settings are for Redis; add `url`",
        );
        let has_port = |text: String| {
            text.rsplit_once(':')
                .is_some_and(|(host, port)| !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok())
        };
        let remedy = r#"write a host and a port, like "127.0.0.1:7420""#;
        self.unless(server.listen.literal().is_none_or(has_port), Place::of(&["server", "listen"]), remedy);
        let public_url = server.public_url.as_ref().and_then(|url| url.literal());
        let is_link = |text: String| url::Url::parse(&text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        let remedy = "write a URL that starts with http:// or https://";
        self.unless(public_url.is_none_or(is_link), Place::of(&["server", "public_url"]), remedy);
        let trace_url = server.trace_url.as_ref().and_then(|url| url.literal());
        let remedy = r#"write a URL with {trace_id} in it, like "http://localhost:16686/trace/{trace_id}""#;
        let is_trace_link = |text: String| text.contains("{trace_id}") && is_link(text);
        self.unless(trace_url.is_none_or(is_trace_link), Place::of(&["server", "trace_url"]), remedy);
    }

    fn limits(&self) {
        let Config { limits, store, .. } = self.config;
        let ranges = [
            ("request_bytes", limits.request_bytes as u64, 256 << 20),
            ("arguments_bytes", limits.arguments_bytes as u64, 256 << 20),
            // The JSON parser stops at 128, and a model's reply wraps the arguments in a few levels of its own.
            ("json_depth", limits.json_depth as u64, 120),
            ("calls_per_turn", limits.calls_per_turn as u64, 10_000),
            ("delegation_depth", limits.delegation_depth.into(), 64),
            ("tasks_per_tree", limits.tasks_per_tree.into(), 100_000),
            ("tool_read_bytes", limits.tool_read_bytes as u64, 256 << 20),
            ("model_sees_bytes", limits.model_sees_bytes as u64, 256 << 20),
            ("queued_tasks", limits.queued_tasks, 1_000_000_000),
            ("external_calls", limits.external_calls.into(), 10_000_000),
            ("thread_tasks", limits.thread_tasks, 1_000_000),
        ];
        for (key, value, most) in ranges {
            let remedy = format!("write a whole number from 1 to {most}");
            self.unless((1..=most).contains(&value), Place::of(&["limits", key]), &remedy);
        }
        let lease_works = (LEASE_MIN..=Span::days(1)).contains(&store.lease);
        self.unless(lease_works, Place::of(&["store", "lease"]), "write a duration from 100ms to 1 day");
        self.unless(store.replicas.unwrap_or(0) <= 100, Place::of(&["store", "replicas"]), "write at most 100");
    }

    fn tokens(&self) {
        let mut owners = HashMap::new();
        for (name, token) in &self.config.tokens {
            let place = Place::of(&["tokens", name]);
            self.unless(
                !token.roles.is_empty(),
                place.and("roles"),
                "list some of submit, approve, operate, work and monitor",
            );
            let is_long_enough = !token.secret.resolve("").is_ok_and(|secret| secret.len() < super::SECRET_BYTES_MIN);
            let remedy = "too short to resist guessing; use at least 16 characters, as from `openssl rand -hex 24`";
            self.unless(is_long_enough, place.and("secret"), remedy);
            let secret = token.secret.resolve("").unwrap_or_else(|_| token.secret.source().into());
            if let Some(other) = owners.insert(secret, name) {
                self.faults.add(place.and("secret"), format!("tokens.{other} has the same secret; give each its own"));
            }
        }
    }

    fn agent(&self, place: &Place, agent: &AgentConfig) {
        let Config { models, agents, .. } = self.config;
        if let Some(model) = &agent.model {
            self.refers(place.and("model"), "model", model, models.keys());
        }
        for name in &agent.delegates {
            self.refers(place.and("delegates"), "agent", name, agents.keys());
        }
        for name in &agent.tools {
            self.whitelisted(place.and("tools"), name);
        }
        for (key, amount) in [("tokens", agent.budget.tokens), ("calls", agent.budget.calls)] {
            let works = amount.is_none_or(|amount| (1..=1_000_000_000_000).contains(&amount));
            self.unless(works, place.and("budget").and(key), "write a whole number from 1 to a trillion, or omit it");
        }
    }

    fn whitelisted(&self, place: Place, name: &str) {
        let Config { tools, mcp, .. } = self.config;
        if name == DELEGATE {
            self.faults.add(place, "`delegate` comes with delegates = [\"AGENT\"]; remove it from this list");
        } else if name.trim_end_matches('*').contains('*') || name.ends_with("**") {
            self.faults.add(place, format!("`{name}`: a pattern has one `*`, at its end"));
        } else if !tools
            .keys()
            .cloned()
            .chain(mcp.keys().map(|server| format!("{server}__")))
            .any(|it| covers(name, &it))
        {
            self.refers_to_tool(place, name);
        }
    }

    /// An MCP server's own tools are known only once it answers.
    fn refers_to_tool(&self, place: Place, name: &str) {
        if self.config.server_of(name).is_none() {
            let patterns: Vec<_> = self.config.mcp.keys().map(|server| format!("{server}__*")).collect();
            self.refers(place, "tool", name, self.config.tools.keys().chain(&patterns));
        }
    }

    fn refers<'n>(&self, place: Place, kind: &str, name: &str, known: impl Iterator<Item = &'n String> + Clone) {
        if !known.clone().any(|known| known == name) {
            self.faults.add(place, format!("unknown {kind} `{name}`; {}", suggest(name, known.map(String::as_str))));
        }
    }
}
