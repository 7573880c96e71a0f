//! `interlock tools`.

use crate::{
    args::Global,
    show::{self, Line, bold, count, dim, green, plain, red, yellow},
};
use anyhow::Result;
use interlock_common::{
    config::{AutoApprove, Config, KeyScope, Policy, Risk},
    tool::{Toolbox, covers},
};
use interlock_subagent::tools::Catalog;
use serde::Serialize;
use serde_json::json;
use std::sync::Arc;

const HEAD: [&str; 6] = ["tool", "risk", "attempts", "approval", "once per", "agents"];

#[derive(clap::Args)]
pub struct Args {
    /// Print a Markdown table
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

#[derive(Serialize)]
struct Row {
    name: String,
    risk: &'static str,
    /// By an MCP server's annotations, where they differ.
    suggested_risk: Option<&'static str>,
    attempts: String,
    approval: String,
    once_per: Option<String>,
    agents: Vec<String>,
}

pub async fn run(global: &Global, args: Args) -> Result<()> {
    let config = Arc::new(global.load()?);
    let own = config.tools.iter().map(|(name, tool)| Row::new(&config, name, &tool.policy));
    let mut rows: Vec<_> = own.collect();

    // Only MCP servers are asked of the catalog, so the secrets of the other tools are not needed.
    let patterns: Vec<_> = config.mcp.keys().map(|server| format!("{server}__*")).collect();
    let catalog = Catalog::new(config.clone(), &patterns)?;
    for tool in catalog.list(&patterns).await {
        let suggested = catalog.suggested_risk(&tool.name).await.filter(|risk| *risk != tool.policy.risk());
        rows.push(Row { suggested_risk: suggested.map(risk_name), ..Row::new(&config, &tool.name, &tool.policy) });
    }
    let faults = catalog.faults().await;
    let describe = if args.markdown { markdown } else { table };
    show::either(global.json, &json!({ "items": rows, "faults": faults }), |_| describe(&rows))?;
    Ok(show::err(faults.iter().map(|fault| yellow("note: ") + plain(fault)))?)
}

fn risk_name(risk: Risk) -> &'static str {
    match risk {
        Risk::ReadOnly => "read_only",
        Risk::Idempotent => "idempotent",
        Risk::NonIdempotent => "non_idempotent",
    }
}

impl Row {
    fn new(config: &Config, name: &str, policy: &Policy) -> Self {
        let attempts = match policy.risk() {
            Risk::ReadOnly => format!("{}, at once", policy.attempts),
            Risk::Idempotent => format!("{}, backoff from {}", policy.attempts, policy.backoff),
            Risk::NonIdempotent => "1".into(),
        };
        let agents = config.agents.iter().filter(|(_, agent)| agent.tools.iter().any(|pattern| covers(pattern, name)));
        Self {
            name: name.into(),
            risk: risk_name(policy.risk()),
            suggested_risk: None,
            attempts,
            approval: approval(policy),
            once_per: (policy.risk() == Risk::NonIdempotent).then(|| key(policy)),
            agents: agents.map(|(name, _)| name.clone()).collect(),
        }
    }

    fn cells(&self) -> [String; 6] {
        let Self { name, risk, suggested_risk, attempts, approval, once_per, agents } = self;
        let risk =
            suggested_risk.map_or_else(|| (*risk).into(), |other| format!("{risk} (its server suggests {other})"));
        let cells = [name, &risk, attempts, approval, once_per.as_deref().unwrap_or_default(), &agents.join(", ")];
        cells.map(|cell| if cell.is_empty() { "-" } else { cell }.into())
    }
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

fn table(rows: &[Row]) -> Vec<Line> {
    let styled = rows.iter().map(|row| {
        let [name, risk, attempts, approval, once_per, agents] = row.cells();
        let colour = match row.risk {
            "read_only" => green,
            "idempotent" => yellow,
            _ => red,
        };
        [bold(name), colour(risk), plain(attempts), plain(approval), plain(once_per), dim(agents)]
    });
    show::table(HEAD, styled, "no tools")
}

fn markdown(rows: &[Row]) -> Vec<Line> {
    let line = |cells: [String; 6]| plain(format!("| {} |", cells.join(" | ")));
    let body = rows.iter().map(|row| row.cells().map(|cell| markdown_text(&cell)));
    [HEAD.map(String::from), HEAD.map(|_| "---".into())].into_iter().chain(body).map(line).collect()
}

fn markdown_text(text: &str) -> String {
    let escaped = text.chars().flat_map(|c| r"\`*_[]<>|&~".contains(c).then_some('\\').into_iter().chain([c]));
    escaped.collect()
}
