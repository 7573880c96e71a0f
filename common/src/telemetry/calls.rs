//! A span for each attempt of a call, and for each call that was stopped before one.
//!
//! An attempt's span is made by the commit that records its end, and its id follows from its place in the journal. So
//! the parent that a tool was told of exists even if the process that told it is killed.

use super::{
    context, conventions as names,
    metrics::{Measurement, label, outcome, tool_label},
    span::{self, Span},
};
use crate::{
    arguments::redacted,
    change::Change,
    config::Config,
    journal::{Attempt, Call, Journal},
    run::Run,
    view,
};
use interlock_proto::{AuditEntry, AuditEvent, CallEnd, Clearance, Finished, OutcomeKind, TaskRecord, TraceContext};

/// For the request of the call's latest attempt.
pub fn traceparent(run: &Run, task: &TaskRecord, index: u32) -> Option<String> {
    let trace = task.trace.as_ref()?;
    if !context::is_exported(trace) {
        return Some(context::header(trace, trace.span_id));
    }
    let attempt = run.journal(|journal| journal.calls[index as usize].attempts.len());
    Some(context::header(trace, attempt_id(trace, index, attempt)))
}

/// Reports the ends that the change's audit entries record. The journal holds their steps already.
pub fn observe_calls(change: &mut Change, config: &Config, task: &TaskRecord, journal: &Journal) {
    change.report.concerns(task);
    let own = change.audits.iter().filter(|record| record.task_id == task.id).flat_map(|record| &record.entries);
    for end in own.filter_map(|entry| End::of(entry, journal)) {
        if let Some((_, attempt)) = end.attempt.filter(|_| !end.call.doubted) {
            let took_ms = end.at.saturating_sub(attempt.started_at);
            change.report.measurements.push(Measurement::Attempt { tool: label(&end.call.tool), took_ms });
        }
        change.report.spans.extend(span::trace_of(task).map(|trace| end.span(config, task, trace)));
    }
}

/// Far from that of any other attempt, and from the task's own.
fn attempt_id(trace: &TraceContext, index: u32, attempt: usize) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    trace.span_id.wrapping_add((u64::from(index) << 32 | attempt as u64).wrapping_mul(GOLDEN_RATIO))
}

/// Of an attempt, of a call, or of both.
struct End<'a> {
    entry: &'a AuditEntry,
    index: u32,
    call: &'a Call,
    /// With its number, from 1.
    attempt: Option<(usize, &'a Attempt)>,
    finished: Option<&'a Finished>,
    at: u64,
}

impl<'a> End<'a> {
    fn of(entry: &'a AuditEntry, journal: &'a Journal) -> Option<Self> {
        let index = entry.call?;
        let call = journal.calls.get(index as usize)?;
        if entry.event() == AuditEvent::AttemptFailed {
            let number = entry.attempt as usize;
            let attempt = call.attempts.get(number.checked_sub(1)?)?;
            // An attempt that was withheld has left the journal, and a later one may have its number.
            attempt.failure.as_ref().filter(|failure| failure.reason == entry.reason)?;
            return Some(Self {
                entry,
                index,
                call,
                attempt: Some((number, attempt)),
                finished: None,
                at: attempt.ended_at,
            });
        }
        let finished = outcome(entry.event()).and(call.finished.as_ref())?;
        let attempt = match call.attempts.last() {
            Some(last) if last.failure.is_none() => Some((call.attempts.len(), last)),
            // The last attempt has a span that says so, and so has a child.
            Some(_) if finished.end() == CallEnd::Failed => return None,
            None if call.child.is_some() && finished.end() != CallEnd::Denied => return None,
            Some(_) | None => None,
        };
        Some(Self { entry, index, call, attempt, finished: Some(finished), at: call.finished_at })
    }

    fn span(&self, config: &Config, task: &TaskRecord, trace: &TraceContext) -> Span {
        let tool = tool_label(config, self.entry);
        let from = self.attempt.map_or(self.at, |(_, attempt)| attempt.started_at);
        let mut span = Span::within(trace, [names::EXECUTE_TOOL, " ", tool].concat(), from, self.at);
        span.set(names::OPERATION, names::EXECUTE_TOOL);
        span.set(names::TOOL, tool);
        span.set(names::CALL_ID, view::call_id(&task.id, self.index));
        span.set(names::RISK, view::risk(self.entry.risk()));
        span.set(names::DECISION, self.decision());
        if let Some(key) = self.call.key(task, self.index) {
            span.set(names::KEY, key);
        }
        if let Some((number, attempt)) = self.attempt {
            span.place(trace, attempt_id(trace, self.index, number), trace.span_id);
            span.set(names::ATTEMPT, number as i64);
            if self.call.doubted {
                span.set(names::DOUBTED, true);
            }
            if let Some(failure) = &attempt.failure {
                span.fail(failure_kind(failure.outcome()), &failure.reason);
            }
        }
        match self.finished.map(|finished| (finished.end(), &finished.code)) {
            Some((CallEnd::Failed | CallEnd::Denied | CallEnd::Rejected, code)) => span.fail(code.clone(), ""),
            Some((CallEnd::Succeeded | CallEnd::Deduplicated, _)) | None => {}
        }
        // Without the tool, nothing says what to mask.
        if span::wants_content() && tool == self.call.tool {
            self.add_content(&mut span, config);
        }
        span
    }

    fn decision(&self) -> &'static str {
        match self.attempt.map(|(_, attempt)| attempt.start.clearance()) {
            Some(Clearance::Free) => "allowed",
            Some(Clearance::Person) => "approved",
            Some(Clearance::Rule) => "auto_approved",
            None => outcome(self.entry.event()).unwrap_or_default(),
        }
    }

    fn add_content(&self, span: &mut Span, config: &Config) {
        let policy = config.policy(&self.call.tool);
        let masked = |text| span::clipped(&redacted(text, policy.map_or(&[], |policy| &policy.redact))).to_owned();
        span.set(names::ARGUMENTS, masked(self.call.sent_arguments()));
        if let Some(finished) = self.finished {
            span.set(names::RESULT, masked(&finished.result));
        }
    }
}

fn failure_kind(outcome: OutcomeKind) -> &'static str {
    match outcome {
        OutcomeKind::Unknown | OutcomeKind::Done => "unknown",
        OutcomeKind::Refused => "refused",
        OutcomeKind::NeverSent | OutcomeKind::Withheld => "never_sent",
    }
}
