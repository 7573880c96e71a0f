//! The configured tools and their rules. Nothing of how a tool is reached is shown, since that may hold a secret.

use crate::{
    ApiError,
    console::{
        guard::Visit,
        parts::{
            badge, empty, fact,
            frame::{Page, TOOLS},
            heading, icons,
            text::{clipped, sentence, shown},
        },
    },
};
use interlock_common::{
    config::{Config, Policy},
    wording::ToolRules,
};
use maud::{Markup, html};

pub async fn show(visit: Visit) -> Result<Page, ApiError> {
    visit.caller.require(TOOLS.roles)?;
    let config = &visit.service.namespace.config;
    let body = html! {
        (heading("Tools", "What agents may call, and the rules that every call passes.", html! {}))
        div.cards {
            @for (name, it) in &config.tools { (tool(config, name, &it.description, &it.policy)) }
            // Only subagents reach MCP servers, so only they know the rest of their tools.
            @for (server, mcp) in &config.mcp {
                @for (name, policy) in &mcp.tools { (tool(config, &format!("{server}__{name}"), "", policy)) }
                @let others = if mcp.trust_annotations {
                    "Every other tool of this MCP server, unless its annotations state a lower risk."
                } else {
                    "Every other tool of this MCP server."
                };
                (tool(config, &format!("{server}__*"), others, &Policy::default()))
            }
        }
        @if config.tools.is_empty() && config.mcp.is_empty() {
            (empty(icons::TOOLS, "No tools yet", html! {
                "Add " code { "[tools.NAME]" } " to " code { "interlock.toml" } "."
            }))
        }
    };
    Ok(Page::new(TOOLS.name, Some(TOOLS), body))
}

fn tool(config: &Config, name: &str, description: &str, policy: &Policy) -> Markup {
    let rules = ToolRules::of(config, name, policy);
    let bound: Vec<_> = policy.bind.keys().map(String::as_str).collect();
    let details = [
        ("Once per", rules.once_per.unwrap_or_default()),
        ("Allowed when", policy.allow.as_ref().map(|allow| allow.source().to_owned()).unwrap_or_default()),
        ("Approvers", policy.approver_names.join(", ")),
        ("Bound", bound.join(", ")),
        ("Verified by", policy.verify.as_ref().map(|verify| verify.call.tool.clone()).unwrap_or_default()),
        ("Undone by", policy.undo.as_ref().map(|undo| undo.tool.clone()).unwrap_or_default()),
        ("Then owes", policy.then.join(", ")),
        ("Results", if policy.untrusted { "untrusted" } else { "" }.into()),
        ("Vouched for", policy.vouched.join(", ")),
        ("Redacted", policy.redact.join(", ")),
        ("Agents", rules.agents.join(", ")),
    ];
    html! {
        article.tool.panel {
            div {
                h2 { code { (shown(name)) } " " (badge(rules.risk)) }
                p.quiet { (clipped(description, 400)) }
            }
            dl.facts.rules {
                (fact("Approval", sentence(&rules.approval)))
                (fact("Attempts", shown(&rules.attempts)))
                (fact("Timeout", html! { (policy.timeout) }))
                @for (name, value) in details.iter().filter(|(_, value)| !value.is_empty()) {
                    (fact(name, shown(value)))
                }
            }
        }
    }
}
