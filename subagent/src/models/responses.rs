//! The OpenAI Responses API. Nothing is stored at the provider: reasoning comes back encrypted and is replayed.

use super::{
    api::{Api, List, Reply, Said, fields},
    errors::{self, Stop, parse},
    openai::{self, Counts},
    replay::{Answer, Call},
};
use interlock_common::{config::ModelConfig, model::ModelError};
use interlock_proto::{Brief, ModelTurn, ProposedCall};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

type Item = Map<String, Value>;

pub struct Responses;

#[derive(Serialize)]
#[serde(tag = "type", rename = "function_call_output")]
struct CallOutput<'a, O> {
    call_id: &'a str,
    output: O,
}

impl Api for Responses {
    const NAME: &str = "openai";
    const BASE_URL: &str = openai::BASE_URL;
    const LIST: &str = "input";

    type Reply = Response;

    fn url(base: &str) -> String {
        openai::url(base, "/responses")
    }

    fn limit_field(_: &ModelConfig, _: &str) -> &'static str {
        "max_output_tokens"
    }

    fn open(brief: &Brief, _: bool, _: &mut List) -> Map<String, Value> {
        let tools = brief.tools.iter().map(openai::function).map(|mut tool| {
            // Strict mode, the default, makes the model fill in every optional argument.
            (tool["type"], tool["strict"]) = ("function".into(), false.into());
            tool
        });
        fields([
            ("tools", (!brief.tools.is_empty()).then(|| tools.collect())),
            ("instructions", (!brief.instructions.is_empty()).then(|| json!(brief.instructions))),
            ("store", Some(false.into())),
            ("include", Some(json!(["reasoning.encrypted_content"]))),
        ])
    }

    fn is_legal_id(id: &str) -> bool {
        (1..=64).contains(&id.len())
    }

    fn turn(text: Option<&str>, calls: &[Call<'_>], list: &mut List) {
        text.into_iter().for_each(|content| list.push(&Said { role: "assistant", content }));
        calls.iter().for_each(|call| list.push(&call_item(call)));
    }

    fn raw_turn(mut items: Vec<Item>, calls: &[Call<'_>], list: &mut List) {
        let slots = items.iter_mut().filter(|item| item.get("type").is_some_and(|kind| kind == "function_call"));
        slots.zip(calls).for_each(|(item, call)| item.extend(call_item(call)));
        items.iter().for_each(|item| list.push(item));
    }

    fn results(answers: &[Answer<'_>], list: &mut List) {
        for answer in answers {
            let (call_id, text) = (&answer.id, answer.flagged_text());
            if answer.images.is_empty() {
                list.push(&CallOutput { call_id, output: text });
            } else {
                let images = answer.images.iter().map(|image| json!({"type": "input_image", "image_url": image.url()}));
                let output: Value = [json!({"type": "input_text", "text": text})].into_iter().chain(images).collect();
                list.push(&CallOutput { call_id, output });
            }
        }
    }
}

fn call_item(call: &Call<'_>) -> Item {
    let parts =
        [("type", "function_call"), ("call_id", &call.id), ("name", &call.name), ("arguments", call.arguments.get())];
    parts.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    item: Option<Value>,
    response: Option<Response>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Response {
    status: Option<String>,
    output: Option<Vec<Value>>,
    incomplete_details: Value,
    error: Option<Value>,
    usage: Option<Counts>,
}

impl Reply for Response {
    fn whole(&mut self, body: &str) -> Result<(), ModelError> {
        *self = parse(body)?;
        Ok(())
    }

    /// Deltas are passed over, since each item comes again whole.
    fn event(&mut self, data: &str) -> Result<bool, ModelError> {
        if data == "[DONE]" {
            return Ok(true);
        }
        let event: Event = parse(data)?;
        match (event.kind.strip_prefix("response.").unwrap_or(&event.kind), event.item, event.response) {
            ("output_item.done", Some(item), _) => self.output.get_or_insert_default().push(item),
            (status @ ("completed" | "incomplete" | "failed"), _, Some(response)) => {
                let status = response.status.or_else(|| Some(status.into()));
                *self = Self { status, output: self.output.take().or(response.output), ..response };
                return Ok(true);
            }
            ("error" | "", ..) => {
                let event: Value = parse(data)?;
                return Err(errors::of_event(event.get("error").unwrap_or(&event)));
            }
            _ => {}
        }
        errors::check_parts(self.output.as_ref().map_or(0, Vec::len)).map(|()| false)
    }

    fn finish(self, _: Option<u32>) -> Result<ModelTurn, ModelError> {
        let usage = self.usage.unwrap_or_default().usage();
        if let Some(error) = &self.error {
            return Err(ModelError { usage, ..errors::of_event(error) });
        }
        let mut items = self.output.unwrap_or_default();
        // Reasoning that is only an id would have to be looked up at the provider, which kept nothing.
        let is_hollow = |item: &Value| !item["encrypted_content"].is_string() && item["content"][0].is_null();
        items.retain(|item| item.is_object() && !(item["type"] == "reasoning" && is_hollow(item)));
        let of_type = |kind: &'static str| items.iter().filter(move |item| item["type"] == kind);
        let parts = || of_type("message").filter_map(|message| message["content"].as_array()).flatten();
        let refusal = parts().find_map(|part| part["refusal"].as_str());
        let is_cut = of_type("function_call").any(|call| call["status"] == "incomplete");
        let stop = match (self.status.as_deref(), self.incomplete_details["reason"].as_str()) {
            (Some("completed"), _) if is_cut => Some(Stop::CutOff),
            (Some("completed"), _) => refusal.map(Stop::Refused),
            (Some("incomplete"), Some("max_output_tokens" | "max_tokens")) => Some(Stop::CutOff),
            (Some("incomplete"), Some("content_filter")) => Some(Stop::Refused("")),
            (Some("incomplete"), Some(other)) => Some(Stop::Unknown(other)),
            _ => Some(Stop::Unfinished),
        };
        stop.map_or(Ok(()), |stop| Err(stop.error(usage)))?;

        let text = parts().filter_map(|part| part["text"].as_str()).collect();
        let is_plain = items.iter().enumerate().all(|(place, item)| {
            item["type"] == "function_call" || place == 0 && item["type"] == "message" && item["phase"].is_null()
        });
        let calls = items.iter_mut().filter(|item| item["type"] == "function_call").map(take_call).collect();
        let raw = if is_plain { String::new() } else { Value::from(items).to_string() };
        Ok(ModelTurn { raw, text, calls, usage: Some(usage), ..ModelTurn::default() })
    }
}

/// The arguments are kept in the turn's `calls` only.
fn take_call(item: &mut Value) -> ProposedCall {
    let arguments = match item["arguments"].take() {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    };
    let text = |field: &str| item[field].as_str().unwrap_or_default().to_owned();
    ProposedCall { provider_id: text("call_id"), tool: text("name"), arguments }
}
