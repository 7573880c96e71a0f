//! The processes. Each is the real thing, and meets the world only at its edges: the store, streams, models and tools.

use crate::{
    edges::{model::SimModel, store::SimStore, tools::SimTools, uplink::SimUplink},
    setup::pick,
    world::{World, sleep},
};
use interlock_common::{config::Role, model::Model, namespace::Namespace, store::Store};
use interlock_orchestrator::{ApiError, Caller, ErrorKind, Service};
use interlock_subagent::{Parts, Worker};
use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio_util::sync::CancellationToken;

/// A client hangs up after this long.
const CLIENT_PATIENCE: Duration = Duration::from_secs(3);
pub const NEVER: u64 = u64::MAX;

#[derive(Default)]
pub struct Cluster {
    started: u32,
    pub orchestrators: Vec<(Arc<Process>, Arc<Service>)>,
    pub subagents: Vec<Arc<Process>>,
    pub streams: Vec<Stream>,
}

/// A dispatch stream. Each end learns for itself that it has broken.
#[derive(Clone)]
pub struct Stream {
    pub ends: [(Arc<Process>, CancellationToken); 2],
}

pub struct Process {
    pub world: Arc<World>,
    pub name: String,
    pub is_subagent: bool,
    /// [`NEVER`] once it is killed.
    pub held_until: AtomicU64,
    /// Until then it cannot reach the store.
    pub parted_until: AtomicU64,
    pub shutdown: CancellationToken,
}

impl Process {
    fn new(world: &Arc<World>, is_subagent: bool) -> Arc<Self> {
        let cluster = &mut world.state.lock().cluster;
        cluster.started += 1;
        Arc::new(Self {
            world: world.clone(),
            name: format!("{}-{}", if is_subagent { "subagent" } else { "orchestrator" }, cluster.started),
            is_subagent,
            held_until: AtomicU64::new(0),
            parted_until: AtomicU64::new(0),
            shutdown: CancellationToken::new(),
        })
    }

    /// Nothing passes in or out of a paused process until it wakes, nor of a killed one ever.
    pub async fn edge(&self) {
        loop {
            match self.held_until.load(Relaxed) {
                NEVER => return std::future::pending().await,
                until if until > self.world.now() => sleep(until - self.world.now()).await,
                _ => return,
            }
        }
    }

    pub fn is_dead(&self) -> bool {
        self.held_until.load(Relaxed) == NEVER
    }

    /// The other end of each of its streams notices after `noticed_ms`.
    pub fn end(self: &Arc<Self>, noticed_ms: u64) {
        self.held_until.store(NEVER, Relaxed);
        self.shutdown.cancel();
        let cluster = &mut self.world.state.lock().cluster;
        cluster.orchestrators.retain(|(process, _)| !Arc::ptr_eq(process, self));
        cluster.subagents.retain(|process| !Arc::ptr_eq(process, self));
        for stream in cluster.streams.extract_if(.., |stream| stream.ends.iter().any(|end| Arc::ptr_eq(&end.0, self))) {
            self.world.later(noticed_ms, move |_| stream.ends.iter().for_each(|(_, broken)| broken.cancel()));
        }
    }

    fn namespace(self: &Arc<Self>) -> Namespace {
        let store = Store::new(Arc::new(SimStore(self.clone())), self.world.clock);
        Namespace { config: self.world.setup.config.clone(), store }
    }
}

pub fn start_orchestrator(world: &Arc<World>) {
    let process = Process::new(world, false);
    let service = Service::new(process.namespace(), process.shutdown.clone()).unwrap();
    world.state.lock().cluster.orchestrators.push((process.clone(), service.clone()));
    world.log(|| format!("{} starts", process.name));
    tokio::spawn(async move {
        service.keep().await;
        process.end(0);
    });
}

pub fn start_subagent(world: &Arc<World>) {
    let process = Process::new(world, true);
    let parts = Parts {
        name: process.name.clone(),
        slots: pick(&[1, 2, 4]),
        agents: world.setup.config.agents.keys().cloned().collect(),
        models: [("m".into(), Arc::new(SimModel(process.clone())) as Arc<dyn Model>)].into(),
        toolbox: Arc::new(SimTools::new(&process)),
        uplink: Arc::new(SimUplink(process.clone())),
    };
    world.log(|| format!("{} starts with {} slots", process.name, parts.slots));
    let worker = Worker::new(process.namespace(), parts).unwrap();
    world.state.lock().cluster.subagents.push(process.clone());
    tokio::spawn(async move {
        worker.serve(process.shutdown.clone()).await.unwrap();
        if !process.is_dead() {
            process.end(0);
        }
    });
}

pub fn caller(name: &str, roles: &[Role]) -> Caller {
    Caller { name: name.into(), roles: roles.into() }
}

pub fn any_orchestrator(world: &World) -> Option<(Arc<Process>, Arc<Service>)> {
    fastrand::choice(&world.state.lock().cluster.orchestrators).cloned()
}

/// One request to any orchestrator. After an error of the kind `Unavailable` it may or may not have taken effect.
pub async fn request<T, F>(world: &World, send: impl FnOnce(Arc<Service>) -> F) -> Result<T, ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    let unanswered = || ErrorKind::Unavailable.error("unanswered", "no answer came");
    let (process, service) = any_orchestrator(world).ok_or_else(unanswered)?;
    let exchange = async {
        process.edge().await;
        Box::pin(send(service)).await
    };
    let answer = tokio::time::timeout(CLIENT_PATIENCE, exchange).await.map_err(|_| unanswered())?;
    let is_lost = process.is_dead() || world.state.lock().weather.loses_answer(world.now());
    if is_lost { Err(unanswered()) } else { answer }
}

pub fn is_unsure<T>(answer: &Result<T, ApiError>) -> bool {
    answer.as_ref().is_err_and(|error| error.kind == ErrorKind::Unavailable)
}

/// Sends a request again until it is answered.
pub async fn insist<T, F>(world: &World, send: impl Fn(Arc<Service>) -> F) -> Result<T, ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    loop {
        let answer = request(world, &send).await;
        if !is_unsure(&answer) {
            return answer;
        }
        sleep(200).await;
    }
}
