//! Why a step of a task did not reach its end, and what a parked task waits for.

use crate::{record::Stored, store::Stamp};
use interlock_proto::{ParkReason, TaskRecord};

#[derive(Debug)]
pub enum Halt {
    /// What the decision rested on has changed: decide again.
    Again,
    /// The commit's addition with this index would pass its cap.
    OverCap(usize),
    Wait(Box<Wait>),
    /// The assignment is lost, or the subagent is draining.
    Leave,
}

#[derive(Debug, Default)]
pub struct Wait {
    pub reason: ParkReason,
    pub awaited: Vec<Awaited>,
    /// Zero: no time ends it.
    pub until: u64,
    pub needs_person: bool,
}

/// A subject, and the record that showed it has not happened. Parking is guarded on that, so no wake-up is missed.
#[derive(Debug)]
pub struct Awaited {
    pub subject: String,
    pub record: String,
    pub stamp: Stamp,
}

impl Wait {
    pub fn until(until: u64) -> Self {
        Self { until, ..Self::default() }
    }

    pub fn on(reason: ParkReason, subject: String, record: String, stamp: Stamp) -> Self {
        Self { reason, awaited: vec![Awaited { subject, record, stamp }], ..Self::default() }
    }

    pub fn on_task(reason: ParkReason, task: &Stored<TaskRecord>) -> Self {
        Self::on(reason, crate::names::task_ended(task), crate::names::task(&task.id), task.stamp)
    }

    /// The one wait that stands for those of calls which run side by side.
    pub fn any(mut waits: Vec<Self>) -> Option<Self> {
        // Nothing goes on until all children have ended, so it is enough to wait for the last.
        let last_child = waits.iter().rposition(|wait| wait.reason == ParkReason::Children);
        let last_child = last_child.map(|index| waits.remove(index));
        let others = waits.into_iter().filter(|wait| wait.reason != ParkReason::Children);
        last_child.into_iter().chain(others).reduce(|mut all, wait| {
            if wait.needs_person {
                (all.reason, all.needs_person) = (wait.reason, true);
            }
            all.until = earliest(all.until, wait.until);
            all.awaited.extend(wait.awaited);
            all
        })
    }
}

/// Of two times, where zero is never.
pub fn earliest(a: u64, b: u64) -> u64 {
    if a == 0 || b == 0 { a.max(b) } else { a.min(b) }
}

impl From<Wait> for Halt {
    fn from(wait: Wait) -> Self {
        Self::Wait(Box::new(wait))
    }
}
