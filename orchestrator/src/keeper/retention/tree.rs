//! Finds all root tasks of a tree, if they are settled.

use interlock_common::{
    names,
    namespace::Namespace,
    record::{Stored, stamp},
    rules::{
        retention::{may_have_company, settled_at},
        task::TaskExt,
    },
    store::{Read, Stamp, StoreError},
};
use interlock_proto::{TaskRecord, ThreadRecord};

pub struct Settled {
    pub roots: Vec<Stored<TaskRecord>>,
    /// Of the thread's record, which changes when a task joins.
    pub thread: Option<Stamp>,
}

/// The tree of this root task, if all of it was settled by `cutoff`.
pub async fn settled(
    namespace: &Namespace,
    root: Stored<TaskRecord>,
    cutoff: u64,
) -> Result<Option<Settled>, StoreError> {
    let is_settled = |root: &Stored<TaskRecord>| settled_at(root).is_some_and(|at| at <= cutoff);
    if !is_settled(&root) {
        return Ok(None);
    } else if !may_have_company(&root) {
        return Ok(Some(Settled { roots: vec![root], thread: None }));
    }
    let seen = namespace.get::<ThreadRecord>(names::thread(root.tree())).await?;
    let (thread, history) = (Some(stamp(&seen)), names::history(root.tree()));
    let Some(length) = seen.map(|thread| thread.length) else { return Ok(Some(Settled { roots: vec![root], thread })) };
    // The last alone first, so that a long thread which is still in use costs little.
    let [last] = namespace.read([Read::Log { log: history.clone(), from: length.saturating_sub(1), limit: 1 }]).await?;
    if !namespace.tasks(&last.pointers()?).await?.iter().all(is_settled) {
        return Ok(None);
    }
    let roots = namespace.tasks(&namespace.pointers(history).await?).await?;
    Ok(roots.iter().all(is_settled).then_some(Settled { roots, thread }))
}
