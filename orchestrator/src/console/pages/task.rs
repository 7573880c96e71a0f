//! One task: its page, its card in the inbox, and the orders that it takes.

use super::{read_task, unknown};
use crate::{
    ApiError,
    api::extract::Path,
    console::{
        guard::{Visit, Visitor},
        parts::{
            action_form, badge, fact,
            frame::{AUDIT, Page, TASKS},
            link, short, task_path,
            text::{clipped, number, sentence, shown, when},
            timeline::timeline,
        },
    },
};
use axum::response::Redirect;
use interlock_common::{config::Role, wording::length};
use interlock_proto::{Call, Task, Usage};
use maud::{Markup, html};

const TEXT_BYTES: usize = 64 << 10;
const REQUESTS_MAX: usize = 20;
const WRITES_LISTED: usize = 5;

pub async fn show(visit: Visit, Path(id): Path<String>) -> Result<Page, ApiError> {
    let task = read_task(&visit, &id, true).await?;
    let mut usage = Usage::default();
    tree(&task).into_iter().for_each(|task| usage += task.usage.unwrap_or_default());
    let template = visit.service.namespace.config.server.trace_url.as_ref().and_then(|url| url.resolve("").ok());
    let trace = template.zip(task.trace_id.as_ref()).map(|(url, id)| url.replace("{trace_id}", id));
    let body = html! {
        header.heading {
            div {
                @match &task.parent_id {
                    Some(parent) => a.back href=(task_path(parent)) { "The task that delegated it" },
                    None => a.back href=(TASKS.path) { "Tasks" },
                }
                h1 { (task.agent) " " span.quiet { (short(&task.id)) } " " (status(&task)) }
            }
            div.links {
                @if let Some(trace) = trace {
                    a.button href=(trace) target="_blank" rel="noreferrer" { "Open the trace" }
                }
                @if visit.caller.require(AUDIT.roles).is_ok() {
                    a.button href=(link(AUDIT.path, [("task_id", task.id.as_str())])) { "Audit log" }
                }
            }
        }
        article.card.panel #task {
            dl.facts.figures {
                (fact("Submitted by", shown(&task.submitter)))
                (fact("Started", when(task.created_at)))
                @if task.has_ended() {
                    (fact("Took", html! { (length(task.ended_at.saturating_sub(task.created_at))) }))
                }
                (fact("Tokens in", html! {
                    (number(usage.input_tokens))
                    @if usage.cache_read_tokens > 0 { " " small { (number(usage.cache_read_tokens)) " cached" } }
                }))
                (fact("Tokens out", html! { (number(usage.output_tokens)) }))
                @if let Some(thread) = &task.thread { (fact("Thread", shown(thread))) }
            }
            dl.facts {
                @if !task.input.is_empty() { (fact("Input", clipped(&task.input, TEXT_BYTES))) }
                (outcome(&task, TEXT_BYTES))
                (requests(&visit, &task))
                (fact("Id", html! { code.copy { (task.id) } }))
            }
            (orders(&visit, &task))
        }
        (timeline(&visit, &task, visit.fields.get("from").parse().unwrap_or(0)))
    };
    Ok(Page::new("Task", Some(TASKS), body))
}

pub async fn order(visit: Visit, Path((id, order)): Path<(String, String)>) -> Result<Redirect, ApiError> {
    let Visitor { service, caller, .. } = &**visit;
    let task = match order.as_str() {
        "cancel" => service.cancel(caller, &id).await?,
        "retry" => service.retry(caller, &id).await?,
        "undo" => service.undo(caller, &id).await?,
        "accept" => service.accept(caller, &id).await?,
        _ => return Err(unknown().await),
    };
    Ok(Redirect::to(&task_path(&task.id)))
}

/// For a partial or stalled task.
pub fn card(visitor: &Visitor, task: &Task) -> Markup {
    let path = task_path(&task.id);
    html! {
        article.card.panel id={ "task-" (task.id) } tabindex="-1" {
            header {
                (status(task))
                code { (task.agent) }
                span.clock { (when(task.ended_at.max(task.created_at))) }
                h3 { a href=(path) { (title(task)) } }
            }
            div.halves {
                (writes(task))
                dl.facts { (outcome(task, 280)) (fact("Submitted by", shown(&task.submitter))) }
            }
            (orders(visitor, task))
        }
    }
}

/// What took effect and what did not: the tree's calls, but for reads and delegations.
fn writes(task: &Task) -> Markup {
    let calls = tree(task).into_iter().flat_map(|task| &task.calls);
    let is_read = |call: &Call| call.risk == interlock_common::view::risk(interlock_proto::Risk::ReadOnly);
    let writes: Vec<_> = calls.filter(|call| call.child_id.is_none() && !is_read(call)).collect();
    html! {
        div.writes {
            @for call in writes.iter().take(WRITES_LISTED) {
                div {
                    p { code { (clipped(&call.tool, 128)) } " " (badge(&call.status)) }
                    code.quiet { (clipped(&call.arguments, 200)) }
                }
            }
            @if writes.is_empty() { p.quiet { "It has written nothing." } }
            @if writes.len() > WRITES_LISTED {
                a href={ (task_path(&task.id)) "#timeline" } { "See all " (writes.len()) " writes" }
            }
        }
    }
}

pub fn title(task: &Task) -> Markup {
    if task.input.trim().is_empty() {
        html! { "Task " (short(&task.id)) }
    } else {
        clipped(&task.input, 160)
    }
}

pub fn status(task: &Task) -> Markup {
    let status = match task.waiting_for.as_ref().map(|reason| reason.code.as_str()) {
        Some("approval") => "needs_approval",
        Some("doubt") => "in_doubt",
        Some("stalled") => "stalled",
        _ => &task.status,
    };
    html! { (badge(status)) @if let Some(settled) = &task.settled { " " (badge(settled)) } }
}

fn is_stalled(task: &Task) -> bool {
    task.waiting_for.as_ref().is_some_and(|reason| reason.code == "stalled")
}

fn outcome(task: &Task, bytes: usize) -> Markup {
    // The others' advice is for a terminal, and `requests` links to them.
    let wait = task.waiting_for.as_ref().filter(|reason| !["approval", "doubt"].contains(&reason.code.as_str()));
    html! {
        @if let Some(error) = &task.error {
            (fact("What went wrong", html! { span.wrong { (sentence(&error.message)) } }))
        }
        @if let Some(wait) = wait { (fact("Why it is not running", sentence(&wait.message))) }
        @if let Some(output) = task.output.as_ref().filter(|output| !output.is_empty()) {
            (fact("The model's last words", clipped(output, bytes)))
        }
    }
}

/// The calls of the tree that wait for a person.
fn requests(visitor: &Visitor, task: &Task) -> Markup {
    let calls = tree(task).into_iter().flat_map(|task| &task.calls);
    let open = calls.filter_map(|call| match call.status.as_str() {
        "awaiting_approval" => Some((call, "approvals", call.approval_id.as_ref()?, visitor.caller.sees_all_tasks())),
        "in_doubt" => Some((call, "doubts", call.doubt_id.as_ref()?, visitor.caller.has(Role::Operate))),
        _ => None,
    });
    let list = html! {
        @for (call, kind, id, may_open) in open.take(REQUESTS_MAX) {
            p {
                code { (shown(&call.tool)) } " " (badge(&call.status))
                @if may_open { " " a href={ "/console/" (kind) "/" (id) } { "Open the request" } }
            }
        }
    };
    html! { @if !list.0.is_empty() { (fact("Waits for a person", list)) } }
}

/// Those that the service would take from this person now.
fn orders(visitor: &Visitor, task: &Task) -> Markup {
    let (caller, path) = (&visitor.caller, task_path(&task.id));
    let operates = caller.has(Role::Operate);
    let is_open =
        |status: &str| operates && task.status == status && task.parent_id.is_none() && task.settled.is_none();
    let may_cancel = !task.has_ended() && (operates || caller.has(Role::Submit) && task.submitter == *caller.name);
    let may_retry = operates && is_stalled(task) || !task.external && (is_open("partial") || is_open("failed"));
    let buttons = html! {
        @if may_cancel {
            button.danger formaction={ (path) "/cancel" } data-done="The task is being cancelled."
                data-confirm="Cancel this task and all below it? Calls in flight will finish." { "Cancel the task" }
        }
        @if is_open("partial") {
            small { "Retry carries on where it stopped. Undo takes its effects back. Accept leaves them as they are." }
            button formaction={ (path) "/accept" } data-done="Accepted as it is." { "Accept" }
            button.danger formaction={ (path) "/undo" } data-done="Its effects are being undone."
                data-confirm="Undo every effect of this task, the last one first?" { "Undo" }
        }
        @if may_retry { button.primary formaction={ (path) "/retry" } data-done="The work goes on." { "Retry" } }
    };
    html! { @if !buttons.0.is_empty() { (action_form(visitor, &task.id, buttons)) } }
}

fn tree(task: &Task) -> Vec<&Task> {
    [task].into_iter().chain(task.children.iter().flat_map(tree)).collect()
}
