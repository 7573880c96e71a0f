//! Untrusted content: marking a tree that has taken some in, and the arguments that can still be vouched for.

use super::task::TaskExt;
use crate::{arguments::plain, change::Change, config::Policy, names};
use interlock_proto::{AuditEvent, Pointer, TaskRecord};
use serde_json::Value;

/// From this commit on, every write in the tree needs a person. `source` reads like "the tool fetch_page".
pub fn taint(change: &mut Change, task: &TaskRecord, source: &str) {
    change.put(names::taint(task.tree()), &Pointer { to: source.into() }, task.window_ms);
    change.audit(&task.id, task.root(), AuditEvent::UntrustedContent).reason = source.into();
}

/// Whether each `vouched` argument is bound, or is a whole word of one of the trusted inputs.
pub fn is_vouched(policy: &Policy, arguments: &Value, trusted: &[String]) -> bool {
    let said = |name: &String| match arguments.get(name) {
        Some(value @ (Value::String(_) | Value::Number(_))) => {
            let word = plain(value);
            trusted.iter().any(|input| has_word(input, &word))
        }
        Some(Value::Null | Value::Bool(_) | Value::Array(_) | Value::Object(_)) | None => false,
    };
    !policy.vouched.is_empty() && policy.vouched.iter().all(|name| policy.bind.contains_key(name) || said(name))
}

/// A word is what stands between spaces, less the punctuation of the sentence around it. So neither `INV-1` nor
/// `example.com` is a word of `INV-1-B` or `a@example.com`.
fn has_word(text: &str, word: &str) -> bool {
    let opens = |c| "\"'`([{<“‘«$€£¥#".contains(c);
    let closes = |c| "\"'`)]}>”’».,;:!?。、，！？".contains(c);
    let is_word = |token: &str| {
        let opened = token.trim_start_matches(opens);
        [token, opened, token.trim_end_matches(closes), opened.trim_end_matches(closes)].contains(&word)
    };
    !word.is_empty() && text.split_whitespace().any(is_word)
}

#[cfg(test)]
mod tests {
    use super::has_word;

    #[test]
    fn only_whole_words_count() {
        let text = "Refund $42.50 of (INV-12), then mail <ann@example.com>.";
        for word in ["42.50", "INV-12", "ann@example.com", "Refund"] {
            assert!(has_word(text, word), "{word}");
        }
        for word in ["42", "50", "INV-1", "12", "example.com", "nn@example.com", "then mail", ""] {
            assert!(!has_word(text, word), "{word}");
        }
    }
}
