//! What the demo shows. It sets each scene; every outcome comes from the API or from the bank.

use super::{model, world::World};
use crate::{
    api::approvals,
    client::{Client, answer},
    follow::{Prompt, pending_approvals, snapshots},
    servers::local::Local,
    show::{self, Line, bold, cards, count, cyan, dim, green, plain, red, task, yellow},
};
use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use interlock_proto::{DecideRequest, SubmitTaskRequest, Task};
use serde_json::json;
use std::{io, time::Duration};
use tokio::runtime::{Handle, Runtime};

const MARGIN: &str = "   ";

struct Stage {
    client: Client,
    prompt: Option<Prompt>,
    /// Then the story goes to standard error.
    as_json: bool,
    tasks: Vec<Task>,
}

pub async fn play(local: &mut Local, world: &World, as_json: bool) -> Result<()> {
    let prompt = Prompt::in_terminal().filter(|_| !as_json);
    let mut stage = Stage { client: local.client.clone(), prompt, as_json, tasks: Vec::new() };
    let doomed = Doomed::new()?;
    local.add_subagent(&doomed.handle).await?;
    let link = local.sign_in_link().await?;
    stage.say([
        bold("Interlock demo") + dim(": a billing agent meets five hazards"),
        Line::default(),
        plain("The model is scripted, and the ledger and the bank are local stand-ins."),
        plain("The orchestrator, the subagents, the policy and the store are the real ones."),
        plain("This bank pays whatever it is sent, repeats too."),
        Line::default(),
        dim("While it runs, watch and decide in the console: ") + cyan(link.at(&local.url)),
    ])?;

    for (title, input) in [
        ("A read fails", model::FILE),
        ("A large payment needs a person", model::PAY),
        ("The model asks for the same payment again", model::PAY_AGAIN),
        ("The model reaches for a tool outside its whitelist", model::DELETE),
    ] {
        let id = stage.open(title, input, "conversation").await?;
        stage.finish(&id).await?;
    }

    let money_moved = world.withhold_next_answer();
    let id = stage.open("A subagent is lost in the middle of a payment", model::PAY_SMALL, "").await?;
    tokio::time::timeout(Duration::from_secs(60), money_moved)
        .await
        .context("the payment never reached the bank")??;
    drop(doomed);
    stage.tell([
        yellow("! ") + "The amount is under 100, so a rule approves it, and the bank pays.",
        yellow("! ") + "The subagent is stopped dead before it hears so. Another takes over.",
    ])?;
    local.add_subagent(&Handle::current()).await?;
    stage.finish(&id).await?;

    stage.count(world).await?;
    if let Some(prompt) = &mut stage.prompt
        && link.is_spent(&local.namespace()).await?
    {
        prompt.hold(dim("The console stays open until you press Enter.")).await?;
    }
    Ok(())
}

impl Stage {
    fn say(&self, lines: impl IntoIterator<Item = Line>) -> io::Result<()> {
        if self.as_json { show::err(lines) } else { show::out(lines) }
    }

    fn tell(&self, lines: impl IntoIterator<Item = Line>) -> io::Result<()> {
        self.say(show::indented(MARGIN, lines))
    }

    /// Gives a person time to read.
    async fn pause(&self) {
        if self.prompt.is_some() {
            tokio::time::sleep(Duration::from_millis(700)).await;
        }
    }

    async fn open(&mut self, title: &str, input: &str, thread: &str) -> Result<String> {
        self.pause().await;
        self.say([Line::default(), cyan(format!("{}  ", self.tasks.len() + 1)) + bold(title)])?;
        self.tell([dim("› ") + input])?;
        let request = SubmitTaskRequest {
            agent: "billing".into(),
            input: input.into(),
            thread: thread.into(),
            ..Default::default()
        };
        Ok(answer(self.client.submit_task(request)).await?.id)
    }

    async fn finish(&mut self, id: &str) -> Result<()> {
        let (mut snapshots, mut asked) = (snapshots(self.client.clone(), id, true), None);
        loop {
            let task = snapshots.try_next().await?.context("the task was lost")?;
            if task.has_ended() {
                self.tell(task.calls.iter().flat_map(task::call))?;
                self.tasks.push(task);
                return Ok(());
            }
            if let Some(approval) = pending_approvals(&task).next().filter(|&id| asked.as_deref() != Some(id)) {
                self.decide(approval).await?;
                asked = Some(approval.to_owned());
            }
        }
    }

    async fn decide(&mut self, id: &str) -> Result<()> {
        let approval = approvals::get(&mut self.client, id).await?;
        self.tell(cards::approval(&approval))?;
        if let Some(prompt) = &mut self.prompt {
            prompt.decide(&mut self.client, &approval).await?;
        }
        if approvals::get(&mut self.client, id).await?.status == "pending" {
            self.tell([dim("Nobody is here to answer, so the demo approves it.")])?;
            answer(self.client.approve(DecideRequest { id: id.into(), ..DecideRequest::default() })).await?;
        }
        Ok(())
    }

    async fn count(&self, world: &World) -> Result<()> {
        self.pause().await;
        let (payments, deletions) = (world.payments(), world.deletions());
        let paid = |invoice: &str| payments.iter().filter(|payment| payment.invoice == invoice).collect::<Vec<_>>();
        let rows = [model::LARGE.0, model::SMALL.0].map(|invoice| {
            let amounts: Vec<_> = paid(invoice).iter().map(|payment| payment.amount.to_string()).collect();
            let colour = if amounts.len() > 1 { red } else { green };
            [plain(invoice), colour(count(amounts.len(), "payment")), plain(amounts.join(", "))]
        });
        self.say([Line::default(), bold("The bank's own count")])?;
        self.tell(show::columns(rows))?;
        let is_single = payments.iter().all(|payment| paid(&payment.invoice).len() == 1);
        ensure!(
            is_single && deletions == 0,
            "the demo broke a promise, which is a fault in Interlock; please report it"
        );
        let next = dim("Next, for an agent of your own: ") + cyan("interlock init");
        self.say([Line::default(), green("Nothing was paid twice, and nothing was deleted."), next])?;
        if self.as_json {
            show::json(&json!({"tasks": self.tasks, "payments": payments}))?;
        }
        Ok(())
    }
}

/// A runtime for the subagent that is to be lost. Dropping it ends its tasks and sockets where they stand.
struct Doomed {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Doomed {
    fn new() -> io::Result<Self> {
        crate::runtime().map(|runtime| Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for Doomed {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
