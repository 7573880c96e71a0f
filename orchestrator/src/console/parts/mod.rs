//! The pieces that pages are made of.

pub mod arguments;
pub mod causes;
pub mod frame;
pub mod icons;
pub mod text;
pub mod timeline;

use super::guard::Visitor;
use icons::Icon;
use maud::{Markup, html};

/// A path with those of the parameters that are not empty.
pub fn link<'a>(path: &str, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

pub fn task_path(id: &str) -> String {
    format!("/console/tasks/{id}")
}

/// Enough of an id to tell it from its neighbours.
pub fn short(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

/// A status, a risk or an audit event, in the colour of what it means.
pub fn badge(name: &str) -> Markup {
    html! { span.badge.(tone(name)) { (name.replace("non_", "non-").replace('_', " ")) } }
}

fn tone(name: &str) -> &'static str {
    match name.rsplit('_').next().unwrap_or(name) {
        _ if name == "non_idempotent" => "bad",
        _ if name.starts_with("doubt_") && name != "doubt_resolved" => "unsure",
        "completed" | "succeeded" | "approved" | "granted" | "edited" | "happened" | "resolved" | "only" => "good",
        "failed" | "denied" | "rejected" | "refused" | "partial" | "stalled" => "bad",
        "waiting" | "approval" | "requested" | "escalated" | "idempotent" | "content" => "wary",
        "doubt" => "unsure",
        "running" | "deduplicated" => "busy",
        _ => "plain",
    }
}

pub fn heading(title: &str, purpose: &str, beside: Markup) -> Markup {
    html! { header.heading { div { h1 { (title) } p.quiet { (purpose) } } (beside) } }
}

pub fn empty(icon: Icon, title: &str, advice: Markup) -> Markup {
    html! { div.empty.panel { (icon) h2 { (title) } p.quiet { (advice) } } }
}

/// Links to the first and the next page of a list with these filters.
pub fn pager(visitor: &Visitor, path: &str, filters: &[&str], next: Option<&str>) -> Markup {
    let at =
        |cursor| link(path, filters.iter().map(|name| (*name, visitor.fields.get(name))).chain([("cursor", cursor)]));
    html! {
        nav.pager aria-label="Pages" {
            @if !visitor.fields.get("cursor").is_empty() { a.button href=(at("")) { "First page" } }
            @if let Some(next) = next { a.button href=(at(next)) rel="next" { "Next page" } }
        }
    }
}

/// A form that changes something. The script sends it in place, and shows a refusal beside what was typed.
pub fn action_form(visitor: &Visitor, id: &str, fields: Markup) -> Markup {
    html! {
        form.actions id={ "form-" (id) } method="post" data-in-place {
            input type="hidden" name="csrf" value=(visitor.session.csrf_token());
            p.problem role="alert" data-keep {}
            (fields)
        }
    }
}

pub fn fact(name: &str, value: Markup) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

/// A filter, set as the query has it.
pub fn select<'a>(visitor: &Visitor, label: &str, name: &str, options: impl IntoIterator<Item = &'a str>) -> Markup {
    html! {
        label.field {
            span { (label) }
            select name=(name) {
                option value="" { "Any" }
                @for option in options {
                    option value=(option) selected[option == visitor.fields.get(name)] { (option) }
                }
            }
        }
    }
}
