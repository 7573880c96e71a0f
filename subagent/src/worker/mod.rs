//! A subagent's life: it dials an orchestrator, runs what it is assigned, and drains when it is told to stop.

mod assignment;
mod lease;

use crate::{StartError, agent::Agents};
use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use interlock_common::{
    clock::backoff,
    ids, leases,
    model::Model,
    namespace::Namespace,
    policy::{Delegator, Stack},
    record::Stored,
    rules::task::TaskExt,
    run::Run,
    store::{ABSENT, Stamp},
    tool::Toolbox,
};
use interlock_proto::{
    Assignment, Draining, Hello, Orders, Released, Task, WorkerMessage, WorkerRecord, worker_message::Body,
};
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::sync::{Notify, mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// Twice a tool's default timeout. A write that is still in flight after this becomes a doubt.
const DRAIN_MAX: Duration = Duration::from_secs(60);
const RETIRE_MAX: Duration = Duration::from_secs(5);

/// The way to the orchestrators.
#[async_trait]
pub trait Uplink: Delegator {
    /// Opens a dispatch stream, and names the orchestrator that it leads to.
    async fn open(
        &self,
        messages: BoxStream<'static, WorkerMessage>,
    ) -> Result<(String, BoxStream<'static, Orders>), UplinkError>;
}

#[derive(Debug, thiserror::Error)]
pub enum UplinkError {
    #[error("{0}")]
    Unreachable(String),
    /// Trying again will not help.
    #[error("{0}")]
    Refused(String),
}

/// What a subagent is made of. All its I/O but the store's is behind these.
pub struct Parts {
    pub name: String,
    pub slots: u32,
    pub agents: Vec<String>,
    pub models: BTreeMap<String, Arc<dyn Model>>,
    pub toolbox: Arc<dyn Toolbox>,
    pub uplink: Arc<dyn Uplink>,
}

pub struct Worker {
    namespace: Namespace,
    id: String,
    record: WorkerRecord,
    agents: Agents,
    uplink: Arc<dyn Uplink>,
    state: Mutex<State>,
    /// Its registration is gone, so its stream is of no use.
    evicted: Notify,
    draining: CancellationToken,
    assignments: TaskTracker,
}

#[derive(Default)]
struct State {
    /// By epoch.
    running: BTreeMap<u64, Arc<Run>>,
    registration: Stamp,
    /// It holds at most one message a slot.
    outbox: Option<mpsc::UnboundedSender<WorkerMessage>>,
    orchestrator_id: String,
}

impl State {
    fn send(&self, body: Body) {
        if let Some(outbox) = &self.outbox {
            _ = outbox.send(WorkerMessage { body: Some(body) });
        }
    }
}

impl Worker {
    pub fn new(namespace: Namespace, parts: Parts) -> Result<Arc<Self>, StartError> {
        let Parts { name, slots, agents, models, toolbox, uplink } = parts;
        let stack = Stack::new(&namespace.config, toolbox, uplink.clone());
        Ok(Arc::new(Self {
            id: ids::random(),
            agents: Agents::new(&namespace.config, &agents, stack, models)?,
            record: WorkerRecord { name, slots, agents, started_at: namespace.now() },
            namespace,
            uplink,
            state: Mutex::default(),
            evicted: Notify::new(),
            draining: CancellationToken::new(),
            assignments: TaskTracker::new(),
        }))
    }

    /// Works until `shutdown`. Then calls in flight finish and are recorded, and its tasks move on.
    pub async fn serve(self: Arc<Self>, shutdown: CancellationToken) -> Result<(), StartError> {
        let drain = async {
            shutdown.cancelled().await;
            self.draining.cancel();
            self.state.lock().send(Body::Draining(Draining {}));
            self.assignments.close();
            if tokio::time::timeout(DRAIN_MAX, self.assignments.wait()).await.is_err() {
                tracing::warn!("stopping with calls still in flight");
            }
        };
        let served = tokio::select! {
            biased;
            () = drain => Ok(()),
            refusal = self.stay_connected() => Err(refusal),
            never = self.keep_lease() => match never {},
        };
        let registration = self.state.lock().registration;
        if registration != ABSENT {
            _ = tokio::time::timeout(RETIRE_MAX, leases::evict(&self.namespace, &self.id, registration)).await;
        }
        served
    }

    /// Returns only if the first orchestrator to answer refuses this subagent.
    async fn stay_connected(self: &Arc<Self>) -> StartError {
        let (mut failures, mut has_worked) = (0_u32, false);
        while !self.draining.is_cancelled() {
            match self.connect().await {
                Ok(orders) => {
                    (failures, has_worked) = (0, true);
                    self.obey(orders).await;
                    tracing::info!("the stream from the orchestrator has ended");
                }
                Err(UplinkError::Refused(why)) if !has_worked => return StartError::Refused(why),
                Err(error) if failures == 0 => tracing::warn!(%error, "not connected; trying again"),
                Err(error) => tracing::debug!(%error, "still not connected"),
            }
            self.state.lock().orchestrator_id.clear();
            failures = failures.saturating_add(1);
            tokio::time::sleep(backoff(Duration::from_millis(10), Duration::from_millis(500), failures)).await;
        }
        std::future::pending().await
    }

    async fn connect(&self) -> Result<BoxStream<'static, Orders>, UplinkError> {
        // Anew each time, so that an orchestrator which still holds an older stream can assign nothing more.
        let registered = leases::register(&self.namespace, &self.id, &self.record).await;
        let registration = registered.map_err(|error| UplinkError::Unreachable(error.to_string()))?;
        let (outbox, messages) = mpsc::unbounded_channel();
        {
            let mut state = self.state.lock();
            (state.registration, state.outbox) = (registration, Some(outbox));
            let (worker_id, running) = (self.id.clone(), state.running.keys().copied().collect());
            let WorkerRecord { slots, agents, .. } = self.record.clone();
            state.send(Body::Hello(Hello { worker_id, slots, agents, running, registration }));
        }
        let (address, orders) = self.uplink.open(UnboundedReceiverStream::new(messages).boxed()).await?;
        tracing::info!(slots = self.record.slots, "connected to {address}");
        Ok(orders)
    }

    async fn obey(self: &Arc<Self>, orders: BoxStream<'static, Orders>) {
        let mut orders = std::pin::pin!(orders.take_until(self.evicted.notified()));
        while let Some(Orders { assignments, changed, orchestrator_id }) = orders.next().await {
            if !orchestrator_id.is_empty() {
                self.state.lock().orchestrator_id = orchestrator_id;
            }
            assignments.into_iter().for_each(|assignment| self.start(assignment));
            if !changed.is_empty() {
                self.runs().iter().filter(|run| changed.contains(&run.head().id)).for_each(|run| run.nudge());
            }
        }
    }

    fn start(self: &Arc<Self>, Assignment { task, stamp }: Assignment) {
        let Some((epoch, value)) = task.and_then(|task| Some((task.epoch()?, task))) else { return };
        let run = Arc::new(Run::new(self.namespace.clone(), Stored { stamp, value }, &self.draining));
        self.state.lock().running.insert(epoch, run.clone());
        let mut slot = Slot { worker: self.clone(), epoch, view: None };
        self.assignments.spawn(async move { slot.fill(&run).await });
    }

    /// Whether it could take a task.
    pub async fn is_ready(&self) -> bool {
        !self.draining.is_cancelled() && !self.orchestrator_id().is_empty() && self.namespace.is_reachable().await
    }

    /// How many it has, and how many are in use.
    pub fn slots(&self) -> (u32, usize) {
        (self.record.slots, self.state.lock().running.len())
    }

    fn runs(&self) -> Vec<Arc<Run>> {
        self.state.lock().running.values().cloned().collect()
    }

    fn orchestrator_id(&self) -> String {
        self.state.lock().orchestrator_id.clone()
    }
}

/// Frees its slot however the assignment ends, a panic included.
struct Slot {
    worker: Arc<Worker>,
    epoch: u64,
    view: Option<Task>,
}

impl Slot {
    async fn fill(&mut self, run: &Arc<Run>) {
        self.view = run.alongside(Box::pin(self.worker.perform(run))).await;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut state = self.worker.state.lock();
        if let Some(task) = state.running.remove(&self.epoch).map(|run| run.head()) {
            let (task_id, root_id) = (task.id.clone(), task.root().into());
            state.send(Body::Released(Box::new(Released {
                epoch: self.epoch,
                task_id,
                root_id,
                task: self.view.take(),
            })));
        }
    }
}
