//! Records an attempt. A write's is durable before its first byte leaves, and a non-idempotent one takes its key.

use super::{
    approval::{Approved, Permit},
    call::{Proposed, stored_risk},
    doubt,
    layer::Next,
};
use crate::{
    arguments::redacted,
    change::Change,
    clock::Deadline,
    ids,
    journal::call_step,
    names,
    record::{Stored, stamp},
    rules::{
        approvals,
        keys::{self, Claimant},
        task::TaskExt,
        totals,
    },
    run::{Halt, Note, Settlement, Wait},
    tool::{Failure, Outcome},
    view,
};
use interlock_proto::{
    Attempted, AuditEntry, AuditEvent, KeyRecord, LastWrite, OutcomeKind, ParkReason, Risk, call_event::Event,
};
use std::{ops::Deref, sync::Arc};

/// The right to send one request. Only this module makes one, and sending uses it up.
pub struct Claimed {
    call: Arc<Approved>,
    key: String,
    send_by: Option<Deadline>,
}

pub struct Tried {
    pub outcome: Outcome,
    /// Of a non-idempotent call, whose key waits for the outcome.
    pub settlement: Option<Settlement>,
}

impl Claimed {
    /// What the tool receives as `Idempotency-Key`.
    pub fn header(&self) -> &str {
        &self.key
    }

    pub fn send_by(&self) -> Option<Deadline> {
        self.send_by
    }
}

impl Deref for Claimed {
    type Target = Approved;

    fn deref(&self) -> &Approved {
        &self.call
    }
}

pub async fn claim(call: Arc<Approved>, next: Next<Claimed, Outcome>) -> Result<Tried, Halt> {
    let (run, risk, by_caller) = (&call.run, stored_risk(&call.tool), call.tool.transport.is_none());
    run.stay()?;
    let token = match call.head.call.as_ref().filter(|_| by_caller) {
        Some(caller) if run.now() < caller.caller_until => caller.caller_token.clone(),
        Some(caller) => return await_caller(&call, caller.caller_until),
        None if risk == Risk::NonIdempotent => ids::random(),
        None => String::new(),
    };
    // Half a lease, so that it has passed before a silent holder's task goes to another.
    let send_by = Deadline::after(run.namespace.store.clock(), run.namespace.config.store.lease.0 / 2);
    let mut attempt = Attempted { risk: risk.into(), token, by_caller, ..Attempted::default() };
    attempt.set_clearance(call.clearance());
    if !attempt.token.is_empty() {
        (attempt.send_by, attempt.timeout_ms) = (send_by.at(), call.tool.policy.timeout.ms());
    }
    if !call.tool.policy.bind.is_empty() {
        attempt.arguments.clone_from(&call.canonical);
    }
    if let Some(key) = &call.key {
        (attempt.key, attempt.generation) = (key.clone(), keys::generation(&call.facts.key) + 1);
    }
    let header = call.look(|stored| stored.attempt_key(&attempt, &call.head, call.index));
    let (audits, step) = (audits(&call, risk, &header), call_step(call.index, Event::Attempted(attempt.clone())));

    let mut held = None;
    if call.facts.request_name.is_empty() && !by_caller {
        run.note(Note { steps: vec![step], audits, ..Note::default() });
    } else {
        let mut change = run.namespace.change();
        held = take(&call, &mut change, &attempt.token);
        for entry in audits {
            let (at, event) = (change.now, entry.event());
            *change.audit(&call.head.id, call.head.root(), event) = AuditEntry { at, ..entry };
        }
        run.commit(&call.head, change, vec![step]).await?;
    }
    // The caller finds the claim in the journal, and the task waits for its report.
    if by_caller {
        return Err(Halt::Again);
    }

    let send_by = (risk != Risk::ReadOnly).then_some(send_by);
    let outcome = next.run(Claimed { call: call.clone(), key: header, send_by }).await?;
    if let (Outcome::Unknown(failure), Some(_)) = (&outcome, &held) {
        return Err(Box::pin(open_doubt(&call, &attempt, &failure.reason)).await);
    }
    let (index, key) = (call.index, attempt.key);
    let settlement =
        held.map(|held| Settlement { index, key, held, outcome: OutcomeKind::Unknown, result: String::new() });
    Ok(Tried { outcome, settlement })
}

/// Guards on all that the permit rests on, uses it, and takes the key if there is one.
fn take(call: &Approved, change: &mut Change, token: &str) -> Option<Stored<KeyRecord>> {
    let (task, facts) = (&call.head, &call.facts);
    call.guard_trust(change);
    match (&call.permit, &facts.request) {
        (Permit::Person, Some(request)) if call.key.is_some() => {
            approvals::spend(change, &facts.request_name, request, &view::call_id(&task.id, call.index));
        }
        (Permit::Free | Permit::Person | Permit::Rule(_), request) => {
            change.guard(names::approval(&facts.request_name), stamp(request));
        }
    }
    if let Permit::Rule(totals) = &call.permit {
        change.commit.additions.extend(totals.iter().map(|total| total.addition.clone()));
        totals::keep_with_tree(change, task.tree());
    }
    if task.call.is_some() && call.tool.policy.is_write() {
        let last = LastWrite { identity: call.identity, asked_at: task.created_at };
        change.put(names::last_write(task.tree()), &last, task.window_ms);
    }
    let charges = change.commit.additions.iter().map(totals::charge).collect();
    let claimant = Claimant { task, policy: &call.tool.policy, canonical_arguments: &call.canonical, token, charges };
    Some(keys::claim(change, call.key.as_ref()?, &facts.key, claimant))
}

fn audits(call: &Approved, risk: Risk, header: &str) -> Vec<AuditEntry> {
    let entry = |event| AuditEntry { key: header.into(), ..call.audit(event, risk) };
    let attempt = call.look(|call| call.attempts.len() as u32 + 1);
    let arguments = if attempt == 1 { redacted(&call.canonical, &call.tool.policy.redact) } else { String::new() };
    let approved = matches!(call.permit, Permit::Rule(_)).then(|| entry(AuditEvent::AutoApproved));
    approved.into_iter().chain([AuditEntry { attempt, arguments, ..entry(AuditEvent::CallAttempted) }]).collect()
}

/// Only a request that is waiting for the answer can be given a claim.
fn await_caller(call: &Approved, left_at: u64) -> Result<Tried, Halt> {
    let until = left_at.max(call.run.journal(|journal| journal.at)) + call.tool.policy.approval_timeout.ms();
    if call.run.now() < until {
        return Err(Wait { reason: ParkReason::Caller, ..Wait::until(until) }.into());
    }
    let reason = "the caller did not come back to run it".into();
    Ok(Tried { outcome: Outcome::NeverSent(Failure { reason, ..Failure::default() }), settlement: None })
}

async fn open_doubt(call: &Approved, attempt: &Attempted, reason: &str) -> Halt {
    let run = &call.run;
    let open = || async {
        let call_now = Proposed { head: run.head(), ..Proposed::clone(call) };
        let key = run.patiently(|| run.namespace.get(names::key(&attempt.key))).await?;
        doubt::open(&call_now, attempt, Some(&call.tool), &call.arguments, &key, reason).await
    };
    loop {
        match open().await {
            Ok(()) => return Halt::Again,
            Err(Halt::Again) => {}
            Err(halt) => return halt,
        }
    }
}
