//! When a tree is settled, and what is removed with it. Keys are not: they expire by themselves.

use super::task::{TaskExt, queues_once_ended};
use crate::{change::Change, names, record::Stored};
use interlock_proto::{EndStatus, TaskKind, TaskRecord};

/// Since when a root task has needed nobody. No task ends with an open call or a live child.
pub fn settled_at(root: &TaskRecord) -> Option<u64> {
    let ended = root.ended().filter(|ended| ended.status() != EndStatus::Partial || !ended.settled.is_empty())?;
    Some(ended.at.max(ended.settled_at))
}

/// Whether its tree may have other root tasks, by a thread or a retry.
pub fn may_have_company(root: &TaskRecord) -> bool {
    root.window_ms == 0 && (!root.tree_id.is_empty() || root.ended().is_some_and(|ended| !ended.settled.is_empty()))
}

/// Removes what the tasks of a tree share.
pub fn remove_shared(change: &mut Change, tree: &str, roots: &[Stored<TaskRecord>], mut leftovers: Vec<String>) {
    change.delete(names::taint(tree));
    if roots.iter().any(|root| may_have_company(root)) {
        change.delete(names::thread(tree));
        change.delete(names::history(tree));
    }
    if roots.iter().any(|root| root.kind() == TaskKind::External) {
        change.delete(names::last_write(tree));
    }
    if !leftovers.is_empty() {
        change.delete(names::leftovers(tree));
    }
    leftovers.sort_unstable();
    leftovers.dedup();
    leftovers.into_iter().for_each(|name| change.delete(name));
}

/// Removes a root task, if it is still as it was read.
pub fn remove_root(change: &mut Change, root: &Stored<TaskRecord>, children: Vec<String>) {
    let id = root.id.as_str();
    change.guard(names::task(id), root.stamp);
    let lists = root.ended().map(|ended| queues_once_ended(root, ended)).unwrap_or_default();
    for list in lists.into_iter().chain([names::TASKS.into(), names::tasks_of(&root.submitter)]) {
        change.dequeue(list, id);
    }
    if root.budget.is_some() {
        change.delete(names::tokens_spent(id));
        change.delete(names::calls_spent(id));
    }
    if !children.is_empty() {
        change.delete(names::descendants(id));
    }
    remove_task(change, id, children);
}

/// Removes one task. Its children are left to later commits, so that none grows with the tree.
pub fn remove_task(change: &mut Change, id: &str, children: Vec<String>) {
    change.delete(names::task(id));
    change.delete(names::journal(id));
    if !children.is_empty() {
        change.delete(names::children(id));
    }
    children.into_iter().for_each(|child| change.enqueue(names::ORPHANS, child, 0));
}
