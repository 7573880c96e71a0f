//! Does what the store's timers say is due.

use super::{AFTER_FAILURE, POLL};
use crate::{ApiError, ErrorKind, service::Service};
use futures::future::{join_all, try_join_all};
use interlock_common::{
    events::Timer,
    names,
    namespace::EVER,
    record::stamp,
    rules::{approvals, task::TaskExt},
    store::{ABSENT, StoreError},
};
use interlock_proto::{ApprovalRecord, ApprovalState, ParkReason, TaskKind};
use std::{convert::Infallible, time::Duration};

const PAGE: u64 = 256;
const PUT_OFF_MS: u64 = 60_000;

impl Service {
    pub(super) async fn keep_timers(&self) -> Infallible {
        loop {
            match self.fire_due().await {
                Ok(Duration::ZERO) => {}
                Ok(pause) => _ = tokio::time::timeout(pause, self.timer_set.notified()).await,
                Err(error) => {
                    tracing::debug!(%error, "a timer is still due");
                    tokio::time::sleep(AFTER_FAILURE).await;
                }
            }
        }
    }

    /// Gives the time until the next is due.
    async fn fire_due(&self) -> Result<Duration, ApiError> {
        let horizon = self.namespace.now() + interlock_common::clock::millis(POLL);
        let timers = self.namespace.due(names::TIMERS, horizon, PAGE).await?;
        let now = self.namespace.now();
        let due = timers.iter().take_while(|timer| timer.due <= now).map(|timer| self.fire_or_put_off(&timer.member));
        join_all(due).await.into_iter().collect::<Result<(), _>>()?;
        Ok(timers.first().map_or(POLL, |next| self.namespace.store.clock().until(next.due)))
    }

    /// One that can never fire must not keep the others from it.
    async fn fire_or_put_off(&self, timer: &str) -> Result<(), ApiError> {
        match self.fire(timer).await {
            Err(error) if error.kind == ErrorKind::Internal => {
                tracing::error!(%error, timer, "a timer is put off");
                let mut change = self.namespace.change();
                change.enqueue(names::TIMERS, timer, change.now + PUT_OFF_MS);
                Ok(self.apply(change).await.map(drop)?)
            }
            fired => fired,
        }
    }

    async fn fire(&self, timer: &str) -> Result<(), ApiError> {
        match Timer::parse(timer) {
            Some(Timer::Wake(subject)) => Ok(self.wake(subject).await?),
            Some(Timer::Resume(task)) => self.resume(task).await,
            Some(Timer::Approval(id)) => Ok(self.age_approval(id).await?),
            Some(Timer::Cancel(task)) => self.pass_cancel_on(task).await,
            None => Err(StoreError::Unreadable(format!("a timer of an unknown kind: {timer}")).into()),
        }
    }

    /// Wakes all that are parked on a subject which has happened. No task parks on it afterwards.
    pub(crate) async fn wake(&self, subject: &str) -> Result<(), StoreError> {
        loop {
            let waiters = self.namespace.due(names::waiters(subject), EVER, PAGE).await?;
            if waiters.is_empty() {
                let mut change = self.namespace.change();
                change.guard_empty(names::waiters(subject));
                change.clear_timer(Timer::Wake(subject));
                return self.apply(change).await.map(drop);
            }
            try_join_all(waiters.iter().map(|waiter| self.wake_one(subject, &waiter.member))).await?;
        }
    }

    async fn wake_one(&self, subject: &str, id: &str) -> Result<(), StoreError> {
        let mut change = self.namespace.change();
        match self.namespace.task(id).await? {
            Some(task)
                if task.parked().is_some_and(|parked| parked.subjects.iter().any(|awaited| awaited == subject)) =>
            {
                self.launch(change, task).await.map(drop)
            }
            Some(_) => Ok(()),
            None => {
                change.guard(names::task(id), ABSENT);
                change.dequeue(names::waiters(subject), id);
                self.apply(change).await.map(drop)
            }
        }
    }

    async fn resume(&self, id: &str) -> Result<(), ApiError> {
        let (seen, mut change) = (self.namespace.task(id).await?, self.namespace.change());
        change.clear_timer(Timer::Resume(id));
        let reason = seen.as_ref().and_then(|task| task.parked()).map(|parked| parked.reason());
        match (reason, seen) {
            (Some(ParkReason::Caller), Some(task)) if task.kind() == TaskKind::External => {
                self.end_if_abandoned(task).await?
            }
            (Some(reason), Some(task)) if reason != ParkReason::Stalled => _ = self.launch(change, task).await?,
            (_, seen) => {
                change.guard(names::task(id), stamp(&seen));
                self.apply(change).await?;
            }
        }
        Ok(())
    }

    async fn age_approval(&self, id: &str) -> Result<(), StoreError> {
        let (request, round) = approvals::parse_id(id).unwrap_or_default();
        let seen = self.namespace.get::<ApprovalRecord>(names::approval(request)).await?;
        let mut change = self.namespace.change();
        match &seen {
            Some(pending) if pending.round == round && pending.state() == ApprovalState::Pending => {
                approvals::pass_time(&mut change, request, pending);
            }
            Some(_) | None => {
                change.guard(names::approval(request), stamp(&seen));
                change.clear_timer(Timer::Approval(id));
            }
        }
        self.apply(change).await.map(drop)
    }
}
