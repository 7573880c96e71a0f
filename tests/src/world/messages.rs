//! The Anthropic Messages API, as far as the scripted model speaks it.

use super::{Reply, Response, respond, respond_json};
use hyper::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{sync::Arc, time::Instant};

#[derive(Clone, Debug)]
pub struct ModelRequest {
    /// The last user text that has a script, or else the first user text.
    pub input: String,
    /// How many turns the model has had since `input`.
    pub turn: usize,
    /// The results since `input`, in order.
    pub results: Vec<ToolResult>,
    /// Every user text in the conversation: inputs and reminders.
    pub user_texts: Vec<String>,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    pub headers: HeaderMap,
    pub body: Arc<Value>,
    pub at: Instant,
}

#[derive(Clone, Debug)]
pub struct ToolResult {
    pub text: String,
    pub is_error: bool,
}

impl ModelRequest {
    pub(super) fn read(headers: HeaderMap, body: &[u8], scripted: impl Fn(&str) -> bool) -> Result<Self, String> {
        let body = Arc::new(serde_json::from_slice::<Value>(body).map_err(|error| error.to_string())?);
        let mut request = Self {
            input: String::new(),
            turn: 0,
            results: Vec::new(),
            user_texts: Vec::new(),
            tools: items(&body["tools"]).iter().map(|tool| text(&tool["name"])).collect(),
            headers,
            body: body.clone(),
            at: Instant::now(),
        };
        let messages = items(&body["messages"]);
        if messages.last().is_none_or(|last| last["role"] != "user") {
            return Err("the conversation must end with a user message".into());
        }
        let mut unanswered = Vec::new();
        for message in messages {
            let blocks = blocks(&message["content"]);
            if blocks.is_empty() || blocks.iter().any(|block| block["text"] == "") {
                return Err(format!("empty content in {message}"));
            }
            let calls = blocks.iter().filter(|block| block["type"] == "tool_use");
            let calls = calls.map(|block| block["id"].clone()).collect();
            check_pairs(std::mem::replace(&mut unanswered, calls), &blocks)?;
            if message["role"] == "assistant" {
                request.turn += 1;
            } else {
                blocks.iter().for_each(|block| request.take_in(block, &scripted));
            }
        }
        Ok(request)
    }

    fn take_in(&mut self, block: &Value, scripted: impl Fn(&str) -> bool) {
        if block["type"] == "tool_result" {
            let parts: Vec<_> = blocks(&block["content"]).iter().map(|part| text(&part["text"])).collect();
            self.results.push(ToolResult { text: parts.join("\n"), is_error: block["is_error"] == true });
            return;
        }
        let said = text(&block["text"]);
        if self.user_texts.is_empty() || scripted(&said) {
            (self.input, self.turn, self.results) = (said.clone(), 0, Vec::new());
        }
        self.user_texts.push(said);
    }
}

/// A message must open with one result for each call of the message before it, and hold no other.
fn check_pairs(calls: Vec<Value>, blocks: &[Value]) -> Result<(), String> {
    let results = blocks.iter().filter(|block| block["type"] == "tool_result").count();
    let answered = |id| blocks.iter().take(results).any(|block| &block["tool_use_id"] == id);
    if results == calls.len() && calls.iter().all(answered) {
        return Ok(());
    }
    Err(format!("the tool_use ids {calls:?} are not paired with the tool_result blocks of {blocks:?}"))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    String::deserialize(value).unwrap_or_default()
}

fn blocks(content: &Value) -> Vec<Value> {
    content.as_str().map_or_else(|| items(content).to_vec(), |text| vec![json!({"type": "text", "text": text})])
}

pub(super) fn error(status: u16, message: &str) -> Response {
    let kind = if status < 500 { "invalid_request_error" } else { "api_error" };
    respond_json(status, &json!({"type": "error", "error": {"type": kind, "message": message}}))
}

pub(super) fn answer(request: &ModelRequest, reply: Reply) -> Response {
    if let Some(status) = reply.error {
        return error(status, "the script says so");
    }
    let usual_stop = if reply.calls.is_empty() { "end_turn" } else { "tool_use" };
    let words = reply.text.map(|text| json!({"type": "text", "text": text}));
    let calls = reply.calls.into_iter().map(|(name, input)| {
        json!({"type": "tool_use", "id": format!("toolu_{:016x}", fastrand::u64(..)), "name": name, "input": input})
    });
    let message = json!({
        "id": "msg_scripted",
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": words.into_iter().chain(calls).collect::<Value>(),
        "stop_reason": reply.stop_reason.as_deref().unwrap_or(usual_stop),
        "usage": {"input_tokens": 10, "output_tokens": 5},
    });
    if request.body["stream"] != true {
        return respond_json(200, &message);
    }
    let frame = |event: &Value| format!("event: {}\ndata: {event}\n\n", text(&event["type"]));
    respond(200, "text/event-stream", events(message).iter().map(frame).collect())
}

fn events(mut message: Value) -> Vec<Value> {
    let mut content = std::mem::replace(&mut message["content"], json!([]));
    let stop_reason = message["stop_reason"].take();
    let output_tokens = std::mem::replace(&mut message["usage"]["output_tokens"], json!(1));
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, block) in content.as_array_mut().into_iter().flatten().enumerate() {
        let delta = if block["type"] == "text" {
            json!({"type": "text_delta", "text": std::mem::replace(&mut block["text"], json!(""))})
        } else {
            let input = std::mem::replace(&mut block["input"], json!({}));
            json!({"type": "input_json_delta", "partial_json": input.to_string()})
        };
        events.extend([
            json!({"type": "content_block_start", "index": index, "content_block": block}),
            json!({"type": "content_block_delta", "index": index, "delta": delta}),
            json!({"type": "content_block_stop", "index": index}),
        ]);
    }
    let usage = json!({"output_tokens": output_tokens});
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}));
    events.push(json!({"type": "message_stop"}));
    events
}
