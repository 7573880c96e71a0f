//! The audit log: a filtered page, and all that the same filters match as JSON Lines.

use crate::{
    ApiError,
    console::{
        guard::{Fields, Visit},
        parts::{
            badge, empty,
            frame::{AUDIT, Page},
            heading, icons, link, pager, short, task_path,
            text::{clipped, stamp},
        },
    },
};
use axum::{BoxError, body::Body, http::header, response::IntoResponse};
use futures::{StreamExt, TryStreamExt, stream};
use interlock_common::text::json_line;
use interlock_proto::{AuditItem, ListAuditRequest, json::time};
use maud::{Markup, html};

const ROWS_A_PAGE: u32 = 50;
const FILTERS: [&str; 5] = ["task_id", "tool", "key", "since", "until"];
const LABELS: [(&str, &str); 5] = [
    ("Task id", "text"),
    ("Tool", "text"),
    ("Key", "text"),
    ("From, UTC", "datetime-local"),
    ("Until, UTC", "datetime-local"),
];

pub async fn show(visit: Visit) -> Result<Page, ApiError> {
    let cursor = visit.fields.get("cursor").into();
    let request = ListAuditRequest { cursor, limit: ROWS_A_PAGE, newest_first: true, ..filters(&visit.fields)? };
    let page = visit.service.list_audit(&visit.caller, request).await?;
    let export = link("/console/audit.jsonl", FILTERS.map(|name| (name, visit.fields.get(name))));
    let body = html! {
        (heading("Audit log", "Every attempt and decision, with who and why.", html! {
            a.button href=(export) download { "Export JSON Lines" }
        }))
        form.filters.wide #filters {
            @for (name, (label, kind)) in FILTERS.into_iter().zip(LABELS) {
                label.field {
                    span { (label) } input type=(kind) name=(name) value=(visit.fields.get(name)) autocapitalize="off";
                }
            }
            button { "Filter" }
        }
        @if !page.items.is_empty() {
            table.list.panel {
                thead { tr { th { "Time, UTC" } th { "Event" } th { "By" } th { "Details" } th { "Task" } } }
                tbody { @for item in &page.items { (row(item)) } }
            }
        } @else if page.next.is_some() {
            (empty(icons::AUDIT, "No match so far", html! { "The next page looks further back." }))
        } @else {
            (empty(icons::AUDIT, "Nothing on record", html! { "Entries that match will appear as they are written." }))
        }
        (pager(&visit, AUDIT.path, &FILTERS, page.next.as_deref()))
    };
    Ok(Page::new(AUDIT.name, Some(AUDIT), body))
}

fn row(item: &AuditItem) -> Markup {
    html! {
        tr id={ "entry-" (item.id) } {
            td.tight.quiet { (stamp(item.at)) }
            td.tight { (badge(&item.event)) }
            td.tight.quiet[item.actor == "interlock"] { (item.actor) }
            td.details {
                @if let Some(tool) = &item.tool { code { (clipped(tool, 128)) } " " }
                @if let Some(attempt) = item.attempt { small { "attempt " (attempt) } " " }
                @if let Some(key) = &item.key {
                    a.key href=(link(AUDIT.path, [("key", key.as_str())])) title=(key) {
                        "key " (short(key))
                    }
                }
                @if let Some(reason) = &item.reason { p { (clipped(reason, 1024)) } }
                @if let Some(arguments) = &item.arguments { p.quiet { code { (clipped(arguments, 1024)) } } }
            }
            td.tight {
                @if !item.task_id.is_empty() { a href=(task_path(&item.task_id)) { code { (short(&item.task_id)) } } }
            }
        }
    }
}

/// Oldest first, a page at a time. A failure part way breaks the download, so a short file never looks whole.
pub async fn export(visit: Visit) -> Result<impl IntoResponse, ApiError> {
    let mut request = filters(&visit.fields)?;
    if request.until == 0 {
        // A busy log would never end. The margin is for writers whose clocks are ahead.
        request.until = visit.service.namespace.now() + 60_000;
    }
    let first = visit.service.list_audit(&visit.caller, request.clone()).await?;
    let later = stream::try_unfold(first.next, move |cursor| {
        let (visit, request) = (visit.clone(), request.clone());
        async move {
            let Some(cursor) = cursor else { return Ok::<_, BoxError>(None) };
            let page = visit.service.list_audit(&visit.caller, ListAuditRequest { cursor, ..request }).await?;
            Ok(Some((page.items, page.next)))
        }
    });
    let chunks = stream::iter([Ok(first.items)]).chain(later).and_then(async |items| lines(&items));
    let headers = [
        (header::CONTENT_TYPE, "application/jsonl; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"interlock-audit.jsonl\""),
    ];
    Ok((headers, Body::from_stream(chunks)))
}

fn lines(items: &[AuditItem]) -> Result<String, BoxError> {
    items.iter().map(|item| Ok(json_line(item)? + "\n")).collect()
}

fn filters(fields: &Fields) -> Result<ListAuditRequest, ApiError> {
    // A browser's picker gives whole minutes, and both ends of the range are in it.
    let time = |name, seconds| match fields.get(name) {
        "" => Ok(0),
        minute if minute.len() == "2027-01-02T15:04".len() => time::parse(&format!("{minute}:{seconds}")),
        exact => time::parse(exact),
    };
    Ok(ListAuditRequest {
        task_id: fields.get("task_id").to_lowercase(),
        tool: fields.get("tool").into(),
        key: fields.get("key").to_lowercase(),
        since: time("since", "00").map_err(ApiError::malformed)?,
        until: time("until", "59.999").map_err(ApiError::malformed)?,
        ..ListAuditRequest::default()
    })
}
