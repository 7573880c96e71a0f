//! Root tasks, newest first.

use super::task;
use crate::{
    ApiError,
    console::{
        guard::Visit,
        parts::{
            empty,
            frame::{Page, TASKS},
            heading, icons, pager, select, task_path,
            text::when,
        },
    },
};
use interlock_common::wording::length;
use interlock_proto::ListTasksRequest;
use maud::html;

const ROWS_A_PAGE: u32 = 50;
const STATUSES: [&str; 9] =
    ["queued", "running", "waiting", "completed", "failed", "cancelled", "partial", "rolled_back", "attention"];

pub async fn show(visit: Visit) -> Result<Page, ApiError> {
    let [status, agent, cursor] = ["status", "agent", "cursor"].map(|name| visit.fields.get(name).to_owned());
    let is_narrowed = [&status, &agent, &cursor].iter().any(|field| !field.is_empty());
    let request = ListTasksRequest { status, agent, cursor, limit: ROWS_A_PAGE };
    let page = visit.service.list_tasks(&visit.caller, request).await?;
    let filters = html! {
        form.filters #filters {
            (select(&visit, "Status", "status", STATUSES))
            (select(&visit, "Agent", "agent", visit.service.namespace.config.agents.keys().map(String::as_str)))
            button { "Filter" }
        }
    };
    let purpose =
        if visit.caller.sees_all_tasks() { "What agents were asked to do." } else { "What you asked agents to do." };
    let body = html! {
        (heading("Tasks", purpose, filters))
        @if !page.items.is_empty() {
            table.list.panel {
                thead {
                    tr { @for name in ["Task", "Status", "Agent", "Submitter", "Started", "Took"] { th { (name) } } }
                }
                tbody {
                    @for it in &page.items {
                        tr id={ "task-" (it.id) } {
                            td.main { a.line href=(task_path(&it.id)) { (task::title(it)) } }
                            td.tight { (task::status(it)) }
                            td.tight { (it.agent) }
                            td.tight.quiet { (it.submitter) }
                            td.tight.quiet { (when(it.created_at)) }
                            td.tight.quiet {
                                @if it.has_ended() { (length(it.ended_at.saturating_sub(it.created_at))) }
                            }
                        }
                    }
                }
            }
        } @else if page.next.is_some() {
            (empty(icons::TASKS, "No match so far", html! { "The next page looks further back." }))
        } @else if is_narrowed {
            (empty(icons::TASKS, "No task matches", html! { a href=(TASKS.path) { "Show all tasks" } }))
        } @else {
            (empty(icons::TASKS, "No tasks yet", html! {
                "Give an agent one with " code { "interlock run AGENT INPUT" } "."
            }))
        }
        (pager(&visit, TASKS.path, &["status", "agent"], page.next.as_deref()))
    };
    Ok(Page::new(TASKS.name, Some(TASKS), body))
}
