//! Runs ranges of seeds on all cores, and explains a failure.

use crate::{
    judge::Promise,
    schedule::{self, Flaw, Kind},
};
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

const FAILURES_MAX: usize = 20;
/// Virtual time cannot end a loop that never waits.
const HUNG_AFTER: Duration = Duration::from_secs(120);

/// Runs `seeds`, which must reach all the `states`, or else the seeds that `INTERLOCK_SEEDS` names.
pub fn check(kind: Kind, seeds: Range<u64>, states: &str) {
    let (chosen, started) = (chosen_seeds(), Instant::now());
    let seeds = chosen.clone().unwrap_or(seeds);
    let (mut reached, mut failures, mut count) = (BTreeMap::<String, u64>::new(), BTreeMap::new(), 0);
    for (seed, report) in run_all(kind, seeds.clone()) {
        count += 1;
        report.reached.into_iter().for_each(|state| *reached.entry(state).or_default() += 1);
        if let Some(breach) = report.breaches.into_iter().next() {
            println!("seed {seed}: {:.300}", breach.to_string());
            failures.insert(seed, breach);
        }
        if failures.len() == FAILURES_MAX {
            break;
        }
    }
    println!("{kind:?}: {count} schedules in {:.1?}, of which so many reached: {reached:?}", started.elapsed());
    let show = |seed| println!("{}", schedule::run(seed, kind, true).trace.join("\n"));
    if let Some((&seed, breach)) = failures.first_key_value() {
        show(seed);
        panic!("{breach}\nThe trace is of seed {seed}. Replay it with INTERLOCK_SEEDS={seed}..{}", seed + 1);
    } else if count == 1 {
        show(seeds.start);
    }
    let missed: Vec<_> = states.split_whitespace().filter(|state| !reached.contains_key(*state)).collect();
    assert!(chosen.is_some() || missed.is_empty(), "no schedule reached {missed:?}");
}

/// Some schedule with the flaw must break one of these promises.
pub fn expect_breach(flaw: Flaw, promises: &[Promise]) {
    let breach = |seed| {
        let mut breaches = schedule::run(seed, Kind::Flawed(flaw), false).breaches.into_iter();
        Some((seed, breaches.find(|breach| promises.contains(&breach.promise))?))
    };
    let (seed, breach) =
        (0..2000).find_map(breach).unwrap_or_else(|| panic!("no schedule with {flaw:?} broke {promises:?}"));
    println!("{flaw:?}: seed {seed}: {breach}");
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("INTERLOCK_SEEDS").ok()?;
    let range = text.split_once("..").and_then(|(from, to)| Some(from.trim().parse().ok()?..to.trim().parse().ok()?));
    Some(range.filter(|range| !range.is_empty()).expect("write INTERLOCK_SEEDS like 0..1000, or 7..8 for one seed"))
}

/// The threads stop once the iterator is dropped.
fn run_all(kind: Kind, seeds: Range<u64>) -> impl Iterator<Item = (u64, schedule::Report)> {
    let (seeds, running) = (Arc::new(Mutex::new(seeds)), Arc::new(Mutex::new(BTreeSet::new())));
    let (sender, reports) = mpsc::channel();
    for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
        let (seeds, running, sender) = (seeds.clone(), running.clone(), sender.clone());
        thread::spawn(move || {
            for seed in std::iter::from_fn(|| seeds.lock().next()) {
                running.lock().insert(seed);
                let report = schedule::run(seed, kind, false);
                running.lock().remove(&seed);
                if sender.send((seed, report)).is_err() {
                    return;
                }
            }
        });
    }
    std::iter::from_fn(move || {
        let report = reports.recv_timeout(HUNG_AFTER).ok();
        assert!(report.is_some() || running.lock().is_empty(), "seeds {:?} did not return", running.lock());
        report
    })
}
