//! A task's journal, folded into the state of its turns and calls. Running and recovering use the same fold.

use crate::{ids, rules::keys, rules::loops::Repeats};
use interlock_proto::{
    AttemptFailure, Attempted, CallEnd, CallEvent, Edit, Finished, JournalEntry, ModelTurn, OutcomeKind, Problem, Risk,
    TaskRecord, UndoTarget, Usage, call_event::Event, journal_entry::Step, own_call::Purpose,
};
use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub struct Journal {
    /// The id of the prompt and tool list that the task is frozen to.
    pub brief: Option<String>,
    pub turns: Vec<Turn>,
    pub calls: Vec<Call>,
    /// Of the turn that is being asked for.
    pub model_failures: u32,
    pub cut_offs: u32,
    pub model_retry_at: u64,
    pub usage: Usage,
    /// Set once the agent loop is over, with the reason if it did not end by itself.
    pub stopped: Option<Option<Problem>>,
    pub repeats: Repeats,
    /// The time of the last entry.
    pub at: u64,
    /// Every call before this one has finished.
    first_open: usize,
}

#[derive(Clone, Debug)]
pub struct Turn {
    pub model: ModelTurn,
    pub calls: Range<usize>,
    pub at: u64,
    /// What Interlock said after it.
    pub reminder: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub origin: Origin,
    /// From 1; zero before the first turn.
    pub turn: u32,
    pub proposed_at: u64,
    pub tool: String,
    /// As proposed, or as a person edited them.
    pub arguments: String,
    /// The last approval request that it joined, and when.
    pub asked: Option<(String, u64)>,
    pub edit: Option<Edit>,
    pub attempts: Vec<Attempt>,
    pub doubted: bool,
    pub child: Option<String>,
    pub finished: Option<Finished>,
    pub finished_at: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Origin {
    /// The model, or the caller of an external task.
    #[default]
    Agent,
    /// Looks for the effect of the call with this index.
    Probe(u32),
    Undo(UndoTarget),
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub start: Attempted,
    pub started_at: u64,
    pub failure: Option<AttemptFailure>,
    pub ended_at: u64,
}

impl Journal {
    pub fn starting_at(at: u64, calls: Vec<Call>) -> Self {
        Self { at, calls, ..Self::default() }
    }

    pub fn apply(&mut self, entry: JournalEntry) {
        self.at = self.at.max(entry.at);
        match entry.step {
            Some(Step::Started(brief)) => self.brief = Some(brief),
            Some(Step::Turn(model)) => self.add_turn(model),
            Some(Step::ModelFailed(failure)) => {
                self.model_failures += 1;
                self.cut_offs += u32::from(failure.cut_off);
                self.model_retry_at = failure.retry_at;
                self.usage += failure.usage.unwrap_or_default();
            }
            Some(Step::Reminder(text)) => {
                if let Some(turn) = self.turns.last_mut() {
                    turn.reminder = Some(text);
                }
            }
            Some(Step::OwnCall(call)) => {
                let origin = match call.purpose {
                    Some(Purpose::Undo(target)) => Origin::Undo(target),
                    Some(Purpose::Probe(index)) => Origin::Probe(index),
                    None => return,
                };
                let (turn, proposed_at) = (self.turns.len() as u32, self.at);
                let (tool, arguments) = (call.tool, call.arguments);
                self.calls.push(Call { origin, turn, proposed_at, tool, arguments, ..Call::default() });
            }
            Some(Step::Call(event)) => self.apply_to_call(event),
            Some(Step::Stopped(stopped)) => self.stopped = Some(stopped.problem),
            None => {}
        }
    }

    fn add_turn(&mut self, model: ModelTurn) {
        let (first, turn) = (self.calls.len(), self.turns.len() as u32 + 1);
        self.calls.extend(model.calls.iter().map(|call| Call {
            turn,
            proposed_at: self.at,
            tool: call.tool.clone(),
            arguments: call.arguments.clone(),
            ..Call::default()
        }));
        self.usage += model.usage.unwrap_or_default();
        (self.model_failures, self.cut_offs, self.model_retry_at) = (0, 0, 0);
        self.turns.push(Turn { model, calls: first..self.calls.len(), at: self.at, reminder: None });
    }

    fn apply_to_call(&mut self, CallEvent { index, event }: CallEvent) {
        let (at, index) = (self.at, index as usize);
        let Some(call) = self.calls.get_mut(index) else { return };
        match event {
            Some(Event::Asked(id)) => call.asked = Some((id, at)),
            Some(Event::Edited(edit)) => {
                call.arguments.clone_from(&edit.arguments);
                call.edit = Some(edit);
            }
            Some(Event::Attempted(start)) => {
                call.doubted = false;
                call.attempts.push(Attempt { start, started_at: at, failure: None, ended_at: 0 });
            }
            Some(Event::AttemptFailed(failure)) => match call.attempts.last_mut() {
                // Nothing was tried, so it does not count.
                Some(_) if failure.outcome() == OutcomeKind::Withheld => {
                    call.attempts.pop();
                    call.doubted = false;
                }
                Some(attempt) => (attempt.failure, attempt.ended_at) = (Some(failure), at),
                None => {}
            },
            Some(Event::Doubted(_)) => call.doubted = true,
            Some(Event::Delegated(child)) => call.child = Some(child),
            Some(Event::Finished(finished)) => {
                (call.finished, call.finished_at) = (Some(finished), at);
                self.repeats.note(&self.calls, index);
                while self.calls.get(self.first_open).is_some_and(|call| call.finished.is_some()) {
                    self.first_open += 1;
                }
            }
            None => {}
        }
    }

    /// The calls that have not finished, in order.
    pub fn open_calls(&self) -> impl Iterator<Item = (u32, &Call)> {
        let rest = (self.first_open as u32..).zip(&self.calls[self.first_open..]);
        rest.filter(|(_, call)| call.finished.is_none())
    }

    /// The model's last words.
    pub fn output(&self) -> Option<&str> {
        self.turns.iter().rev().map(|turn| turn.model.text.as_str()).find(|text| !text.is_empty())
    }
}

impl Call {
    pub fn end(&self) -> Option<CallEnd> {
        self.finished.as_ref().map(Finished::end)
    }

    pub fn risk(&self) -> Risk {
        let attempted = self.attempts.last().map(|attempt| attempt.start.risk());
        attempted.or(self.finished.as_ref().map(Finished::risk)).unwrap_or_default()
    }

    pub fn is_write(&self) -> bool {
        matches!(self.risk(), Risk::Idempotent | Risk::NonIdempotent)
    }

    /// The attempt that began and of which the journal knows no end.
    pub fn open_attempt(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|attempt| attempt.failure.is_none() && self.finished.is_none())
    }

    /// An idempotent write that may have taken effect although it did not succeed.
    pub fn possibly_done(&self) -> bool {
        let unknown = |attempt: &Attempt| attempt.failure.as_ref().is_some_and(|f| f.outcome() == OutcomeKind::Unknown);
        self.risk() == Risk::Idempotent && self.end() != Some(CallEnd::Succeeded) && self.attempts.iter().any(unknown)
    }

    pub fn took_effect(&self) -> bool {
        (self.is_write() && self.end() == Some(CallEnd::Succeeded)) || self.possibly_done()
    }

    /// What was sent, with bound values, or else what was proposed.
    pub fn sent_arguments(&self) -> &str {
        let sent = self.attempts.first().map(|attempt| attempt.start.arguments.as_str());
        sent.filter(|sent| !sent.is_empty()).unwrap_or(&self.arguments)
    }

    /// What the tool receives as `Idempotency-Key`.
    pub fn key(&self, task: &TaskRecord, index: u32) -> Option<String> {
        match self.attempts.last() {
            Some(attempt) => Some(self.attempt_key(&attempt.start, task, index)),
            None => self.finished.as_ref().map(|finished| finished.key.clone()).filter(|key| !key.is_empty()),
        }
    }

    pub fn attempt_key(&self, attempt: &Attempted, task: &TaskRecord, index: u32) -> String {
        match attempt.risk() {
            Risk::NonIdempotent => keys::header(&attempt.key, attempt.generation),
            // The place alone is not enough. A task's id can come again after the task has expired, and a read can
            // leave before its turn is durable, so that after a crash another call takes its index.
            Risk::None | Risk::ReadOnly | Risk::Idempotent => {
                ids::derive(&[&task.id, &self.tool, &format!("{}.{index}.{}", task.created_at, self.proposed_at)])
            }
        }
    }
}

/// A journal step for one call.
pub fn call_step(index: u32, event: Event) -> Step {
    Step::Call(CallEvent { index, event: Some(event) })
}
