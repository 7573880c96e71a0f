//! A task's state machine.
//!
//! ```text
//! queued -> assigned -> ended
//!    ^        |  ^
//!    |        v  |
//!    +------ parked
//! ```
//!
//! Each phase has its own entries in the store's queues. Every move goes through [`move_to`], which keeps them true.

use crate::{
    change::Change,
    codes,
    events::{Signal, Timer},
    ids,
    journal::{Call, Journal},
    names,
    record::Stored,
    store::{ABSENT, Stamp},
    telemetry,
};
use interlock_proto::{
    AuditEvent, EndStatus, Ended, ParkReason, Parked, Problem, Queued, TaskRecord, task_record::Phase,
};

/// This many assignments lost without progress, and the task goes to an operator.
const LOST_MAX: u32 = 5;

pub trait TaskExt {
    fn root(&self) -> &str;
    fn tree(&self) -> &str;
    /// The tree that it expires with. The roots of a windowed tree go one by one, and what they share expires by itself.
    fn kept_with(&self) -> &str;
    fn is_root(&self) -> bool;
    fn ended(&self) -> Option<&Ended>;
    fn parked(&self) -> Option<&Parked>;
    fn epoch(&self) -> Option<u64>;
    /// Why it must start nothing more.
    fn must_stop(&self, now: u64) -> Option<Problem>;
    fn empty_journal(&self) -> Journal;
}

impl TaskExt for TaskRecord {
    fn root(&self) -> &str {
        if self.is_root() { &self.id } else { &self.root_id }
    }

    fn tree(&self) -> &str {
        if self.tree_id.is_empty() { self.root() } else { &self.tree_id }
    }

    fn kept_with(&self) -> &str {
        if self.window_ms > 0 { self.root() } else { self.tree() }
    }

    fn is_root(&self) -> bool {
        self.root_id.is_empty()
    }

    fn ended(&self) -> Option<&Ended> {
        if let Some(Phase::Ended(ended)) = &self.phase { Some(ended) } else { None }
    }

    fn parked(&self) -> Option<&Parked> {
        if let Some(Phase::Parked(parked)) = &self.phase { Some(parked) } else { None }
    }

    fn epoch(&self) -> Option<u64> {
        if let Some(Phase::Assigned(assigned)) = &self.phase { Some(assigned.epoch) } else { None }
    }

    fn must_stop(&self, now: u64) -> Option<Problem> {
        if let Some(by) = &self.cancelled_by {
            return Some(Problem::new(codes::CANCELLED, format!("cancelled by {by}")));
        }
        let late = self.budget.is_some_and(|budget| (1..=now).contains(&budget.deadline_at));
        late.then(|| {
            Problem::new(codes::DEADLINE, "the tree passed its deadline; raise budget.deadline if it needs longer")
        })
    }

    fn empty_journal(&self) -> Journal {
        let preset = self.call.iter().map(|call| Call {
            tool: call.tool.clone(),
            arguments: call.arguments.clone(),
            ..Call::default()
        });
        Journal::starting_at(self.created_at, preset.collect())
    }
}

/// The id of the child that the parent's call with this index makes, however often it is asked for.
pub fn child_id(parent: &TaskRecord, call: u32) -> String {
    ids::derive(&["child", &parent.id, &format!("{}.{call}", parent.created_at)])
}

/// A child with all that it inherits.
pub fn child_of(parent: &TaskRecord, id: String, created_at: u64) -> TaskRecord {
    TaskRecord {
        id,
        created_at,
        agent: parent.agent.clone(),
        submitter: parent.submitter.clone(),
        context: parent.context.clone(),
        root_id: parent.root().into(),
        parent_id: parent.id.clone(),
        tree_id: parent.tree_id.clone(),
        depth: parent.depth + 1,
        grant: parent.grant.clone(),
        budget: parent.budget,
        trace: telemetry::context::below(parent.trace.as_ref()),
        ..TaskRecord::default()
    }
}

pub fn queued(now: u64) -> Phase {
    Phase::Queued(Queued { since: now })
}

/// Stores a new task in its first phase.
pub fn create(change: &mut Change, task: TaskRecord, phase: Phase) -> Stored<TaskRecord> {
    if task.is_root() {
        change.enqueue(names::TASKS, &task.id, task.created_at);
        change.enqueue(names::tasks_of(&task.submitter), &task.id, task.created_at);
    } else {
        change.append(names::children(&task.parent_id), &interlock_proto::Pointer { to: task.id.clone() });
    }
    move_to(change, Stored { stamp: ABSENT, value: task }, phase)
}

/// Moves a task to a phase, if its record is still as it was read.
pub fn move_to(change: &mut Change, task: Stored<TaskRecord>, phase: Phase) -> Stored<TaskRecord> {
    change.guard(names::task(&task.id), task.stamp);
    let mut task = task.value;
    let stamp = put_in_phase(change, &mut task, phase, "");
    Stored { stamp, value: task }
}

/// [`move_to`] for the task's holder, whose commits carry the guard already. It tells the orchestrator `told` itself.
pub fn put_in_phase(change: &mut Change, task: &mut TaskRecord, phase: Phase, told: &str) -> Stamp {
    telemetry::observe_move(change, task, &phase);
    if let Some(old) = task.phase.take() {
        leave(change, task, old);
    }
    enter(change, task, &phase, told);
    task.phase = Some(phase);
    change.put(names::task(&task.id), task, 0)
}

fn leave(change: &mut Change, task: &mut TaskRecord, old: Phase) {
    let id = task.id.as_str();
    match old {
        Phase::Queued(_) => change.dequeue(names::lane(&task.agent, &task.submitter), id),
        Phase::Assigned(assigned) => {
            change.dequeue(names::held_by(&assigned.worker_id), id);
            task.resumed = true;
        }
        Phase::Parked(parked) => {
            queues_while_parked(task, &parked).into_iter().for_each(|queue| change.dequeue(queue, id));
            if parked.until > 0 {
                change.clear_timer(Timer::Resume(id));
            }
            if let Some(budget) = &mut task.budget
                && budget.deadline_at > 0
                && stops_the_clock(&parked)
            {
                budget.deadline_at += change.now.saturating_sub(parked.since);
            }
            change.signal(Signal::Progress(task.root()));
        }
        Phase::Ended(ended) => queues_once_ended(task, &ended).into_iter().for_each(|queue| change.dequeue(queue, id)),
    }
}

fn enter(change: &mut Change, task: &TaskRecord, phase: &Phase, told: &str) {
    let (id, root) = (task.id.as_str(), task.root());
    match phase {
        Phase::Queued(_) => {
            let lane = names::lane(&task.agent, &task.submitter);
            change.enqueue(names::LANES, &lane, 0);
            // By age, so that work under way is finished before new work is begun.
            change.enqueue(lane, id, task.created_at);
            change.signal(Signal::Ready(&task.agent));
        }
        Phase::Assigned(assigned) => change.enqueue(names::held_by(&assigned.worker_id), id, assigned.since),
        Phase::Parked(parked) => {
            queues_while_parked(task, parked).into_iter().for_each(|queue| change.enqueue(queue, id, parked.since));
            if parked.until > 0 {
                change.set_timer(Timer::Resume(id), parked.until);
            }
            change.signal(Signal::Rested { task: id, root, told: "" });
        }
        Phase::Ended(ended) => {
            for queue in queues_once_ended(task, ended) {
                let due = if queue == names::SETTLED_TASKS { change.now } else { ended.at };
                change.enqueue(queue, id, due);
            }
            if may_be_awaited(task) {
                change.wake(&names::task_ended(task));
            }
            change.signal(Signal::Rested { task: id, root, told });
        }
    }
}

/// Whether another task may be parked on its end. An external task waits only for calls that its own end has cancelled.
fn may_be_awaited(task: &TaskRecord) -> bool {
    if task.is_root() {
        !task.thread.is_empty() || task.position > 0 || task.undo_orders > 0
    } else {
        task.call.is_none() || task.cancelled_by.is_some()
    }
}

/// Whether the wait is left out of the tree's deadline.
pub fn stops_the_clock(parked: &Parked) -> bool {
    parked.needs_person || parked.reason() == ParkReason::Thread
}

fn queues_while_parked(task: &TaskRecord, parked: &Parked) -> Vec<String> {
    let mut queues: Vec<_> = parked.subjects.iter().map(|subject| names::waiters(subject)).collect();
    if task.is_root() {
        queues.push(names::WAITING_TASKS.into());
    } else if parked.needs_person {
        queues.push(names::needs_person(task.root()));
    }
    if parked.reason() == ParkReason::Stalled {
        queues.push(names::ATTENTION.into());
    }
    queues
}

pub(super) fn queues_once_ended(task: &TaskRecord, ended: &Ended) -> Vec<String> {
    if !task.is_root() {
        return Vec::new();
    }
    let mut queues = vec![names::ended_tasks(ended.status())];
    if ended.status() == EndStatus::Partial {
        queues.push(if ended.settled.is_empty() { names::ATTENTION } else { names::SETTLED_TASKS }.into());
    }
    queues
}

/// Records how a task ends, and gives the phase to move it to.
pub fn end(change: &mut Change, task: &TaskRecord, ended: Ended) -> Phase {
    let event = match ended.status() {
        EndStatus::Completed => AuditEvent::TaskCompleted,
        EndStatus::Failed => AuditEvent::TaskFailed,
        EndStatus::Cancelled => AuditEvent::TaskCancelled,
        EndStatus::Partial => AuditEvent::TaskPartial,
        EndStatus::RolledBack => AuditEvent::TaskRolledBack,
    };
    change.audit(&task.id, task.root(), event).reason =
        ended.error.as_ref().map(|e| e.code.clone()).unwrap_or_default();
    Phase::Ended(ended)
}

/// Counts an assignment whose holder is gone. Gives the phase in which the task waits for an operator, if that
/// was one too many; otherwise it is to run again.
pub fn lose(change: &mut Change, task: &mut TaskRecord, journal_length: u64) -> Option<Phase> {
    task.lost = if journal_length == task.lost_at_length { task.lost + 1 } else { 1 };
    task.lost_at_length = journal_length;
    let stalled = task.lost >= LOST_MAX;
    let event = if stalled { AuditEvent::TaskStalled } else { AuditEvent::TaskReassigned };
    change.audit(&task.id, task.root(), event).reason = "its subagent was lost".into();
    let reason = ParkReason::Stalled.into();
    stalled.then(|| Phase::Parked(Parked { reason, since: change.now, needs_person: true, ..Parked::default() }))
}
