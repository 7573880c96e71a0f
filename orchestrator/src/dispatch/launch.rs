//! The commit that makes a task runnable: assigned if there is a slot, and queued if not.

use super::links::Slot;
use crate::service::{Service, in_time};
use interlock_common::{
    change::Change,
    names,
    record::Stored,
    rules::task,
    store::{ABSENT, Guard, Outcome, StoreError},
};
use interlock_proto::{Assigned, Assignment, TaskRecord, task_record::Phase};

pub enum Launched {
    Applied(Box<TaskRecord>),
    Conflict,
    OverCap,
    QueueFull,
}

impl Service {
    /// Commits the change with the task's move. A task whose stamp is [`ABSENT`] is created.
    pub(crate) async fn launch(&self, change: Change, task: Stored<TaskRecord>) -> Result<Launched, StoreError> {
        let slot = self.links.reserve_unless_backlog(&task.agent);
        self.launch_in(slot, change, task).await
    }

    pub(super) async fn launch_in(
        &self,
        slot: Option<Slot>,
        mut change: Change,
        task: Stored<TaskRecord>,
    ) -> Result<Launched, StoreError> {
        let is_new = task.stamp == ABSENT;
        let phase = slot.as_ref().map_or(task::queued(change.now), |slot| {
            Phase::Assigned(Assigned { worker_id: slot.worker_id.clone(), epoch: slot.epoch, since: change.now })
        });
        let task =
            if is_new { task::create(&mut change, task.value, phase) } else { task::move_to(&mut change, task, phase) };
        let last_guard = change.commit.guards.len();
        match &slot {
            Some(slot) => change.guard(names::worker(&slot.worker_id), slot.registration),
            // Work that has been admitted is never turned away.
            None if is_new && (task.root_id.is_empty() || task.call.is_some()) => {
                let (queue, length) =
                    (names::lane(&task.agent, &task.submitter), self.namespace.config.limits.queued_tasks);
                change.commit.guards.push(Guard::Shorter { queue, length });
            }
            None => {}
        }
        let (namespace, links) = (self.namespace.clone(), self.links.clone());
        // On a task of its own, so that an assignment is delivered even if the caller has gone.
        let launch = tokio::spawn(async move {
            Ok(match (namespace.commit(change).await?, slot) {
                (Outcome::Applied, Some(slot)) => {
                    slot.deliver(Assignment { task: Some(task.value.clone()), stamp: task.stamp });
                    Launched::Applied(Box::new(task.value))
                }
                (Outcome::Applied, None) => {
                    links.note_backlog(&task.agent);
                    Launched::Applied(Box::new(task.value))
                }
                (Outcome::Conflict(index), Some(slot)) if index == last_guard => {
                    links.remove(slot.registration);
                    Launched::Conflict
                }
                (Outcome::Conflict(index), None) if index == last_guard => Launched::QueueFull,
                (Outcome::Conflict(_), _) => Launched::Conflict,
                (Outcome::OverCap(_), _) => Launched::OverCap,
            })
        });
        in_time(async { launch.await.map_err(|error| StoreError::Unconfirmed(error.to_string()))? }).await
    }
}
