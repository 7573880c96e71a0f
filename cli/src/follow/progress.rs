//! Turns snapshots of a tree into lines about what is new. Lines are only added, so they suit a log too.

use crate::show::{Line, dim, indented, task};
use interlock_proto::Task;
use std::collections::HashMap;

#[derive(Default)]
pub struct Progress {
    /// What was last said of each call and each task, by its id.
    said: HashMap<String, String>,
}

impl Progress {
    /// The calls that have ended, or have come to wait for a person.
    pub fn changes(&mut self, root: &Task) -> Vec<Line> {
        self.calls(root, |status| status != "running")
    }

    /// What is taking its time.
    pub fn holdups(&mut self, root: &Task) -> Vec<Line> {
        let mut lines = self.calls(root, |status| status == "running");
        for task in task::family(root) {
            let reason = task.waiting_for.as_ref().filter(|it| !matches!(it.code.as_str(), "approval" | "children"));
            if let Some(reason) = reason.filter(|reason| self.is_news(&task.id, &reason.code)) {
                lines.push(dim(format!("  … {}: {}", task.agent, reason.message)));
            }
        }
        lines
    }

    fn calls(&mut self, root: &Task, wanted: impl Fn(&str) -> bool) -> Vec<Line> {
        let mut lines = Vec::new();
        // Children first, since a delegation ends after them.
        for task in task::family(root).into_iter().rev() {
            let margin = if task.id == root.id { "  ".into() } else { format!("    {} › ", task.agent) };
            for call in task.calls.iter().filter(|call| wanted(&call.status)) {
                if self.is_news(&call.id, &format!("{} {}", call.status, call.attempt_count)) {
                    lines.extend(indented(&margin, task::call(call)));
                }
            }
        }
        lines
    }

    fn is_news(&mut self, id: &str, state: &str) -> bool {
        self.said.insert(id.into(), state.into()).is_none_or(|last| last != state)
    }
}
