//! A task's tree in time: a row for each turn, call and delegated task, with a bar for each attempt and wait.

use super::{
    arguments, badge, fact, link, task_path,
    text::{clipped, number, sentence, stamp},
};
use crate::console::guard::Visitor;
use interlock_common::wording::{count, length};
use interlock_proto::{Call, Task, Turn};
use maud::{Markup, html};
use std::collections::BTreeMap;

const ROWS_A_PAGE: usize = 200;
const TEXT_BYTES: usize = 4096;
const LEGEND: [(&str, &str); 5] =
    [("busy", "Model"), ("good", "Tool"), ("bad", "Failure"), ("wary", "Approval"), ("unsure", "Doubt")];

struct Row<'a> {
    task: &'a Task,
    depth: usize,
    step: Step<'a>,
}

enum Step<'a> {
    Task,
    Turn(usize, &'a Turn),
    Call(&'a Call),
}

/// A stretch of time, in a tone of the stylesheet. Without an end, it is still going on.
struct Bar {
    from: u64,
    until: Option<u64>,
    tone: &'static str,
    what: String,
}

struct Axis {
    from: u64,
    until: u64,
}

/// Shows the page of rows that begins at `first`.
pub fn timeline(visitor: &Visitor, task: &Task, first: usize) -> Markup {
    let axis = Axis { from: task.created_at, until: end(task.ended_at).unwrap_or(visitor.service.namespace.now()) };
    let mut rows = Vec::new();
    flatten(task, 0, &mut rows);
    let page_at = |first: usize| link(&task_path(&task.id), [("from", first.to_string().as_str())]);
    let next = first.saturating_add(ROWS_A_PAGE);
    html! {
        section #timeline {
            div.title {
                h2 { "Timeline" }
                p.legend {
                    @for (tone, name) in LEGEND { span.(tone) { (name) } }
                }
            }
            div.timeline.panel {
                @for row in rows.iter().skip(first).take(ROWS_A_PAGE) { (row.show(&axis)) }
                @if rows.is_empty() { p.quiet { "Nothing has happened yet." } }
            }
            nav.pager aria-label="Steps" {
                @if first > 0 { a.button href=(page_at(first.saturating_sub(ROWS_A_PAGE))) { "Earlier steps" } }
                @if next < rows.len() { a.button href=(page_at(next)) { "Later steps" } }
            }
        }
    }
}

fn flatten<'a>(task: &'a Task, depth: usize, rows: &mut Vec<Row<'a>>) {
    let mut children: BTreeMap<_, _> = task.children.iter().map(|child| (child.id.as_str(), child)).collect();
    let mut turns = (1..).zip(&task.turns).peekable();
    let row = |step| Row { task, depth, step };
    let descend = |child: &'a Task, rows: &mut Vec<Row<'a>>| {
        rows.push(Row { task: child, depth, step: Step::Task });
        flatten(child, depth + 1, rows);
    };
    for call in &task.calls {
        while let Some((number, turn)) = turns.next_if(|(number, _)| *number <= call.turn as usize) {
            rows.push(row(Step::Turn(number, turn)));
        }
        match call.child_id.as_deref().and_then(|id| children.remove(id)) {
            Some(child) => descend(child, rows),
            None => rows.push(row(Step::Call(call))),
        }
    }
    rows.extend(turns.map(|(number, turn)| row(Step::Turn(number, turn))));
    children.into_values().for_each(|child| descend(child, rows));
}

fn end(at: u64) -> Option<u64> {
    Some(at).filter(|at| *at > 0)
}

impl Row<'_> {
    fn show(&self, axis: &Axis) -> Markup {
        let (task, bars) = (self.task, self.bars());
        let (id, label, more) = match self.step {
            Step::Task => (
                task.id.clone(),
                html! { span { "Delegated to " strong { (task.agent) } } (badge(&task.status)) },
                html! {
                    (fact("Input", clipped(&task.input, TEXT_BYTES)))
                    @if let Some(error) = &task.error { (fact("Error", sentence(&error.message))) }
                    (fact("Task", html! { a href=(task_path(&task.id)) { code { (task.id) } } }))
                },
            ),
            Step::Turn(place, turn) => {
                let usage = turn.usage.unwrap_or_default();
                let tokens = format!("{} tokens in, {} out", number(usage.input_tokens), number(usage.output_tokens));
                (
                    format!("{}-turn-{place}", task.id),
                    html! { span { "Turn " (place) } small { (tokens) } },
                    html! {
                        @if !turn.text.is_empty() { (fact("The model said", clipped(&turn.text, TEXT_BYTES))) }
                        @if usage.cache_read_tokens > 0 {
                            (fact("Tokens from the cache", html! { (number(usage.cache_read_tokens)) }))
                        }
                    },
                )
            }
            Step::Call(call) => (call.id.clone(), call_label(call), call_facts(call, &bars, axis)),
        };
        let from = bars.iter().map(|bar| bar.from).min();
        let until = bars.iter().map(|bar| bar.until.unwrap_or(axis.until)).max();
        html! {
            details id={ "step-" (id) } {
                summary {
                    span.step { @for _ in 0..self.depth { span.indent {} } span.label { (label) } }
                    svg.bars aria-hidden="true" { @for bar in &bars { (axis.place(bar)) } }
                    small { @if let Some((from, until)) = from.zip(until) { (length(until.saturating_sub(from))) } }
                }
                dl.facts { @if let Some(from) = from { (fact("Began, UTC", stamp(from))) } (more) }
            }
        }
    }

    fn bars(&self) -> Vec<Bar> {
        let bar = |from, until, tone, what: &str| Bar { from, until: end(until), tone, what: what.into() };
        let call = match self.step {
            Step::Task => return vec![bar(self.task.created_at, self.task.ended_at, "plain", "Delegated")],
            Step::Turn(_, turn) => return vec![bar(turn.started_at, turn.ended_at, "busy", "The model's turn")],
            Step::Call(call) => call,
        };
        let mut bars = Vec::new();
        if call.asked_at > 0 {
            let next = call.attempts.iter().map(|attempt| attempt.started_at).find(|at| *at >= call.asked_at);
            bars.push(bar(call.asked_at, next.unwrap_or(call.ended_at), "wary", "Waited for approval"));
        }
        for (number, attempt) in (1..).zip(&call.attempts) {
            let (tone, what) = match &attempt.failure {
                Some(failure) => ("bad", format!("Attempt {number}: {failure}")),
                None => ("good", format!("Attempt {number}")),
            };
            let is_doubted = call.doubt_id.is_some() && number == call.attempts.len();
            if is_doubted {
                bars.push(bar(
                    attempt.started_at,
                    call.ended_at,
                    "unsure",
                    &format!("{what}; its outcome was unknown"),
                ));
            } else {
                bars.push(bar(attempt.started_at, attempt.ended_at, tone, &what));
            }
            if let Some(next) = call.attempts.get(number).filter(|_| attempt.ended_at > 0) {
                bars.push(bar(attempt.ended_at, next.started_at, "plain", "Waited to try again"));
            }
        }
        bars
    }
}

fn call_label(call: &Call) -> Markup {
    html! {
        code { (clipped(&call.tool, 128)) }
        (badge(&call.status))
        @if call.origin != "model" { small { (call.origin) } }
        @if call.attempts.len() > 1 { small { (count(call.attempts.len(), "attempt")) } }
    }
}

fn call_facts(call: &Call, bars: &[Bar], axis: &Axis) -> Markup {
    html! {
        (fact("Arguments", arguments::brief(&call.arguments)))
        @if let Some(result) = &call.result { (fact("Result", html! { pre { (clipped(result, TEXT_BYTES)) } })) }
        @if let Some(error) = &call.error { (fact("Error", sentence(&error.message))) }
        @if let Some(note) = &call.note { (fact("The model was told", sentence(note))) }
        @if !bars.is_empty() {
            (fact("Course", html! { @for bar in bars { p { (sentence(&bar.what)) " " small { (axis.took(bar)) } } } }))
        }
        @if let Some(key) = &call.key { (fact("Idempotency key", html! { code { (key) } })) }
    }
}

impl Axis {
    fn took(&self, bar: &Bar) -> String {
        length(bar.until.unwrap_or(self.until).saturating_sub(bar.from))
    }

    /// In attributes, since the content security policy allows no inline style.
    fn place(&self, bar: &Bar) -> Markup {
        const THINNEST: f64 = 0.8;
        let percent =
            |at: u64| 100.0 * at.saturating_sub(self.from) as f64 / self.until.saturating_sub(self.from).max(1) as f64;
        let x = percent(bar.from).min(100.0 - THINNEST);
        let width = (percent(bar.until.unwrap_or(self.until)).min(100.0) - x).max(THINNEST);
        html! { rect.(bar.tone) x=(format!("{x:.1}%")) width=(format!("{width:.1}%")) height="100%" rx="2" {} }
    }
}
