//! What surrounds every page: the document, the navigation, and who is signed in.

use super::{
    empty,
    icons::{self, Icon},
    text::{number, sentence},
};
use crate::{
    ApiError, ErrorKind,
    console::{
        HOME,
        guard::{ANY_PERSON, Visitor},
    },
};
use axum::{
    Extension,
    response::{IntoResponse, Response},
};
use interlock_common::config::Role;
use maud::{DOCTYPE, Markup, html};

pub struct Section {
    pub name: &'static str,
    pub path: &'static str,
    icon: Icon,
    pub roles: &'static [Role],
}

const DECIDERS: &[Role] = &[Role::Approve, Role::Operate];
pub const INBOX: Section = Section { name: "Inbox", path: HOME, icon: icons::INBOX, roles: DECIDERS };
pub const TASKS: Section = Section { name: "Tasks", path: "/console/tasks", icon: icons::TASKS, roles: ANY_PERSON };
pub const TOOLS: Section = Section { name: "Tools", path: "/console/tools", icon: icons::TOOLS, roles: DECIDERS };
pub const SUBAGENTS: Section =
    Section { name: "Subagents", path: "/console/subagents", icon: icons::SUBAGENTS, roles: &[Role::Operate] };
pub const AUDIT: Section =
    Section { name: "Audit log", path: "/console/audit", icon: icons::AUDIT, roles: &[Role::Operate] };

/// What a handler answers. The guard puts it in the frame.
#[derive(Clone)]
pub struct Page {
    title: &'static str,
    /// The path of its section. Only pages that have one keep themselves up to date.
    section: Option<&'static str>,
    body: Markup,
}

impl Page {
    pub fn new(title: &'static str, section: Option<Section>, body: Markup) -> Self {
        Self { title, section: section.map(|section| section.path), body }
    }

    pub fn problem(error: &ApiError) -> Self {
        let title = match error.kind {
            ErrorKind::Unauthenticated => "Signed out",
            ErrorKind::Forbidden => "Not allowed",
            ErrorKind::NotFound => "Not found",
            ErrorKind::Conflict => "Things have moved on",
            ErrorKind::Malformed | ErrorKind::TooLarge | ErrorKind::Unprocessable => "That will not work",
            ErrorKind::Busy | ErrorKind::Unavailable | ErrorKind::Internal => "Not available now",
        };
        let advice = html! { span #problem { (sentence(&error.message)) } br; a href=(HOME) { "Back to the console" } };
        Self::new(title, None, empty(icons::PROBLEM, title, advice))
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

/// For someone who is not signed in.
pub fn bare(page: Page) -> Markup {
    document(page.title, html! { body.bare { main { (brand()) (page.body) } } })
}

pub async fn around(visitor: &Visitor, page: Page) -> Markup {
    let Visitor { service, caller, session, .. } = visitor;
    // The page is worth showing without its count.
    let waiting = service.count_inbox(caller).await.map_or(0, |counts| counts.total());
    let sections = [INBOX, TASKS, TOOLS, SUBAGENTS, AUDIT].into_iter();
    let title = if waiting > 0 { format!("({}) {}", number(waiting), page.title) } else { page.title.into() };
    let roles: Vec<_> = caller.roles.iter().map(|role| format!("{role:?}").to_lowercase()).collect();
    let body = html! {
        body data-live[page.section.is_some()] {
            a.skip.button href="#main" { "Skip to the page" }
            header.side {
                (brand())
                nav aria-label="Sections" {
                    @for section in sections.filter(|section| caller.require(section.roles).is_ok()) {
                        a href=(section.path) aria-current=[(page.section == Some(section.path)).then_some("page")] {
                            (section.icon) span { (section.name) }
                            @if section.path == HOME && waiting > 0 { span.count { (number(waiting)) } }
                        }
                    }
                }
                form.visitor method="post" action="/console/sign-out" {
                    input type="hidden" name="csrf" value=(session.csrf_token());
                    div { strong { (caller.name) } small { (roles.join(" · ")) } }
                    button.subtle { "Sign out" }
                }
            }
            main #main tabindex="-1" { (page.body) }
            p #offline role="status" data-keep {}
            p #toast role="status" data-keep {}
        }
    };
    document(&title, body)
}

fn brand() -> Markup {
    html! { a.brand href=(HOME) { img src="/console/logo.svg" alt="" width="26" height="26"; "Interlock" } }
}

fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Interlock" }
                link rel="icon" href="/console/logo.svg";
                link rel="stylesheet" href="/console/console.css";
                script type="module" src="/console/console.js" {}
            }
            (body)
        }
    }
}
