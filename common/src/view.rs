//! Stored tasks as the API shows them.

use crate::{
    journal::{Call, Journal, Origin},
    rules::{halfway, task::TaskExt},
    tree::Subtree,
};
use interlock_proto::{
    self as api, CallEnd, EndStatus, ParkReason, Problem, Risk, TaskKind, TaskRecord, task_record::Phase,
};
use std::collections::BTreeSet;

pub fn risk(risk: Risk) -> &'static str {
    match risk {
        Risk::None => "none",
        Risk::ReadOnly => "read_only",
        Risk::Idempotent => "idempotent",
        Risk::NonIdempotent => "non_idempotent",
    }
}

pub fn end_status(status: EndStatus) -> &'static str {
    match status {
        EndStatus::Completed => "completed",
        EndStatus::Failed => "failed",
        EndStatus::Cancelled => "cancelled",
        EndStatus::Partial => "partial",
        EndStatus::RolledBack => "rolled_back",
    }
}

pub fn status(task: &TaskRecord) -> &'static str {
    match &task.phase {
        None | Some(Phase::Queued(_)) => "queued",
        // Its subagent has yet to see whether the thread's earlier tasks are over.
        Some(Phase::Assigned(_)) if task.position > 0 && !task.resumed => "queued",
        Some(Phase::Assigned(_)) => "running",
        Some(Phase::Parked(parked)) => match parked.reason() {
            ParkReason::Thread => "queued",
            ParkReason::Caller if task.kind() == TaskKind::External => "running",
            ParkReason::Backoff
            | ParkReason::Approval
            | ParkReason::Doubt
            | ParkReason::Key
            | ParkReason::Children
            | ParkReason::Caller
            | ParkReason::Stalled => "waiting",
        },
        Some(Phase::Ended(ended)) => end_status(ended.status()),
    }
}

fn waiting_for(reason: ParkReason) -> Problem {
    let (code, message) = wait_code(reason);
    Problem::new(code, message)
}

/// With what it means.
pub fn wait_code(reason: ParkReason) -> (&'static str, &'static str) {
    match reason {
        ParkReason::Backoff => ("backoff", "waiting to try again"),
        ParkReason::Approval => ("approval", "a call awaits approval; see `interlock approvals`"),
        ParkReason::Doubt => ("doubt", "the outcome of a call is unknown; see `interlock doubts`"),
        ParkReason::Key => ("key", "another call with the same key has not been settled"),
        ParkReason::Children => ("children", "waiting for the tasks below it"),
        ParkReason::Thread => ("thread", "an earlier task of its thread has not ended"),
        ParkReason::Caller => ("caller", "waiting for the agent that runs elsewhere"),
        ParkReason::Stalled => ("stalled", "it lost its subagent five times without progress; retry or cancel it"),
    }
}

pub fn call_id(task_id: &str, index: u32) -> String {
    format!("{task_id}.{index}")
}

/// A task without its calls and children.
pub fn summary(task: &TaskRecord) -> api::Task {
    let (ended, text) = (task.ended(), |text: &str| (!text.is_empty()).then(|| text.to_owned()));
    api::Task {
        id: task.id.clone(),
        status: status(task).into(),
        output: ended.and_then(|ended| ended.output.clone()),
        error: ended.and_then(|ended| ended.error.clone()),
        agent: task.agent.clone(),
        input: task.input.clone(),
        submitter: task.submitter.clone(),
        thread: text(&task.thread),
        parent_id: text(&task.parent_id),
        created_at: task.created_at,
        ended_at: ended.map_or(0, |ended| ended.at),
        waiting_for: task.parked().map(|parked| waiting_for(parked.reason())),
        needs_person: task.parked().is_some_and(|parked| parked.needs_person),
        settled: ended.and_then(|ended| text(&ended.settled)),
        trace_id: task.trace.as_ref().filter(|trace| trace.sampled).map(|trace| hex::encode(&trace.trace_id)),
        external: task.kind() != TaskKind::Agent,
        ..api::Task::default()
    }
}

pub fn subtree(tree: &Subtree, detail: bool) -> api::Task {
    task(&tree.task, &tree.journal, &tree.children, detail)
}

pub fn task(task: &TaskRecord, journal: &Journal, children: &[Subtree], detail: bool) -> api::Task {
    let below = children.iter().flat_map(Subtree::all).flat_map(|tree| &tree.journal.calls);
    Viewer { undone: halfway::undone(journal.calls.iter().chain(below)), detail }.task(task, journal, children)
}

struct Viewer<'a> {
    undone: BTreeSet<(&'a str, u32)>,
    detail: bool,
}

impl Viewer<'_> {
    fn task(&self, task: &TaskRecord, journal: &Journal, children: &[Subtree]) -> api::Task {
        let mut view = api::Task { usage: Some(journal.usage), ..summary(task) };
        if task.epoch().is_some() && journal.brief.is_some() {
            view.status = "running".into();
        }
        for child in children {
            let below = self.task(&child.task, &child.journal, &child.children);
            view.needs_person |= below.needs_person;
            if child.task.kind() == TaskKind::Call {
                view.calls.extend(below.calls);
            } else {
                view.children.push(below);
            }
        }
        if task.kind() == TaskKind::External && view.needs_person {
            view.status = "waiting".into();
        }
        let shown =
            (0..).zip(&journal.calls).filter(|(_, call)| self.detail || !matches!(call.origin, Origin::Probe(_)));
        view.calls.extend(shown.map(|(index, call)| self.call(task, index, call)));
        if self.detail {
            view.turns.extend(journal.turns.iter().map(|turn| api::Turn {
                text: turn.model.text.clone(),
                started_at: turn.at.saturating_sub(turn.model.took_ms.into()),
                ended_at: turn.at,
                usage: turn.model.usage,
            }));
        }
        view
    }

    fn call(&self, task: &TaskRecord, index: u32, call: &Call) -> api::Call {
        let status = match call.end() {
            Some(_) if self.undone.contains(&(task.id.as_str(), index)) => "undone",
            Some(CallEnd::Succeeded) => "succeeded",
            Some(CallEnd::Deduplicated) => "deduplicated",
            Some(CallEnd::Failed) => "failed",
            Some(CallEnd::Denied) => "denied",
            Some(CallEnd::Rejected) => "rejected",
            None if call.doubted => "in_doubt",
            None if call.asked.is_some() && call.attempts.is_empty() => "awaiting_approval",
            None => "running",
        };
        let (failure, success) = match &call.finished {
            Some(finished) if finished.code.is_empty() => (None, Some(finished)),
            failure => (failure.as_ref(), None),
        };
        let success = success.filter(|_| self.detail || task.kind() == TaskKind::Call);
        let attempts = call.attempts.iter().filter(|_| self.detail).map(|attempt| api::Attempt {
            started_at: attempt.started_at,
            ended_at: if attempt.failure.is_some() { attempt.ended_at } else { call.finished_at },
            failure: attempt.failure.as_ref().map(|failure| failure.reason.clone()),
        });
        let arguments = call.sent_arguments();
        api::Call {
            id: call_id(&task.id, index),
            tool: call.tool.clone(),
            arguments: if arguments.trim().is_empty() { "{}" } else { arguments }.into(),
            status: status.into(),
            risk: risk(call.risk()).into(),
            key: call.key(task, index),
            error: failure.map(|failure| Problem::new(&failure.code, &failure.result)),
            result: success.map(|success| success.result.clone()),
            images: success.map(|success| success.images.clone()).unwrap_or_default(),
            mcp_result: success.and_then(|success| success.mcp_result.clone()),
            note: call.finished.as_ref().map(|finished| finished.note.clone()).filter(|note| !note.is_empty()),
            approval_id: call.asked.as_ref().map(|(id, _)| id.clone()),
            doubt_id: call.attempts.last().filter(|_| call.doubted).map(|attempt| attempt.start.token.clone()),
            child_id: call.child.clone().filter(|_| call.end() != Some(CallEnd::Denied)),
            origin: match call.origin {
                Origin::Agent => "model",
                Origin::Probe(_) => "probe",
                Origin::Undo(_) => "undo",
            }
            .into(),
            turn: call.turn,
            attempt_count: call.attempts.len() as u32,
            attempts: attempts.collect(),
            asked_at: call.asked.as_ref().map_or(0, |(_, at)| *at),
            ended_at: call.finished_at,
            claim: None,
        }
    }
}
