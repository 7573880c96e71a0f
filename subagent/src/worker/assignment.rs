//! One assignment, from recovery to the commit that gives the task up: ended, parked or handed back.

use super::Worker;
use crate::agent::Memory;
use interlock_common::{
    change::Change,
    names,
    record::Stored,
    rules::task::{self, TaskExt},
    run::{Halt, Head, Run, Wait, earliest},
    view,
};
use interlock_proto::{Parked, Task, TaskKind, task_record::Phase};
use prost::Message;
use std::sync::Arc;

/// A larger view is left for the orchestrator to read.
const VIEW_BYTES_MAX: usize = 1 << 20;

impl Worker {
    /// The task as the API shows it, if it has ended and a caller may be waiting.
    pub(super) async fn perform(&self, run: &Arc<Run>) -> Option<Task> {
        Box::pin(run.recover()).await.ok()?;
        let mut memory = Memory::default();
        loop {
            match self.advance(run, &mut memory).await {
                Ok(view) => return view,
                Err(Halt::Leave) if run.is_lost() => return None,
                Err(Halt::Again | Halt::OverCap(_) | Halt::Wait(_) | Halt::Leave) => {}
            }
        }
    }

    async fn advance(&self, run: &Arc<Run>, memory: &mut Memory) -> Result<Option<Task>, Halt> {
        let head = run.head();
        let advanced = self.agents.advance(run, memory).await;
        let mut change = run.namespace.change();
        let phase = match advanced {
            Ok(conclusion) => {
                // A failover can take back a child's end after it was read.
                conclusion
                    .children
                    .iter()
                    .for_each(|child| change.guard(names::task(&child.task.id), child.task.stamp));
                let phase = task::end(&mut change, &head, conclusion.ended);
                let is_awaited = head.is_root() || head.kind() == TaskKind::Call;
                let ended = Box::pin(move_to(run, &head, change, phase, &self.orchestrator_id())).await?;
                let view =
                    is_awaited.then(|| run.journal(|journal| view::task(&ended, journal, &conclusion.children, false)));
                return Ok(view.filter(|view| view.encoded_len() <= VIEW_BYTES_MAX));
            }
            Err(Halt::Wait(wait)) => park(&mut change, &head, *wait),
            Err(Halt::Leave) => task::queued(change.now),
            Err(halt @ (Halt::Again | Halt::OverCap(_))) => return Err(halt),
        };
        Box::pin(move_to(run, &head, change, phase, "")).await.map(|_| None)
    }
}

fn park(change: &mut Change, head: &Head, wait: Wait) -> Phase {
    let Wait { reason, awaited, until, needs_person } = wait;
    let mut parked = Parked { reason: reason.into(), subjects: Vec::new(), until, since: change.now, needs_person };
    for awaited in awaited {
        change.guard(awaited.record, awaited.stamp);
        parked.subjects.push(awaited.subject);
    }
    // Children keep the deadline themselves, and may have moved it.
    let deadline_at = head.budget.map_or(0, |budget| budget.deadline_at);
    if deadline_at > change.now && !task::stops_the_clock(&parked) && reason != interlock_proto::ParkReason::Children {
        parked.until = earliest(until, deadline_at);
    }
    Phase::Parked(parked)
}

async fn move_to(run: &Run, head: &Head, mut change: Change, phase: Phase, told: &str) -> Result<Head, Halt> {
    let mut value = head.value.clone();
    let stamp = task::put_in_phase(&mut change, &mut value, phase, told);
    run.rewrite(head, change, Stored { stamp, value }).await
}
