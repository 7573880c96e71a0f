//! A call's arguments: to read, to compare and to edit. Nothing here shortens a value that is being decided.

use super::text::{clipped, shown};
use interlock_common::{
    arguments::{canonical, result_value},
    text::visible_json,
};
use maud::{Markup, html};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// Larger ones are left to the page of their own approval or doubt.
const LISTED_BYTES: usize = 4096;

pub fn fit_a_list(arguments: &str) -> bool {
    arguments.len() <= LISTED_BYTES
}

pub fn exact(arguments: &str) -> Markup {
    html! {
        @match result_value(arguments) {
            Value::Object(fields) if fields.is_empty() => p.quiet { "No arguments" },
            Value::Object(fields) => dl.arguments {
                @for (name, field) in BTreeMap::from_iter(&fields) {
                    div { dt { (shown(name)) } dd { (value(field)) } }
                }
            },
            _ => pre { (shown(arguments)) },
        }
    }
}

/// For a record of the past, where the beginning will do.
pub fn brief(arguments: &str) -> Markup {
    if fit_a_list(arguments) {
        exact(arguments)
    } else {
        html! { pre { (clipped(arguments, LISTED_BYTES)) } }
    }
}

/// The stylesheet puts a string in quotes, so `"42"` and `42` look different, and so do spaces at its ends.
fn value(value: &Value) -> Markup {
    match value {
        Value::String(text) => html! { span.string { (shown(text)) } },
        other => html! { span.literal { (shown(&format!("{other:#}"))) } },
    }
}

/// The arguments in which two calls differ, side by side.
pub fn differences(earlier: &str, now: &str) -> Markup {
    let calls = [earlier, now].map(result_value);
    let names: BTreeSet<_> = calls.iter().filter_map(Value::as_object).flat_map(|fields| fields.keys()).collect();
    let pairs = names.into_iter().map(|name| (name, calls[0].get(name), calls[1].get(name)));
    let changed: Vec<_> = pairs.filter(|(_, before, after)| before.map(canonical) != after.map(canonical)).collect();
    let side = |field: Option<&Value>| field.map_or_else(|| html! { span.quiet { "absent" } }, value);
    html! {
        @if changed.is_empty() {
            p { "Its arguments were the same." }
        } @else {
            table.differences {
                thead { tr { th { "Differs in" } th { "Earlier" } th { "Now" } } }
                tbody {
                    @for (name, before, after) in changed {
                        tr {
                            th scope="row" { (shown(name)) } td { del { (side(before)) } } td { ins { (side(after)) } }
                        }
                    }
                }
            }
        }
    }
}

/// Indented JSON of the same value, with hidden characters as JSON's own escapes.
pub fn editable(arguments: &str) -> String {
    visible_json(&format!("{:#}", result_value(arguments)))
}

#[test]
fn editable_text_shows_hidden_characters_and_means_the_same() {
    let arguments = "{\"n\":9007199254740993,\"to\":\"a\u{202e}b\u{e0041}\\r\\n\"}";
    let text = editable(arguments);
    assert!(text.contains(r"a\u202eb\udb40\udc41\r\n"), "{text}");
    assert_eq!(canonical(&result_value(&text)), arguments);
}
