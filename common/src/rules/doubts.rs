//! Claims whose task did not see them to their end: opening a doubt, and the verdict that settles it.

use super::{keys, task::TaskExt};
use crate::{
    change::Change,
    events::Signal,
    journal::Call,
    names,
    record::{Seen, Stored, stamp},
    store::ABSENT,
};
use interlock_proto::{
    Attempted, AuditEntry, AuditEvent, DoubtRecord, KeyRecord, KeyState, OutcomeKind, Risk, TaskRecord, Verdict,
    Witness,
};

/// What is known of an attempt from the journal alone.
pub fn describe(task: &TaskRecord, index: u32, call: &Call, attempt: &Attempted) -> DoubtRecord {
    DoubtRecord {
        task_id: task.id.clone(),
        root_id: task.root().into(),
        tree_id: task.kept_with().into(),
        call: index,
        tool: call.tool.clone(),
        arguments: call.sent_arguments().into(),
        key: attempt.key.clone(),
        generation: attempt.generation,
        deniable_at: attempt.send_by + attempt.timeout_ms,
        ..DoubtRecord::default()
    }
}

/// Lists the claim as in doubt. Its key stays held until there is a verdict.
pub fn open(change: &mut Change, token: &str, doubt: DoubtRecord, key: &Seen<KeyRecord>) -> Stored<DoubtRecord> {
    let doubt = DoubtRecord { created_at: change.now, ..doubt };
    if let Some(held) = key.as_ref().filter(|key| keys::is_held(key, token)) {
        keys::settle(change, &doubt.key, held, OutcomeKind::Unknown, "");
    }
    change.enqueue(names::DOUBTS, token, change.now);
    change.enqueue(names::doubts_of(&doubt.root_id), token, change.now);
    change.keep_with_tree(&doubt.tree_id, names::doubt(token));
    audit(change, token, &doubt, AuditEvent::DoubtOpened).reason.clone_from(&doubt.reason);
    Stored { stamp: change.replace(names::doubt(token), ABSENT, &doubt, 0), value: doubt }
}

/// Notes what a probe saw, and whether people are now told.
pub fn annotate(
    change: &mut Change,
    token: &str,
    doubt: &Stored<DoubtRecord>,
    probe: Option<String>,
    raised: bool,
) -> Stored<DoubtRecord> {
    if raised && !doubt.raised {
        audit(change, token, doubt, AuditEvent::DoubtRaised).reason.clone_from(&doubt.reason);
    }
    let value = DoubtRecord { probe, raised, ..doubt.value.clone() };
    Stored { stamp: change.replace(names::doubt(token), doubt.stamp, &value, 0), value }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It has a verdict already.
    Settled,
    /// The request may still be on its way until this time.
    TooEarly(u64),
}

/// Gives a claim its verdict. `seen` is its record if it has one yet, and `described` stands in if not.
pub fn rule(
    change: &mut Change,
    token: &str,
    seen: &Seen<DoubtRecord>,
    described: &DoubtRecord,
    key: &Seen<KeyRecord>,
    verdict: Verdict,
) -> Result<(), Refusal> {
    let doubt = seen.as_ref().map_or(described, |seen| &seen.value);
    let happened = verdict.outcome() == OutcomeKind::Done;
    match (&doubt.verdict, verdict.witness()) {
        (None, Witness::Person) if !happened && change.now <= doubt.deniable_at => {
            return Err(Refusal::TooEarly(doubt.deniable_at));
        }
        (None, Witness::Holder | Witness::Probe | Witness::Person) => {}
        (Some(earlier), Witness::Holder)
            if earlier.witness() != Witness::Holder && (earlier.outcome() == OutcomeKind::Done) != happened =>
        {
            contradict(change, token, doubt, key, &verdict);
        }
        (Some(_), Witness::Holder | Witness::Probe | Witness::Person) => return Err(Refusal::Settled),
    }
    if let Some(held) = key.as_ref().filter(|key| keys::is_held(key, token)) {
        keys::settle(change, &doubt.key, held, verdict.outcome(), &verdict.result);
    }
    if seen.is_none() {
        change.keep_with_tree(&doubt.tree_id, names::doubt(token));
    } else if doubt.verdict.is_none() {
        change.dequeue(names::DOUBTS, token);
        change.dequeue(names::doubts_of(&doubt.root_id), token);
        let entry = audit(change, token, doubt, AuditEvent::DoubtResolved);
        (entry.actor, entry.reason) = (verdict.by.clone(), explain(&verdict));
    }
    change.wake(&names::verdict_given(token));
    change.replace(names::doubt(token), stamp(seen), &DoubtRecord { verdict: Some(verdict), ..doubt.clone() }, 0);
    Ok(())
}

/// The holder saw the tool's own answer, so the key follows it unless it has been claimed again since.
fn contradict(change: &mut Change, token: &str, doubt: &DoubtRecord, key: &Seen<KeyRecord>, late: &Verdict) {
    if let Some(key) = key.as_ref().filter(|key| key.token == token) {
        let happened = late.outcome() == OutcomeKind::Done;
        let (state, result) =
            if happened { (KeyState::Succeeded, late.result.clone()) } else { (KeyState::Failed, String::new()) };
        keys::update(change, &doubt.key, key, &KeyRecord { state: state.into(), result, ..key.value.clone() });
    }
    audit(change, token, doubt, AuditEvent::DoubtContradicted).reason = explain(late);
}

fn explain(verdict: &Verdict) -> String {
    let witness = match verdict.witness() {
        Witness::Holder => "the late result says",
        Witness::Probe => "a probe found",
        Witness::Person => "a person says",
    };
    format!("{witness} that it {}", if verdict.outcome() == OutcomeKind::Done { "happened" } else { "did not happen" })
}

fn audit<'a>(change: &'a mut Change, token: &str, doubt: &DoubtRecord, event: AuditEvent) -> &'a mut AuditEntry {
    change.signal(Signal::Progress(&doubt.root_id));
    let entry = change.audit(&doubt.task_id, &doubt.root_id, event);
    (entry.tool, entry.call, entry.subject) = (doubt.tool.clone(), Some(doubt.call), token.into());
    (entry.key, entry.risk) = (keys::header(&doubt.key, doubt.generation), Risk::NonIdempotent.into());
    entry
}
