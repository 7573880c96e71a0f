//! What an operator can do about work that stopped halfway: retry it, undo it, or accept it.

use super::{Service, submit::budget, until_applied};
use crate::{ApiError, Caller, ErrorKind, dispatch::Launched};
use interlock_common::{
    change::Change,
    config::Role,
    ids,
    record::Stored,
    rules::task::{self, TaskExt},
    view,
};
use interlock_proto::{AuditEvent, EndStatus, Ended, ParkReason, Task, TaskKind, TaskRecord, task_record::Phase};

const RETRIED: &str = "retried";
const ACCEPTED: &str = "accepted";

impl Service {
    /// Continues the work as a new task in the same thread, which is the answer. A stalled task just runs again.
    pub async fn retry(&self, caller: &Caller, id: &str) -> Result<Task, ApiError> {
        let next = until_applied(|| async {
            let (mut task, mut change) = self.operate_on(caller, id, AuditEvent::TaskRetried).await?;
            if task.parked().is_some_and(|parked| parked.reason() == ParkReason::Stalled) {
                task.value.lost = 0;
                return Ok(matches!(self.launch(change, task).await?, Launched::Applied(_)).then(|| id.to_owned()));
            }
            let next_id = ids::derive(&["retry", id, &task.created_at.to_string()]);
            if task.ended().is_some_and(|ended| ended.settled == RETRIED) {
                return Ok(self.confirm(&[task]).await?.map(|()| next_id));
            }
            let ended = unsettled(&task, &[EndStatus::Partial, EndStatus::Failed], "retried")?;
            if task.kind() != TaskKind::Agent {
                return Err(ErrorKind::Conflict
                    .error("wrong_state", "its agent runs elsewhere; run that again, or undo or accept this"));
            }
            let created_at = change.now.max(ended.at);
            let mut next = TaskRecord {
                id: next_id,
                agent: task.agent.clone(),
                submitter: task.submitter.clone(),
                input: task.input.clone(),
                context: task.context.clone(),
                tree_id: task.tree().into(),
                thread: task.thread.clone(),
                grant: task.grant.clone(),
                retry_of: id.into(),
                trace: interlock_common::telemetry::context::below(task.trace.as_ref()),
                budget: budget(self.agent(&task.agent)?, created_at),
                created_at,
                ..TaskRecord::default()
            };
            self.join_thread(&mut change, &mut next).await?;
            change.audit(&next.id, &next.id, AuditEvent::TaskSubmitted).actor = caller.name.to_string();
            settle(&mut change, task, ended, RETRIED);
            Ok(self.launch_new(change, next).await?.map(|next| next.id))
        });
        self.view(&next.await?, false).await
    }

    pub async fn undo(&self, caller: &Caller, id: &str) -> Result<Task, ApiError> {
        until_applied(|| async {
            let (mut task, change) = self.operate_on(caller, id, AuditEvent::TaskUndoOrdered).await?;
            unsettled(&task, &[EndStatus::Partial], "undone")?;
            (task.value.undo_orders, task.value.lost) = (task.undo_orders + 1, 0);
            Ok(matches!(self.launch(change, task).await?, Launched::Applied(_)).then_some(()))
        })
        .await?;
        self.view(id, false).await
    }

    /// Leaves its effects as they are, and takes it off the operators' list.
    pub async fn accept(&self, caller: &Caller, id: &str) -> Result<Task, ApiError> {
        until_applied(|| async {
            let (task, mut change) = self.operate_on(caller, id, AuditEvent::TaskAccepted).await?;
            let ended = unsettled(&task, &[EndStatus::Partial], ACCEPTED)?;
            settle(&mut change, task, ended, ACCEPTED);
            Ok(self.apply(change).await?.then_some(()))
        })
        .await?;
        self.view(id, false).await
    }

    async fn operate_on(
        &self,
        caller: &Caller,
        id: &str,
        event: AuditEvent,
    ) -> Result<(Stored<TaskRecord>, Change), ApiError> {
        caller.require(&[Role::Operate])?;
        let (task, mut change) = (self.visible_task(caller, id).await?, self.namespace.change());
        change.audit(id, task.root(), event).actor = caller.name.to_string();
        Ok((task, change))
    }
}

fn settle(change: &mut Change, task: Stored<TaskRecord>, ended: Ended, how: &str) {
    let settled = Ended { settled: how.into(), settled_at: change.now, ..ended };
    task::move_to(change, task, Phase::Ended(settled));
}

/// The end of a root task that has one of these statuses and has not been dealt with.
fn unsettled(task: &TaskRecord, statuses: &[EndStatus], done: &str) -> Result<Ended, ApiError> {
    let why = match task.ended().filter(|ended| statuses.contains(&ended.status())) {
        _ if !task.is_root() => format!("only a root task can be {done}; use {}", task.root()),
        Some(ended) if ended.settled.is_empty() => return Ok(ended.clone()),
        Some(ended) => format!("the task has been {} already", ended.settled),
        None => {
            let wanted: Vec<_> = statuses.iter().map(|status| view::end_status(*status)).collect();
            format!("the task is {}, and only one that is {} can be {done}", view::status(task), wanted.join(" or "))
        }
    };
    Err(ErrorKind::Conflict.error("wrong_state", why))
}
