//! Approval requests. One record stands for a tool and its exact arguments in a tree, so identical calls share a
//! request and a rejection is remembered. Each new request is a new round, with its own id.

use super::keys;
use crate::{
    arguments::redacted,
    change::Change,
    events::{Signal, Timer},
    ids,
    journal::Call,
    names,
    record::{Seen, Stored, stamp},
    store::Stamp,
};
use interlock_proto::{ApprovalRecord, ApprovalState, AuditEntry, AuditEvent, Risk};
use std::collections::BTreeSet;

pub fn request_of(tree: &str, tool: &str, canonical_arguments: &str) -> String {
    ids::derive(&["approval", tree, tool, canonical_arguments])
}

pub fn id(request: &str, round: u32) -> String {
    format!("{request}.{round}")
}

/// The request and the round of an approval's id.
pub fn parse_id(id: &str) -> Option<(&str, u32)> {
    let (request, round) = id.split_once('.')?;
    Some((request, round.parse().ok()?))
}

/// The requests that these calls have made or joined.
pub fn requests_of<'a>(calls: impl IntoIterator<Item = &'a Call>) -> BTreeSet<String> {
    calls.into_iter().filter_map(|call| Some(parse_id(&call.asked.as_ref()?.0)?.0.to_owned())).collect()
}

/// A call, as far as a request concerns it.
pub struct Asker<'a> {
    /// Names the call among all.
    pub name: &'a str,
    pub root: &'a str,
    /// The round of this request that it has joined.
    pub joined: Option<u32>,
    /// Its key's present generation, if it is non-idempotent.
    pub generation: Option<u32>,
    pub schema: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Standing {
    Pending,
    Approved,
    /// A person put other arguments in place of those that this call asked about.
    Edited,
    Rejected,
    Expired,
    /// The request says nothing about this call.
    Silent,
}

/// What the latest request means for a call.
pub fn standing(request: &ApprovalRecord, asker: &Asker<'_>, now: u64) -> Standing {
    let joined = asker.joined == Some(request.round);
    let approved = request.schema == asker.schema
        && match asker.generation {
            // It covers one claim, of the key as the person saw it.
            Some(generation) => {
                request.state() == ApprovalState::Approved
                    && request.generation == generation
                    && (request.used_by.is_empty() || request.used_by == asker.name)
                    && (joined || now < request.expires_at)
            }
            None => asker.joined.is_some_and(|round| round <= request.approved_round),
        };
    match request.state() {
        _ if approved => Standing::Approved,
        ApprovalState::Pending => Standing::Pending,
        ApprovalState::Edited if joined => Standing::Edited,
        ApprovalState::Edited | ApprovalState::Rejected => Standing::Rejected,
        // Nobody said no, so a later message in the thread may ask afresh.
        ApprovalState::Expired if joined || request.root_id == asker.root => Standing::Expired,
        ApprovalState::Expired | ApprovalState::Approved | ApprovalState::Withdrawn => Standing::Silent,
    }
}

/// Opens the next round of a request.
pub fn ask(
    change: &mut Change,
    request: &str,
    seen: &Seen<ApprovalRecord>,
    mut record: ApprovalRecord,
) -> Stored<ApprovalRecord> {
    match seen {
        Some(last) => {
            record.round = last.round + 1;
            record.approved_round = if last.schema == record.schema { last.approved_round } else { 0 };
        }
        None if record.window_ms > 0 => record.round = 1,
        None => {
            record.round = 1;
            change.keep_with_tree(&record.tree_id, names::approval(request));
        }
    }
    let id = id(request, record.round);
    change.enqueue(names::APPROVALS, &id, record.expires_at);
    change.enqueue(names::approvals_of(&record.root_id), &id, record.expires_at);
    change.set_timer(Timer::Approval(&id), next_alarm(&record));
    let entry = audit(change, &id, &record, AuditEvent::ApprovalRequested);
    (entry.arguments, entry.reason) = (redacted(&record.arguments, &record.redact), record.reason.clone());
    Stored { stamp: save(change, request, stamp(seen), &record), value: record }
}

pub enum Decision {
    Approve,
    /// Run these arguments instead.
    Edit(String),
    Reject,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Closed,
    NotAnApprover,
    OwnTask,
    SignedAlready,
}

/// The first decision wins. Where several people must approve, the request stays pending until the last has.
pub fn decide(
    change: &mut Change,
    request: &str,
    pending: &Stored<ApprovalRecord>,
    decision: Decision,
    by: &str,
    comment: &str,
) -> Result<ApprovalRecord, Refusal> {
    if pending.state() != ApprovalState::Pending || change.now >= pending.expires_at {
        return Err(Refusal::Closed);
    }
    if !pending.approver_names.is_empty() && !pending.approver_names.iter().any(|name| name == by) {
        return Err(Refusal::NotAnApprover);
    }
    let mut record = pending.value.clone();
    let (state, event) = match decision {
        Decision::Reject => (ApprovalState::Rejected, AuditEvent::ApprovalRejected),
        Decision::Approve | Decision::Edit(_) if pending.bar_submitter && pending.submitter == by => {
            return Err(Refusal::OwnTask);
        }
        Decision::Edit(arguments) => {
            record.edited_arguments = arguments;
            (ApprovalState::Edited, AuditEvent::ApprovalEdited)
        }
        Decision::Approve if pending.approved_by.iter().any(|name| name == by) => return Err(Refusal::SignedAlready),
        Decision::Approve => {
            record.approved_by.push(by.into());
            if (record.approved_by.len() as u32) < record.approvals_needed {
                (ApprovalState::Pending, AuditEvent::ApprovalSigned)
            } else {
                record.approved_round = record.round;
                (ApprovalState::Approved, AuditEvent::ApprovalGranted)
            }
        }
    };
    let entry = audit(change, &id(request, record.round), &record, event);
    (entry.actor, entry.reason) = (by.into(), comment.into());
    if state == ApprovalState::Edited {
        entry.arguments = redacted(&record.edited_arguments, &record.redact);
    }
    if state != ApprovalState::Pending {
        (record.decided_by, record.comment) = (by.into(), comment.into());
        close(change, request, &mut record, state);
    }
    save(change, request, pending.stamp, &record);
    Ok(record)
}

/// Puts on record that someone who may not decide the request tried to.
pub fn note_refusal(change: &mut Change, id: &str, request: &ApprovalRecord, by: &str, why: &str) {
    let entry = audit(change, id, request, AuditEvent::ApprovalAttemptRefused);
    (entry.actor, entry.reason) = (by.into(), why.into());
}

/// Takes back a pending request whose task no longer needs it. Calls that shared it ask again.
pub fn withdraw(change: &mut Change, request: &str, pending: &Stored<ApprovalRecord>) {
    let mut record = pending.value.clone();
    audit(change, &id(request, record.round), &record, AuditEvent::ApprovalWithdrawn);
    close(change, request, &mut record, ApprovalState::Withdrawn);
    save(change, request, pending.stamp, &record);
}

/// Does what time has made due of a pending request.
pub fn pass_time(change: &mut Change, request: &str, pending: &Stored<ApprovalRecord>) {
    let (mut record, id, now) = (pending.value.clone(), id(request, pending.round), change.now);
    if now >= record.expires_at {
        audit(change, &id, &record, AuditEvent::ApprovalExpired);
        close(change, request, &mut record, ApprovalState::Expired);
    } else {
        if (1..=now).contains(&record.escalate_at) {
            (record.escalate_at, record.escalated) = (0, true);
            audit(change, &id, &record, AuditEvent::ApprovalEscalated);
        }
        if (1..=now).contains(&record.remind_at) {
            record.remind_at = now + record.remind_every_ms;
            audit(change, &id, &record, AuditEvent::ApprovalReminded);
        }
        change.set_timer(Timer::Approval(&id), next_alarm(&record));
    }
    save(change, request, pending.stamp, &record);
}

/// Spends an approval on one non-idempotent call.
pub fn spend(change: &mut Change, request: &str, approved: &Stored<ApprovalRecord>, call: &str) {
    save(change, request, approved.stamp, &ApprovalRecord { used_by: call.into(), ..approved.value.clone() });
}

fn close(change: &mut Change, request: &str, record: &mut ApprovalRecord, state: ApprovalState) {
    let id = id(request, record.round);
    (record.state, record.decided_at) = (state.into(), change.now);
    change.dequeue(names::APPROVALS, &id);
    change.dequeue(names::approvals_of(&record.root_id), &id);
    change.clear_timer(Timer::Approval(&id));
    change.wake(&names::approval_decided(&id));
}

fn save(change: &mut Change, request: &str, seen: Stamp, record: &ApprovalRecord) -> Stamp {
    let ttl_ms = if record.state() == ApprovalState::Pending { 0 } else { record.window_ms };
    change.replace(names::approval(request), seen, record, ttl_ms)
}

fn next_alarm(record: &ApprovalRecord) -> u64 {
    [record.remind_at, record.escalate_at].into_iter().filter(|at| *at > 0).fold(record.expires_at, u64::min)
}

fn audit<'a>(change: &'a mut Change, id: &str, record: &ApprovalRecord, event: AuditEvent) -> &'a mut AuditEntry {
    change.signal(Signal::Progress(&record.root_id));
    let entry = change.audit(&record.task_id, &record.root_id, event);
    (entry.tool, entry.call, entry.subject) = (record.tool.clone(), Some(record.call), id.into());
    if !record.key.is_empty() {
        (entry.key, entry.risk) = (keys::header(&record.key, record.generation + 1), Risk::NonIdempotent.into());
    }
    entry
}
