//! All that needs a person. It reads one page of each queue, however long they are.

use super::{Place, approvals, doubts, task, task_if_kept};
use crate::{
    ApiError,
    console::{
        guard::{Visit, Visitor},
        parts::{
            causes::Causes,
            empty,
            frame::{INBOX, Page, TASKS},
            heading, icons, link, pager,
            text::number,
        },
    },
};
use axum::response::{IntoResponse, Redirect, Response};
use futures::future::try_join_all;
use interlock_proto::{ListRequest, ListTasksRequest};
use maud::{Markup, html};

const CARDS_A_PAGE: u32 = 20;

#[derive(Clone, Copy)]
enum Kind {
    Approvals,
    Doubts,
    Halfway,
}

struct Queue {
    kind: Kind,
    /// In a query.
    name: &'static str,
    title: &'static str,
    length: u64,
}

pub async fn show(visit: Visit) -> Result<Response, ApiError> {
    if visit.caller.require(INBOX.roles).is_err() {
        return Ok(Redirect::to(TASKS.path).into_response());
    }
    let counts = visit.service.count_inbox(&visit.caller).await?;
    let queues = [
        (Kind::Approvals, "approvals", "Approvals", counts.approvals),
        (Kind::Doubts, "doubts", "In doubt", counts.doubts),
        (Kind::Halfway, "halfway", "Halfway", counts.attention),
    ];
    let permitted =
        queues.into_iter().filter_map(|(kind, name, title, length)| Some(Queue { kind, name, title, length: length? }));
    let queues: Vec<_> = permitted.collect();
    let chosen = queues.iter().find(|queue| queue.name == visit.fields.get("kind")).map(|queue| queue.name);

    let mut sections = Vec::new();
    for queue in queues.iter().filter(|queue| queue.length > 0 && chosen.is_none_or(|name| name == queue.name)) {
        let cursor = if chosen.is_some() { visit.fields.get("cursor") } else { "" };
        let (cards, next) = cards(&visit, queue.kind, cursor).await?;
        sections.push(html! {
            section.cards id=(queue.name) aria-label=(queue.title) {
                h2.unseen { (queue.title) }
                (cards)
                @if chosen.is_some() {
                    (pager(&visit, INBOX.path, &["kind"], next.as_deref()))
                } @else if let Some(next) = &next {
                    @let more = link(INBOX.path, [("kind", queue.name), ("cursor", next)]);
                    nav.pager { a.button href=(more) rel="next" { "More of these" } }
                }
            }
        });
    }
    let tab = |name: Option<&str>, title: &str, length: u64| {
        let (href, current) = (link(INBOX.path, name.map(|name| ("kind", name))), (name == chosen).then_some("page"));
        html! { a href=(href) aria-current=[current] { (title) span.count { (number(length)) } } }
    };
    let tabs = html! {
        @if queues.len() > 1 {
            nav.tabs aria-label="Kinds" {
                (tab(None, "All", counts.total()))
                @for queue in &queues { (tab(Some(queue.name), queue.title, queue.length)) }
            }
        }
    };
    let body = html! {
        (heading("Inbox", "Everything that waits for a person.", tabs))
        @for section in &sections { (section) }
        @if sections.is_empty() {
            (empty(icons::CLEAR, "Nothing needs you here", html! { "Whatever does will appear as it happens." }))
        }
    };
    Ok(Page::new(INBOX.name, Some(INBOX), body).into_response())
}

/// A page of cards, and the cursor of the next.
async fn cards(visitor: &Visitor, kind: Kind, cursor: &str) -> Result<(Markup, Option<String>), ApiError> {
    let Visitor { service, caller, .. } = visitor;
    let request = ListRequest { limit: CARDS_A_PAGE, cursor: cursor.into(), ..ListRequest::default() };
    Ok(match kind {
        Kind::Approvals => {
            let page = service.list_approvals(caller, request).await?;
            let causes =
                Causes::read(visitor, page.items.iter().map(|it| [&it.root_id, &it.task_id]).collect()).await?;
            (html! { @for it in &page.items { (approvals::card(visitor, it, &causes, Place::Inbox)) } }, page.next)
        }
        Kind::Doubts => {
            let page = service.list_doubts(caller, request).await?;
            let causes =
                Causes::read(visitor, page.items.iter().map(|it| [&it.root_id, &it.task_id]).collect()).await?;
            (html! { @for it in &page.items { (doubts::card(visitor, it, &causes, Place::Inbox)) } }, page.next)
        }
        Kind::Halfway => {
            let ListRequest { limit, cursor, .. } = request;
            let request = ListTasksRequest { status: "attention".into(), limit, cursor, ..ListTasksRequest::default() };
            let page = service.list_tasks(caller, request).await?;
            let trees = try_join_all(page.items.iter().map(|it| task_if_kept(visitor, &it.id, false))).await?;
            (html! { @for it in trees.iter().flatten() { (task::card(visitor, it)) } }, page.next)
        }
    })
}
