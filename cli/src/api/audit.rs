//! `interlock audit`.

use crate::{
    args::{Global, trimmed},
    client::{self, answer, patiently},
    show::{self, Line, bold, cyan, dim, plain},
};
use anyhow::Result;
use interlock_common::clock::{Clock, millis};
use interlock_proto::{AuditItem, ListAuditRequest, json::time};

const PAGE: usize = 500;

#[derive(clap::Args)]
pub struct Args {
    /// With a root task's id, its whole tree
    #[arg(long, value_name = "ID", value_parser = trimmed)]
    task: Option<String>,
    #[arg(long, value_name = "NAME", value_parser = trimmed)]
    tool: Option<String>,
    /// A call's idempotency key
    #[arg(long, value_parser = trimmed)]
    key: Option<String>,
    /// In UTC, like 2027-01-02 or 2027-01-02T15:04:05Z, or how long ago, like 2h
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<u64>,
    /// Written like --since
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<u64>,
    /// Stop after this many entries
    #[arg(long)]
    limit: Option<usize>,
    /// Start from the latest entry
    #[arg(long)]
    newest_first: bool,
    /// Keep printing new entries
    #[arg(long, short, conflicts_with_all = ["until", "newest_first"])]
    follow: bool,
}

fn moment(text: &str) -> Result<u64, String> {
    let text = text.trim().to_uppercase();
    let ago =
        humantime::parse_duration(&text.to_lowercase()).map(|ago| Clock::System.now().saturating_sub(millis(ago)));
    let at = ago.or_else(|_| time::parse(&format!("{text}T00:00:00Z"))).or_else(|_| time::parse(&text))?;
    // Zero would mean that there is no bound.
    Ok(at.max(1))
}

pub async fn run(global: &Global, args: Args) -> Result<()> {
    let mut client = client::find(global).await?;
    let mut request = ListAuditRequest {
        task_id: args.task.unwrap_or_default(),
        tool: args.tool.unwrap_or_default(),
        key: args.key.unwrap_or_default(),
        since: args.since.unwrap_or_default(),
        until: args.until.unwrap_or_default(),
        follow: args.follow,
        newest_first: args.newest_first,
        ..ListAuditRequest::default()
    };
    let mut wanted = args.limit.unwrap_or(usize::MAX);
    while wanted > 0 {
        request.limit = wanted.min(PAGE) as u32;
        let page = patiently(async || answer(client.list_audit(request.clone())).await).await?;
        for item in page.items.iter().take(wanted) {
            show::either(global.json, item, |item| vec![entry(item)])?;
        }
        wanted = wanted.saturating_sub(page.items.len());
        let Some(next) = page.next else { break };
        request.cursor = next;
    }
    Ok(())
}

fn entry(item: &AuditItem) -> Line {
    let head = dim(format!("{}  {}  ", time::format(item.at), item.task_id)) + cyan(format!("{:<20}", item.event));
    let details = [
        item.tool.as_ref().map(bold),
        Some(dim("by ") + plain(&item.actor)),
        item.attempt.map(|attempt| dim("attempt ") + plain(attempt.to_string())),
        item.key.as_ref().map(|key| dim("key ") + plain(key)),
        item.arguments.as_ref().map(plain),
        item.reason.as_ref().map(dim),
    ];
    details.into_iter().flatten().fold(head, |line, detail| line + "  " + detail)
}
