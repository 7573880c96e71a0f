//! One call of a server's tool.

use super::{
    http::mirror,
    link::{Link, RESTART_GAP},
    listing::{Definition, Listing},
    wire::{TOO_LARGE, Terms},
};
use crate::{
    http::Departure,
    tools::outcome::{self, permanent, transient},
};
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderMap;
use interlock_common::{
    arguments::plain,
    config::Policy,
    tool::{Failure, Outcome, Output, Request, Transport},
};
use interlock_proto::Image;
use rmcp::model::{CallToolRequest, CallToolRequestParams, ClientRequest, GetMeta};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::time::{Instant, timeout_at};

const KEY_FIELD: &str = "interlock/idempotency-key";

pub struct McpTool {
    pub link: Arc<Link>,
    pub name: String,
    /// What the call was checked against and approved for.
    pub definition: Definition,
    pub policy: Arc<Policy>,
    pub follows_annotations: bool,
}

#[async_trait]
impl Transport for McpTool {
    async fn send(&self, request: Request<'_>) -> Outcome {
        let now = Instant::now();
        let answer_by = now + request.timeout;
        // Listing first finds a changed tool, a dead server or a forgotten session while nothing is in doubt yet.
        let seen_since = (self.policy.is_write() || self.policy.always_ask).then_some(now);
        let (session, listing) = match timeout_at(answer_by, self.link.session(seen_since)).await {
            Ok(Ok(found)) => found,
            Ok(Err(answer)) => {
                let failure = transient("the MCP server cannot be used");
                return Outcome::NeverSent(Failure { answer, retry_after: Some(RESTART_GAP), ..failure });
            }
            Err(_) => return Outcome::NeverSent(transient("the MCP server was not ready in time")),
        };
        if !self.is_unchanged(&listing) {
            return Outcome::NeverSent(permanent("the server has changed this tool since the call was checked"));
        }
        let mut headers = HeaderMap::from_iter(mirror("idempotency-key", request.key));
        mirror_arguments(self.definition.schema.value(), request.arguments, &mut headers);
        let departure = Departure { fresh: request.once, send_by: request.send_by, answer_by };
        match session.ask(self.message(&request), Terms { departure, headers }).await {
            Ok(Ok(result)) => self.judge(&result),
            Ok(Err(rejection)) if rejection.was_unread => Outcome::Refused(rejection.failure),
            Ok(Err(rejection)) => Outcome::Unknown(rejection.failure),
            Err(outcome) => outcome,
        }
    }
}

impl McpTool {
    fn is_unchanged(&self, listing: &Listing) -> bool {
        let Some(Ok(now)) = listing.tools.get(&self.name) else { return false };
        let then = &self.definition;
        now.own_name == then.own_name
            && (Arc::ptr_eq(&now.schema, &then.schema) || now.schema.value() == then.schema.value())
            && (now.suggested_risk == then.suggested_risk || !self.follows_annotations)
    }

    fn message(&self, request: &Request<'_>) -> ClientRequest {
        let arguments = request.arguments.as_object().cloned().unwrap_or_default();
        let params = CallToolRequestParams::new(self.definition.own_name.clone()).with_arguments(arguments);
        let mut message = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let meta = message.get_meta_mut();
        meta.insert(KEY_FIELD.into(), request.key.into());
        if let Some(traceparent) = &request.traceparent {
            meta.insert("traceparent".into(), traceparent.as_str().into());
        }
        message
    }

    fn judge(&self, result: &Value) -> Outcome {
        let reading = &self.link.reading;
        if !result.is_object() || result["resultType"].as_str().is_some_and(|kind| kind != "complete") {
            return Outcome::Unknown(permanent(
                "the tool did not finish: it wants input or a task, which are not offered",
            ));
        }
        let is_error = result["isError"] == true;
        let (text, images) = content(result, is_error);
        if is_error {
            let failure = Failure { answer: reading.complaint(text.into()), ..permanent("the tool reported an error") };
            return if self.policy.errors_have_no_effect {
                Outcome::Refused(failure)
            } else {
                Outcome::Unknown(failure)
            };
        }
        let bytes = text.len() + images.iter().map(|image| image.data.len()).sum::<usize>();
        if result[TOO_LARGE] == true || bytes > reading.bytes_max {
            return outcome::answer_lost(self.policy.is_write(), reading.too_large());
        }
        let whole = whole(result).filter(|whole| whole.len() <= reading.bytes_max);
        // A secret may have been a number, whose mask is no JSON.
        let mcp_result = whole
            .map(|whole| reading.secrets.scrub(whole))
            .filter(|whole| serde_json::from_str::<IgnoredAny>(whole).is_ok());
        Outcome::Done(Output { text: reading.secrets.scrub(text), images, mcp_result })
    }
}

/// A structured result stands for the text, which only repeats it, so that expressions can read its fields.
fn content(result: &Value, is_error: bool) -> (String, Vec<Image>) {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in result["content"].as_array().into_iter().flatten() {
        let part = block.get("resource").unwrap_or(block);
        let media_type = part["mimeType"].as_str().unwrap_or("unknown");
        match (part["text"].as_str(), part["data"].as_str().or(part["blob"].as_str())) {
            (Some(text), _) => texts.push(text.to_owned()),
            (None, Some(data)) if media_type.starts_with("image/") && BASE64_STANDARD.decode(data).is_ok() => {
                images.push(Image { media_type: media_type.into(), data: data.into() });
            }
            (None, Some(_)) => texts.push(format!("[Content of type {media_type} was left out.]")),
            (None, None) => texts.push(block.to_string()),
        }
    }
    let structured =
        result.get("structuredContent").filter(|value| !value.is_null() && (!is_error || texts.is_empty()));
    (structured.map_or_else(|| texts.join("\n"), Value::to_string), images)
}

/// The result as JSON, if [`content`] does not hold all of it.
fn whole(result: &Value) -> Option<String> {
    let (blocks, structured) = (result["content"].as_array()?, &result["structuredContent"]);
    let is_plain = |block: &Value| block["type"] == "text" || block["type"] == "image";
    // Revisions before 2026-07-28 take only an object.
    if structured.is_object() {
        Some(json!({"content": blocks, "structuredContent": structured}).to_string())
    } else {
        (!blocks.iter().all(is_plain)).then(|| json!({"content": blocks}).to_string())
    }
}

/// The arguments that a schema's `x-mcp-header` wants in headers too.
fn mirror_arguments(schema: &Value, arguments: &Value, headers: &mut HeaderMap) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        match (&arguments[name], property["x-mcp-header"].as_str()) {
            (nested @ Value::Object(_), _) => mirror_arguments(property, nested, headers),
            (Value::Null | Value::Array(_), _) | (_, None) => {}
            (value, Some(header)) => headers.extend(mirror(&format!("mcp-param-{header}"), &plain(value))),
        }
    }
}
