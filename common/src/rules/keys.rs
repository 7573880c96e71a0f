//! A non-idempotent key's state machine, and what happens when a key is met again.
//!
//! ```text
//! (none) -> claimed -> succeeded -> undoing -> undone
//!              |   \-> failed
//!              v
//!           in doubt -> succeeded or failed
//! ```
//!
//! A claim from which nothing was sent goes back to what it was. Any settled key can be claimed again, in a new
//! generation, on a person's order.

use super::{task::TaskExt, totals};
use crate::{
    arguments::{canonical, plain},
    change::Change,
    config::{KeyScope, OnRepeat, Policy},
    ids,
    journal::Call,
    names,
    record::{Seen, Stored, stamp},
};
use interlock_proto::{CallEnd, Charge, EarlierCall, KeyRecord, KeyState, OutcomeKind, TaskRecord};
use serde_json::Value;

const KEY_LENGTH: usize = 36;

/// The values of the arguments that `key` names, or the name of one that is missing.
///
/// `42` and `"42"` name the same invoice, so they count as the same here.
pub fn named_values<'a>(names: &'a [String], arguments: &Value) -> Result<Vec<String>, &'a str> {
    let value = |name: &'a String| arguments.get(name).filter(|value| !value.is_null()).map(plain).ok_or(name.as_str());
    names.iter().map(value).collect()
}

/// Derives a key from a call's meaning. The error names a `key` argument that the call lacks.
pub fn derive<'a>(
    namespace: &str,
    task: &TaskRecord,
    tool: &str,
    policy: &'a Policy,
    arguments: &Value,
) -> Result<String, &'a str> {
    let Some(names) = &policy.key else {
        return Ok(ids::derive(&[namespace, task.tree(), tool, &canonical(arguments)]));
    };
    // Sorted, so that reordering the setting does not make paid invoices new.
    let mut named: Vec<_> = names.iter().zip(named_values(names, arguments)?).collect();
    named.extend(policy.bind.keys().map(|name| (name, plain(&arguments[name]))));
    named.sort();
    named.dedup();
    let mut parts = vec![namespace, if is_tree_scoped(policy) { task.tree() } else { "" }, tool];
    parts.extend(named.iter().flat_map(|(name, value)| [name.as_str(), value]));
    Ok(ids::derive(&parts))
}

fn is_tree_scoped(policy: &Policy) -> bool {
    policy.key.is_none() || policy.key_scope == KeyScope::Tree
}

/// What the tool receives. Each further attempt that a person orders has a new one.
pub fn header(key: &str, generation: u32) -> String {
    if generation > 1 { format!("{key}-{generation}") } else { key.into() }
}

/// The key that a [`header`] was made from.
pub fn base(header: &str) -> &str {
    header.get(..KEY_LENGTH).unwrap_or(header)
}

pub fn generation(seen: &Seen<KeyRecord>) -> u32 {
    seen.as_ref().map_or(0, |key| key.generation)
}

pub fn tree_of(key: &KeyRecord) -> &str {
    if key.tree_id.is_empty() { &key.task_id } else { &key.tree_id }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Met {
    /// Give the stored result.
    Replay,
    /// A person decides, for this reason.
    Ask(&'static str),
    /// Wait until the claim is settled, then look again.
    Wait,
}

/// Zero where the tool sends nothing of the context but what is bound.
pub fn context_hash(policy: &Policy, task: &TaskRecord) -> u64 {
    if policy.sends_context { ids::hash(&[&task.context]) } else { 0 }
}

/// What has led a call to an earlier one's key.
#[derive(Clone, Copy)]
pub enum Occasion {
    Repeat,
    AfterOtherWrite,
    /// The same arguments would make another request.
    OtherContext,
    Undo,
}

/// What a call does on meeting its key again.
pub fn meet(earlier: &KeyRecord, policy: &Policy, canonical_arguments: &str, occasion: Occasion) -> Met {
    match earlier.state() {
        KeyState::Claimed | KeyState::InDoubt => Met::Wait,
        KeyState::Failed => Met::Ask("an earlier call with this key was sent and failed"),
        KeyState::Undoing => Met::Ask("an earlier call with this key succeeded, and its undo has not finished"),
        KeyState::Undone => Met::Ask("an earlier call with this key was undone"),
        KeyState::Succeeded if earlier.arguments != canonical_arguments => {
            Met::Ask("an earlier call with this key succeeded with other arguments")
        }
        KeyState::Succeeded => match (policy.on_repeat, occasion) {
            (OnRepeat::Ask, _) => Met::Ask("the same call has already succeeded, and this tool asks before repeating"),
            (OnRepeat::Replay, Occasion::OtherContext) => {
                Met::Ask("an earlier call with this key succeeded in another context")
            }
            // Two effects whose undoing looks alike must both be undone.
            (OnRepeat::Replay, Occasion::Undo) => Met::Ask("the same undo has run before, perhaps for another effect"),
            (OnRepeat::Replay, Occasion::AfterOtherWrite) if policy.key.is_none() => {
                Met::Ask("the same call has already succeeded, but another write has been made since")
            }
            (OnRepeat::Replay, Occasion::Repeat | Occasion::AfterOtherWrite) => Met::Replay,
        },
    }
}

/// Whether one of these calls wrote something else after the call with this identity, which ended at `ended_at`.
pub fn other_write_since(calls: &[Call], identity: u64, ended_at: u64) -> bool {
    let is_same = |call: &Call| call.finished.as_ref().is_some_and(|finished| finished.identity == identity);
    let own = calls.iter().rposition(|call| is_same(call) && call.end() == Some(CallEnd::Succeeded));
    let after = |(index, call): &(usize, &Call)| match own {
        Some(own) => *index > own,
        None => call.finished_at >= ended_at,
    };
    calls.iter().enumerate().filter(after).any(|(_, call)| call.took_effect() && !is_same(call))
}

/// The earlier call, as a person is shown it.
pub fn earlier_call(key: &KeyRecord) -> EarlierCall {
    let status = match key.state() {
        KeyState::Claimed => "running",
        KeyState::InDoubt => "in_doubt",
        KeyState::Succeeded | KeyState::Undoing => "succeeded",
        KeyState::Failed => "failed",
        KeyState::Undone => "undone",
    };
    let (task_id, arguments) = (key.task_id.clone(), key.arguments.clone());
    EarlierCall { task_id, arguments, status: status.into(), ended_at: key.ended_at }
}

pub struct Claimant<'a> {
    pub task: &'a TaskRecord,
    pub policy: &'a Policy,
    pub canonical_arguments: &'a str,
    /// Names this claim among all.
    pub token: &'a str,
    pub charges: Vec<Charge>,
}

/// Takes the key for one attempt. A claim never expires.
pub fn claim(change: &mut Change, key: &str, seen: &Seen<KeyRecord>, claimant: Claimant<'_>) -> Stored<KeyRecord> {
    let Claimant { task, policy, canonical_arguments, token, charges } = claimant;
    let windowed = task.window_ms > 0 && is_tree_scoped(policy);
    let record = KeyRecord {
        state: KeyState::Claimed.into(),
        generation: generation(seen) + 1,
        token: token.into(),
        arguments: canonical_arguments.into(),
        task_id: task.id.clone(),
        tree_id: if task.tree() == task.id { String::new() } else { task.tree().into() },
        submitter: task.submitter.clone(),
        ttl_ms: if windowed { task.window_ms.min(policy.key_ttl.ms()) } else { policy.key_ttl.ms() },
        charges,
        context_hash: context_hash(policy, task),
        before: seen.as_ref().map(|earlier| Box::new(earlier.value.clone())),
        ..KeyRecord::default()
    };
    Stored { stamp: change.replace(names::key(key), stamp(seen), &record, 0), value: record }
}

/// Whether the record still belongs to this claim, unsettled.
pub fn is_held(key: &KeyRecord, token: &str) -> bool {
    key.token == token && matches!(key.state(), KeyState::Claimed | KeyState::InDoubt)
}

/// Records what became of a held claim.
pub fn settle(change: &mut Change, key: &str, held: &Stored<KeyRecord>, outcome: OutcomeKind, result: &str) {
    if held.awaited {
        change.wake(&names::claim_over(&held.token));
    }
    let ended = |state: KeyState, result: &str, ended_at| KeyRecord {
        state: state.into(),
        result: result.into(),
        ended_at,
        awaited: false,
        charges: Vec::new(),
        before: None,
        ..held.value.clone()
    };
    let next = match outcome {
        OutcomeKind::Done => Some(ended(KeyState::Succeeded, result, change.now)),
        OutcomeKind::Refused => Some(ended(KeyState::Failed, "", change.now)),
        OutcomeKind::Unknown => {
            Some(KeyRecord { state: KeyState::InDoubt.into(), awaited: false, ..held.value.clone() })
        }
        OutcomeKind::NeverSent | OutcomeKind::Withheld => {
            change.commit.additions.extend(held.charges.iter().map(totals::give_back));
            held.before.as_deref().cloned()
        }
    };
    match next {
        Some(next) => _ = update(change, key, held, &next),
        None => {
            change.guard(names::key(key), held.stamp);
            change.delete(names::key(key));
        }
    }
}

/// Rewrites a key's record. Only a settled key expires, counted from when it was settled.
pub fn update(change: &mut Change, key: &str, seen: &Stored<KeyRecord>, next: &KeyRecord) -> crate::store::Stamp {
    let ttl_ms = match next.state() {
        KeyState::Claimed | KeyState::InDoubt | KeyState::Undoing => 0,
        KeyState::Succeeded | KeyState::Failed | KeyState::Undone => {
            (next.ended_at + next.ttl_ms).saturating_sub(change.now).max(1)
        }
    };
    change.replace(names::key(key), seen.stamp, next, ttl_ms)
}
