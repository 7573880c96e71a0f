//! The Anthropic Messages API.

use super::{
    api::{Api, List, Reply, Said, fields},
    errors::{self, Stop, parse},
    replay::{Answer, Call, is_name_char},
    schema,
};
use interlock_common::{config::ModelConfig, model::ModelError};
use interlock_proto::{Brief, ModelTurn, OfferedTool, ProposedCall, Usage};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json, value::RawValue};
use std::borrow::Cow;

const VERSION: &str = "2026-10-21";
/// The last version that takes sampling settings.
const SAMPLING_VERSION: &str = "2023-06-01";

pub struct Messages;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Written<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: Value,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Content<'a>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Blocks(Vec<Written<'a>>),
}

impl Api for Messages {
    const NAME: &str = "anthropic";
    const BASE_URL: &str = "https://api.anthropic.com";
    const LIST: &str = "messages";
    const MAX_TOKENS: Option<u32> = Some(16_000);

    type Reply = Message;

    fn url(base: &str) -> String {
        format!("{}/v1/messages", base.trim_end_matches("/v1"))
    }

    fn headers(key: Option<&str>, config: &ModelConfig) -> Vec<(&'static str, String)> {
        let samples = ["temperature", "top_p", "top_k"].iter().any(|field| config.extra.contains_key(*field));
        let version = ("anthropic-version", if samples { SAMPLING_VERSION } else { VERSION }.into());
        key.map(|key| ("x-api-key", key.into())).into_iter().chain([version]).collect()
    }

    fn limit_field(_: &ModelConfig, _: &str) -> &'static str {
        "max_tokens"
    }

    /// One cache entry ends at the prompt, which tasks share. The other follows the end of the conversation.
    fn open(brief: &Brief, _: bool, _: &mut List) -> Map<String, Value> {
        let cached = json!({"type": "ephemeral"});
        let is_legal = |name: &str| (1..=64).contains(&name.len()) && name.chars().all(|c| is_name_char(c) || c == '.');
        let tool = |tool: &OfferedTool| json!({"name": tool.name, "description": tool.description, "input_schema": schema::legal(&tool.schema, is_legal)});
        let system = json!([{"type": "text", "text": brief.instructions, "cache_control": cached}]);
        fields([
            ("tools", (!brief.tools.is_empty()).then(|| brief.tools.iter().map(tool).collect())),
            ("system", (!brief.instructions.trim().is_empty()).then_some(system)),
            ("cache_control", Some(cached)),
        ])
    }

    fn is_legal_id(id: &str) -> bool {
        !id.is_empty() && id.chars().all(is_name_char)
    }

    fn turn(text: Option<&str>, calls: &[Call<'_>], list: &mut List) {
        let calls =
            calls.iter().map(|call| Written::ToolUse { id: &call.id, name: &call.name, input: &call.arguments });
        let content: Vec<_> = text.map(|text| Written::Text { text }).into_iter().chain(calls).collect();
        list.push(&Said { role: "assistant", content });
    }

    fn raw_turn(mut blocks: Vec<Map<String, Value>>, calls: &[Call<'_>], list: &mut List) {
        let uses = blocks.iter_mut().filter(|block| block.get("type").is_some_and(|kind| kind == "tool_use"));
        for (block, call) in uses.zip(calls) {
            let parts = [("id", json!(call.id)), ("name", json!(call.name)), ("input", json!(call.arguments))];
            block.extend(parts.map(|(name, value)| (name.into(), value)));
        }
        list.push(&Said { role: "assistant", content: blocks });
    }

    fn results(answers: &[Answer<'_>], list: &mut List) {
        let mut blocks = Vec::with_capacity(answers.len());
        for Answer { id, text, images, is_error } in answers {
            // The API takes only text in an error.
            let content = if images.is_empty() || *is_error {
                Content::Text(text)
            } else {
                let images = images.iter().map(|image| Written::Image {
                    source: json!({"type": "base64", "media_type": image.media_type, "data": image.data}),
                });
                Content::Blocks([Written::Text { text }].into_iter().chain(images).collect())
            };
            blocks.push(Written::ToolResult { tool_use_id: id, content, is_error: *is_error });
        }
        list.push(&Said { role: "user", content: blocks });
    }
}

/// A whole message, an event or an event's delta: they share their fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Read<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    content: Option<Vec<&'a RawValue>>,
    stop_reason: Option<String>,
    stop_details: Value,
    usage: Option<Counts>,
    error: Option<Value>,
    message: Option<Box<Read<'a>>>,
    index: u64,
    content_block: Option<&'a RawValue>,
    delta: Option<Box<Read<'a>>>,
    text: Option<String>,
    partial_json: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    citation: Option<Value>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
    name: Option<String>,
    input: Option<Box<RawValue>>,
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    citations: Option<Vec<Value>>,
    #[serde(skip)]
    index: u64,
    /// As it came, for the fields that are not named here.
    #[serde(skip)]
    start: String,
    #[serde(skip)]
    streamed_input: String,
}

#[derive(Default)]
pub struct Message {
    blocks: Vec<Block>,
    stop_reason: Option<String>,
    explanation: String,
    counts: Counts,
    ended: bool,
}

impl Reply for Message {
    fn whole(&mut self, body: &str) -> Result<(), ModelError> {
        self.ended = true;
        self.take(parse(body)?)
    }

    fn event(&mut self, data: &str) -> Result<bool, ModelError> {
        let mut event: Read<'_> = parse(data)?;
        match (&*event.kind, event.message.take(), event.content_block, event.delta.take()) {
            ("message_start", Some(message), ..) => self.take(*message)?,
            ("content_block_start", _, Some(block), _) => self.start(event.index, block)?,
            ("content_block_delta", .., Some(delta)) => self.extend(event.index, *delta)?,
            ("message_delta", .., Some(delta)) => self.take(Read { usage: event.usage, ..*delta })?,
            ("message_stop", ..) => self.ended = true,
            _ => self.take(Read { error: event.error, ..Read::default() })?,
        }
        Ok(self.ended)
    }

    fn finish(mut self, _: Option<u32>) -> Result<ModelTurn, ModelError> {
        let usage = self.counts.usage();
        self.blocks
            .retain(|block| block.kind != "text" || block.text.as_ref().is_some_and(|text| !text.trim().is_empty()));
        let calls: Vec<_> = self.blocks.iter().filter(|block| block.kind == "tool_use").map(Block::call).collect();
        let paused = match self.stop_reason.as_deref().filter(|_| self.ended) {
            // It can cut a call short.
            Some("stop_sequence") if !calls.is_empty() => Err(Stop::Unfinished),
            Some("tool_use" | "end_turn" | "stop_sequence") => Ok(false),
            Some("pause_turn") if calls.is_empty() => Ok(true),
            Some("max_tokens") => Err(Stop::CutOff),
            Some("refusal") => Err(Stop::Refused(&self.explanation)),
            Some("model_context_window_exceeded") => Err(Stop::ContextFull),
            Some("pause_turn" | "schema_enforcement_failed" | "server_timeout") | None => Err(Stop::Unfinished),
            Some(other) => Err(Stop::Unknown(other)),
        };
        let paused = paused.map_err(|stop| stop.error(usage))?;

        let text = self.blocks.iter().filter(|block| block.kind == "text").filter_map(|block| block.text.as_deref());
        let text = text.collect();
        let is_plain = self.blocks.iter().enumerate().all(|(place, block)| {
            block.kind == "tool_use" || place == 0 && block.kind == "text" && block.citations.is_none()
        });
        let raw = if is_plain {
            String::new()
        } else {
            Value::from_iter(self.blocks.into_iter().map(Block::raw)).to_string()
        };
        Ok(ModelTurn { raw, text, calls, usage: Some(usage), paused, ..ModelTurn::default() })
    }
}

impl Message {
    fn take(&mut self, message: Read<'_>) -> Result<(), ModelError> {
        if let Some(error) = message.error {
            return Err(ModelError { usage: self.counts.usage(), ..errors::of_event(&error) });
        }
        for (index, block) in (0..).zip(message.content.unwrap_or_default()) {
            self.start(index, block)?;
        }
        self.stop_reason = message.stop_reason.or(self.stop_reason.take());
        self.explanation += message.stop_details["explanation"].as_str().unwrap_or_default();
        self.counts = message.usage.unwrap_or_default().or(self.counts);
        Ok(())
    }

    fn start(&mut self, index: u64, block: &RawValue) -> Result<(), ModelError> {
        errors::check_parts(self.blocks.len())?;
        self.blocks.push(Block { index, start: block.get().into(), ..parse(block.get())? });
        Ok(())
    }

    fn extend(&mut self, index: u64, delta: Read<'_>) -> Result<(), ModelError> {
        let block = self.blocks.iter_mut().rfind(|block| block.index == index);
        let block = block.ok_or_else(|| errors::transient("the reply adds to a block that it did not start"))?;
        for (whole, more) in [(&mut block.text, delta.text), (&mut block.thinking, delta.thinking)] {
            more.into_iter().for_each(|more| whole.get_or_insert_default().push_str(&more));
        }
        block.signature = delta.signature.or(block.signature.take());
        block.streamed_input.extend(delta.partial_json);
        delta.citation.into_iter().for_each(|citation| block.citations.get_or_insert_default().push(citation));
        Ok(())
    }
}

impl Block {
    fn call(&self) -> ProposedCall {
        let arguments = match self.streamed_input.as_str() {
            "" => super::api::arguments_text(self.input.as_deref()),
            streamed => streamed.into(),
        };
        let (provider_id, tool) = (self.id.clone().unwrap_or_default(), self.name.clone().unwrap_or_default());
        ProposedCall { provider_id, tool, arguments }
    }

    /// A call's input is kept in the turn's `calls` only.
    fn raw(self) -> Map<String, Value> {
        let mut block =
            serde_json::from_str(&self.start).unwrap_or_else(|_| fields([("type", Some(json!(self.kind)))]));
        let input = if self.kind == "tool_use" { Some(json!({})) } else { self.streamed_input.parse().ok() };
        block.extend(fields([
            ("text", self.text.map(Value::from)),
            ("thinking", self.thinking.map(Value::from)),
            ("signature", self.signature.map(Value::from)),
            ("citations", self.citations.map(Value::from)),
            ("input", input),
        ]));
        block
    }
}

impl Counts {
    /// A stream's counts are cumulative, and each event may leave some out.
    fn or(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.max(earlier.input_tokens),
            output_tokens: self.output_tokens.max(earlier.output_tokens),
            cache_read_input_tokens: self.cache_read_input_tokens.max(earlier.cache_read_input_tokens),
            cache_creation_input_tokens: self.cache_creation_input_tokens.max(earlier.cache_creation_input_tokens),
        }
    }

    fn usage(self) -> Usage {
        let (read, written) =
            (self.cache_read_input_tokens.unwrap_or(0), self.cache_creation_input_tokens.unwrap_or(0));
        Usage {
            input_tokens: self.input_tokens.unwrap_or(0).saturating_add(read).saturating_add(written),
            output_tokens: self.output_tokens.unwrap_or(0),
            cache_read_tokens: read,
            cache_write_tokens: written,
        }
    }
}
