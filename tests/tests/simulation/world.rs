//! All that lies outside Interlock, and its own record of what happened there.

use crate::{
    actors::people::{Decision, Ruling},
    cluster::Cluster,
    edges::tools::Arrival,
    faults::Weather,
    judge::{Breach, Promise},
    schedule::Kind,
    setup::{Job, Setup},
};
use futures::FutureExt;
use interlock_common::{
    clock::Clock,
    store::{Answer, Backend, Memory, Read},
};
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
    time::Duration,
};
use tokio_util::task::TaskTracker;

/// Times are counted from here, so that a trace is easy to read. Zero itself stands for "never".
const START_MS: u64 = 1;

pub struct World {
    pub kind: Kind,
    pub setup: &'static Setup,
    pub jobs: Vec<Job>,
    pub clock: Clock,
    pub memory: Memory,
    /// Clients, people and faults that are not over yet.
    pub actors: TaskTracker,
    pub state: Mutex<State>,
    pub traced: bool,
}

#[derive(Default)]
pub struct State {
    pub cluster: Cluster,
    pub weather: Weather,
    pub arrivals: Vec<Arrival>,
    pub decisions: Vec<Decision>,
    pub rulings: Vec<Ruling>,
    /// Tasks whose submission or retry was answered.
    pub acknowledged: BTreeSet<String>,
    /// When each task's cancel was answered.
    pub cancelled_at: BTreeMap<String, u64>,
    /// When each tree's agents first saw untrusted content.
    pub tainted_at: BTreeMap<usize, u64>,
    pub breaches: Vec<Breach>,
    pub reached: BTreeSet<String>,
    pub trace: Vec<String>,
}

impl World {
    pub fn new(setup: &'static Setup, kind: Kind, traced: bool) -> Arc<Self> {
        let clock = Clock::Virtual { origin: tokio::time::Instant::now(), origin_ms: START_MS };
        let (jobs, state) = (Job::draw(), Mutex::new(State { weather: Weather::draw(kind), ..State::default() }));
        let world =
            Self { kind, setup, jobs, clock, memory: Memory::new(clock), actors: TaskTracker::new(), state, traced };
        world.log(|| setup.description.clone());
        world.jobs.iter().enumerate().for_each(|(number, job)| world.log(|| format!("job {number}: {job:?}")));
        Arc::new(world)
    }

    pub fn now(&self) -> u64 {
        self.clock.now()
    }

    pub fn log(&self, line: impl FnOnce() -> String) {
        if self.traced {
            let line = format!("{:>6} {}", self.now(), line());
            self.state.lock().trace.push(line);
        }
    }

    pub fn reach(&self, state: &str) {
        let reached = &mut self.state.lock().reached;
        if !reached.contains(state) {
            reached.insert(state.into());
        }
    }

    pub fn breach(&self, promise: Promise, what: String) {
        let breach = Breach { promise, what };
        self.log(|| format!("BREACH {breach}"));
        self.state.lock().breaches.push(breach);
    }

    pub fn taint(&self, job: usize) {
        self.state.lock().tainted_at.entry(self.jobs[job].tree).or_insert(self.now());
    }

    /// Reads the store from outside, where no fault reaches.
    pub fn peek(&self, read: Read) -> Answer {
        self.memory.read(&[read]).now_or_never().unwrap().unwrap().remove(0)
    }

    pub fn length(&self, queue: &str) -> u64 {
        self.peek(Read::QueueLength(queue.into())).length().unwrap()
    }

    /// Does something after a delay. The schedule is not over until it is done.
    pub fn later(self: &Arc<Self>, delay_ms: u64, act: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let world = self.clone();
        self.actors.spawn(async move {
            sleep(delay_ms).await;
            act(&world);
        });
    }
}

pub async fn sleep(ms: u64) {
    if ms > 0 {
        tokio::time::sleep(Duration::from_millis(ms)).await;
    }
}

pub async fn pause(ms: Range<u64>) {
    sleep(fastrand::u64(ms)).await;
}

pub fn one_in(chances: u32) -> bool {
    fastrand::u32(..chances) == 0
}
