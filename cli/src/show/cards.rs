//! What a person reads before deciding. No argument is shortened here.

use super::{Line, bold, columns, dim, indented, plain, relative, task::status, yellow};
use interlock_proto::{Approval, Doubt};
use serde_json::{Map, Value};

pub fn approval(approval: &Approval) -> Vec<Line> {
    let Approval { id, tool, summary, reason, agent, submitter, .. } = approval;
    let title = match approval.status.as_str() {
        "pending" => bold(tool) + yellow(" needs approval"),
        decided => bold(tool) + " " + status(decided),
    };
    let mut facts = vec![("why", reason.clone()), ("asked by", format!("{agent}, for {submitter}"))];
    if let Some(earlier) = &approval.earlier {
        let when = relative(earlier.ended_at);
        facts.push(("earlier", format!("the same key {} {when} with {}", earlier.status, earlier.arguments)));
    }
    if approval.approvals_needed > 1 {
        let (signers, needed) = (&approval.approved_by, approval.approvals_needed);
        facts.push(("signed", format!("{} of {needed} {}", signers.len(), signers.join(", "))));
    }
    facts.extend(approval.decided_by.clone().map(|name| ("decided by", name)));
    facts.extend(approval.comment.clone().map(|comment| ("comment", comment)));
    facts.extend((approval.status == "pending").then(|| ("expires", relative(approval.expires_at))));
    card(title, summary, &approval.arguments, facts, id)
}

pub fn doubt(doubt: &Doubt) -> Vec<Line> {
    let facts = vec![
        ("why", doubt.reason.clone()),
        ("since", relative(doubt.created_at)),
        ("key", doubt.key.clone()),
        ("probe", doubt.probe.clone().unwrap_or_default()),
        ("deniable", relative(doubt.deniable_at)),
        ("task", doubt.task_id.clone()),
    ];
    card(
        bold(&doubt.tool) + yellow(" may or may not have happened"),
        &doubt.summary,
        &doubt.arguments,
        facts,
        &doubt.id,
    )
}

/// A line for each, with its value as JSON.
pub fn arguments(text: &str) -> Vec<Line> {
    match serde_json::from_str::<Map<String, Value>>(text) {
        Ok(fields) if fields.is_empty() => vec![dim("no arguments")],
        Ok(fields) => columns(fields.iter().map(|(name, value)| [plain(name), dim("= ") + bold(value.to_string())])),
        Err(_) => vec![bold(text)],
    }
}

fn card(title: Line, summary: &str, shown: &str, facts: Vec<(&str, String)>, id: &str) -> Vec<Line> {
    let facts = facts.into_iter().filter(|(_, fact)| !fact.is_empty()).map(|(name, fact)| [dim(name), plain(fact)]);
    let summary = Some(summary).filter(|summary| !summary.is_empty()).map(plain);
    let body = summary.into_iter().chain(indented("  ", arguments(shown))).chain(columns(facts));
    [vec![dim("┌ ") + title], indented("│ ", body), vec![dim(format!("└ {id}"))]].concat()
}
