//! The three model APIs as their servers speak them: how a turn is written, and which requests are refused.

use crate::server::{self, Server, Step};
use interlock_common::{
    config::Config,
    model::{Chat, Message},
};
use interlock_proto::{Brief, OfferedTool};
use interlock_subagent::models;
use interlock_tests::{Value, json};
use std::{collections::HashSet, sync::Arc};

pub const APIS: [&str; 3] = ["anthropic", "openai", "chat"];

#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub thinking: Option<String>,
    pub text: String,
    /// Each one's id, name and arguments.
    pub calls: Vec<[String; 3]>,
    /// In the API's own words. By default the usual one.
    pub stop: Option<&'static str>,
}

impl Turn {
    pub fn saying(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn calling(calls: &[[&str; 3]]) -> Self {
        Self { calls: calls.iter().map(|call| call.map(str::to_owned)).collect(), ..Self::default() }
    }

    /// It costs 100 input tokens, 60 of them cached, and 9 output tokens.
    pub fn whole(&self, api: &str) -> Value {
        let (thinking, text) = (self.thinking.iter(), Some(&self.text).filter(|text| !text.is_empty()));
        let stop = |with_calls, without| self.stop.unwrap_or(if self.calls.is_empty() { without } else { with_calls });
        match api {
            "anthropic" => {
                let thinking = thinking.flat_map(|thinking| {
                    [
                        json!({"type": "thinking", "thinking": thinking, "signature": "sig"}),
                        json!({"type": "redacted_thinking", "data": "opaque"}),
                    ]
                });
                let calls = self.calls.iter().map(|[id, name, input]| {
                    json!({"type": "tool_use", "id": id, "name": name, "input": input.parse().unwrap_or(json!({}))})
                });
                let content: Value =
                    thinking.chain(text.map(|text| json!({"type": "text", "text": text}))).chain(calls).collect();
                let usage = json!({"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 9});
                json!({"type": "message", "role": "assistant", "content": content, "stop_reason": stop("tool_use", "end_turn"), "usage": usage})
            }
            "openai" => {
                let thinking = thinking.map(
                    |thinking| json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": thinking}),
                );
                let text = text.map(|text| {
                    let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
                    json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content})
                });
                let calls = self.calls.iter().map(|[id, name, arguments]| {
                    json!({"type": "function_call", "id": "fc_1", "call_id": id, "name": name, "arguments": arguments})
                });
                json!({
                    "status": if self.stop.is_some() { "incomplete" } else { "completed" },
                    "incomplete_details": self.stop.map(|reason| json!({"reason": reason})),
                    "error": null,
                    "output": thinking.chain(text).chain(calls).collect::<Value>(),
                    "usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 9},
                })
            }
            _ => {
                let calls = self.calls.iter().map(|[id, name, arguments]| {
                    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
                });
                let message = json!({"role": "assistant", "content": text, "reasoning_content": self.thinking, "tool_calls": calls.collect::<Value>()});
                let usage = json!({"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 60}, "completion_tokens": 9});
                json!({"choices": [{"index": 0, "message": message, "finish_reason": stop("tool_calls", "stop")}], "usage": usage})
            }
        }
    }

    /// The data of its events, with texts cut into deltas at random.
    pub fn events(&self, api: &str, random: &mut fastrand::Rng) -> Vec<String> {
        let mut cut = |text: &Value| {
            let (chars, size) = (Vec::from_iter(text.as_str().unwrap_or_default().chars()), random.usize(1..8));
            Vec::from_iter(chars.chunks(size).map(String::from_iter))
        };
        let (whole, mut events) = (self.whole(api), Vec::new());
        match api {
            "anthropic" => {
                let usage = json!({"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1});
                events.push(
                    json!({"type": "message_start", "message": {"content": [], "stop_reason": null, "usage": usage}}),
                );
                let mut inputs = self.calls.iter().map(|[.., input]| json!(input));
                for (index, mut block) in items(&whole["content"]).iter().cloned().enumerate() {
                    let mut deltas = Vec::new();
                    for field in ["text", "thinking"] {
                        let Some(text) = block.get_mut(field) else { continue };
                        deltas.extend(
                            cut(text).iter().map(|part| json!({"type": format!("{field}_delta"), field: part})),
                        );
                        *text = json!("");
                    }
                    if let Some(signature) = block.get_mut("signature") {
                        deltas.push(
                            json!({"type": "signature_delta", "signature": std::mem::replace(signature, json!(""))}),
                        );
                    }
                    if let Some(input) = block.get_mut("input") {
                        *input = json!({});
                        deltas.extend(
                            cut(&inputs.next().unwrap())
                                .iter()
                                .map(|part| json!({"type": "input_json_delta", "partial_json": part})),
                        );
                    }
                    events.extend([
                        json!({"type": "content_block_start", "index": index, "content_block": block}),
                        json!({"type": "ping"}),
                    ]);
                    events.extend(
                        deltas
                            .iter()
                            .map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
                    );
                    events.push(json!({"type": "content_block_stop", "index": index}));
                }
                events.push(json!({"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": 9}}));
                events.push(json!({"type": "message_stop"}));
            }
            "openai" => {
                events.push(json!({"type": "response.created", "response": {"status": "in_progress", "output": []}}));
                for item in items(&whole["output"]) {
                    events.push(json!({"type": "response.output_item.added", "item": {"type": item["type"]}}));
                    events.extend(
                        cut(&item["arguments"])
                            .iter()
                            .map(|part| json!({"type": "response.function_call_arguments.delta", "delta": part})),
                    );
                    events.push(json!({"type": "response.output_item.done", "item": item}));
                }
                events.push(
                    json!({"type": format!("response.{}", whole["status"].as_str().unwrap()), "response": whole}),
                );
            }
            _ => {
                let (choice, mut deltas) = (&whole["choices"][0], vec![json!({"role": "assistant", "content": ""})]);
                for field in ["reasoning_content", "content"] {
                    deltas.extend(cut(&choice["message"][field]).iter().map(|part| json!({field: part})));
                }
                for (index, [id, name, arguments]) in self.calls.iter().enumerate() {
                    deltas.push(json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": ""}}]}));
                    deltas.extend(
                        cut(&json!(arguments))
                            .iter()
                            .map(|part| json!({"tool_calls": [{"index": index, "function": {"arguments": part}}]})),
                    );
                }
                events.extend(
                    deltas
                        .iter()
                        .map(|delta| json!({"choices": [{"delta": delta, "finish_reason": null}], "usage": null})),
                );
                events.push(json!({"choices": [{"delta": {}, "finish_reason": choice["finish_reason"]}]}));
                events.push(json!({"choices": [], "usage": whole["usage"]}));
            }
        }
        events.iter().map(Value::to_string).chain((api == "chat").then(|| "[DONE]".into())).collect()
    }

    pub fn streamed(&self, api: &str) -> Vec<Step> {
        events(self.events(api, &mut fastrand::Rng::with_seed(0)))
    }
}

pub fn events(data: impl IntoIterator<Item = impl std::fmt::Display>) -> Vec<Step> {
    server::stream(&String::from_iter(data.into_iter().map(|data| format!("data: {data}\n\n"))), || 4096)
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn history<'a>(api: &str, request: &'a Value) -> &'a [Value] {
    items(&request[if api == "openai" { "input" } else { "messages" }])
}

/// Fails on a request that the API would refuse. Gives each call's arguments with its result.
pub fn accept(api: &str, request: &Value) -> Vec<(Value, Value)> {
    let is_name = |name: &Value, more: &str| {
        let name = name.as_str().unwrap();
        (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
    };
    for tool in items(&request["tools"]) {
        let tool = tool.get("function").unwrap_or(tool);
        let schema = &tool[if api == "anthropic" { "input_schema" } else { "parameters" }];
        assert!(is_name(&tool["name"], "_-") && schema["type"] == "object", "{tool}");
        assert!(
            ["anyOf", "oneOf", "allOf", "not", "enum", "$ref"].iter().all(|word| schema.get(word).is_none()),
            "{tool}"
        );
        for (name, property) in schema["properties"].as_object().unwrap() {
            assert!(api != "anthropic" || is_name(&json!(name), "_.-"), "{tool}");
            assert!(property["type"] != "array" || property["items"].is_object(), "{tool}");
        }
    }
    let (mut ids, mut open, mut pairs) = (HashSet::new(), Vec::new(), Vec::new());
    for message in history(api, request) {
        assert!(message["content"] != "" && message["content"] != json!([]), "{message}");
        let blocks = if api == "anthropic" { items(&message["content"]) } else { items(&message["tool_calls"]) };
        for part in [message].into_iter().chain(blocks) {
            let function = part.get("function").unwrap_or(part);
            if let Some(name) = function.get("name") {
                let id = part.get("call_id").unwrap_or(&part["id"]);
                assert!(id != "" && ids.insert(id) && (api != "anthropic" || is_name(id, "_-")), "{part}");
                let arguments =
                    function["arguments"].as_str().map_or(part["input"].clone(), |text| text.parse().unwrap());
                assert!(is_name(name, "_-") && arguments.is_object(), "{part}");
                open.push((id, arguments));
            } else if let Some(id) = ["tool_use_id", "tool_call_id", "call_id"].iter().find_map(|field| part.get(field))
            {
                let (asked, arguments) = open.remove(0);
                assert_eq!(asked, id);
                pairs.push((arguments, part.get("output").unwrap_or(&part["content"]).clone()));
            } else if part["type"] == "text" || part["role"] == "user" && part["content"].is_string() {
                assert!(part["text"] != "" && (open.is_empty() || message["role"] == "assistant"), "{part}");
            }
        }
    }
    assert!(open.is_empty(), "calls without results: {open:?}");
    pairs
}

pub fn brief(schema: &Value) -> Arc<Brief> {
    let tool = OfferedTool { name: "pay".into(), description: "Pays.".into(), schema: schema.to_string(), risk: 0 };
    Arc::new(Brief { instructions: "Be exact.".into(), tools: vec![tool] })
}

/// A conversation in which the user has spoken.
pub fn open(api: &str, url: &str, settings: &str, brief: &Arc<Brief>) -> Box<dyn Chat> {
    let base = if api == "anthropic" { "" } else { "v1/" };
    let text = format!(
        "[models.m]\napi = '{api}'\nmodel = 'x'\napi_key = 'sk-hush-hush'\nbase_url = '{url}/{base}'\n{settings}"
    );
    let config = Config::parse(&text, ".").unwrap_or_else(|error| panic!("{error}"));
    let mut chat = models::connect("m", &config.models["m"]).unwrap().open(brief);
    chat.push(Message::User("Pay."));
    chat
}

pub async fn start(api: &str, settings: &str) -> (Server, Box<dyn Chat>) {
    let server = Server::giving(Turn::saying("Done.").streamed(api)).await;
    let chat = open(api, &server.url, settings, &brief(&json!({"type": "object"})));
    (server, chat)
}
