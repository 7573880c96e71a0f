//! Removes trees: the root tasks and what they share in one guarded commit, and then the tasks below them.

use super::{PAGE, Sweep, tree};
use futures::future::try_join_all;
use interlock_common::rules::task::TaskExt;
use interlock_common::{
    names,
    namespace::{EVER, Namespace, whole_log},
    record::Stored,
    rules::retention,
    store::{Answer, Queued, Read, StoreError},
};
use interlock_proto::{EndStatus, TaskRecord};
use std::collections::BTreeMap;

/// Partial tasks are found once they are settled.
const ENDS: [EndStatus; 4] = [EndStatus::Completed, EndStatus::Failed, EndStatus::Cancelled, EndStatus::RolledBack];

/// How far it has got in each list of ended tasks.
#[derive(Default)]
pub struct Tasks(BTreeMap<String, Queued>);

impl Sweep for Tasks {
    async fn step(&mut self, namespace: &Namespace, cutoff: u64) -> Result<bool, StoreError> {
        let mut has_more = false;
        for list in ENDS.map(names::ended_tasks).into_iter().chain([names::SETTLED_TASKS.into()]) {
            let (queue, after) = (list.clone(), self.0.get(&list).cloned());
            let [due] =
                namespace.read([Read::Queue { queue, after, until: cutoff, limit: PAGE, reverse: false }]).await?;
            let due = due.queue()?;
            has_more |= due.len() as u64 == PAGE;
            let ids: Vec<_> = due.iter().map(|task| task.member.clone()).collect();
            self.0.extend(due.into_iter().next_back().map(|last| (list, last)));

            let roots = namespace.tasks(&ids).await?.into_iter();
            let trees: BTreeMap<_, _> = roots.map(|root| (root.kept_with().to_owned(), root)).collect();
            try_join_all(trees.into_iter().map(|(id, root)| remove_tree(namespace, id, root, cutoff))).await?;
        }
        Ok(remove_orphans(namespace).await? || has_more)
    }
}

async fn remove_tree(
    namespace: &Namespace,
    id: String,
    root: Stored<TaskRecord>,
    cutoff: u64,
) -> Result<(), StoreError> {
    let Some(tree) = tree::settled(namespace, root, cutoff).await? else { return Ok(()) };
    let logs = tree.roots.iter().map(|root| names::children(&root.id)).chain([names::leftovers(&id)]);
    let mut logs = read_logs(namespace, logs).await?;
    let mut change = namespace.change();
    if let Some(stamp) = tree.thread {
        change.guard(names::thread(&id), stamp);
    }
    retention::remove_shared(&mut change, &id, &tree.roots, logs.pop().unwrap_or_default());
    for (root, children) in tree.roots.iter().zip(logs) {
        retention::remove_root(&mut change, root, children);
    }
    namespace.commit(change).await.map(drop)
}

/// Whether there were any.
async fn remove_orphans(namespace: &Namespace) -> Result<bool, StoreError> {
    let orphans = namespace.due(names::ORPHANS, EVER, PAGE).await?;
    if orphans.is_empty() {
        return Ok(false);
    }
    let logs = read_logs(namespace, orphans.iter().map(|orphan| names::children(&orphan.member))).await?;
    let mut change = namespace.change();
    for (orphan, children) in orphans.into_iter().zip(logs) {
        retention::remove_task(&mut change, &orphan.member, children);
        change.dequeue(names::ORPHANS, orphan.member);
    }
    namespace.commit(change).await.map(|_| true)
}

async fn read_logs(namespace: &Namespace, logs: impl Iterator<Item = String>) -> Result<Vec<Vec<String>>, StoreError> {
    let reads: Vec<_> = logs.map(whole_log).collect();
    namespace.store.read(&reads).await?.into_iter().map(Answer::pointers).collect()
}
