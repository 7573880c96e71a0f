//! One schedule: a cluster, a few jobs and some faults, run until all is quiet and then judged.

use crate::{
    actors::{clients, people::People},
    cluster,
    judge::{self, Breach, Promise},
    setup,
    world::{World, pause},
};
use interlock_common::names;
use interlock_proto::EndStatus;
use std::{
    cell::RefCell,
    collections::BTreeSet,
    sync::{Arc, Once},
};

/// Long after the last fault.
const PATIENCE_MS: u64 = 180_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ordinary,
    /// The model emits anything at all.
    Hijacked,
    Flawed(Flaw),
}

/// A safeguard that the simulated store takes away, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::enum_variant_names)]
pub enum Flaw {
    NoClaim,
    NoFence,
    NoBarrier,
}

pub struct Report {
    pub breaches: Vec<Breach>,
    pub reached: BTreeSet<String>,
    pub trace: Vec<String>,
}

thread_local! {
    /// The runtime swallows the panics of its tasks. `Some` while this thread runs a schedule.
    static PANICS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

pub fn run(seed: u64, kind: Kind, traced: bool) -> Report {
    let setups = setup::all();
    collect_panics();
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let world = runtime.block_on(async {
        let world = World::new(&setups[fastrand::usize(..setups.len())], kind, traced);
        tokio::spawn(play(world.clone())).await.ok();
        world
    });
    drop(runtime);
    for panic in PANICS.take().unwrap_or_default() {
        world.breach(Promise::NothingLost, panic);
    }
    // Also frees the processes, which refer back to the world.
    let state = std::mem::take(&mut *world.state.lock());
    Report { breaches: state.breaches, reached: state.reached, trace: state.trace }
}

fn collect_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.with_borrow_mut(|panics| match panics {
                Some(panics) => panics.push(panic.to_string()),
                None => usual(panic),
            });
        }));
    });
    PANICS.set(Some(Vec::new()));
}

async fn play(world: Arc<World>) {
    (0..fastrand::u8(1..=2)).for_each(|_| cluster::start_orchestrator(&world));
    (0..fastrand::u8(1..=2)).for_each(|_| cluster::start_subagent(&world));
    for job in 0..world.jobs.len() {
        world.actors.spawn(clients::work(world.clone(), job));
    }
    let people = People::new(world.clone());
    while world.now() < PATIENCE_MS && !(people.look() && is_quiet(&world) && judge::leftovers(&world).is_empty()) {
        pause(100..400).await;
    }
    world.state.lock().weather.calm();
    judge::judge(&world).await;
}

fn is_quiet(world: &World) -> bool {
    use EndStatus::{Cancelled, Completed, Failed, Partial, RolledBack};
    let ended = [Completed, Failed, Cancelled, Partial, RolledBack].map(names::ended_tasks);
    world.actors.is_empty() && ended.iter().map(|queue| world.length(queue)).sum::<u64>() == world.length(names::TASKS)
}
