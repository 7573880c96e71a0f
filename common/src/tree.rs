//! Reads a task with its journal and everything below it, one round trip a level.

use crate::{
    journal::Journal,
    names,
    namespace::{Namespace, whole_log},
    record::Stored,
    store::{Read, StoreError},
};
use interlock_proto::TaskRecord;
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Subtree {
    pub task: Stored<TaskRecord>,
    pub journal: Journal,
    /// In the order in which they were made.
    pub children: Vec<Subtree>,
}

impl Subtree {
    /// This task and all below it.
    pub fn all(&self) -> Vec<&Self> {
        let mut all = vec![self];
        let mut next = 0;
        while let Some(tree) = all.get(next) {
            all.extend(&tree.children);
            next += 1;
        }
        all
    }
}

/// Those of the tasks that exist, in order.
pub async fn load(namespace: &Namespace, ids: Vec<String>) -> Result<Vec<Subtree>, StoreError> {
    let mut levels: Vec<Vec<Subtree>> = Vec::new();
    let mut next = ids;
    while !next.is_empty() {
        // The record comes first, so a task that reads as ended has its whole journal.
        let reads = next.drain(..).flat_map(|id| {
            [Read::Record(names::task(&id)), whole_log(names::journal(&id)), whole_log(names::children(&id))]
        });
        let mut answers = namespace.store.read(&reads.collect::<Vec<_>>()).await?.into_iter();
        let mut level = Vec::new();
        while let (Some(task), Some(journal), Some(children)) = (answers.next(), answers.next(), answers.next()) {
            if let Some(task) = task.record::<TaskRecord>()? {
                next.extend(children.pointers()?);
                level.push(Subtree { journal: journal.journal(&task)?, task, children: Vec::new() });
            }
        }
        levels.push(level);
    }
    let mut below: Vec<Subtree> = Vec::new();
    while let Some(mut level) = levels.pop() {
        let places: BTreeMap<String, usize> =
            (0..).zip(&level).map(|(place, tree)| (tree.task.id.clone(), place)).collect();
        for child in below {
            if let Some(&place) = places.get(&child.task.parent_id) {
                level[place].children.push(child);
            }
        }
        below = level;
    }
    Ok(below)
}

pub async fn load_one(namespace: &Namespace, id: &str) -> Result<Option<Subtree>, StoreError> {
    Ok(load(namespace, vec![id.into()]).await?.pop())
}
