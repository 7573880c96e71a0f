//! Short ways to write commits and reads.

use interlock_common::store::*;
use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

pub const ALL: u64 = u64::MAX;

/// A backend with one writer.
pub struct Subject {
    pub backend: Arc<dyn Backend>,
    sequence: AtomicU64,
}

impl Subject {
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self { backend, sequence: AtomicU64::new(1) }
    }

    pub fn batch(&self, commits: impl Into<Vec<Commit>>) -> Batch {
        let writer = format!("{:p}", Arc::as_ptr(&self.backend));
        Batch { writer, sequence: self.sequence.fetch_add(1, Ordering::Relaxed), commits: commits.into() }
    }

    pub async fn apply(&self, commits: impl Into<Vec<Commit>>) -> Vec<Outcome> {
        self.backend.apply(&self.batch(commits)).await.unwrap()
    }

    pub async fn write(&self, all: impl Into<Vec<Write>>) {
        assert_eq!(self.apply([writes(all)]).await, [Outcome::Applied]);
    }

    pub async fn read(&self, read: Read) -> Answer {
        self.backend.read(&[read]).await.unwrap().remove(0)
    }

    pub async fn record(&self, name: &str) -> Option<(Stamp, Vec<u8>)> {
        let Answer::Record(found) = self.read(Read::Record(name.into())).await else { panic!("not a record") };
        found
    }

    pub async fn log(&self, log: &str, from: u64, limit: u64) -> Vec<String> {
        let Answer::Log(entries) = self.read(Read::Log { log: log.into(), from, limit }).await else {
            panic!("not a log")
        };
        entries.into_iter().map(|entry| String::from_utf8(entry).unwrap()).collect()
    }

    pub async fn queue(&self, after: Option<(u64, &str)>, until: u64, limit: u64, reverse: bool) -> Vec<String> {
        let after = after.map(|(due, member)| Queued { due, member: member.into() });
        let read = Read::Queue { queue: "queue".into(), after, until, limit, reverse };
        let Answer::Queue(members) = self.read(read).await else { panic!("not a queue") };
        members.into_iter().map(|queued| format!("{}@{}", queued.member, queued.due)).collect()
    }

    pub async fn trail(
        &self,
        tag: Option<&str>,
        after: Option<TrailId>,
        limit: u64,
        reverse: bool,
    ) -> (Vec<TrailId>, Vec<String>) {
        let read = Read::Trail { tag: tag.map(String::from), after, limit, reverse };
        let Answer::Trail(entries) = self.read(read).await else { panic!("not the trail") };
        entries.into_iter().map(|(id, entry)| (id, String::from_utf8(entry).unwrap())).unzip()
    }
}

pub fn writes(writes: impl Into<Vec<Write>>) -> Commit {
    Commit { writes: writes.into(), ..Commit::default() }
}

pub fn guarded(guards: impl Into<Vec<Guard>>, all: impl Into<Vec<Write>>) -> Commit {
    Commit { guards: guards.into(), ..writes(all) }
}

pub fn stamp(record: &str, stamp: Stamp) -> Guard {
    Guard::Stamp { record: record.into(), stamp }
}

pub fn shorter(queue: &str, length: u64) -> Guard {
    Guard::Shorter { queue: queue.into(), length }
}

pub fn put(record: &str, stamp: Stamp, value: impl Into<Vec<u8>>, ttl_ms: u64) -> Write {
    Write::Put { record: record.into(), stamp, value: value.into(), ttl_ms }
}

pub fn delete(name: &str) -> Write {
    Write::Delete { name: name.into() }
}

pub fn append(log: &str, entry: &str) -> Write {
    Write::Append { log: log.into(), entry: entry.into() }
}

pub fn enqueue(queue: &str, member: &str, due: u64) -> Write {
    Write::Enqueue { queue: queue.into(), member: member.into(), due }
}

pub fn dequeue(queue: &str, member: &str) -> Write {
    Write::Dequeue { queue: queue.into(), member: member.into() }
}

pub fn trail(entry: &str, tags: &[&str]) -> Write {
    Write::Trail { entry: entry.into(), tags: tags.iter().map(|&tag| tag.into()).collect() }
}

/// Takes a record that must not exist yet, and says so in the log `claims`. Applied twice, it would conflict.
pub fn claim(name: &str) -> Commit {
    guarded([stamp(name, ABSENT)], [put(name, 1, "claimed", 0), append("claims", name)])
}

#[track_caller]
pub fn assert_names(error: &StoreError, words: &[&str]) {
    assert!(words.iter().all(|word| error.to_string().contains(word)), "`{error}` does not name {words:?}");
}
