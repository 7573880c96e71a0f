//! Following a task to its end: its progress, and the approvals that it asks for on the way.

mod progress;
mod prompt;
mod watch;

pub use prompt::Prompt;
pub use watch::snapshots;

use crate::{
    api::approvals,
    args::Global,
    client::{Client, answer, patiently},
    exit::Exit,
    show::{self, Line, cards, cyan, dim, task, yellow},
};
use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use interlock_proto::{Task, TaskRequest};
use progress::Progress;
use std::{collections::HashSet, time::Duration};
use tokio::signal::unix::{SignalKind, signal};

/// What passes sooner than this is not worth a line of its own.
const LINGER: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Wait for others to decide. Otherwise a terminal is asked, and without one the command exits with 14
    #[arg(long)]
    wait: bool,
}

/// What Ctrl-C does to the task.
#[derive(PartialEq, Eq)]
pub enum Interruption {
    Cancels,
    Leaves,
}

/// Progress goes to standard error, and the model's answer to standard output.
pub async fn command(global: &Global, mut client: Client, id: &str, args: Args, ctrl_c: Interruption) -> Result<Exit> {
    let mut interrupts = signal(SignalKind::interrupt())?;
    let prompt = Prompt::in_terminal().filter(|_| !args.wait && !global.json);
    let mut follower = Follower {
        client: client.clone(),
        stays: args.wait || prompt.is_some(),
        prompt,
        progress: Progress::default(),
        presented: HashSet::new(),
    };
    let watch_again = || dim("next: ") + cyan(format!("interlock tasks watch {id}"));
    let mut may_cancel = ctrl_c == Interruption::Cancels;
    show::err([dim(format!("task {id}"))])?;
    let task = loop {
        tokio::select! {
            task = follower.follow(id) => break task?,
            _ = interrupts.recv() => {}
        }
        if !std::mem::take(&mut may_cancel) {
            show::err([Line::default(), watch_again()])?;
            return Ok(Exit::Interrupted);
        }
        show::err([Line::default(), yellow("cancelling: calls in flight will finish. Ctrl-C again stops watching")])?;
        (follower.prompt, follower.stays) = (None, true);
        if let Err(failure) = answer(client.cancel_task(TaskRequest { id: id.into() })).await {
            show::err([yellow(format!("not cancelled: {failure}"))])?;
        }
    };

    if !task.children.is_empty() {
        show::err([vec![Line::default()], task::tree(&task), vec![Line::default()]].concat())?;
    }
    show::either(global.json, &task, |task| show::paragraph(task.output.as_deref().unwrap_or_default()))?;
    // Last, since the model's words may claim more than happened.
    let verdict = task::status(&task.status) + dim(format!("  {}", task::cost(&task)));
    let steps = task::next_steps(&task).into_iter().chain((!task.has_ended()).then(watch_again));
    show::err([verdict].into_iter().chain(task::reason(&task)).chain(steps))?;
    Ok(Exit::of(&task))
}

struct Follower {
    client: Client,
    prompt: Option<Prompt>,
    /// Whether to go on once the task needs a person.
    stays: bool,
    progress: Progress,
    /// Ids of approvals.
    presented: HashSet<String>,
}

impl Follower {
    async fn follow(&mut self, id: &str) -> Result<Task> {
        let mut snapshots = snapshots(self.client.clone(), id, false).peekable();
        loop {
            let lost = || format!("cannot follow task {id}");
            let task = snapshots.try_next().await.with_context(lost)?.with_context(lost)?;
            show::err(self.progress.changes(&task))?;
            for approval in pending_approvals(&task) {
                if self.presented.insert(approval.into()) {
                    self.present(approval).await?;
                }
            }
            if task.has_ended() || task.needs_person && !self.stays {
                return Ok(task);
            }
            if tokio::time::timeout(LINGER, std::pin::Pin::new(&mut snapshots).peek()).await.is_err() {
                show::err(self.progress.holdups(&task))?;
            }
        }
    }

    async fn present(&mut self, id: &str) -> Result<()> {
        let approval = match patiently(async || approvals::get(&mut self.client, id).await).await {
            Ok(approval) if approval.status == "pending" => approval,
            Ok(_) => return Ok(()),
            Err(failure) => return Ok(show::err([dim(format!("  someone else must decide {id}: {failure}"))])?),
        };
        show::err(show::indented("  ", cards::approval(&approval)))?;
        match &mut self.prompt {
            Some(prompt) => prompt.decide(&mut self.client, &approval).await,
            None => Ok(()),
        }
    }
}

pub fn pending_approvals(task: &Task) -> impl Iterator<Item = &str> {
    let calls = task::family(task).into_iter().flat_map(|task| &task.calls);
    calls.filter(|call| call.status == "awaiting_approval").filter_map(|call| call.approval_id.as_deref())
}
