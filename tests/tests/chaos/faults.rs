//! The faults. Each strikes only what the run has started, and mends it afterwards.

use crate::stage::{ORCHESTRATORS, SUBAGENTS, Stage};
use fastrand::Rng;
use futures::future::LocalBoxFuture;
use interlock_tests::{Process, Proxy, redis::SentinelGroup};
use std::{collections::BTreeMap, fmt, time::Duration};
use tokio::time::sleep;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Subagent(Signal),
    Orchestrator(Signal),
    Redis(RedisFault),
    CutUplink,
    StallUplink,
    CutBank,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Signal {
    Kill,
    Stop,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RedisFault {
    Primary(Signal),
    KillReplica,
    Failover(Signal),
    Cut,
}

use Signal::{Kill, Stop};

/// Before the bank is cut off, so that the cut loses the answers of many payments.
const ANSWERS_HELD: Duration = Duration::from_millis(500);

pub const KINDS: usize = 13;

/// Dealt over and over: first each of the [`KINDS`], then more of those that take work from its holder.
const DECK: [Kind; 20] = [
    Kind::Subagent(Kill),
    Kind::Subagent(Stop),
    Kind::Orchestrator(Kill),
    Kind::Orchestrator(Stop),
    Kind::Redis(RedisFault::Failover(Kill)),
    Kind::CutUplink,
    Kind::Redis(RedisFault::Primary(Kill)),
    Kind::CutBank,
    Kind::Redis(RedisFault::Primary(Stop)),
    Kind::StallUplink,
    Kind::Redis(RedisFault::Failover(Stop)),
    Kind::Redis(RedisFault::Cut),
    Kind::Redis(RedisFault::KillReplica),
    Kind::Subagent(Kill),
    Kind::Subagent(Stop),
    Kind::Orchestrator(Kill),
    Kind::Subagent(Kill),
    Kind::CutUplink,
    Kind::Subagent(Stop),
    Kind::Subagent(Kill),
];

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Subagent(Kill) => "kill -9 of a subagent",
            Self::Subagent(Stop) => "SIGSTOP of a subagent",
            Self::Orchestrator(Kill) => "kill -9 of an orchestrator",
            Self::Orchestrator(Stop) => "SIGSTOP of an orchestrator",
            Self::Redis(RedisFault::Primary(Kill)) => "kill -9 of the Redis primary",
            Self::Redis(RedisFault::Primary(Stop)) => "SIGSTOP of the Redis primary",
            Self::Redis(RedisFault::KillReplica) => "kill -9 of the Redis replica",
            Self::Redis(RedisFault::Failover(Kill)) => "Sentinel failover after kill -9",
            Self::Redis(RedisFault::Failover(Stop)) => "Sentinel failover after SIGSTOP",
            Self::Redis(RedisFault::Cut) => "connections to Redis cut",
            Self::CutUplink => "connections to the orchestrators cut",
            Self::StallUplink => "connections to the orchestrators silent",
            Self::CutBank => "connections to the bank cut",
        }
    }

    /// Some silences outlast the lease and some do not. Only a failover keeps Redis away for longer than this.
    fn longest_ms(self) -> u64 {
        match self {
            Self::Subagent(Stop) | Self::Orchestrator(Stop) | Self::StallUplink => 5000,
            Self::Subagent(Kill) | Self::Orchestrator(Kill) | Self::CutUplink => 1000,
            Self::Redis(_) | Self::CutBank => 500,
        }
    }
}

pub struct Fault {
    kind: Kind,
    /// Picks among the processes of its kind.
    target: usize,
    length: Duration,
}

pub fn plan(count: usize, random: &mut Rng) -> Vec<Fault> {
    let deal = |kind: Kind| Fault {
        kind,
        target: random.usize(..SUBAGENTS * ORCHESTRATORS),
        length: Duration::from_millis(random.u64(..kind.longest_ms())),
    };
    let mut faults: Vec<_> = DECK.into_iter().cycle().take(count).map(deal).collect();
    random.shuffle(&mut faults);
    faults
}

pub fn table(faults: &[Fault]) -> String {
    let mut counts = BTreeMap::<Kind, usize>::new();
    faults.iter().for_each(|fault| *counts.entry(fault.kind).or_default() += 1);
    let kinds = counts.iter().map(|(kind, count)| crate::report::row(&format!("  {}", kind.name()), *count));
    [crate::report::row("faults", faults.len())].into_iter().chain(kinds).collect()
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.kind.name())
    }
}

impl Fault {
    /// Waits until its target is over the last fault. What it returns strikes, and then mends.
    pub async fn aim<'a>(&self, stage: &'a Stage) -> LocalBoxFuture<'a, ()> {
        let Self { kind, target, length } = *self;
        match kind {
            Kind::Subagent(signal) => {
                let mut subagent = stage.subagents[target % SUBAGENTS].lock().await;
                Box::pin(async move {
                    if !survives(stage, &mut subagent, signal, length).await {
                        subagent.restart().await;
                    }
                })
            }
            Kind::Orchestrator(signal) => {
                let mut orchestrator = stage.orchestrators[target % ORCHESTRATORS].lock().await;
                Box::pin(async move {
                    if !survives(stage, &mut orchestrator, signal, length).await {
                        orchestrator.restart().await;
                    }
                })
            }
            Kind::Redis(fault) => {
                let mut group = stage.redis.lock().await;
                Box::pin(async move { strike_redis(&mut group, fault, length).await })
            }
            Kind::CutUplink | Kind::StallUplink => {
                let proxies = stage.uplinks[target % SUBAGENTS].lock().await;
                Box::pin(async move {
                    proxies.iter().for_each(if kind == Kind::CutUplink { Proxy::cut } else { Proxy::stall });
                    sleep(length).await;
                    proxies.iter().for_each(Proxy::heal);
                })
            }
            Kind::CutBank => Box::pin(async move {
                stage.bank_link.stall_replies();
                sleep(ANSWERS_HELD).await;
                stage.bank_link.cut();
                stage.bank_link.heal();
            }),
        }
    }
}

async fn survives(stage: &Stage, process: &mut Process, signal: Signal, length: Duration) -> bool {
    stage.expect_alive(process);
    match signal {
        Kill => process.kill(),
        Stop => process.pause(),
    }
    sleep(length).await;
    process.resume();
    process.is_running()
}

async fn strike_redis(group: &mut SentinelGroup, fault: RedisFault, length: Duration) {
    group.mend().await;
    let primary = group.primary().await;
    let (victim, signal) = match fault {
        RedisFault::Primary(signal) | RedisFault::Failover(signal) => (primary, signal),
        RedisFault::KillReplica => (1 - primary, Kill),
        RedisFault::Cut => {
            for clients in ["normal", "pubsub", "replica"] {
                group.servers[primary].command::<u64>(&["CLIENT", "KILL", "TYPE", clients]).await;
            }
            return group.mend().await;
        }
    };
    match signal {
        Kill => group.servers[victim].kill(),
        Stop => group.servers[victim].pause(),
    }
    if let RedisFault::Failover(_) = fault {
        group.await_failover(primary).await;
    }
    sleep(length).await;
    match signal {
        Kill => group.servers[victim].restart().await,
        Stop => group.servers[victim].resume(),
    }
    // A deposed primary is left for a while to take the writes of those who have not heard.
    if fault == RedisFault::Failover(Stop) {
        sleep(length).await;
    }
    group.mend().await;
}

#[test]
fn the_short_run_has_a_fault_of_every_kind() {
    let kinds = |deck: &[Kind]| deck.iter().collect::<std::collections::BTreeSet<_>>().len();
    assert_eq!((kinds(&DECK[..KINDS]), kinds(&DECK)), (KINDS, KINDS));
}
