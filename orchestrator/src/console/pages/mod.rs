//! A module for each page, with the actions that it offers.

pub mod approvals;
pub mod audit;
pub mod doubts;
pub mod inbox;
pub mod subagents;
pub mod task;
pub mod tasks;
pub mod tools;

use super::{guard::Visitor, parts::text::shown};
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

async fn read_task(visitor: &Visitor, id: &str, detail: bool) -> Result<Task, ApiError> {
    visitor.service.get_task(&visitor.caller, GetTaskRequest { id: id.into(), detail, wait: false }).await
}

/// A task may be removed between two reads, and an approval or a doubt may outlast its own.
async fn task_if_kept(visitor: &Visitor, id: &str, detail: bool) -> Result<Option<Task>, ApiError> {
    match read_task(visitor, id, detail).await {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// Without a `summary` of its own, a tool's is its name and arguments, and a card shows those anyway.
fn headline(tool: &str, summary: &str) -> Markup {
    let is_stated = !summary.is_empty() && !summary.starts_with(&format!("{tool} {{"));
    html! { @if is_stated { (shown(summary)) } @else { "Call " (shown(tool)) } }
}

/// In place of arguments that are too long for the inbox, where the call then cannot be decided.
fn read_in_full(path: &str) -> Markup {
    html! { p { "The arguments are too long for the inbox. " a href=(path) { "Read them in full to decide" } } }
}
