//! Chat Completions, as OpenAI and the many servers like it speak it.

use super::{
    api::{Api, List, Reply, Said, arguments_text, fields},
    errors::{self, Stop, parse},
    openai::{self, Counts},
    replay::{Answer, Call},
};
use interlock_common::{config::ModelConfig, model::ModelError};
use interlock_proto::{Brief, ModelTurn, ProposedCall};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json, value::RawValue};

pub struct ChatCompletions;

#[derive(Serialize)]
#[serde(tag = "role", rename = "tool")]
struct ToolMessage<'a> {
    tool_call_id: &'a str,
    content: &'a str,
}

impl Api for ChatCompletions {
    const NAME: &str = "chat";
    const BASE_URL: &str = openai::BASE_URL;
    const LIST: &str = "messages";

    type Reply = Completion;

    fn url(base: &str) -> String {
        openai::url(base, "/chat/completions")
    }

    /// OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
    fn limit_field(config: &ModelConfig, host: &str) -> &'static str {
        let is_openai = host.ends_with(".openai.com") || host.ends_with(".openai.azure.com");
        let new_name = "max_completion_tokens";
        if is_openai || config.extra.contains_key(new_name) { new_name } else { "max_tokens" }
    }

    fn open(brief: &Brief, stream: bool, list: &mut List) -> Map<String, Value> {
        if !brief.instructions.is_empty() {
            list.push(&Said { role: "system", content: &brief.instructions });
        }
        let tools = brief.tools.iter().map(|tool| json!({"type": "function", "function": openai::function(tool)}));
        fields([
            ("tools", (!brief.tools.is_empty()).then(|| tools.collect())),
            ("stream_options", stream.then(|| json!({"include_usage": true}))),
        ])
    }

    fn is_legal_id(id: &str) -> bool {
        !id.is_empty()
    }

    fn turn(text: Option<&str>, calls: &[Call<'_>], list: &mut List) {
        Self::raw_turn(vec![fields([("content", Some(text.into()))])], calls, list);
    }

    /// `raw` is the message without its calls, and then what each call carried besides its function.
    fn raw_turn(raw: Vec<Map<String, Value>>, calls: &[Call<'_>], list: &mut List) {
        let mut raw = raw.into_iter();
        let mut message = raw.next().unwrap_or_default();
        message.shift_insert(0, "role".into(), "assistant".into());
        let call = |call: &Call<'_>| {
            let function = json!({"name": call.name, "arguments": call.arguments.get()});
            let mut call = json!({"id": call.id, "type": "function", "function": function});
            raw.next().into_iter().flatten().for_each(|(name, value)| call[name] = value);
            call
        };
        if !calls.is_empty() {
            message.insert("tool_calls".into(), calls.iter().map(call).collect());
        }
        list.push(&message);
    }

    /// A tool message holds only text, so images follow in a user message.
    fn results(answers: &[Answer<'_>], list: &mut List) {
        let mut content = Vec::new();
        for answer in answers {
            list.push(&ToolMessage { tool_call_id: &answer.id, content: &answer.flagged_text() });
            for image in &answer.images {
                content.push(json!({"type": "text", "text": format!("An image in the result of call {}:", answer.id)}));
                content.push(json!({"type": "image_url", "image_url": {"url": image.url()}}));
            }
        }
        if !content.is_empty() {
            list.push(&Said { role: "user", content });
        }
    }
}

/// A whole completion, or one chunk.
#[derive(Deserialize)]
struct Read {
    choices: Option<Vec<Choice>>,
    usage: Option<Counts>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    message: Option<Delta>,
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    content: Value,
    refusal: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
    function_call: Option<Function>,
    reasoning_content: Value,
    reasoning: Value,
    reasoning_details: Value,
    extra_content: Value,
}

#[derive(Default, Deserialize)]
struct CallDelta {
    index: Option<i64>,
    id: Option<String>,
    function: Option<Function>,
    /// Gemini's thought signature.
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    arguments: Option<Box<RawValue>>,
}

#[derive(Default)]
struct PartialCall {
    index: Option<i64>,
    call: ProposedCall,
    extra_content: Option<Value>,
}

#[derive(Default)]
pub struct Completion {
    text: String,
    refusal: String,
    calls: Vec<PartialCall>,
    /// Reasoning, which several servers demand back.
    echoed: Map<String, Value>,
    finish_reason: Option<String>,
    counts: Counts,
}

impl Reply for Completion {
    fn whole(&mut self, body: &str) -> Result<(), ModelError> {
        self.take(parse(body)?, true)
    }

    fn event(&mut self, data: &str) -> Result<bool, ModelError> {
        if data.trim_end() == "[DONE]" { Ok(true) } else { self.take(parse(data)?, false).map(|()| false) }
    }

    fn finish(self, max_tokens: Option<u32>) -> Result<ModelTurn, ModelError> {
        let usage = self.counts.usage();
        // vLLM can label a cut-off turn `tool_calls`.
        let is_spent = !self.calls.is_empty() && max_tokens.is_some_and(|most| usage.output_tokens >= most.into());
        let stop = match self.finish_reason.as_deref() {
            _ if !self.refusal.is_empty() => Some(Stop::Refused(&self.refusal)),
            Some("stop" | "tool_calls" | "function_call" | "eos" | "eos_token" | "end_turn" | "stop_sequence") => {
                is_spent.then_some(Stop::CutOff)
            }
            Some("length") => Some(Stop::CutOff),
            Some("model_length") => Some(Stop::ContextFull),
            Some("content_filter") => Some(Stop::Refused("")),
            Some("error" | "abort" | "insufficient_system_resource") | None => Some(Stop::Unfinished),
            Some(other) => Some(Stop::Unknown(other)),
        };
        stop.map_or(Ok(()), |stop| Err(stop.error(usage)))?;

        let Self { text, calls, mut echoed, .. } = self;
        let is_plain = echoed.is_empty() && calls.iter().all(|call| call.extra_content.is_none());
        let mut raw = String::new();
        if !is_plain {
            echoed.insert("content".into(), (!text.is_empty() || calls.is_empty()).then_some(text.as_str()).into());
            let carried = calls.iter().map(|call| fields([("extra_content", call.extra_content.clone())]));
            raw = Value::from_iter([echoed].into_iter().chain(carried)).to_string();
        }
        let calls = calls.into_iter().map(|partial| partial.call).collect();
        Ok(ModelTurn { raw, text, calls, usage: Some(usage), ..ModelTurn::default() })
    }
}

impl Completion {
    fn take(&mut self, read: Read, is_whole: bool) -> Result<(), ModelError> {
        self.counts = read.usage.unwrap_or(self.counts);
        if let Some(error) = read.error {
            return Err(ModelError { usage: self.counts.usage(), ..errors::of_event(&error) });
        }
        let Some(choice) = read.choices.into_iter().flatten().next() else { return Ok(()) };
        let stated = choice.finish_reason.filter(|reason| !reason.is_empty());
        self.finish_reason = stated.or(self.finish_reason.take());
        let delta = if is_whole { choice.message } else { choice.delta }.unwrap_or_default();

        let parts = delta.content.as_array().into_iter().flatten().map(|part| &part["text"]);
        self.text.extend(parts.chain([&delta.content]).filter_map(Value::as_str));
        self.refusal.extend(delta.refusal);
        self.echo("reasoning_content", delta.reasoning_content);
        self.echo("reasoning", delta.reasoning);
        self.echo("reasoning_details", delta.reasoning_details);
        self.echo("extra_content", delta.extra_content);
        let legacy = delta.function_call.map(|function| CallDelta { function: Some(function), ..CallDelta::default() });
        let calls = delta.tool_calls.filter(|calls| !calls.is_empty()).unwrap_or_else(|| Vec::from_iter(legacy));
        calls.into_iter().try_for_each(|call| self.add_to_call(call, is_whole))
    }

    fn echo(&mut self, field: &str, more: Value) {
        match (self.echoed.get_mut(field), more) {
            (_, Value::Null) => {}
            (Some(Value::String(text)), Value::String(more)) => text.push_str(&more),
            (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
            (_, more) => drop(self.echoed.insert(field.into(), more)),
        }
    }

    fn add_to_call(&mut self, delta: CallDelta, is_whole: bool) -> Result<(), ModelError> {
        let Function { name, arguments } = delta.function.unwrap_or_default();
        let (id, name) = (delta.id.unwrap_or_default(), name.unwrap_or_default());
        let arguments = arguments_text(arguments.as_deref());
        let latest = self.calls.iter().rposition(|partial| delta.index.is_none() || partial.index == delta.index);
        let place =
            latest.filter(|place| !is_whole && !begins_another(&self.calls[*place].call, &id, &name, &arguments));
        let place = place.unwrap_or(self.calls.len());
        if place == self.calls.len() {
            errors::check_parts(place)?;
            self.calls.push(PartialCall { index: delta.index, ..PartialCall::default() });
        }
        let PartialCall { call, extra_content, .. } = &mut self.calls[place];
        if call.provider_id.is_empty() {
            call.provider_id = id;
        }
        if call.tool != name {
            call.tool += &name;
        }
        call.arguments += &arguments;
        *extra_content = delta.extra_content.or(extra_content.take());
        Ok(())
    }
}

/// Some servers give every call the same index, or none, and others repeat the id and name in every fragment.
fn begins_another(call: &ProposedCall, id: &str, name: &str, arguments: &str) -> bool {
    let has_new_id = !id.is_empty() && !call.provider_id.is_empty() && id != call.provider_id;
    let follows_whole_call = || {
        (name != call.tool || arguments.trim_start().starts_with('{'))
            && call.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<&RawValue>(&call.arguments).is_ok()
    };
    !name.is_empty() && (has_new_id || follows_whole_call())
}
