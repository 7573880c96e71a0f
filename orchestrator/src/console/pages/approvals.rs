//! An approval: its card, its own page, and deciding it.

use super::{Place, headline, read_in_full, task_if_kept};
use crate::{
    ApiError,
    api::extract::Path,
    console::{
        guard::{Visit, Visitor},
        parts::{
            action_form, arguments, badge,
            causes::Causes,
            fact,
            frame::{INBOX, Page},
            task_path,
            text::{sentence, shown, when},
            timeline::timeline,
        },
    },
};
use axum::response::Redirect;
use interlock_common::{config::Role, wording::length};
use interlock_proto::{Approval, DecideRequest, EarlierCall};
use maud::{Markup, html};

const URGENT_MS: u64 = 3_600_000;

fn path(id: &str) -> String {
    format!("/console/approvals/{id}")
}

pub async fn show(visit: Visit, Path(id): Path<String>) -> Result<Page, ApiError> {
    let approval = visit.service.get_approval(&visit.caller, &id).await?;
    let task = task_if_kept(&visit, &approval.task_id, true).await?;
    let causes = Causes::read(&visit, vec![[&approval.root_id, &approval.task_id]]).await?;
    let body = html! {
        header.heading { div { a.back href=(INBOX.path) { "Inbox" } h1 { "Approval" } } }
        (card(&visit, &approval, &causes, Place::OwnPage))
        @if let Some(task) = &task { (timeline(&visit, task, 0)) }
    };
    Ok(Page::new("Approval", Some(INBOX), body))
}

pub async fn approve(visit: Visit, Path(id): Path<String>) -> Result<Redirect, ApiError> {
    let arguments = match (visit.fields.get("edit"), visit.fields.get("arguments")) {
        ("", _) => "",
        // To the service, no arguments mean those that were asked about.
        (_, "") => {
            return Err(ApiError::malformed("the edited arguments are blank; write a JSON object, or stop editing"));
        }
        (_, edited) => edited,
    };
    let request = DecideRequest { id, arguments: arguments.into(), comment: visit.fields.get("comment").into() };
    Ok(Redirect::to(&path(&visit.service.approve(&visit.caller, request).await?.id)))
}

pub async fn reject(visit: Visit, Path(id): Path<String>) -> Result<Redirect, ApiError> {
    let request = DecideRequest { id, arguments: String::new(), comment: visit.fields.get("comment").into() };
    Ok(Redirect::to(&path(&visit.service.reject(&visit.caller, request).await?.id)))
}

pub fn card(visitor: &Visitor, approval: &Approval, causes: &Causes, place: Place) -> Markup {
    let Approval { id, tool, earlier, approved_by, approvals_needed, .. } = approval;
    let is_pending = approval.status == "pending";
    let is_whole = place == Place::OwnPage
        || arguments::fit_a_list(&approval.arguments)
            && earlier.as_ref().is_none_or(|earlier| arguments::fit_a_list(&earlier.arguments));
    let left = approval.expires_at.saturating_sub(visitor.service.namespace.now());
    html! {
        article.card.panel id={ "approval-" (id) } tabindex="-1" {
            header {
                (badge(if is_pending { "needs_approval" } else { &approval.status }))
                code { (shown(tool)) }
                @if is_pending { span.clock.urgent[left < URGENT_MS] { (length(left)) " left" } }
                h3 { a href=(path(id)) { (headline(tool, &approval.summary)) } }
            }
            div.halves {
                div { (if is_whole { arguments::exact(&approval.arguments) } else { read_in_full(&path(id)) }) }
                dl.facts {
                    (fact("Why a person is asked", sentence(&approval.reason)))
                    (causes.of(&approval.root_id, &approval.task_id))
                    @if *approvals_needed > 1 {
                        (fact("Approved by", html! {
                            (approved_by.len()) " of " (approvals_needed)
                            @if !approved_by.is_empty() { ": " (approved_by.join(", ")) }
                        }))
                    }
                    @if let Some(name) = &approval.decided_by { (fact("Decided by", shown(name))) }
                    @if let Some(comment) = &approval.comment { (fact("Comment", shown(comment))) }
                }
            }
            @if let Some(earlier) = earlier.as_ref().filter(|_| is_whole) { (earlier_call(earlier, approval)) }
            @if is_pending && is_whole {
                @if visitor.caller.has(Role::Approve) { (decision(visitor, approval)) }
                @else { small { "Deciding this needs a token with the role " code { "approve" } "." } }
            }
        }
    }
}

fn earlier_call(earlier: &EarlierCall, approval: &Approval) -> Markup {
    html! {
        div.earlier {
            p {
                strong {
                    "A call with the same key " @if earlier.status == "undone" { "was " } (earlier.status) " "
                    (when(earlier.ended_at)) "."
                }
                @if !earlier.task_id.is_empty() { " " a href=(task_path(&earlier.task_id)) { "See its task" } }
            }
            (arguments::differences(&earlier.arguments, &approval.arguments))
        }
    }
}

/// The comment is a text area, where Enter sends nothing: in a text input it would press the first button.
fn decision(visitor: &Visitor, approval: &Approval) -> Markup {
    let (path, editable) = (path(&approval.id), arguments::editable(&approval.arguments));
    let has_signed = approval.approved_by.iter().any(|name| **name == *visitor.caller.name);
    let fields = html! {
        label.field.editor {
            span { "Arguments to run instead, as JSON" }
            textarea name="arguments" rows=(editable.lines().count().clamp(3, 20)) spellcheck="false" { (editable) }
        }
        textarea name="comment" rows="1" placeholder="Add a comment" aria-label="Comment" {}
        label.button.edit { input type="checkbox" name="edit"; "Edit" }
        button.danger formaction={ (path) "/reject" } data-done="Rejected." { "Reject" }
        button.primary formaction={ (path) "/approve" } data-done="Your approval is recorded." disabled[has_signed] {
            @if has_signed { "You have approved" } @else { "Approve" span.if-edited { " as edited" } }
        }
    };
    action_form(visitor, &approval.id, fields)
}
