//! Cancel: it flags a subtree and withdraws its approvals. Each task then ends itself, once its calls have.

use super::{Service, until_applied};
use crate::{ApiError, Caller, ErrorKind, dispatch::Launched};
use futures::future::{BoxFuture, try_join_all};
use interlock_common::{
    change::Change,
    config::Role,
    events::{Signal, Timer},
    journal::Origin,
    names,
    record::Stored,
    rules::{
        approvals, grants,
        task::{self, TaskExt},
    },
    view,
};
use interlock_proto::{AuditEvent, EndStatus, Ended, ParkReason, Task, TaskKind, TaskRecord, task_record::Phase};

const CHILDREN_AT_ONCE: usize = 64;

impl Service {
    pub async fn cancel(&self, caller: &Caller, id: &str) -> Result<Task, ApiError> {
        caller.require(&[Role::Submit, Role::Operate])?;
        let task = self.visible_task(caller, id).await?;
        if !caller.owns(&task) {
            caller.require(&[Role::Operate])?;
        }
        if task.ended().is_some() && task.cancelled_by.is_none() {
            let message = format!("the task has ended already, as {}; there is nothing to cancel", view::status(&task));
            return Err(ErrorKind::Conflict.error("task_ended", message));
        }
        self.cancel_subtree(id, &caller.name).await?;
        self.view(id, false).await
    }

    pub(super) fn cancel_subtree<'a>(&'a self, id: &'a str, by: &'a str) -> BoxFuture<'a, Result<(), ApiError>> {
        Box::pin(async move {
            until_applied(|| self.flag(id, by)).await?;
            self.pass_cancel_on(id).await
        })
    }

    async fn flag(&self, id: &str, by: &str) -> Result<Option<()>, ApiError> {
        let Some(mut task) = self.namespace.task(id).await? else { return Ok(Some(())) };
        if task.ended().is_some() || task.cancelled_by.is_some() {
            return self.confirm(&[task]).await;
        }
        let mut change = self.namespace.change();
        (task.value.cancelled_by, task.value.lost) = (Some(by.into()), 0);
        change.audit(id, task.root(), AuditEvent::TaskCancelRequested).actor = by.into();

        let has_done_nothing =
            !task.resumed && task.epoch().is_none() && task.retry_of.is_empty() && task.kind() == TaskKind::Agent;
        if has_done_nothing {
            let error = task.must_stop(change.now);
            let broke_off = !task.is_root() && grants::could_write(&self.namespace.config, &task.grant);
            let status = EndStatus::Cancelled.into();
            let ended = Ended { status, error, broke_off, at: change.now, ..Ended::default() };
            let phase = task::end(&mut change, &task, ended);
            task::move_to(&mut change, task, phase);
            return Ok(self.apply(change).await?.then_some(()));
        }
        change.set_timer(Timer::Cancel(id), 0);
        let is_stalled = task.parked().is_some_and(|parked| parked.reason() == ParkReason::Stalled);
        Ok(self.amend(change, task, is_stalled).await?.then_some(()))
    }

    /// Stores a change to a live task's record, and has its subagent see it.
    pub(super) async fn amend(
        &self,
        mut change: Change,
        task: Stored<TaskRecord>,
        even_if_stalled: bool,
    ) -> Result<bool, ApiError> {
        match &task.phase {
            Some(Phase::Parked(parked)) if even_if_stalled || parked.reason() != ParkReason::Stalled => {
                return Ok(matches!(self.launch(change, task).await?, Launched::Applied(_)));
            }
            Some(Phase::Assigned(_)) => change.signal(Signal::Changed(&task.id)),
            Some(Phase::Parked(_) | Phase::Queued(_) | Phase::Ended(_)) | None => {}
        }
        change.replace(names::task(&task.id), task.stamp, &task.value, 0);
        Ok(self.apply(change).await?)
    }

    /// For a task that is cancelled, or whose caller has finished. It makes no more children.
    pub(crate) async fn pass_cancel_on(&self, id: &str) -> Result<(), ApiError> {
        let live = self.namespace.task(id).await?.filter(|task| task.ended().is_none());
        if let Some(task) = &live {
            until_applied(|| self.withdraw_approvals(task)).await?;
            let by = task.cancelled_by.as_ref().unwrap_or(&task.submitter);
            for ids in self.namespace.pointers(names::children(id)).await?.chunks(CHILDREN_AT_ONCE) {
                until_applied(|| async {
                    let children = self.namespace.tasks(ids).await?.into_iter();
                    let (ended, live): (Vec<_>, Vec<_>) = children.partition(|child| child.ended().is_some());
                    try_join_all(live.iter().map(|child| self.cancel_subtree(&child.id, by))).await?;
                    self.confirm(&ended).await
                })
                .await?;
            }
        }
        let mut change = self.namespace.change();
        change.clear_timer(Timer::Cancel(id));
        // It may be waiting for a call that ended before it could be flagged, and so woke nobody.
        if live.is_some_and(|task| task.kind() == TaskKind::External) {
            change.set_timer(Timer::Resume(id), 0);
        }
        Ok(self.apply(change).await.map(drop)?)
    }

    async fn withdraw_approvals(&self, task: &TaskRecord) -> Result<Option<()>, ApiError> {
        let journal = self.namespace.journal(task).await?;
        let open = journal.open_calls().map(|(_, call)| call).filter(|call| call.origin == Origin::Agent);
        let change = self.namespace.withdrawal(&task.id, &approvals::requests_of(open)).await?;
        Ok((change.commit.writes.is_empty() || self.apply(change).await?).then_some(()))
    }
}
