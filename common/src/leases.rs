//! A subagent's registration and lease, and taking back the tasks of one that is gone.
//!
//! Every assignment is guarded on the registration, so once that is deleted the subagent's list of tasks only shrinks.

use crate::{
    names,
    namespace::{EVER, Namespace},
    rules::task,
    store::{ABSENT, Read, Stamp, StoreError},
};
use futures::future::try_join_all;
use interlock_proto::{WorkerRecord, task_record::Phase};

const PAGE: u64 = 512;

/// A little under the lease, so that its tasks are running elsewhere by the time that has passed.
fn expiry(namespace: &Namespace) -> u64 {
    namespace.now() + namespace.config.store.lease.ms() * 9 / 10
}

pub async fn register(namespace: &Namespace, worker: &str, record: &WorkerRecord) -> Result<Stamp, StoreError> {
    let mut change = namespace.change();
    let stamp = change.put(names::worker(worker), record, 0);
    change.enqueue(names::LEASES, worker, expiry(namespace));
    namespace.commit(change).await.map(|_| stamp)
}

/// False if the registration is gone.
pub async fn renew(namespace: &Namespace, worker: &str, registration: Stamp) -> Result<bool, StoreError> {
    let mut change = namespace.change();
    change.guard(names::worker(worker), registration);
    change.enqueue(names::LEASES, worker, expiry(namespace));
    namespace.apply(change).await
}

/// Ends a registration and queues its tasks again. Does nothing if the subagent has registered anew.
pub async fn evict(namespace: &Namespace, worker: &str, registration: Stamp) -> Result<(), StoreError> {
    let mut change = namespace.change();
    change.guard(names::worker(worker), registration);
    change.delete(names::worker(worker));
    // Due at once, so that if this process dies too another goes on.
    change.enqueue(names::LEASES, worker, 0);
    if !namespace.apply(change).await? {
        return Ok(());
    }
    loop {
        let held = namespace.due(names::held_by(worker), EVER, PAGE).await?;
        if held.is_empty() {
            let mut change = namespace.change();
            change.guard(names::worker(worker), ABSENT);
            change.guard_empty(names::held_by(worker));
            change.dequeue(names::LEASES, worker);
            return namespace.commit(change).await.map(drop);
        }
        // A subagent that is back takes care of what it still holds.
        if namespace.get::<WorkerRecord>(names::worker(worker)).await?.is_some() {
            return Ok(());
        }
        try_join_all(held.iter().map(|held| take_back(namespace, worker, &held.member, |_| true))).await?;
    }
}

/// Queues a task again if it is assigned to this subagent, under an epoch that `is_lost`.
pub async fn take_back(
    namespace: &Namespace,
    worker: &str,
    id: &str,
    is_lost: impl Fn(u64) -> bool,
) -> Result<(), StoreError> {
    let [record, length] = namespace.read([Read::Record(names::task(id)), Read::LogLength(names::journal(id))]).await?;
    let mut change = namespace.change();
    match record.record::<interlock_proto::TaskRecord>()? {
        Some(mut held) if matches!(&held.phase, Some(Phase::Assigned(to)) if to.worker_id == worker && is_lost(to.epoch)) =>
        {
            let stalled = task::lose(&mut change, &mut held.value, length.length()?);
            let phase = stalled.unwrap_or(task::queued(change.now));
            task::move_to(&mut change, held, phase);
        }
        Some(_) => return Ok(()),
        None => {
            change.guard(names::task(id), ABSENT);
            change.dequeue(names::held_by(worker), id);
        }
    }
    namespace.commit(change).await.map(drop)
}
