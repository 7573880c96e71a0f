//! What the model is sent: the thread's earlier tasks, the input, and this task's turns with their results.

use super::{Agent, Agents, LimitedModel};
use interlock_common::{
    journal::{Call, Journal},
    model::{Chat, Message, ToolResult},
    names,
    rules::task::TaskExt,
    run::{Halt, Run, Wait},
    view,
};
use interlock_proto::{EndStatus, ModelTurn, ParkReason, TaskKind, TaskRecord};
use std::borrow::Cow;

pub struct Conversation {
    chat: Box<dyn Chat>,
    /// How many of the task's turns it holds.
    turns: usize,
}

impl Agents {
    pub(super) async fn open_conversation(
        &self,
        run: &Run,
        agent: &Agent,
        model: &LimitedModel,
    ) -> Result<Conversation, Halt> {
        let (task, namespace) = (run.head(), &run.namespace);
        let earlier = run.patiently(|| async { namespace.tasks(&namespace.earlier_roots(&task).await?).await }).await?;
        let has_started = run.journal(|journal| journal.brief.is_some());
        if let Some(ahead) = earlier.iter().rfind(|earlier| !has_started && earlier.ended().is_none()) {
            return Err(Wait::on_task(ParkReason::Thread, ahead).into());
        }
        if !has_started && !earlier.is_empty() {
            run.confirm(&task, earlier.iter().map(|ended| (names::task(&ended.id), ended.stamp)).collect()).await?;
        }
        let earlier: Vec<_> = earlier.iter().filter(|earlier| earlier.kind() == TaskKind::Agent).collect();
        let journals = || futures::future::try_join_all(earlier.iter().map(|earlier| namespace.journal(earlier)));
        let journals = run.patiently(journals).await?;

        let mut chat = model.model.clone().open(&self.brief(run, agent).await?);
        for (earlier, journal) in earlier.iter().zip(&journals) {
            chat.push(Message::User(&earlier.input));
            push_turns(&mut *chat, journal, 0, |turn| Message::EarlierTurn(turn));
            if let Some(epilogue) = epilogue(earlier, &task) {
                chat.push(Message::User(&epilogue));
            }
        }
        chat.push(Message::User(&task.input));
        Ok(Conversation { chat, turns: 0 })
    }
}

impl Conversation {
    /// The chat, with all that the journal has gained.
    pub fn catch_up(&mut self, journal: &Journal) -> &mut dyn Chat {
        push_turns(&mut *self.chat, journal, self.turns, |turn| Message::Turn(turn));
        self.turns = journal.turns.len();
        &mut *self.chat
    }
}

fn push_turns(chat: &mut dyn Chat, journal: &Journal, from: usize, message: impl Fn(&ModelTurn) -> Message<'_>) {
    for turn in &journal.turns[from..] {
        chat.push(message(&turn.model));
        let calls = turn.model.calls.iter().zip(&journal.calls[turn.calls.clone()]);
        let results: Vec<_> = calls.map(|(proposed, call)| result(&proposed.provider_id, call)).collect();
        if !results.is_empty() {
            chat.push(Message::Results(results));
        }
        if let Some(reminder) = &turn.reminder {
            chat.push(Message::User(reminder));
        }
    }
}

fn result<'a>(provider_id: &'a str, call: &'a Call) -> ToolResult<'a> {
    let Some(finished) = &call.finished else {
        return ToolResult { provider_id, text: "The call has not ended.".into(), images: &[], is_error: true };
    };
    let shown = finished.result.get(..finished.shown_bytes as usize).filter(|shown| !shown.is_empty());
    let shown = shown.unwrap_or(&finished.result);
    let text = if finished.note.is_empty() { Cow::from(shown) } else { format!("[{}]\n{shown}", finished.note).into() };
    ToolResult { provider_id, text, images: &finished.images, is_error: !finished.code.is_empty() }
}

/// How an earlier task really ended, where its own last words may say otherwise.
fn epilogue(earlier: &TaskRecord, task: &TaskRecord) -> Option<String> {
    let ended = earlier.ended().filter(|ended| ended.status() != EndStatus::Completed)?;
    let (status, why) = (view::end_status(ended.status()), ended.error.as_ref().map_or("", |error| &error.message));
    let retry = if task.retry_of == earlier.id {
        " An operator asks you to try again. Do only what is still to be done."
    } else {
        ""
    };
    Some(format!("[That task ended {status}: {why}.{retry}]"))
}
