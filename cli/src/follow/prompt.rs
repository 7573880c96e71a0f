//! Asks the person at the terminal to decide an approval.

use crate::{
    api::approvals::{self, edited, verdict},
    client::{Client, answer},
    show::{self, Line, bold, cards, dim, plain, red},
};
use anyhow::Result;
use interlock_proto::{Approval, DecideRequest};
use std::{
    io::{self, IsTerminal},
    time::Duration,
};
use tokio::{sync::mpsc, time};

pub struct Prompt {
    /// Reading starts with the first question, because it would stop a job that runs in the background.
    lines: Option<mpsc::Receiver<String>>,
}

enum Choice {
    /// With other arguments, unless they are empty.
    Approve(String),
    Reject {
        comment: String,
    },
    Skip,
}

impl Prompt {
    pub fn in_terminal() -> Option<Self> {
        (io::stdin().is_terminal() && io::stderr().is_terminal()).then_some(Self { lines: None })
    }

    /// Returns once the person has answered, or someone else has.
    pub async fn decide(&mut self, client: &mut Client, approval: &Approval) -> Result<()> {
        loop {
            let choice = tokio::select! {
                choice = self.choose(approval) => choice?,
                decided = decided_elsewhere(client, &approval.id) => {
                    return Ok(show::err([Line::default(), plain("  ") + verdict(&decided)])?);
                }
            };
            let request = DecideRequest { id: approval.id.clone(), ..DecideRequest::default() };
            let decided = match choice {
                Choice::Approve(arguments) => answer(client.approve(DecideRequest { arguments, ..request })).await,
                Choice::Reject { comment } => answer(client.reject(DecideRequest { comment, ..request })).await,
                Choice::Skip => return Ok(show::err([dim("  waiting for someone else to decide")])?),
            };
            match decided {
                Ok(decided) => return Ok(show::err([plain("  ") + verdict(&decided)])?),
                Err(failure) => show::err([red(format!("  {failure}"))])?,
            }
        }
    }

    /// Returns once the person presses Enter.
    pub async fn hold(&mut self, why: Line) -> io::Result<()> {
        self.discard_typed_ahead().await;
        self.ask(why).await.map(drop)
    }

    async fn choose(&mut self, approval: &Approval) -> Result<Choice> {
        self.discard_typed_ahead().await;
        let mut edit = None;
        loop {
            let question = bold("  Approve?") + dim(" [y]es, [n]o, [e]dit, [s]kip:");
            let Some(reply) = self.ask(question).await? else { return Ok(Choice::Skip) };
            match reply.to_lowercase().as_str() {
                "y" | "yes" => return Ok(Choice::Approve(edit.unwrap_or_default())),
                "n" | "no" => {
                    let comment = self.ask(plain("  Why?") + dim(" (optional)")).await?.unwrap_or_default();
                    return Ok(Choice::Reject { comment });
                }
                "e" | "edit" => {
                    let change = self.ask(plain("  NAME=VALUE:")).await?.unwrap_or_default();
                    match edited(edit.as_ref().unwrap_or(&approval.arguments), &change) {
                        Ok(arguments) => show::err(show::indented("    ", cards::arguments(edit.insert(arguments))))?,
                        Err(failure) => show::err([red(format!("  {failure}"))])?,
                    }
                }
                "s" | "skip" => return Ok(Choice::Skip),
                _ => {}
            }
        }
    }

    /// A `y` that was typed before the request was shown must not approve it.
    async fn discard_typed_ahead(&mut self) {
        while let Ok(Some(_)) = time::timeout(Duration::from_millis(100), self.lines().recv()).await {}
    }

    /// `None` once the input is closed.
    async fn ask(&mut self, question: Line) -> io::Result<Option<String>> {
        show::question(question)?;
        Ok(self.lines().recv().await.map(|line| line.trim().into()))
    }

    fn lines(&mut self) -> &mut mpsc::Receiver<String> {
        self.lines.get_or_insert_with(|| {
            let (typed, lines) = mpsc::channel(16);
            std::thread::spawn(move || {
                io::stdin().lines().map_while(Result::ok).try_for_each(|it| typed.blocking_send(it))
            });
            lines
        })
    }
}

async fn decided_elsewhere(client: &mut Client, id: &str) -> Approval {
    loop {
        time::sleep(Duration::from_millis(500)).await;
        if let Some(decided) = approvals::get(client, id).await.ok().filter(|approval| approval.status != "pending") {
            return decided;
        }
    }
}
