//! `interlock check`.

use crate::{
    args::Global,
    show::{self, count, green, plain, yellow},
};
use anyhow::Result;
use interlock_common::{
    config::{Config, Template},
    rules::grants,
};
use serde_json::json;

pub fn run(global: &Global) -> Result<()> {
    let config = global.load()?;
    let notes = notes(&config);
    let report = json!({
        "agents": Vec::from_iter(config.agents.keys()),
        "tools": Vec::from_iter(config.tools.keys()),
        "mcp": Vec::from_iter(config.mcp.keys()),
        "notes": notes,
    });
    Ok(show::either(global.json, &report, |_| {
        let sizes = [(config.agents.len(), "agent"), (config.tools.len(), "tool"), (config.mcp.len(), "MCP server")];
        let sizes = sizes.map(|(number, noun)| count(number, noun)).join(", ");
        let verdict = green("✓ ") + plain(format!("{} is valid: {sizes}", global.config.display()));
        [verdict].into_iter().chain(notes.iter().map(|note| yellow("note: ") + plain(note))).collect()
    })?)
}

/// What is allowed, but may not be meant.
fn notes(config: &Config) -> Vec<String> {
    let is_unset = |name: &&String| Template::new(format!("${{{name}}}")).resolve("").is_err();
    let unset = config.variables.iter().filter(is_unset);
    let mut notes: Vec<_> =
        unset.map(|name| format!("{name} is not set here; the process that uses it needs it")).collect();
    for (name, tool) in config.tools.iter().filter(|(_, tool)| tool.policy.stated_risk.is_none()) {
        if tool.policy.auto_approve.is_none() {
            notes.push(format!("tools.{name} states no `risk`, so it is non-idempotent and each call needs a person"));
        }
    }
    // What a delegate owes and may not call is for the agent above it to see to.
    let is_delegate =
        |name: &String| config.agents.iter().any(|(other, it)| other != name && it.delegates.contains(name));
    for name in config.agents.keys().filter(|name| !is_delegate(name)) {
        let reach = grants::reach(config, name);
        let may_call = |tool: &str| grants::allows(&reach, tool);
        for (tool, settings) in config.tools.iter().filter(|(tool, _)| may_call(tool)) {
            let owed = settings.policy.then.iter().filter(|owed| !may_call(owed));
            notes.extend(owed.map(|owed| format!("agents.{name} owes `{owed}` after `{tool}`, but may not call it")));
        }
    }
    notes
}
