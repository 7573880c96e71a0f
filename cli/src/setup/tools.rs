//! `interlock tools`.

use crate::{
    args::Global,
    show::{self, Line, bold, dim, green, plain, red, yellow},
};
use anyhow::Result;
use interlock_common::{
    config::{Config, Policy},
    tool::Toolbox,
    wording::{ToolRules, risk_name},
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
    #[serde(flatten)]
    rules: ToolRules,
    /// By an MCP server's annotations, where they differ.
    suggested_risk: Option<&'static str>,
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

impl Row {
    fn new(config: &Config, name: &str, policy: &Policy) -> Self {
        Self { name: name.into(), suggested_risk: None, rules: ToolRules::of(config, name, policy) }
    }

    fn cells(&self) -> [String; 6] {
        let Self { name, suggested_risk, rules: ToolRules { risk, attempts, approval, once_per, agents } } = self;
        let risk =
            suggested_risk.map_or_else(|| (*risk).into(), |other| format!("{risk} (its server suggests {other})"));
        let cells = [name, &risk, attempts, approval, once_per.as_deref().unwrap_or_default(), &agents.join(", ")];
        cells.map(|cell| if cell.is_empty() { "-" } else { cell }.into())
    }
}

fn table(rows: &[Row]) -> Vec<Line> {
    let styled = rows.iter().map(|row| {
        let [name, risk, attempts, approval, once_per, agents] = row.cells();
        let colour = match row.rules.risk {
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
