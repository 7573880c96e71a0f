//! One deployment's configuration and store: typed reads, and the one place where a change is committed.

use crate::{
    answers::mismatch,
    change::Change,
    config::Config,
    journal::Journal,
    names,
    record::{Seen, Stored, encode},
    rules::{alerts, approvals, keys, outbox, task::TaskExt},
    store::{Answer, Outcome, Queued, Read, Store, StoreError, Write},
};
use interlock_proto::{ApprovalRecord, ApprovalState, AuditRecord, DoubtRecord, KeyRecord, Risk, TaskRecord};
use prost::Message;
use std::{collections::BTreeSet, sync::Arc, time::Duration};

/// No log that is read whole comes near this; each is bounded by a limit of its own.
const WHOLE_LOG: u64 = 1 << 31;

#[derive(Clone)]
pub struct Namespace {
    pub config: Arc<Config>,
    pub store: Store,
}

impl Namespace {
    pub fn now(&self) -> u64 {
        self.store.now()
    }

    pub fn change(&self) -> Change {
        Change::at(self.now())
    }

    /// Commits the change together with its audit entries, and the notifications that follow from them.
    pub async fn commit(&self, mut change: Change) -> Result<Outcome, StoreError> {
        alerts::count(&mut change, &self.config.notify);
        outbox::post(&mut change, &self.config.notify);
        let Change { mut commit, audits, report, .. } = change;
        commit.writes.extend(audits.iter().map(|record| Write::Trail { entry: encode(record), tags: tags(record) }));
        let (sent_at, outcome) = (self.now(), self.store.commit(commit).await?);
        if outcome == Outcome::Applied {
            report.publish(&self.config, &audits, self.now().saturating_sub(sent_at));
        }
        Ok(outcome)
    }

    /// Whether the change applied.
    pub async fn apply(&self, change: Change) -> Result<bool, StoreError> {
        Ok(self.commit(change).await? == Outcome::Applied)
    }

    /// Whether the store answers, and soon.
    pub async fn is_reachable(&self) -> bool {
        matches!(tokio::time::timeout(Duration::from_secs(2), self.due(names::LEASES, 0, 1)).await, Ok(Ok(_)))
    }

    pub async fn get<T: Message + Default>(&self, record: String) -> Result<Seen<T>, StoreError> {
        let [answer] = self.read([Read::Record(record)]).await?;
        answer.record()
    }

    pub async fn get_all<T: Message + Default>(&self, records: Vec<String>) -> Result<Vec<Seen<T>>, StoreError> {
        let reads: Vec<_> = records.into_iter().map(Read::Record).collect();
        self.store.read(&reads).await?.into_iter().map(Answer::record).collect()
    }

    pub async fn task(&self, id: &str) -> Result<Seen<TaskRecord>, StoreError> {
        self.get(names::task(id)).await
    }

    /// Those of the tasks that exist.
    pub async fn tasks(&self, ids: &[String]) -> Result<Vec<Stored<TaskRecord>>, StoreError> {
        Ok(self.get_all(ids.iter().map(|id| names::task(id)).collect()).await?.into_iter().flatten().collect())
    }

    /// A claim's doubt, if it has one, and its key.
    pub async fn claim(&self, token: &str, key: &str) -> Result<(Seen<DoubtRecord>, Seen<KeyRecord>), StoreError> {
        let [doubt, key] = self.read([Read::Record(names::doubt(token)), Read::Record(names::key(key))]).await?;
        Ok((doubt.record()?, key.record()?))
    }

    /// The change that takes back those of the requests that are the task's own and still pending.
    pub async fn withdrawal(&self, task: &str, requests: &BTreeSet<String>) -> Result<Change, StoreError> {
        let records = self.get_all::<ApprovalRecord>(requests.iter().map(|request| names::approval(request)).collect());
        let (records, mut change) = (records.await?, self.change());
        for (request, record) in requests.iter().zip(records) {
            if let Some(pending) = record.filter(|it| it.state() == ApprovalState::Pending && it.task_id == task) {
                approvals::withdraw(&mut change, request, &pending);
            }
        }
        Ok(change)
    }

    /// The root tasks that came before this one in its thread.
    pub async fn earlier_roots(&self, root: &TaskRecord) -> Result<Vec<String>, StoreError> {
        if root.position == 0 {
            return Ok(Vec::new());
        }
        let [answer] =
            self.read([Read::Log { log: names::history(root.tree()), from: 0, limit: root.position }]).await?;
        answer.pointers()
    }

    pub async fn journal(&self, task: &TaskRecord) -> Result<Journal, StoreError> {
        let [answer] = self.read([whole_log(names::journal(&task.id))]).await?;
        answer.journal(task)
    }

    pub async fn pointers(&self, log: String) -> Result<Vec<String>, StoreError> {
        let [answer] = self.read([whole_log(log)]).await?;
        answer.pointers()
    }

    /// The first members that are due by `until`.
    pub async fn due(&self, queue: impl Into<String>, until: u64, limit: u64) -> Result<Vec<Queued>, StoreError> {
        let [answer] = self.read([due(queue, until, limit)]).await?;
        answer.queue()
    }

    pub async fn read<const N: usize>(&self, reads: [Read; N]) -> Result<[Answer; N], StoreError> {
        self.store.read(&reads).await?.try_into().map_err(|_| mismatch())
    }
}

/// A due time that nothing is past.
pub const EVER: u64 = (1 << 53) - 1;

pub fn whole_log(log: String) -> Read {
    Read::Log { log, from: 0, limit: WHOLE_LOG }
}

pub fn due(queue: impl Into<String>, until: u64, limit: u64) -> Read {
    Read::Queue { queue: queue.into(), after: None, until, limit, reverse: false }
}

/// What an audit record can be found by: its task, its root and its non-idempotent keys.
pub fn tags(record: &AuditRecord) -> Vec<String> {
    let keyed = record.entries.iter().filter(|entry| entry.risk() == Risk::NonIdempotent);
    let all = [record.task_id.as_str(), &record.root_id].into_iter().chain(keyed.map(|entry| keys::base(&entry.key)));
    let mut tags: Vec<String> = Vec::new();
    for tag in all {
        if !tag.is_empty() && !tags.iter().any(|known| known == tag) {
            tags.push(tag.into());
        }
    }
    tags
}
