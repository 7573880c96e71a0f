//! One process's connection to the store. It keeps the store's contract, and does all the harm that this allows.

use super::latency;
use crate::{
    cluster::Process,
    faults::tempt,
    judge::{self, Promise},
    schedule::{Flaw, Kind},
    setup::pick,
    world::{World, one_in, sleep},
};
use async_trait::async_trait;
use futures::{FutureExt, StreamExt, stream::BoxStream};
use interlock_common::{
    names,
    record::decode,
    store::{Answer, Backend, Batch, Commit, Guard, Outcome, Read, StoreError, Write},
};
use interlock_proto::{AuditRecord, JournalPage, ParkReason, TaskRecord, journal_entry::Step, task_record::Phase};
use std::sync::{Arc, atomic::Ordering::Relaxed};

/// Many times what any schedule needs.
const CALLS_MAX: u32 = 30_000;

pub struct SimStore(pub Arc<Process>);

impl SimStore {
    async fn connect(&self) -> Result<(), StoreError> {
        let (process, world) = (&self.0, &self.0.world);
        process.edge().await;
        let (calls, outage_until) = {
            let weather = &mut world.state.lock().weather;
            weather.store_calls += 1;
            (weather.store_calls, weather.outage_until)
        };
        if calls == CALLS_MAX {
            world.breach(Promise::NothingLost, format!("{} keeps calling the store", process.name));
        }
        if calls >= CALLS_MAX {
            std::future::pending::<()>().await;
        }
        if world.now() < outage_until.max(process.parted_until.load(Relaxed)) {
            sleep(pick(&[1, 20, 200])).await;
            return Err(StoreError::Unavailable("no connection".into()));
        }
        Ok(())
    }

    async fn write(&self, batch: &Batch, matters: bool) -> Result<Vec<Outcome>, StoreError> {
        let (process, world) = (&self.0, &self.0.world);
        let unconfirmed = |mishap| {
            world.reach(mishap);
            world.log(|| format!("FAULT {mishap} at {}", process.name));
            Err(StoreError::Unconfirmed(mishap.into()))
        };
        let is_troubled = matters && world.state.lock().weather.troubles_store(world.now());
        if is_troubled && fastrand::bool() {
            // It turns up after all, perhaps when its writer has gone on or died.
            let (process, batch) = (process.clone(), batch.clone());
            world.later(pick(&[1, 30, 500]), move |world| {
                world.reach("repeated_request");
                _ = apply(&process, &batch);
            });
        }
        if is_troubled && one_in(3) {
            return unconfirmed("lost_request");
        }
        latency().await;
        let primary = world.state.lock().weather.primary.clone();
        let outcomes = apply(process, batch)?;
        let lag_until = world.state.lock().weather.lag.as_mut().map(|lag| {
            lag.has_writes |= matters;
            lag.until
        });
        if matters {
            tempt(process, 1);
        }
        if let Some(until) = lag_until.filter(|_| world.kind != Kind::Flawed(Flaw::NoBarrier)) {
            primary.run_until_cancelled(sleep(until + 1 - world.now())).await;
            return Err(StoreError::Unconfirmed("the replica has not acknowledged it".into()));
        }
        if is_troubled && fastrand::bool() { unconfirmed("lost_reply") } else { Ok(outcomes) }
    }
}

#[async_trait]
impl Backend for SimStore {
    async fn apply(&self, batch: &Batch) -> Result<Vec<Outcome>, StoreError> {
        let is_step = |write: &Write| matches!(write, Write::Put { .. } | Write::Append { .. });
        let matters = batch.commits.iter().flat_map(|commit| &commit.writes).any(is_step);
        if matters {
            tempt(&self.0, 1);
        }
        self.connect().await?;
        let outcomes = self.write(batch, matters).await;
        latency().await;
        self.0.edge().await;
        outcomes
    }

    async fn read(&self, reads: &[Read]) -> Result<Vec<Answer>, StoreError> {
        self.connect().await?;
        // The reads of one call need not see one instant.
        let (first, rest) = reads.split_at(fastrand::usize(..=reads.len()));
        let mut answers = self.0.world.memory.read(first).await?;
        latency().await;
        answers.extend(self.0.world.memory.read(rest).await?);
        self.0.edge().await;
        Ok(answers)
    }

    async fn listen(&self) -> Result<BoxStream<'static, String>, StoreError> {
        self.connect().await?;
        let world = self.0.world.clone();
        let primary = world.state.lock().weather.primary.clone();
        let signals = world.memory.listen().await?.filter(move |_| {
            let is_lost = world.state.lock().weather.loses_signal(world.now());
            if is_lost {
                world.reach("lost_signal");
            }
            std::future::ready(!is_lost)
        });
        Ok(signals.take_until(primary.cancelled_owned()).boxed())
    }
}

fn apply(process: &Process, batch: &Batch) -> Result<Vec<Outcome>, StoreError> {
    let world = &process.world;
    let flawed = if let Kind::Flawed(flaw) = world.kind { Some(weaken(batch, flaw, process)) } else { None };
    let outcomes = world.memory.apply(flawed.as_ref().unwrap_or(batch)).now_or_never().unwrap()?;
    for (commit, outcome) in batch.commits.iter().zip(&outcomes) {
        if *outcome == Outcome::Applied {
            judge::commit(world, commit);
        }
        note_states(process, commit, *outcome);
        if world.traced && commit.writes.iter().any(|write| describe(write).is_some()) {
            world.log(|| {
                let writes: Vec<_> =
                    commit.writes.iter().filter_map(|write| describe(write).map(|text| text())).collect();
                format!("{} commits, {outcome:?}: {}", process.name, writes.join("; "))
            });
        }
    }
    Ok(outcomes)
}

fn weaken(batch: &Batch, flaw: Flaw, process: &Process) -> Batch {
    let mut batch = batch.clone();
    let is_key = |record: &str| record.starts_with(&names::key(""));
    for commit in &mut batch.commits {
        for (index, guard) in commit.guards.iter_mut().enumerate() {
            let Guard::Stamp { record, .. } = guard else { continue };
            let is_removed = match flaw {
                Flaw::NoClaim => is_key(record),
                Flaw::NoFence => process.is_subagent && index == 0 && record.starts_with(&names::task("")),
                Flaw::NoBarrier => false,
            };
            if is_removed {
                // One that always holds, so that the others keep their places.
                *guard = Guard::Shorter { queue: "nothing".into(), length: 1 };
            }
        }
        if flaw == Flaw::NoClaim {
            commit.writes.retain(|write| !matches!(write, Write::Put { record, .. } if is_key(record)));
        }
    }
    batch
}

fn note_states(process: &Process, commit: &Commit, outcome: Outcome) {
    let world: &World = &process.world;
    let appends = || commit.writes.iter().any(|write| matches!(write, Write::Append { .. }));
    match outcome {
        Outcome::Conflict(0) if process.is_subagent && appends() => world.reach("fenced"),
        Outcome::OverCap(_) if commit.additions[0].counter.starts_with("sum:") => world.reach("over_cap"),
        Outcome::Applied => {
            for parked in judge::puts::<TaskRecord>(commit, &names::task("")).filter_map(|task| task.phase) {
                match parked {
                    Phase::Parked(parked) if parked.reason() == ParkReason::Key => world.reach("waited_for_key"),
                    Phase::Parked(parked) if parked.reason() == ParkReason::Thread => world.reach("waited_for_thread"),
                    _ => {}
                }
            }
        }
        Outcome::Conflict(_) | Outcome::OverCap(_) => {}
    }
}

/// The words for a write that a trace shows. They are made only when there is a trace.
fn describe(write: &Write) -> Option<Box<dyn Fn() -> String + '_>> {
    match write {
        Write::Put { record, value, .. } if record.starts_with(&names::task("")) => Some(Box::new(move || {
            let task: TaskRecord = decode(value).unwrap();
            let phase = match task.phase.unwrap() {
                Phase::Queued(_) => "queued".into(),
                Phase::Assigned(_) => "assigned".into(),
                Phase::Parked(parked) => format!("parked for {:?}", parked.reason()),
                Phase::Ended(ended) => format!("ended {:?}", ended.status()),
            };
            format!("{:.4} ({}) is {phase}", task.id, task.agent)
        })),
        Write::Append { log, entry } if log.starts_with(&names::journal("")) => Some(Box::new(move || {
            let steps = decode::<JournalPage>(entry).unwrap().entries.into_iter().filter_map(|entry| entry.step);
            let turns = steps.filter(|step| matches!(step, Step::Turn(_))).count();
            format!("{log:.6} gains {turns} turns")
        })),
        Write::Trail { entry, .. } => Some(Box::new(move || {
            let record: AuditRecord = decode(entry).unwrap();
            let entries = record.entries.iter().map(|entry| {
                let call = entry.call.map(|call| format!(".{call}")).unwrap_or_default();
                let line = format!("{:.4}{call} {:?} {} {}", record.task_id, entry.event(), entry.tool, entry.reason);
                line.trim_end().to_owned()
            });
            entries.collect::<Vec<_>>().join("; ")
        })),
        _ => None,
    }
}
