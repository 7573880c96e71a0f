//! Every operation of the API, written once. Each checks the caller's role itself.

mod approvals;
mod audit;
mod cancel;
mod delegation;
mod doubts;
mod external;
mod external_attendance;
mod external_calls;
mod external_gateway;
mod gauges;
mod halfway;
mod inbox;
mod pages;
mod subagents;
mod submit;
mod task_lists;
mod tasks;

pub use external_gateway::GatewayCall;

use crate::{
    auth::{Caller, Tokens},
    dispatch::Links,
    error::{ApiError, StartError},
    watchers::Watchers,
};
use interlock_common::{
    change::Change, clock::backoff, config::Role, ids, names, namespace::Namespace, record::Stored, store::StoreError,
};
use interlock_proto::TaskRecord;
use std::{sync::Arc, time::Duration};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

/// A caller gets a retryable error rather than waiting longer for the store.
const STORE_PATIENCE: Duration = Duration::from_secs(10);
const CONFLICTS_MAX: u32 = 100;

pub struct Service {
    pub namespace: Namespace,
    pub(crate) id: String,
    pub(crate) tokens: Tokens,
    pub(crate) links: Links,
    pub(crate) watchers: Watchers,
    /// Something happened in some tree, so open consoles look again.
    pub(crate) activity: watch::Sender<()>,
    /// A timer may be due sooner than the keeper thinks.
    pub(crate) timer_set: Notify,
    pub(crate) outbox_filled: Notify,
    pub(crate) shutdown: CancellationToken,
}

impl Service {
    /// Nothing is dispatched from a queue, and no timer fires, unless [`Self::keep`] runs.
    pub fn new(namespace: Namespace, shutdown: CancellationToken) -> Result<Arc<Self>, StartError> {
        let (id, tokens) = (ids::random(), Tokens::new(&namespace.config)?);
        let (links, watchers) = (Links::default(), Watchers::default());
        Ok(Arc::new(Self {
            namespace,
            id,
            tokens,
            links,
            watchers,
            activity: watch::Sender::default(),
            timer_set: Notify::new(),
            outbox_filled: Notify::new(),
            shutdown,
        }))
    }

    /// Whether the store answers, and it is not shutting down.
    pub async fn is_ready(&self) -> bool {
        !self.shutdown.is_cancelled() && self.namespace.is_reachable().await
    }

    pub(crate) async fn apply(&self, change: Change) -> Result<bool, StoreError> {
        in_time(self.namespace.apply(change)).await
    }

    /// `None` unless the tasks are durably as they were read. A failover can take back what a read has seen.
    async fn confirm(&self, tasks: &[Stored<TaskRecord>]) -> Result<Option<()>, ApiError> {
        let mut change = self.namespace.change();
        tasks.iter().for_each(|task| change.guard(names::task(&task.id), task.stamp));
        Ok((tasks.is_empty() || self.apply(change).await?).then_some(()))
    }

    async fn visible_task(&self, caller: &Caller, id: &str) -> Result<Stored<TaskRecord>, ApiError> {
        caller.require(&[Role::Submit, Role::Approve, Role::Operate])?;
        let task = self.namespace.task(id).await?;
        task.filter(|task| caller.sees_all_tasks() || caller.owns(task)).ok_or_else(|| ApiError::not_found("task"))
    }
}

pub(crate) async fn in_time<T>(work: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    let late = |_| Err(StoreError::Unconfirmed("it has not answered in time".into()));
    tokio::time::timeout(STORE_PATIENCE, work).await.unwrap_or_else(late)
}

/// Reads, decides and commits until the commit applies. `attempt` gives `None` when what it read had changed.
async fn until_applied<T, F>(attempt: impl Fn() -> F) -> Result<T, ApiError>
where
    F: Future<Output = Result<Option<T>, ApiError>>,
{
    for conflicts in 0..CONFLICTS_MAX {
        // Boxed, so that a request which goes on to wait does not hold its state.
        if let Some(done) = Box::pin(attempt()).await? {
            return Ok(done);
        }
        if conflicts >= 2 {
            tokio::time::sleep(backoff(Duration::from_millis(1), Duration::from_millis(50), conflicts)).await;
        }
    }
    Err(ApiError::contended())
}
