//! Nothing lost, nothing endless, and everything on record.

use super::{Case, Promise, arguments_of, is_write, runs_once, sent};
use crate::world::World;
use interlock_common::{
    events::Timer,
    names,
    namespace::{EVER, due},
    record::decode,
    rules::task::TaskExt,
    store::{Commit, Read, Write},
};
use interlock_proto::{
    ApprovalRecord, ApprovalState, AuditEvent, AuditItem, AuditRecord, DoubtRecord, KeyRecord, KeyState, TaskRecord,
    Witness,
};
use prost::Message;

/// Queues that are empty when no task is live, by how their names begin.
const TRANSIENT: [&str; 8] =
    ["waiters:", "held:", "ready:", "needs:", "approvals", "doubts", names::WAITING_TASKS, names::ATTENTION];

impl Case<'_> {
    pub(super) fn nothing_lost(&self) {
        let acknowledged = self.world.state.lock().acknowledged.clone();
        for id in acknowledged {
            self.require(Promise::NothingLost, self.tasks().any(|task| task.id == id), || format!("task {id} is gone"));
        }
        let leftovers = leftovers(self.world);
        self.require(Promise::NothingLost, leftovers.is_empty(), || format!("the store still holds {leftovers:?}"));
        self.require(Promise::NothingLost, self.world.actors.is_empty(), || "a client still has no answer".into());
    }

    pub(super) fn everything_on_record(&self) {
        let require = |holds, what: &dyn Fn() -> String| self.require(Promise::EverythingOnRecord, holds, what);
        let count = |event: &str, concerns: &dyn Fn(&AuditItem) -> bool| {
            self.audit.iter().filter(|item| item.event.starts_with(event) && concerns(item)).count()
        };
        for arrival in self.arrivals.iter().filter(|arrival| is_write(&arrival.tool)) {
            let senders: Vec<_> = self.calls().filter(|call| sent(call, arrival)).collect();
            let is_shown = matches!(senders[..], [call] if call.tool == arrival.tool
                && (!runs_once(&call.tool) || arguments_of(call) == arrival.arguments));
            require(is_shown, &|| format!("{arrival:?} is shown as {senders:?}"));
            let sends = self.arrivals.iter().filter(|other| other.key == arrival.key).count();
            let attempts = count("call_attempted", &|item| item.key.as_ref() == Some(&arrival.key));
            require(attempts >= sends, &|| {
                format!("key {} was sent {sends} times, and {attempts} are on record", arrival.key)
            });
        }
        for decision in self.decisions.iter().filter(|decision| decision.acknowledged_at.is_some()) {
            let event = match &decision.approved {
                None => "approval_rejected",
                Some(approved) if *approved == decision.asked => "approval_granted",
                Some(_) => "approval_edited",
            };
            let entries =
                count(event, &|item| item.subject.as_ref() == Some(&decision.id) && item.actor == *decision.by);
            require(entries == 1, &|| format!("{decision:?} is on record {entries} times"));
        }
        for ruling in self.rulings.iter().filter(|ruling| ruling.is_acknowledged) {
            let entries = count("doubt_resolved", &|item| item.subject.as_ref() == Some(&ruling.id));
            require(entries == 1, &|| format!("{ruling:?} is on record {entries} times"));
        }
        for task in self.tasks().filter(|task| task.has_ended()) {
            let of_task = |item: &AuditItem| item.task_id == task.id;
            let begun = count("task_submitted", &of_task) + count("task_delegated", &of_task);
            let is_recorded = begun == 1 && count(&format!("task_{}", task.status), &of_task) > 0;
            require(is_recorded, &|| format!("the beginning or the end of {:.4} is not on record once", task.id));
        }
        for call in self.calls().filter(|call| call.ended_at > 0 && call.origin == "model") {
            let ends =
                count("call_", &|item| item.call_id.as_ref() == Some(&call.id) && item.event != "call_attempted");
            require(ends == 1, &|| format!("the end of call {} is on record {ends} times", call.id));
        }
    }
}

/// A decision's audit entry is in the commit that makes it.
pub fn commit(world: &World, commit: &Commit) {
    let claims =
        puts::<KeyRecord>(commit, &names::key("")).filter(|key| key.state() == KeyState::Claimed && !key.awaited);
    let decisions = puts::<ApprovalRecord>(commit, &names::approval("")).filter_map(|request| match request.state() {
        ApprovalState::Pending => None,
        ApprovalState::Approved => request.used_by.is_empty().then_some(AuditEvent::ApprovalGranted),
        ApprovalState::Edited => Some(AuditEvent::ApprovalEdited),
        ApprovalState::Rejected => Some(AuditEvent::ApprovalRejected),
        ApprovalState::Expired => Some(AuditEvent::ApprovalExpired),
        ApprovalState::Withdrawn => Some(AuditEvent::ApprovalWithdrawn),
    });
    let verdicts = puts::<DoubtRecord>(commit, &names::doubt("")).filter_map(|doubt| doubt.verdict);
    let verdicts = verdicts.filter(|verdict| verdict.witness() != Witness::Holder).map(|_| AuditEvent::DoubtResolved);
    for event in claims.map(|_| AuditEvent::CallAttempted).chain(decisions).chain(verdicts) {
        let is_recorded = commit.writes.iter().any(|write| {
            matches!(write, Write::Trail { entry, .. }
                if decode::<AuditRecord>(entry).unwrap().entries.iter().any(|entry| entry.event() == event))
        });
        if !is_recorded {
            world.breach(Promise::EverythingOnRecord, format!("a commit lacks its {event:?}"));
        }
    }
}

/// The records that a commit puts whose names begin so.
pub fn puts<'a, T: Message + Default>(commit: &'a Commit, prefix: &str) -> impl Iterator<Item = T> + use<'a, T> {
    let prefix = prefix.to_owned();
    commit.writes.iter().filter_map(move |write| match write {
        Write::Put { record, value, .. } if record.starts_with(&prefix) => Some(decode(value).unwrap()),
        _ => None,
    })
}

/// What the store holds of work that is not over.
pub fn leftovers(world: &World) -> Vec<String> {
    let members =
        |queue: &str| world.peek(due(queue, EVER, EVER)).queue().unwrap().into_iter().map(|queued| queued.member);
    let record = |name: &str| world.peek(Read::Record(name.into()));
    let mut left = Vec::new();
    for name in world.memory.snapshot().names(world.now()) {
        if TRANSIENT.iter().any(|prefix| name.starts_with(prefix)) {
            left.extend(members(name).map(|member| format!("{member} in {name}")));
        } else if name.starts_with(&names::task("")) {
            let task = record(name).record::<TaskRecord>().unwrap().unwrap();
            left.extend(task.ended().is_none().then(|| format!("{name}: {:?}", task.phase)));
        } else if name.starts_with(&names::key("")) {
            let state = record(name).record::<KeyRecord>().unwrap().unwrap().state();
            let is_held = matches!(state, KeyState::Claimed | KeyState::InDoubt | KeyState::Undoing);
            left.extend(is_held.then(|| format!("{name}: {state:?}")));
        }
    }
    left.extend(members(names::TIMERS).filter(|timer| Timer::parse(timer).is_some()));
    let (leases, subagents) = (members(names::LEASES).count(), world.state.lock().cluster.subagents.len());
    left.extend((leases != subagents).then(|| format!("{leases} leases of {subagents} subagents")));
    left
}
