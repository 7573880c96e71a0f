//! A deterministic store in memory, for simulations, and the reference that the real ones are tested against.

use super::{
    ABSENT, Answer, Backend, Batch, Commit, Guard, Outcome, Queued, Read, Stamp, StoreError, TrailId, WRITER_TTL_MS,
    Write,
    local::{self, Buckets, Listeners},
    superseded,
};
use crate::clock::Clock;
use async_trait::async_trait;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::Arc,
};

type Payload = Arc<[u8]>;

pub struct Memory {
    clock: Clock,
    state: Mutex<Snapshot>,
    listeners: Listeners,
}

/// All that a [`Memory`] holds. A clone shares the payloads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    records: BTreeMap<String, Expiring<(Stamp, Payload)>>,
    counters: BTreeMap<String, Expiring<Buckets>>,
    logs: BTreeMap<String, Vec<Payload>>,
    queues: BTreeMap<String, Queue>,
    trail: BTreeMap<TrailId, Payload>,
    trail_end: TrailId,
    tags: BTreeMap<String, BTreeSet<TrailId>>,
    writers: BTreeMap<String, Expiring<(u64, Vec<Outcome>)>>,
}

#[derive(Clone, Debug, PartialEq)]
struct Expiring<T> {
    value: T,
    at: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Queue {
    dues: BTreeMap<String, u64>,
    order: BTreeSet<Queued>,
}

impl Memory {
    pub fn new(clock: Clock) -> Self {
        Self { clock, state: Mutex::default(), listeners: Listeners::default() }
    }

    pub fn snapshot(&self) -> Snapshot {
        self.state.lock().clone()
    }

    /// Forgets everything since the snapshot, as a failover to a replica that lags would.
    pub fn restore(&self, snapshot: Snapshot) {
        *self.state.lock() = snapshot;
    }
}

#[async_trait]
impl Backend for Memory {
    async fn apply(&self, batch: &Batch) -> Result<Vec<Outcome>, StoreError> {
        let (now, mut state) = (self.clock.now(), self.state.lock());
        match live(&state.writers, &batch.writer, now) {
            Some((sequence, outcomes)) if *sequence == batch.sequence => return Ok(outcomes.clone()),
            Some((sequence, _)) if *sequence > batch.sequence => return Err(superseded()),
            _ => {}
        }
        let outcomes: Vec<_> = batch.commits.iter().map(|commit| state.commit(commit, now)).collect();
        state.writers.insert(batch.writer.clone(), expiring((batch.sequence, outcomes.clone()), now, WRITER_TTL_MS));
        self.listeners.tell(batch, &outcomes);
        Ok(outcomes)
    }

    async fn read(&self, reads: &[Read]) -> Result<Vec<Answer>, StoreError> {
        let (now, state) = (self.clock.now(), self.state.lock());
        Ok(reads.iter().map(|read| state.read(read, now)).collect())
    }

    async fn listen(&self) -> Result<BoxStream<'static, String>, StoreError> {
        Ok(self.listeners.listen())
    }
}

impl Snapshot {
    fn commit(&mut self, commit: &Commit, now: u64) -> Outcome {
        if let Some(index) = commit.guards.iter().position(|guard| !self.holds(guard, now)) {
            return Outcome::Conflict(index);
        }
        let mut counters = Vec::new();
        for (index, addition) in commit.additions.iter().enumerate() {
            let before = live(&self.counters, &addition.counter, now).cloned().unwrap_or_default();
            let Some(after) = local::add(before, addition) else { return Outcome::OverCap(index) };
            counters.push((addition.counter.clone(), expiring(after, now, local::counter_ttl_ms(addition))));
        }
        self.counters.extend(counters);
        commit.writes.iter().for_each(|write| self.write(write, now));
        Outcome::Applied
    }

    fn holds(&self, guard: &Guard, now: u64) -> bool {
        match guard {
            Guard::Stamp { record, stamp } => live(&self.records, record, now).map_or(ABSENT, |seen| seen.0) == *stamp,
            Guard::Shorter { queue, length } => self.queue_length(queue) < *length,
        }
    }

    fn write(&mut self, write: &Write, now: u64) {
        match write {
            Write::Put { record, stamp, value, ttl_ms } => {
                self.records.insert(record.clone(), expiring((*stamp, value[..].into()), now, *ttl_ms));
            }
            Write::Delete { name } => {
                self.records.remove(name);
                self.counters.remove(name);
                self.logs.remove(name);
                self.queues.remove(name);
            }
            Write::Append { log, entry } => self.logs.entry(log.clone()).or_default().push(entry[..].into()),
            Write::Enqueue { queue, member, due } => {
                self.dequeue(queue, member);
                let queue = self.queues.entry(queue.clone()).or_default();
                queue.dues.insert(member.clone(), *due);
                queue.order.insert(Queued { due: *due, member: member.clone() });
            }
            Write::Dequeue { queue, member } => self.dequeue(queue, member),
            Write::Trail { entry, tags } => {
                let id =
                    TrailId { ms: now, count: 0 }.max(TrailId { count: self.trail_end.count + 1, ..self.trail_end });
                self.trail_end = id;
                self.trail.insert(id, entry[..].into());
                tags.iter().for_each(|tag| _ = self.tags.entry(tag.clone()).or_default().insert(id));
            }
            Write::Forget { id, tags } => {
                self.trail.remove(id);
                for tag in tags {
                    if self.tags.get_mut(tag).is_some_and(|ids| ids.remove(id) && ids.is_empty()) {
                        self.tags.remove(tag);
                    }
                }
            }
        }
    }

    fn dequeue(&mut self, name: &str, member: &str) {
        if let Some(queue) = self.queues.get_mut(name)
            && let Some((member, due)) = queue.dues.remove_entry(member)
        {
            queue.order.remove(&Queued { due, member });
            if queue.order.is_empty() {
                self.queues.remove(name);
            }
        }
    }

    fn queue_length(&self, queue: &str) -> u64 {
        self.queues.get(queue).map_or(0, |queue| queue.dues.len() as u64)
    }

    pub fn read(&self, read: &Read, now: u64) -> Answer {
        match read {
            Read::Record(name) => {
                Answer::Record(live(&self.records, name, now).map(|(stamp, value)| (*stamp, value.to_vec())))
            }
            Read::Log { log, from, limit } => {
                let entries = self.logs.get(log).and_then(|entries| entries.get(*from as usize..)).unwrap_or_default();
                Answer::Log(page(entries.iter().map(|entry| entry.to_vec()), *limit, false))
            }
            Read::LogLength(log) => Answer::Length(self.logs.get(log).map_or(0, |entries| entries.len() as u64)),
            Read::Queue { queue, after, until, limit, reverse } => {
                let members = self.queues.get(queue).into_iter();
                let members = members.flat_map(|queue| queue.order.range(past(after.as_ref(), *reverse)));
                Answer::Queue(page(members.filter(|queued| queued.due <= *until).cloned(), *limit, *reverse))
            }
            Read::QueueLength(queue) => Answer::Length(self.queue_length(queue)),
            Read::Trail { tag, after, limit, reverse } => {
                let range = past(after.as_ref(), *reverse);
                let entry = |id: &TrailId| Some((*id, self.trail.get(id)?.to_vec()));
                Answer::Trail(match tag {
                    None => page(self.trail.range(range).map(|(id, entry)| (*id, entry.to_vec())), *limit, *reverse),
                    Some(tag) => {
                        let ids = self.tags.get(tag).into_iter().flat_map(|ids| ids.range(range));
                        page(ids.filter_map(entry), *limit, *reverse)
                    }
                })
            }
        }
    }

    /// The name of every record, counter, log and queue, for checking that nothing is left behind.
    pub fn names(&self, now: u64) -> impl Iterator<Item = &String> {
        let records = self.records.keys().filter(move |name| live(&self.records, name, now).is_some());
        let counters = self.counters.keys().filter(move |name| live(&self.counters, name, now).is_some());
        records.chain(counters).chain(self.logs.keys()).chain(self.queues.keys())
    }
}

fn expiring<T>(value: T, now: u64, ttl_ms: u64) -> Expiring<T> {
    Expiring { value, at: local::expiry(now, ttl_ms) }
}

fn live<'a, T>(items: &'a BTreeMap<String, Expiring<T>>, name: &str, now: u64) -> Option<&'a T> {
    items.get(name).filter(|item| item.at.is_none_or(|at| now < at)).map(|item| &item.value)
}

fn past<T>(after: Option<&T>, reverse: bool) -> (Bound<&T>, Bound<&T>) {
    let bound = after.map_or(Bound::Unbounded, Bound::Excluded);
    if reverse { (Bound::Unbounded, bound) } else { (bound, Bound::Unbounded) }
}

fn page<T>(items: impl DoubleEndedIterator<Item = T>, limit: u64, reverse: bool) -> Vec<T> {
    if reverse { items.rev().take(limit as usize).collect() } else { items.take(limit as usize).collect() }
}
