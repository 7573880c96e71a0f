//! The subagents of the whole cluster, and their load.

use crate::{
    ApiError,
    console::{
        guard::Visit,
        parts::{
            empty,
            frame::{Page, SUBAGENTS},
            heading, icons, short,
            text::{clipped, when},
        },
    },
};
use maud::html;

pub async fn show(visit: Visit) -> Result<Page, ApiError> {
    let subagents = visit.service.list_subagents(&visit.caller).await?.items;
    let body = html! {
        (heading("Subagents", "The processes that run agents. A task that waits holds no slot.", html! {}))
        @if subagents.is_empty() {
            (empty(icons::SUBAGENTS, "No subagent is connected", html! {
                "Tasks stay queued until you start " code { "interlock subagent" } "."
            }))
        } @else {
            table.list.panel {
                thead { tr { th { "Subagent" } th { "Slots in use" } th { "Agents" } th { "Started" } } }
                tbody {
                    @for it in &subagents {
                        tr id={ "subagent-" (it.id) } {
                            td.lead { strong { (clipped(&it.name, 128)) } " " code.quiet { (short(&it.id)) } }
                            td.tight {
                                progress value=(it.running) max=(it.slots) aria-hidden="true" {}
                                (it.running) " of " (it.slots)
                            }
                            td { (clipped(&it.agents.join(", "), 1024)) }
                            td.tight.quiet { (when(it.started_at)) }
                        }
                    }
                }
            }
        }
    };
    Ok(Page::new(SUBAGENTS.name, Some(SUBAGENTS), body))
}
