//! The scripted model: what it answers to a conversation, in the Anthropic Messages API.

use serde_json::{Value, json};
use std::fmt::Write;

const CALLS_A_TURN: usize = 128;

fn blocks<'a>(message: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    let all = message["content"].as_array().into_iter().flatten();
    all.filter(move |block| block["type"] == kind)
}

/// The text of a message or a tool result, whose content is a string or a list of blocks.
pub fn text(holder: &Value) -> String {
    match holder["content"].as_str() {
        Some(text) => text.into(),
        None => blocks(holder, "text").filter_map(|b| b["text"].as_str()).collect::<Vec<_>>().join("\n"),
    }
}

/// Every `tool_use` needs its `tool_result` in the next message, and the other way round.
pub fn check_pairs(messages: &[Value]) -> Result<(), String> {
    let mut open: Vec<&Value> = Vec::new();
    for (i, message) in messages.iter().chain([&Value::Null]).enumerate() {
        for result in blocks(message, "tool_result") {
            let id = &result["tool_use_id"];
            let at = open.iter().position(|open| *open == id);
            open.remove(at.ok_or_else(|| format!("messages.{i}: unexpected `tool_use_id` in `tool_result`: {id}"))?);
        }
        if let Some(id) = open.first() {
            let problem = "`tool_use` ids were found without `tool_result` blocks immediately after";
            return Err(format!("messages.{}: {problem}: {id}", i - 1));
        }
        open.extend(blocks(message, "tool_use").map(|block| &block["id"]));
    }
    Ok(())
}

pub fn fresh_id(prefix: &str) -> String {
    prefix.chars().chain(std::iter::repeat_with(fastrand::alphanumeric).take(24)).collect()
}

/// The word after `name=` in a prompt.
pub fn setting<'a>(prompt: &'a str, name: &str) -> Option<&'a str> {
    prompt.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

/// The model's next content block. With `searches=N` in its prompt it first searches that many times more.
pub fn next_block(id: &str, prompt: &str, messages: &[Value]) -> Value {
    let turns = messages.iter().filter(|m| m["role"] == "assistant").count();
    let searches = setting(prompt, "searches").and_then(|count| count.parse().ok()).unwrap_or(0);
    let (name, input) = match turns.saturating_sub(searches) {
        _ if turns < searches => ("search_db", json!({"query": format!("order {id}"), "page": turns})),
        0 => ("search_db", json!({"query": format!("order {id}")})),
        1 => {
            let content = format!("{:.<200}", format!("Receipt for order {id}: 42 USD "));
            ("upload_file", json!({"path": format!("receipts/{id}.txt"), "content": content}))
        }
        2 => ("send_payment", json!({"invoice_id": id, "amount": 42, "currency": "USD"})),
        _ => {
            let mut results = messages.last().into_iter().flat_map(|m| blocks(m, "tool_result"));
            let text = match results.find(|result| result["is_error"] == true) {
                Some(error) => format!("Payment of invoice {id} was not confirmed: {}", text(error)),
                None => format!("Invoice {id} is paid."),
            };
            return json!({"type": "text", "text": text});
        }
    };
    json!({"type": "tool_use", "id": fresh_id("toolu_"), "name": name, "input": input})
}

/// With `children=N` in its prompt it delegates that many tasks, and then answers.
pub fn delegations(id: &str, prompt: &str, messages: &[Value]) -> Option<Vec<Value>> {
    let children: usize = setting(prompt, "children")?.parse().ok()?;
    let made = messages.iter().flat_map(|message| blocks(message, "tool_use")).count();
    let call = |child| {
        let input = json!({"agent": "billing", "input": format!("ref={id}-{child}")});
        json!({"type": "tool_use", "id": fresh_id("toolu_"), "name": "delegate", "input": input})
    };
    let calls: Vec<Value> = (made..children).take(CALLS_A_TURN).map(call).collect();
    Some(if calls.is_empty() { vec![json!({"type": "text", "text": "All are paid."})] } else { calls })
}

/// A reply of one content block as server-sent events, with the block's payload in two deltas.
pub fn as_events(mut reply: Value) -> String {
    let mut block = reply["content"][0].take();
    let (kind, field, payload) = if block["type"] == "tool_use" {
        ("input_json_delta", "partial_json", std::mem::replace(&mut block["input"], json!({})).to_string())
    } else {
        let text = std::mem::replace(&mut block["text"], json!(""));
        ("text_delta", "text", text.as_str().unwrap_or_default().to_owned())
    };
    let (head, tail) = payload.split_at(payload.floor_char_boundary(payload.len() / 2));
    let stop = json!({"stop_reason": reply["stop_reason"].take(), "stop_sequence": null});
    let output_tokens = std::mem::replace(&mut reply["usage"]["output_tokens"], json!(1));
    reply["content"] = json!([]);
    let events = [
        json!({"type": "message_start", "message": reply}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "ping"}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": kind, field: head}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": kind, field: tail}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": stop, "usage": {"output_tokens": output_tokens}}),
        json!({"type": "message_stop"}),
    ];
    events.iter().fold(String::new(), |mut out, event| {
        let _ = write!(out, "event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default());
        out
    })
}
