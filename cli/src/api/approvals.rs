//! `interlock approvals`.

use super::{Paging, with_more};
use crate::{
    args::{Global, json_text, trimmed},
    client::{self, Client, answer},
    exit::Failure,
    show::{self, Line, bold, cards, dim, plain, relative, short, task},
};
use anyhow::Result;
use interlock_proto::{Approval, ApprovalPage, DecideRequest, GetApprovalRequest, ListRequest};
use serde_json::{Map, Value};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the pending approvals, the first to expire first
    List(List),
    /// Show exactly what would run, and why a person is asked
    Show {
        #[arg(value_parser = trimmed)]
        id: String,
    },
    /// Let a call run, as it is or edited
    Approve {
        #[command(flatten)]
        decision: Decision,
        /// Change one argument; may be repeated
        #[arg(long, value_name = "NAME=VALUE", conflicts_with = "arguments")]
        set: Vec<String>,
        /// Run with these arguments instead
        #[arg(long, value_name = "JSON", value_parser = json_text)]
        arguments: Option<String>,
    },
    /// Refuse a call. The model is told the comment
    Reject(Decision),
}

#[derive(clap::Args, Default)]
pub struct List {
    /// Only those of this task and the tasks below it
    #[arg(long, value_name = "ID", value_parser = trimmed)]
    pub task: Option<String>,
    #[command(flatten)]
    pub paging: Paging,
}

#[derive(clap::Args)]
pub struct Decision {
    #[arg(value_parser = trimmed)]
    id: String,
    /// For the audit log
    #[arg(long, short = 'm', value_name = "TEXT")]
    comment: Option<String>,
}

impl Decision {
    fn request(self, arguments: Option<String>) -> DecideRequest {
        DecideRequest {
            id: self.id,
            arguments: arguments.unwrap_or_default(),
            comment: self.comment.unwrap_or_default(),
        }
    }
}

pub async fn run(global: &Global, command: Option<Command>) -> Result<()> {
    let mut client = client::find(global).await?;
    let decided = match command.unwrap_or(Command::List(List::default())) {
        Command::List(args) => return list(global, client, args).await,
        Command::Show { id } => return Ok(show::either(global.json, &get(&mut client, &id).await?, cards::approval)?),
        Command::Approve { decision, set, mut arguments } => {
            if !set.is_empty() {
                let asked = get(&mut client, &decision.id).await?.arguments;
                arguments = Some(set.iter().try_fold(asked, |arguments, change| edited(&arguments, change))?);
            }
            answer(client.approve(decision.request(arguments))).await?
        }
        Command::Reject(decision) => answer(client.reject(decision.request(None))).await?,
    };
    Ok(show::either(global.json, &decided, |approval| vec![verdict(approval)])?)
}

pub async fn get(client: &mut Client, id: &str) -> Result<Approval, Failure> {
    answer(client.get_approval(GetApprovalRequest { id: id.into() })).await
}

pub fn verdict(approval: &Approval) -> Line {
    let Approval { tool, status, approved_by, approvals_needed, .. } = approval;
    let detail = match &approval.decided_by {
        Some(name) => format!(" by {name}"),
        None if status == "pending" => format!(": {} of {approvals_needed} people have approved", approved_by.len()),
        None => String::new(),
    };
    bold(tool) + " " + task::status(status) + plain(detail)
}

/// Applies `NAME=VALUE`. A misspelt name is refused, or the value that it was meant to replace would run.
pub fn edited(arguments: &str, change: &str) -> Result<String, Failure> {
    let mut fields: Map<String, Value> = serde_json::from_str(arguments).unwrap_or_default();
    let names = fields.keys().cloned().collect::<Vec<_>>().join(", ");
    let (name, text) = change.split_once('=').ok_or_else(|| Failure::usage("write a change as NAME=VALUE"))?;
    let (name, text) = (name.trim(), text.trim());
    let unknown = || Failure::usage(format!("the call has no argument `{name}`; it has: {names}"));
    let field = fields.get_mut(name).ok_or_else(unknown)?;
    *field = match field {
        Value::String(_) => serde_json::from_str::<String>(text).unwrap_or_else(|_| text.into()).into(),
        _ => serde_json::from_str(text)
            .map_err(|_| Failure::usage(format!("`{name}` is not text, so write JSON, like 12.5, true or [1, 2]")))?,
    };
    Ok(Value::from(fields).to_string())
}

async fn list(global: &Global, mut client: Client, args: List) -> Result<()> {
    let fetch = async |limit, cursor| {
        let request = ListRequest { task_id: args.task.clone().unwrap_or_default(), limit, cursor };
        answer(client.list_approvals(request)).await.map(|page| (page.items, page.next))
    };
    let (items, next) = args.paging.gather(fetch).await?;
    Ok(show::either(global.json, &ApprovalPage { items, next }, |page| {
        let rows = page
            .items
            .iter()
            .map(|it| [plain(&it.id), bold(&it.tool), dim(relative(it.expires_at)), plain(short(&it.arguments, 80))]);
        let lines = show::table(["id", "tool", "expires", "arguments"], rows, "nothing awaits approval");
        with_more(lines, page.next.as_deref())
    })?)
}

#[test]
fn an_edit_keeps_each_argument_of_its_kind() {
    let edit = |change| edited(r#"{"id":"7","n":9007199254740993}"#, change).map_err(|failure| failure.to_string());
    assert_eq!(edit("id=42").unwrap(), r#"{"id":"42","n":9007199254740993}"#);
    assert_eq!(edit(r#" id = "a=b""#).unwrap(), r#"{"id":"a=b","n":9007199254740993}"#);
    assert_eq!(edit("n=1.5").unwrap(), r#"{"id":"7","n":1.5}"#);
    assert!(edit("n=1,000").unwrap_err().contains("write JSON"));
    assert!(edit("m=1").unwrap_err().ends_with("it has: id, n"));
}
