//! Undoing: one effect at a time, the latest first, each by an ordinary call through the policy stack.

use interlock_common::{
    arguments::result_value,
    codes,
    expr::{ExprError, Scope},
    journal::{Origin, call_step},
    names,
    policy::own_call,
    record::Seen,
    rules::{
        halfway::{Deed, Ledger, Policies},
        keys,
    },
    run::{Halt, Head, Run},
};
use interlock_proto::{
    CallEnd, Finished, KeyRecord, KeyState, OwnCall, TaskRecord, UndoTarget, call_event::Event, journal_entry::Step,
    own_call::Purpose,
};
use serde_json::Value;

pub struct Undo {
    tool: String,
    arguments: Result<String, ExprError>,
    target: UndoTarget,
}

/// The latest effect that can be undone and has not been tried under the present order.
pub fn next(
    task: &TaskRecord,
    deeds: &[Deed<'_>],
    ledger: &Ledger<'_>,
    policies: &Policies,
    context: &Value,
) -> Option<Undo> {
    let order = task.undo_orders;
    let was_tried = |effect: &Deed<'_>| {
        let aims_at = |target: &UndoTarget| {
            (&target.task_id, target.call, target.order) == (&effect.task.id, effect.index, order)
        };
        deeds.iter().any(|deed| matches!(&deed.call.origin, Origin::Undo(target) if aims_at(target)))
    };
    let undoable = ledger
        .effects
        .iter()
        .rev()
        .filter_map(|effect| Some((effect, policies.get(&effect.call.tool)?.undo.as_ref()?)));
    let (effect, undo) = undoable.into_iter().find(|(effect, _)| !was_tried(effect))?;

    let args = result_value(effect.call.sent_arguments());
    let answer = effect.call.finished.as_ref().filter(|finished| finished.end() == CallEnd::Succeeded);
    let (result, header) =
        (answer.map(|answer| result_value(&answer.result)), effect.call.key(effect.task, effect.index));
    let scope = Scope { args: Some(&args), result: result.as_ref(), context: Some(context), key: header.as_deref() };
    let claim = effect.call.attempts.last().map(|attempt| &attempt.start);
    let (key, token) = claim.map(|claim| (claim.key.clone(), claim.token.clone())).unwrap_or_default();
    let target =
        UndoTarget { task_id: effect.task.id.clone(), call: effect.index, needs_person: false, order, key, token };
    Some(Undo { tool: undo.tool.clone(), arguments: own_call(undo, scope), target })
}

/// Puts the call in the journal, and in the same commit marks the effect's key so that nobody relies on it meanwhile.
pub async fn begin(run: &Run, task: &Head, Undo { tool, arguments, mut target }: Undo) -> Result<(), Halt> {
    let mut change = run.namespace.change();
    if arguments.is_ok()
        && let Some(key) = key_in(run, &target, KeyState::Succeeded).await?
    {
        target.needs_person = key.relied_on;
        keys::update(
            &mut change,
            &target.key,
            &key,
            &KeyRecord { state: KeyState::Undoing.into(), ..key.value.clone() },
        );
    }
    let call = OwnCall {
        tool,
        arguments: arguments.as_ref().cloned().unwrap_or_default(),
        purpose: Some(Purpose::Undo(target)),
    };
    let mut steps = vec![Step::OwnCall(call)];
    if let Err(error) = arguments {
        let (end, code, result) = (CallEnd::Denied.into(), codes::INVALID_ARGUMENTS.into(), error.to_string());
        let finished = Event::Finished(Finished { end, code, result, ..Finished::default() });
        steps.push(call_step(run.journal(|journal| journal.calls.len() as u32), finished));
    }
    run.commit(task, change, steps).await
}

/// Settles the key that the last undo marked, now that the undo has ended.
pub async fn release_last_key(run: &Run) -> Result<(), Halt> {
    let last = run.journal(|journal| {
        journal.calls.iter().rev().find_map(|call| match &call.origin {
            Origin::Undo(target) => Some((target.clone(), call.end()?)),
            Origin::Agent | Origin::Probe(_) => None,
        })
    });
    let Some((target, end)) = last else { return Ok(()) };
    let Some(key) = key_in(run, &target, KeyState::Undoing).await? else { return Ok(()) };
    let state = match end {
        CallEnd::Succeeded | CallEnd::Deduplicated => KeyState::Undone,
        CallEnd::Failed | CallEnd::Denied | CallEnd::Rejected => KeyState::Succeeded,
    };
    let mut change = run.namespace.change();
    keys::update(&mut change, &target.key, &key, &KeyRecord { state: state.into(), ..key.value.clone() });
    run.commit(&run.head(), change, Vec::new()).await
}

/// The target's key, if it is in this state and has not been claimed again.
async fn key_in(run: &Run, target: &UndoTarget, state: KeyState) -> Result<Seen<KeyRecord>, Halt> {
    if target.key.is_empty() {
        return Ok(None);
    }
    run.flush().await?;
    let key: Seen<KeyRecord> = run.patiently(|| run.namespace.get(names::key(&target.key))).await?;
    Ok(key.filter(|key| key.token == target.token && key.state() == state))
}
