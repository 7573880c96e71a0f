//! Shows a task: as it is, once it has come to rest, or each time that it changes.

use super::Service;
use crate::{
    ApiError, Caller, ErrorKind,
    watchers::{Interest, Watcher},
};
use futures::{StreamExt, stream::BoxStream};
use interlock_common::{names, rules::task::TaskExt, store::Read, tree, view};
use interlock_proto::{GetTaskRequest, Problem, Task, TaskRecord};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

/// A watch reads the whole tree each time, so it rests at least this long, and several times as long as a read took.
const WATCH_PAUSE: Duration = Duration::from_millis(5);

impl Service {
    pub async fn get_task(&self, caller: &Caller, request: GetTaskRequest) -> Result<Task, ApiError> {
        let task = self.visible_task(caller, &request.id).await?;
        if request.wait {
            let rested = self.await_rest(&task).await?;
            if !request.detail {
                return Ok(rested);
            }
        }
        self.view(&task.id, request.detail).await
    }

    /// The task now, and again whenever its tree has changed, until it ends.
    pub async fn watch_task(
        self: &Arc<Self>,
        caller: &Caller,
        request: GetTaskRequest,
    ) -> Result<BoxStream<'static, Result<Task, ApiError>>, ApiError> {
        let task = self.visible_task(caller, &request.id).await?;
        let watcher = self.watchers.watch(task.root(), &task.id, Interest::Progress);
        let watch = Watch { service: self.clone(), request, watcher, last: None, took: Duration::ZERO };
        let snapshots =
            futures::stream::try_unfold(watch, |mut watch| async { Ok(watch.next().await?.map(|task| (task, watch))) });
        Ok(snapshots.boxed())
    }

    pub(super) async fn view(&self, id: &str, detail: bool) -> Result<Task, ApiError> {
        let tree = tree::load_one(&self.namespace, id).await?.ok_or_else(|| ApiError::not_found("task"))?;
        self.explain_queue(view::subtree(&tree, detail)).await
    }

    pub(super) async fn await_rest(&self, task: &TaskRecord) -> Result<Task, ApiError> {
        let watcher = self.watchers.watch(task.root(), &task.id, Interest::Rest);
        self.rest(&task.id, task.root(), watcher, true).await
    }

    /// Holds until the task has ended or needs a person, or this orchestrator stops.
    pub(super) async fn rest(&self, id: &str, root: &str, watcher: Watcher, mut look: bool) -> Result<Task, ApiError> {
        loop {
            if self.shutdown.is_cancelled() {
                return self.view(id, false).await;
            }
            if look {
                match self.at_rest(id, root).await {
                    Ok(Some(task)) => return Ok(task),
                    // The task is acknowledged, so an outage of the store is waited out.
                    Ok(None) | Err(ApiError { kind: ErrorKind::Unavailable, .. }) => {}
                    Err(error) => return Err(error),
                }
            }
            if let Some(ended) = watcher.news().await {
                return Ok(ended);
            }
            look = true;
        }
    }

    async fn at_rest(&self, id: &str, root: &str) -> Result<Option<Task>, ApiError> {
        let [task, below] =
            self.namespace.read([Read::Record(names::task(id)), Read::QueueLength(names::needs_person(root))]).await?;
        let task = task.record::<TaskRecord>()?.ok_or_else(|| ApiError::not_found("task"))?;
        if task.ended().is_none() && !task.parked().is_some_and(|parked| parked.needs_person) && below.length()? == 0 {
            return Ok(None);
        }
        let view = self.view(id, false).await?;
        Ok((view.has_ended() || view.needs_person).then_some(view))
    }

    /// Says so of each queued task that no subagent can serve.
    pub(super) async fn explain_queue(&self, mut view: Task) -> Result<Task, ApiError> {
        let mut served: Option<Vec<String>> = None;
        let mut next = vec![&mut view];
        while let Some(task) = next.pop() {
            if task.status == "queued" && task.waiting_for.is_none() && !self.links.serves(&task.agent) {
                if served.is_none() {
                    served = Some(self.subagents().await?.into_iter().flat_map(|subagent| subagent.agents).collect());
                }
                if !served.iter().flatten().any(|agent| *agent == task.agent) {
                    let why =
                        format!("no connected subagent runs the agent {}; start `interlock subagent`", task.agent);
                    task.waiting_for = Some(Problem::new("no_subagent", why));
                }
            }
            next.extend(&mut task.children);
        }
        Ok(view)
    }
}

struct Watch {
    service: Arc<Service>,
    request: GetTaskRequest,
    watcher: Watcher,
    last: Option<Task>,
    took: Duration,
}

impl Watch {
    async fn next(&mut self) -> Result<Option<Task>, ApiError> {
        while !self.last.as_ref().is_some_and(Task::has_ended) && !self.service.shutdown.is_cancelled() {
            if self.last.is_some() {
                tokio::time::sleep(WATCH_PAUSE.max(self.took * 4)).await;
                self.watcher.news().await;
            }
            let started = Instant::now();
            let task = Some(self.service.view(&self.request.id, self.request.detail).await?);
            self.took = started.elapsed();
            if task != self.last {
                self.last.clone_from(&task);
                return Ok(task);
            }
        }
        Ok(None)
    }
}
