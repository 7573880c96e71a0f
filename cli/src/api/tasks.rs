//! `interlock tasks`.

use super::{Paging, with_more};
use crate::{
    args::{Global, trimmed},
    client::{self, Client, answer},
    exit::Exit,
    follow::{self, Interruption},
    show::{self, Line, cyan, dim, plain, relative, short, task},
};
use anyhow::Result;
use interlock_proto::{GetTaskRequest, ListTasksRequest, Task, TaskPage, TaskRequest};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List root tasks, newest first
    List(List),
    /// Draw a task's tree
    Show {
        #[command(flatten)]
        task: Id,
        /// Add attempts, results and probes
        #[arg(long)]
        detail: bool,
    },
    /// Follow a task as `run` does
    Watch {
        #[command(flatten)]
        task: Id,
        #[command(flatten)]
        follow: follow::Args,
    },
    /// Stop a task and those below it. Calls in flight finish
    Cancel(Id),
    /// Continue a partial or failed task as a new one, or resume a stalled one
    Retry(Id),
    /// Undo a partial task's effects, the last first
    Undo(Id),
    /// Leave a partial task as it is
    Accept(Id),
}

#[derive(clap::Args)]
pub struct Id {
    #[arg(value_parser = trimmed)]
    id: String,
}

#[derive(clap::Args, Default)]
pub struct List {
    /// A task status, or `attention` for those that wait for an operator
    #[arg(long, value_parser = trimmed)]
    status: Option<String>,
    #[arg(long, value_parser = trimmed)]
    agent: Option<String>,
    #[command(flatten)]
    paging: Paging,
}

pub async fn run(global: &Global, command: Option<Command>) -> Result<Exit> {
    let mut client = client::find(global).await?;
    let changed = match command.unwrap_or(Command::List(List::default())) {
        Command::List(args) => return list(global, client, args).await,
        Command::Show { task: Id { id }, detail } => {
            let task = answer(client.get_task(GetTaskRequest { id, detail, wait: false })).await?;
            show::either(global.json, &task, task::in_full)?;
            return Ok(Exit::Done);
        }
        Command::Watch { task, follow } => {
            return follow::command(global, client, &task.id, follow, Interruption::Leaves).await;
        }
        Command::Cancel(Id { id }) => answer(client.cancel_task(TaskRequest { id })).await?,
        Command::Retry(Id { id }) => answer(client.retry_task(TaskRequest { id })).await?,
        Command::Undo(Id { id }) => answer(client.undo_task(TaskRequest { id })).await?,
        Command::Accept(Id { id }) => answer(client.accept_task(TaskRequest { id })).await?,
    };
    show::either(global.json, &changed, |task| {
        let watch = (!task.has_ended()).then(|| dim("next: ") + cyan(format!("interlock tasks watch {}", task.id)));
        [plain(&task.id) + "  " + standing(task)].into_iter().chain(watch).collect()
    })?;
    Ok(Exit::Done)
}

async fn list(global: &Global, mut client: Client, args: List) -> Result<Exit> {
    let (status, agent) = (args.status.unwrap_or_default().to_lowercase(), args.agent.unwrap_or_default());
    let fetch = async |limit, cursor| {
        let request = ListTasksRequest { status: status.clone(), agent: agent.clone(), limit, cursor };
        answer(client.list_tasks(request)).await.map(|page| (page.items, page.next))
    };
    let (items, next) = args.paging.gather(fetch).await?;
    show::either(global.json, &TaskPage { items, next }, |page| {
        let rows = page.items.iter().map(|it| {
            let submitted = dim(relative(it.created_at));
            [plain(&it.id), standing(it), plain(&it.agent), submitted, plain(short(&it.input, 40))]
        });
        with_more(show::table(["id", "status", "agent", "submitted", "input"], rows, "no tasks"), page.next.as_deref())
    })?;
    Ok(Exit::Done)
}

fn standing(task: &Task) -> Line {
    let more = task.settled.as_ref().or(task.waiting_for.as_ref().map(|problem| &problem.code));
    task::status(&task.status) + more.map(|more| dim(format!(" ({more})"))).unwrap_or_default()
}
