//! What Slack shows. Whatever a model, a tool or a user wrote goes in as plain text.

use crate::notify::matter::{Matter, arguments_of};
use interlock_common::text::cut;
use interlock_common::{
    arguments::{redacted, result_value},
    rules::outbox::Topic,
    text::visible_line,
};
use interlock_proto::{ApprovalRecord, ApprovalState};
use serde_json::{Value, json};

pub const APPROVE: &str = "approve";
pub const REJECT: &str = "reject";
const OPEN: &str = "open";

/// Slack's limit for one text. With the other blocks, two of these stay under its limit for a message.
const TEXT_UNITS: usize = 3000;
const LINE_BYTES: usize = 600;

pub fn of(matter: &Matter) -> Value {
    let mut buttons = Vec::new();
    let (title, mut blocks) = match &matter.approval {
        Some(request) => {
            if matter.is_open {
                let approve = button("Approve", APPROVE, json!({"style": "primary", "value": matter.cause.subject}));
                buttons.extend(shows_whole(request).then_some(approve));
                buttons.push(button("Reject", REJECT, json!({"style": "danger", "value": matter.cause.subject})));
            }
            (format!("{}: {}", standing(request), request.summary), approval(request, matter.is_open))
        }
        None if matter.is_open || matter.topic == Topic::Contradiction => {
            (matter.title.clone(), vec![section(line(&matter.reason))])
        }
        None => (format!("Settled: {}", matter.title), vec![context(plain(line(&settlement(matter))))]),
    };
    blocks.insert(0, section(line(&title)));
    buttons.push(button("Open in console", OPEN, json!({"url": matter.link})));
    blocks.push(json!({"type": "actions", "elements": buttons}));
    let mut message = notice(&title);
    message["blocks"] = blocks.into();
    message
}

/// A message that is only this text.
pub fn notice(text: &str) -> Value {
    json!({"text": line(text), "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false})
}

/// A reply in the thread of a request. An escalation shows in the channel too.
pub fn nudge(request: &ApprovalRecord, members: &[&str], escalates: bool) -> Value {
    let mentions: String = members.iter().map(|id| format!(" <@{id}>")).collect();
    let lead = if escalates { "Escalated" } else { "Reminder" };
    let text = format!("{lead}: this request still waits, and expires {}.{mentions}", date(request.expires_at));
    json!({"text": text, "reply_broadcast": escalates})
}

/// Whether a message has room for all that an approver must see.
pub fn shows_whole(request: &ApprovalRecord) -> bool {
    calls(request).is_some()
}

fn approval(request: &ApprovalRecord, is_open: bool) -> Vec<Value> {
    let too_long = "The arguments are too long for Slack, so this call can be approved only in the console.";
    let mut blocks: Vec<_> = calls(request).unwrap_or_else(|| vec![too_long.into()]).into_iter().map(section).collect();
    let ApprovalRecord { agent, submitter, reason, approved_by, approvals_needed, comment, .. } = request;
    let mut notes = vec![plain(line(&format!("From the agent {agent}, for {submitter}. Asked because {reason}")))];
    if *approvals_needed > 1 {
        let names = if approved_by.is_empty() { String::new() } else { format!(": {}", approved_by.join(", ")) };
        notes.push(plain(line(&format!("{} of {approvals_needed} approvals{names}", approved_by.len()))));
    }
    if is_open {
        notes
            .push(json!({"type": "mrkdwn", "verbatim": true, "text": format!("Expires {}", date(request.expires_at))}));
    } else if !comment.is_empty() {
        notes.push(plain(line(&format!("Comment: {comment}"))));
    }
    blocks.extend(notes.into_iter().map(context));
    blocks
}

/// The call, and the earlier one with its key. Never a part of them.
fn calls(request: &ApprovalRecord) -> Option<Vec<String>> {
    let this = (format!("{} with:", request.tool), arguments_of(request));
    let earlier = (request.earlier.as_ref())
        .map(|earlier| (format!("An earlier call with this key ({}):", earlier.status), earlier.arguments.as_str()));
    let show = |(heading, arguments): (String, &str)| {
        let lines = match result_value(&redacted(arguments, &request.redact)) {
            Value::Object(fields) if !fields.is_empty() => {
                fields.iter().map(|(name, value)| format!("{}: {value}", json!(name))).collect()
            }
            other => vec![other.to_string()],
        };
        let text = [heading].iter().chain(&lines).map(|text| escape(text)).collect::<Vec<_>>().join("\n");
        (json!(text).to_string().encode_utf16().count() <= TEXT_UNITS).then_some(text)
    };
    [this].into_iter().chain(earlier).map(show).collect()
}

fn standing(request: &ApprovalRecord) -> String {
    let by = &request.decided_by;
    match request.state() {
        ApprovalState::Pending => "Approval needed".into(),
        ApprovalState::Approved => format!("Approved by {by}"),
        ApprovalState::Edited => format!("Edited by {by} to the arguments below. It was"),
        ApprovalState::Rejected => format!("Rejected by {by}"),
        ApprovalState::Expired => "Expired".into(),
        ApprovalState::Withdrawn => "Withdrawn".into(),
    }
}

fn settlement(matter: &Matter) -> String {
    let event = matter.cause.event().name().replace('_', " ");
    let by = if matter.cause.actor.is_empty() { String::new() } else { format!(" by {}", matter.cause.actor) };
    format!("{event}{by}; its status is {}", matter.status.replace('_', " "))
}

/// In each reader's own time zone.
fn date(ms: u64) -> String {
    format!("<!date^{}^{{date_short_pretty}} at {{time}}|{}>", ms / 1000, interlock_proto::json::time::format(ms))
}

fn escape(text: &str) -> String {
    visible_line(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// For prose, which may be cut.
fn line(text: &str) -> String {
    let mut shown = cut(&escape(text), LINE_BYTES);
    if let Some(entity) = shown.rfind('&').filter(|at| !shown[*at..].contains(';')) {
        shown.replace_range(entity.., "…");
    }
    // Slack refuses an empty text.
    if shown.is_empty() { "-".into() } else { shown }
}

fn plain(escaped: String) -> Value {
    json!({"type": "plain_text", "text": escaped, "emoji": false})
}

/// Expanded, so that Slack hides no part of it behind "see more".
fn section(escaped: String) -> Value {
    json!({"type": "section", "text": plain(escaped), "expand": true})
}

fn context(text: Value) -> Value {
    json!({"type": "context", "elements": [text]})
}

fn button(label: &str, action: &str, mut rest: Value) -> Value {
    (rest["type"], rest["text"], rest["action_id"]) = (json!("button"), plain(label.into()), json!(action));
    rest
}
