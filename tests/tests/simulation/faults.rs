//! What goes wrong. Faults strike as a process commits or sends, since a moment drawn from the clock is mostly idle.

use crate::{
    cluster::{self, Process},
    schedule::{Flaw, Kind},
    setup::{LEASE_MS, pick},
    world::{World, one_in},
};
use interlock_common::store::Snapshot;
use std::sync::{Arc, atomic::Ordering::Relaxed};
use tokio_util::sync::CancellationToken;

/// No fault begins later.
const STORM_MS: u64 = 15_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Kill,
    Pause,
    Stop,
    CutStream,
    Outage,
    Partition,
    Failover,
}

/// Each schedule has its own mix, so that some have much of one thing and none of another.
#[derive(Default)]
pub struct Weather {
    faults: Vec<Fault>,
    faults_left: u32,
    /// Each is a chance of one in so many, or zero for never.
    strikes: u32,
    store_mishaps: u32,
    tool_mishaps: u32,
    lost_signals: u32,
    lost_answers: u32,
    pub outage_until: u64,
    /// While the replica lags, nothing passes the barrier.
    pub lag: Option<Lag>,
    /// Cancelled by a failover, which breaks every connection.
    pub primary: CancellationToken,
    pub store_calls: u32,
}

pub struct Lag {
    pub until: u64,
    pub has_writes: bool,
    replica: Snapshot,
}

impl Weather {
    pub fn draw(kind: Kind) -> Self {
        use Fault::{CutStream, Failover, Kill, Outage, Partition, Pause, Stop};
        let mut faults = vec![Kill, Kill, Pause, Pause, Stop, CutStream, Outage, Partition, Failover, Failover];
        faults.retain(|_| fastrand::bool());
        // A failover does harm only in the few milliseconds between another's commit and a read of it.
        if one_in(5) {
            faults = vec![Failover];
        }
        // A missing safeguard shows only under the faults that it is there for.
        match kind {
            Kind::Flawed(Flaw::NoFence) => faults = vec![Pause, CutStream],
            Kind::Flawed(Flaw::NoBarrier) => faults = vec![Failover],
            Kind::Flawed(Flaw::NoClaim) | Kind::Ordinary | Kind::Hijacked => {}
        }
        Self {
            faults_left: if faults.is_empty() { 0 } else { pick(&[1, 2, 3, 5, 8]) },
            faults,
            strikes: pick(&[6, 15, 40]),
            store_mishaps: pick(&[0, 8, 30]),
            tool_mishaps: pick(&[0, 3, 6]),
            lost_signals: pick(&[0, 0, 0, 1, 4]),
            lost_answers: pick(&[0, 0, 6]),
            ..Self::default()
        }
    }

    pub fn calm(&mut self) {
        *self = Self { primary: self.primary.clone(), ..Self::default() };
    }

    pub fn troubles_store(&self, now: u64) -> bool {
        happens(self.store_mishaps, now)
    }

    pub fn troubles_tool(&self, now: u64) -> bool {
        happens(self.tool_mishaps, now)
    }

    pub fn loses_signal(&self, now: u64) -> bool {
        happens(self.lost_signals, now)
    }

    pub fn loses_answer(&self, now: u64) -> bool {
        happens(self.lost_answers, now)
    }
}

fn happens(chances: u32, now: u64) -> bool {
    chances > 0 && now < STORM_MS && one_in(chances)
}

/// Perhaps strikes this process or another, `odds` times as readily as usual.
pub fn tempt(process: &Arc<Process>, odds: u32) {
    let world = &process.world;
    let (fault, victim) = {
        let state = &mut *world.state.lock();
        let weather = &mut state.weather;
        if weather.faults_left == 0 || !happens(weather.strikes.div_ceil(odds), world.now()) {
            return;
        }
        weather.faults_left -= 1;
        let all = state.cluster.orchestrators.iter().map(|(process, _)| process).chain(&state.cluster.subagents);
        let other = fastrand::choice(all.collect::<Vec<_>>()).filter(|_| one_in(3));
        (pick(&weather.faults), other.unwrap_or(process).clone())
    };
    strike(world, fault, victim);
}

fn strike(world: &Arc<World>, fault: Fault, victim: Arc<Process>) {
    if victim.shutdown.is_cancelled() {
        return;
    }
    // From a hiccup to well past the lease.
    let ms = fastrand::u64(1..pick(&[50, LEASE_MS / 2, LEASE_MS * 2, LEASE_MS * 2]));
    let (until, role) = (world.now() + ms, if victim.is_subagent { "subagent" } else { "orchestrator" });
    let replace = if victim.is_subagent { cluster::start_subagent } else { cluster::start_orchestrator };
    world.log(|| format!("FAULT {fault:?}, {ms} ms, at {}", victim.name));
    match fault {
        Fault::Kill => {
            world.reach(&format!("killed_{role}"));
            // Either the process dies and its connections are reset, or its machine does and they fall silent.
            victim.end(pick(&[0, 0, LEASE_MS * 3 / 2]));
            world.later(ms / 4, replace);
        }
        Fault::Stop => {
            world.reach(&format!("stopped_{role}"));
            victim.shutdown.cancel();
            world.later(ms / 4, replace);
        }
        Fault::Pause => {
            world.reach(&format!("paused_{role}"));
            victim.held_until.fetch_max(until, Relaxed);
            world.later(ms, move |world| world.log(|| format!("{} wakes", victim.name)));
        }
        Fault::CutStream => {
            world.reach("cut_stream");
            let streams = world.state.lock().cluster.streams.clone();
            for stream in streams.iter().filter(|stream| stream.ends.iter().any(|end| Arc::ptr_eq(&end.0, &victim))) {
                for (_, broken) in stream.ends.clone() {
                    world.later(pick(&[0, 0, ms]), move |_| broken.cancel());
                }
            }
        }
        Fault::Outage => {
            world.reach("outage");
            world.state.lock().weather.outage_until = until;
            world.later(ms, |_| ());
        }
        Fault::Partition => {
            world.reach("partition");
            victim.parted_until.fetch_max(until, Relaxed);
            world.later(ms, |_| ());
        }
        Fault::Failover => lag(world, ms.min(LEASE_MS) / 2 + 1, victim),
    }
}

/// The replica falls behind and is then promoted. The victim may go down with the old primary.
fn lag(world: &Arc<World>, ms: u64, victim: Arc<Process>) {
    let lag = &mut world.state.lock().weather.lag;
    if lag.is_some() {
        return;
    }
    *lag = Some(Lag { until: world.now() + ms, has_writes: false, replica: world.memory.snapshot() });
    world.later(ms, move |world| {
        let Some(lag) = world.state.lock().weather.lag.take() else { return };
        world.log(|| format!("FAULT the store forgets the last {ms} ms"));
        world.memory.restore(lag.replica);
        let old_primary = std::mem::take(&mut world.state.lock().weather.primary);
        old_primary.cancel();
        if lag.has_writes {
            world.reach("failover_lost_writes");
        }
        if fastrand::bool() {
            strike(world, Fault::Kill, victim);
        }
    });
}
