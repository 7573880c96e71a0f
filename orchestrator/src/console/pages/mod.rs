//! A module for each page, with the actions that it offers.

pub mod approvals;
pub mod audit;
pub mod doubts;
pub mod inbox;
pub mod subagents;
pub mod task;
pub mod tasks;
pub mod tools;

use super::{
    guard::Visitor,
    parts::{
        fact, task_path,
        text::{clipped, shown},
    },
};
use crate::{ApiError, ErrorKind};
use interlock_proto::{GetTaskRequest, Task};
use maud::{Markup, html};

pub async fn unknown() -> ApiError {
    ErrorKind::NotFound.error("not_found", "there is no such page; check its address")
}

/// How much of an approval or a doubt is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Inbox,
    OwnPage,
}

async fn task_in_detail(visitor: &Visitor, id: &str) -> Result<Task, ApiError> {
    visitor.service.get_task(&visitor.caller, GetTaskRequest { id: id.into(), detail: true, wait: false }).await
}

/// The task behind an approval or a doubt, either of which may outlast it.
async fn cause(visitor: &Visitor, task_id: &str) -> Result<Option<Task>, ApiError> {
    match task_in_detail(visitor, task_id).await {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// Without a `summary` of its own, a tool's is its name and arguments, and a card shows those anyway.
fn headline(tool: &str, summary: &str) -> Markup {
    let is_stated = !summary.is_empty() && !summary.starts_with(&format!("{tool} {{"));
    html! { @if is_stated { (shown(summary)) } @else { "Call " (shown(tool)) } }
}

fn led_to_it(task: Option<&Task>) -> Markup {
    html! {
        @if let Some(task) = task {
            (fact("What led to it", html! {
                @if !task.input.is_empty() { q { (clipped(&task.input, 280)) } " " }
                a href=(task_path(&task.id)) { (task.agent) "'s task for " (task.submitter) }
            }))
        }
    }
}

/// In place of arguments that are too long for the inbox, where the call then cannot be decided.
fn read_in_full(path: &str) -> Markup {
    html! { p { "The arguments are too long for the inbox. " a href=(path) { "Read them in full to decide" } } }
}
