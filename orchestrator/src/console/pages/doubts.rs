//! A call in doubt: its card, its own page, and a person's verdict.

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
            text::{sentence, shown, when},
            timeline::timeline,
        },
    },
};
use axum::response::Redirect;
use interlock_proto::{Doubt, ResolveDoubtRequest};
use maud::{Markup, html};

fn path(id: &str) -> String {
    format!("/console/doubts/{id}")
}

pub async fn show(visit: Visit, Path(id): Path<String>) -> Result<Page, ApiError> {
    let doubt = visit.service.get_doubt(&visit.caller, &id).await?;
    let task = task_if_kept(&visit, &doubt.task_id, true).await?;
    let causes = Causes::read(&visit, vec![[&doubt.root_id, &doubt.task_id]]).await?;
    let body = html! {
        header.heading { div { a.back href=(INBOX.path) { "Inbox" } h1 { "Call in doubt" } } }
        (card(&visit, &doubt, &causes, Place::OwnPage))
        @if let Some(task) = &task { (timeline(&visit, task, 0)) }
    };
    Ok(Page::new("Call in doubt", Some(INBOX), body))
}

pub async fn resolve(visit: Visit, Path(id): Path<String>) -> Result<Redirect, ApiError> {
    let (happened, result) = (visit.fields.get("happened").parse().ok(), visit.fields.get("result").into());
    let doubt = visit.service.resolve_doubt(&visit.caller, ResolveDoubtRequest { id, happened, result }).await?;
    Ok(Redirect::to(&path(&doubt.id)))
}

pub fn card(visitor: &Visitor, doubt: &Doubt, causes: &Causes, place: Place) -> Markup {
    let (is_open, path) = (doubt.status == "open", path(&doubt.id));
    let is_whole = place == Place::OwnPage || arguments::fit_a_list(&doubt.arguments);
    let is_too_early = visitor.service.namespace.now() <= doubt.deniable_at;
    let resolve = format!("{path}/resolve");
    // Neither button stands out: this is a question of fact, and has no usual answer.
    let verdict = html! {
        textarea name="result" rows="1" placeholder="If it happened, its result (optional)" aria-label="Result" {}
        button formaction=(resolve) name="happened" value="false" data-done="Recorded as not having happened."
            disabled[is_too_early] { "It did not happen" }
        button formaction=(resolve) name="happened" value="true" data-done="Recorded as having happened." {
            "It happened"
        }
        @if is_too_early {
            small {
                "The request may still be on its way. You can say that it did not happen " (when(doubt.deniable_at)) "."
            }
        }
    };
    html! {
        article.card.panel id={ "doubt-" (doubt.id) } tabindex="-1" {
            header {
                (badge(if is_open { "in_doubt" } else { &doubt.status }))
                code { (shown(&doubt.tool)) }
                span.clock { (when(doubt.created_at)) }
                h3 { a href=(path) { (headline(&doubt.tool, &doubt.summary)) } }
            }
            div.halves {
                div {
                    (if is_whole { arguments::exact(&doubt.arguments) } else { read_in_full(&path) })
                    dl.facts { (fact("Look for this idempotency key", html! { code.copy { (doubt.key) } })) }
                }
                dl.facts {
                    (fact("Why the outcome is unknown", sentence(&doubt.reason)))
                    @if let Some(probe) = &doubt.probe {
                        (fact("What the probe saw, which is not proof", sentence(probe)))
                    }
                    (causes.of(&doubt.root_id, &doubt.task_id))
                }
            }
            @if is_open && is_whole { (action_form(visitor, &doubt.id, verdict)) }
        }
    }
}
