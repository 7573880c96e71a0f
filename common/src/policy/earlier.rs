//! Has this been decided or done before? A rejection stands, and a key that is met again is not claimed lightly.

use super::{
    call::{Ending, Mode, Valid},
    layer::Next,
};
use crate::{
    change::Change,
    codes, ids,
    journal::{Call, Origin, call_step},
    names,
    record::{Seen, Stored, stamp},
    rules::{
        approvals::{self, Asker, Standing},
        gate,
        keys::{self, Met, Occasion},
        task::TaskExt,
    },
    run::{Halt, Wait},
    store::{ABSENT, Read},
    view,
};
use interlock_proto::{
    ApprovalRecord, CallEnd, DoubtRecord, Edit, KeyRecord, KeyState, LastWrite, ParkReason, Pointer, TaskKind,
    call_event::Event,
};
use std::ops::Deref;

/// How often a task that waits on another's doubt looks whether a person is needed yet.
const DOUBT_LOOK_MS: u64 = 2000;

/// A call that has no earlier effect to stand in for it.
pub struct Fresh {
    pub call: Valid,
    pub facts: Box<Facts>,
    /// Never a rejection, an expiry or an edit.
    pub standing: Standing,
    /// Why its key, met again, needs a person.
    pub repeat: Option<&'static str>,
    /// The person who wrote its arguments, having seen all that bears on them.
    pub editor: Option<String>,
}

/// What the store knows of a call. Whatever is committed on these is guarded on them.
#[derive(Default)]
pub struct Facts {
    /// Empty for a read that needs no approval.
    pub request_name: String,
    pub request: Seen<ApprovalRecord>,
    pub key: Seen<KeyRecord>,
    pub taint: Seen<Pointer>,
}

impl Deref for Fresh {
    type Target = Valid;

    fn deref(&self) -> &Valid {
        &self.call
    }
}

impl Fresh {
    /// Content never becomes trusted again, so only its absence needs a guard.
    pub fn guard_trust(&self, change: &mut Change) {
        if self.facts.taint.is_none() && self.tool.policy.is_write() {
            change.guard(names::taint(self.head.tree()), ABSENT);
        }
    }
}

pub async fn earlier_effect(call: Valid, next: Next<Fresh, Ending>) -> Result<Ending, Halt> {
    let facts = Box::new(facts(&call).await?);
    let (key, generation) = (call.key.as_deref().unwrap_or_default(), keys::generation(&facts.key));
    let schema_hash = || ids::hash(&[call.tool.schema.text()]);
    let edit = call.look(|call| call.edit.clone());
    let editor = edit.filter(|edit| gate::edit_stands(edit, schema_hash(), key, generation)).map(|edit| edit.by);

    let mut standing = Standing::Silent;
    if let Some(request) = &facts.request {
        let joined = call.look(|call| {
            let (name, round) = approvals::parse_id(&call.asked.as_ref()?.0)?;
            (name == facts.request_name).then_some(round)
        });
        let (name, generation) = (&view::call_id(&call.head.id, call.index), call.key.as_ref().map(|_| generation));
        let asker = Asker { name, root: call.head.root(), joined, generation, schema: call.tool.schema.text() };
        let found = approvals::standing(request, &asker, call.run.now());
        // An approval is confirmed by the claim that spends it.
        if matches!(found, Standing::Rejected | Standing::Expired | Standing::Edited) {
            Box::pin(call.run.confirm(&call.head, vec![(names::approval(&facts.request_name), request.stamp)])).await?;
        }
        match found {
            // The edit is the later word on these arguments.
            Standing::Rejected | Standing::Expired if editor.is_some() && joined.is_none() => {}
            Standing::Rejected => return Ok(rejected(request)),
            // An operator has asked for this undo since.
            Standing::Expired if joined.is_none() && call.look(is_ordered_undo) => {}
            Standing::Expired => {
                return Ok(Ending::new(
                    CallEnd::Rejected,
                    codes::APPROVAL_EXPIRED,
                    "Nobody approved this call in time, so it was not run.",
                ));
            }
            Standing::Edited => return Err(take_edit(&call, request)),
            open @ (Standing::Pending | Standing::Approved | Standing::Silent) => standing = open,
        }
    }

    let mut repeat = None;
    if let Some(earlier) = &facts.key {
        match keys::meet(earlier, &call.tool.policy, &call.canonical, Box::pin(occasion(&call, earlier)).await?) {
            Met::Ask(reason) => repeat = Some(reason),
            Met::Replay | Met::Wait if call.mode == Mode::AskOnly => return Err(Wait::default().into()),
            Met::Replay => return Box::pin(replay(&call, key, earlier)).await,
            Met::Wait => return Err(Box::pin(wait_for_claim(&call, key, earlier)).await?.into()),
        }
    }
    next.run(Fresh { call, facts, standing, repeat, editor }).await
}

async fn facts(call: &Valid) -> Result<Facts, Halt> {
    let (run, tree, policy) = (&call.run, call.head.tree(), &call.tool.policy);
    let has_past =
        call.look(|call| call.asked.is_some() || matches!(&call.origin, Origin::Undo(target) if target.needs_person));
    if !policy.is_write() && !policy.always_ask && !has_past {
        return Ok(Facts::default());
    }
    let request_name = approvals::request_of(tree, &call.tool.name, &call.canonical);
    if call.first_pass && !has_past {
        return Ok(Facts { request_name, ..Facts::default() });
    }
    // The task's own last claim may be among what is read.
    run.flush().await?;
    let records =
        [names::approval(&request_name), names::key(call.key.as_deref().unwrap_or_default()), names::taint(tree)];
    let read = || async {
        let [request, key, taint] = run.namespace.read(records.clone().map(Read::Record)).await?;
        Ok((request.record()?, key.record()?, taint.record()?))
    };
    let (request, key, taint) = Box::pin(run.patiently(read)).await?;
    Ok(Facts { request_name, request, key, taint: taint.filter(|_| policy.is_write()) })
}

fn is_ordered_undo(call: &Call) -> bool {
    matches!(&call.origin, Origin::Undo(target) if target.order > 0)
}

fn rejected(request: &ApprovalRecord) -> Ending {
    let mut why = "A person rejected this call, so it was not run. Do not ask for it again.".to_owned();
    if !request.comment.is_empty() {
        why.extend([" They said: ", &request.comment]);
    }
    Ending::new(CallEnd::Rejected, codes::REJECTED, why)
}

fn take_edit(call: &Valid, request: &ApprovalRecord) -> Halt {
    let edit = Edit {
        arguments: request.edited_arguments.clone(),
        by: request.decided_by.clone(),
        key: request.key.clone(),
        generation: request.generation,
        schema_hash: ids::hash(&[&request.schema]),
    };
    call.run.step(call_step(call.index, Event::Edited(edit)));
    Halt::Again
}

async fn occasion(call: &Valid, earlier: &KeyRecord) -> Result<Occasion, Halt> {
    let run = &call.run;
    if !call.is_the_agents() {
        return Ok(Occasion::Undo);
    }
    if earlier.context_hash != 0 && earlier.context_hash != keys::context_hash(&call.tool.policy, &call.head) {
        return Ok(Occasion::OtherContext);
    }
    let has_written_since = if call.head.kind() == TaskKind::Call && call.tool.policy.key.is_none() {
        let last = run.patiently(|| run.namespace.get::<LastWrite>(names::last_write(call.head.tree()))).await?;
        last.is_some_and(|last| last.identity != call.identity)
    } else {
        run.journal(|journal| keys::other_write_since(&journal.calls, call.identity, earlier.ended_at))
    };
    Ok(if has_written_since { Occasion::AfterOtherWrite } else { Occasion::Repeat })
}

async fn replay(call: &Valid, key: &str, earlier: &Stored<KeyRecord>) -> Result<Ending, Halt> {
    if !earlier.relied_on && keys::tree_of(earlier) != call.head.tree() {
        let mut change = call.run.namespace.change();
        keys::update(&mut change, key, earlier, &KeyRecord { relied_on: true, ..earlier.value.clone() });
        call.run.commit(&call.head, change, Vec::new()).await?;
    }
    let own = earlier.submitter == call.head.submitter;
    let mut ending = Ending::new(CallEnd::Deduplicated, "", if own { earlier.result.as_str() } else { "" });
    ending.remark("This was already done, so it was not run again.");
    ending.remark(if own {
        "This is the result of the earlier call."
    } else {
        "Its result belongs to another submitter."
    });
    ending.finished.key = keys::header(key, earlier.generation);
    Ok(ending)
}

async fn wait_for_claim(call: &Valid, key: &str, held: &Stored<KeyRecord>) -> Result<Wait, Halt> {
    let (run, token) = (&call.run, &held.token);
    if held.state() == KeyState::InDoubt {
        let doubt = run.patiently(|| run.namespace.get::<DoubtRecord>(names::doubt(token))).await?;
        if doubt.as_ref().is_some_and(|doubt| doubt.verdict.is_some()) {
            return Err(Halt::Again);
        }
        let needs_person = doubt.as_ref().is_some_and(|doubt| doubt.raised);
        let until = if needs_person { 0 } else { run.now() + DOUBT_LOOK_MS };
        let wait = Wait::on(ParkReason::Key, names::verdict_given(token), names::doubt(token), stamp(&doubt));
        return Ok(Wait { until, needs_person, ..wait });
    }
    let mut stamp = held.stamp;
    if !held.awaited {
        let mut change = run.namespace.change();
        stamp = keys::update(&mut change, key, held, &KeyRecord { awaited: true, ..held.value.clone() });
        run.commit(&call.head, change, Vec::new()).await?;
    }
    Ok(Wait::on(ParkReason::Key, names::claim_over(token), names::key(key), stamp))
}
