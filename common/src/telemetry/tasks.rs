//! A task's own span, and one for each of its waits. They are made when the task moves on, from the times in its record.

use super::{
    conventions as names,
    metrics::{Measurement, label},
    span::{self, Span},
};
use crate::{change::Change, view};
use interlock_proto::{AuditEvent, Ended, TaskKind, TaskRecord, TraceContext, task_record::Phase};

/// `task` is still in its old phase, if it has one.
pub fn observe_move(change: &mut Change, task: &TaskRecord, new: &Phase) {
    change.report.concerns(task);
    let (now, trace) = (change.now, span::trace_of(task));
    let mut spans = Vec::new();
    let waited = match &task.phase {
        Some(Phase::Queued(queued)) => Some(("queue", queued.since)),
        // An external task is parked for all its life.
        Some(Phase::Parked(parked)) if task.kind() != TaskKind::External => {
            Some((view::wait_code(parked.reason()).0, parked.since))
        }
        Some(Phase::Assigned(assigned)) => {
            if let Some(trace) = trace.filter(|_| has_lost_its_subagent(change)) {
                let span = spans.push_mut(Span::within(trace, "subagent lost", assigned.since, now));
                span.set(names::SUBAGENT, assigned.worker_id.clone());
                span.fail("subagent_lost", "the task was taken back");
            }
            None
        }
        Some(Phase::Parked(_)) | None => None,
        // An operator's order, about a task that has been reported.
        Some(Phase::Ended(_)) if matches!(new, Phase::Ended(_)) => return,
        Some(Phase::Ended(_)) => None,
    };
    if let Some((reason, since)) = waited {
        change.report.measurements.push(Measurement::Wait { reason, took_ms: now.saturating_sub(since) });
        spans.extend(trace.map(|trace| Span::within(trace, ["wait ", reason].concat(), since, now)));
    }
    match new {
        Phase::Assigned(assigned) => {
            if let Some(trace) = trace {
                let span = spans.push_mut(Span::within(trace, "dispatch", now, now));
                span.set(names::SUBAGENT, assigned.worker_id.clone());
            }
        }
        Phase::Ended(ended) => {
            let (agent, status) = (label(&task.agent), view::end_status(ended.status()));
            let took_ms = ended.at.saturating_sub(task.created_at);
            change.report.measurements.push(Measurement::Task { agent, status, took_ms });
            spans.extend(trace.map(|trace| own_span(task, trace, ended)));
        }
        Phase::Queued(_) | Phase::Parked(_) => {}
    }
    change.report.spans.append(&mut spans);
}

fn has_lost_its_subagent(change: &Change) -> bool {
    let mut entries = change.audits.iter().flat_map(|record| &record.entries);
    entries.any(|entry| matches!(entry.event(), AuditEvent::TaskReassigned | AuditEvent::TaskStalled))
}

fn own_span(task: &TaskRecord, trace: &TraceContext, ended: &Ended) -> Span {
    let operation = if task.kind() == TaskKind::Call { "call" } else { names::INVOKE_AGENT };
    // A task that an operator has ordered undone ends again, and its own span has been sent already.
    let mut span = if task.undo_orders > 0 {
        Span::within(trace, "undo ended", ended.at, ended.at)
    } else {
        let mut span = Span::within(trace, [operation, " ", &task.agent].concat(), task.created_at, ended.at);
        span.place(trace, trace.span_id, trace.parent_span_id);
        span
    };
    span.set(names::AGENT, task.agent.clone());
    span.set(names::TASK_ID, task.id.clone());
    span.set(names::STATUS, view::end_status(ended.status()));
    if !task.thread.is_empty() {
        // The thread's own name is the submitter's text.
        span.set(names::CONVERSATION, task.tree_id.clone());
    }
    if let Some(error) = &ended.error {
        span.fail(error.code.clone(), "");
    }
    if task.kind() != TaskKind::Call {
        span.set(names::OPERATION, names::INVOKE_AGENT);
        if span::wants_content() {
            span.set(names::INPUT, names::message("user", span::clipped(&task.input)));
            let output = ended.output.as_deref().unwrap_or_default();
            span.set(names::OUTPUT, names::message("assistant", span::clipped(output)));
        }
    }
    span
}
