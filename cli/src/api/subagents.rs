//! `interlock subagents`.

use crate::{
    args::Global,
    client::{self, answer},
    show::{self, dim, plain, relative},
};
use anyhow::Result;
use interlock_proto::ListSubagentsRequest;

pub async fn run(global: &Global) -> Result<()> {
    let page = answer(client::find(global).await?.list_subagents(ListSubagentsRequest {})).await?;
    Ok(show::either(global.json, &page, |page| {
        let rows = page.items.iter().map(|it| {
            let agents = if it.agents.is_empty() { "all".into() } else { it.agents.join(", ") };
            let busy = format!("{} of {}", it.running, it.slots);
            [plain(&it.id), plain(&it.name), plain(busy), dim(relative(it.started_at)), plain(agents)]
        });
        show::table(["id", "name", "slots in use", "started", "agents"], rows, "no subagent is connected")
    })?)
}
