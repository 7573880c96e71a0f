//! `interlock doubts`.

use super::{approvals::List, with_more};
use crate::{
    args::{Global, json_text, trimmed},
    client::{self, Client, answer},
    show::{self, Line, bold, cards, dim, task},
};
use anyhow::Result;
use interlock_proto::{DoubtPage, ListRequest, ResolveDoubtRequest};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the open doubts, oldest first
    List(List),
    /// Say what the tool's own records show
    #[command(group = clap::ArgGroup::new("outcome").required(true))]
    Resolve {
        #[arg(value_parser = trimmed)]
        id: String,
        /// The call took effect
        #[arg(long, group = "outcome")]
        happened: bool,
        /// It took no effect. Refused while the request may still be on its way
        #[arg(long, group = "outcome")]
        did_not_happen: bool,
        /// What the model gets as the tool's result
        #[arg(long, value_name = "JSON", value_parser = json_text, conflicts_with = "did_not_happen")]
        result: Option<String>,
    },
}

pub async fn run(global: &Global, command: Option<Command>) -> Result<()> {
    let mut client = client::find(global).await?;
    match command.unwrap_or(Command::List(List::default())) {
        Command::List(args) => list(global, client, args).await,
        Command::Resolve { id, happened, result, .. } => {
            let request = ResolveDoubtRequest { id, happened: Some(happened), result: result.unwrap_or_default() };
            let doubt = answer(client.resolve_doubt(request)).await?;
            Ok(show::either(global.json, &doubt, |it| vec![bold(&it.tool) + " " + task::status(&it.status)])?)
        }
    }
}

async fn list(global: &Global, mut client: Client, args: List) -> Result<()> {
    let fetch = async |limit, cursor| {
        let request = ListRequest { task_id: args.task.clone().unwrap_or_default(), limit, cursor };
        answer(client.list_doubts(request)).await.map(|page| (page.items, page.next))
    };
    let (items, next) = args.paging.gather(fetch).await?;
    Ok(show::either(global.json, &DoubtPage { items, next }, |page| {
        let lines = page.items.iter().map(cards::doubt).collect::<Vec<_>>().join(&Line::default());
        with_more(if lines.is_empty() { vec![dim("nothing is in doubt")] } else { lines }, page.next.as_deref())
    })?)
}
