//! What led to a call: what the submitter asked for, and what a model passed on of it.

use super::{fact, task_path, text::clipped};
use crate::{ApiError, console::guard::Visitor};
use interlock_proto::Task;
use maud::{Markup, html};
use std::collections::{BTreeMap, BTreeSet};

const QUOTED_BYTES: usize = 280;

/// Tasks by id, without their calls.
pub struct Causes(BTreeMap<String, Task>);

impl Causes {
    /// Takes the ids of each call's root task and own task.
    pub async fn read(visitor: &Visitor, calls: Vec<[&String; 2]>) -> Result<Self, ApiError> {
        let ids: BTreeSet<_> = calls.into_iter().flatten().cloned().collect();
        Ok(Self(visitor.service.summarize_tasks(&visitor.caller, Vec::from_iter(ids)).await?))
    }

    pub fn of(&self, root_id: &str, task_id: &str) -> Markup {
        let delegated = self.0.get(task_id).filter(|task| task.id != root_id && !task.external);
        html! {
            @if let Some(root) = self.0.get(root_id) {
                (fact("What led to it", html! {
                    (quote(root, html! { (root.submitter) " asked " (root.agent) }))
                    @if let Some(task) = delegated { (quote(task, html! { "Delegated to " (task.agent) })) }
                }))
            }
        }
    }
}

fn quote(task: &Task, who: Markup) -> Markup {
    html! {
        p {
            a href=(task_path(&task.id)) { (who) }
            @if !task.input.is_empty() { ": " q { (clipped(&task.input, QUOTED_BYTES)) } }
        }
    }
}
