//! Tools and calls in MCP's terms. The words are for a model.

use interlock_proto::{Call, OfferedTool, Risk};
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, MetaObject, Tool, ToolAnnotations};
use serde_json::json;

/// The key in a result's `_meta` under which a program finds the call's status.
const CALL_KEY: &str = "interlock/call";
const REPEAT: &str = "repeat this call with exactly the same arguments to get its result. It will not run twice.";

pub fn tool(offered: OfferedTool) -> Tool {
    let risk = offered.risk();
    let mut schema: JsonObject = serde_json::from_str(&offered.schema).unwrap_or_default();
    // Clients refuse the whole list over a schema that does not say so.
    schema.insert("type".into(), "object".into());
    let hints = ToolAnnotations::new().read_only(risk == Risk::ReadOnly).idempotent(risk != Risk::NonIdempotent);
    Tool::new(offered.name, offered.description, schema).with_annotations(hints)
}

/// A call that has left, or may have, is never an error while its outcome is open.
pub fn result(call: Call, site: &str) -> CallToolResult {
    let Call { id, status, result, error, note, images, mcp_result, approval_id, doubt_id, .. } = call;
    let site = site.trim_end_matches('/');
    let code = error.as_ref().map(|error| &error.code);
    let about = json!({"id": id, "status": status, "code": code, "approval_id": approval_id, "doubt_id": doubt_id});
    let (is_error, text, note) = match (error, result, status.as_str()) {
        (Some(error), ..) => (true, error.message, note),
        (None, Some(result), _) => (false, result, note),
        (None, None, "awaiting_approval") => {
            let id = approval_id.unwrap_or_default();
            let text = format!(
                "Pending: this call has not run, because it needs a person's approval. Ask the user to decide at \
                 {site}/console/approvals/{id} or with `interlock approvals --url {site}`. Then {REPEAT}"
            );
            (true, text, None)
        }
        (None, None, "in_doubt") => {
            let id = doubt_id.unwrap_or_default();
            let text = format!(
                "Pending: the outcome is unknown, so the call may or may not have taken effect. Do not try to get the \
                 same effect another way. Ask the user to settle it at {site}/console/doubts/{id} or with \
                 `interlock doubts --url {site}`. Then {REPEAT}"
            );
            (false, text, None)
        }
        (None, None, _) => {
            let why = note.unwrap_or_else(|| "it is still running".into());
            (false, format!("Pending: this call has not finished ({why}). In a while, {REPEAT}"), None)
        }
    };
    let text = (!text.is_empty() || (images.is_empty() && note.is_none())).then(|| ContentBlock::text(text));
    let images = images.into_iter().map(|image| ContentBlock::image(image.data, image.media_type));
    let own = mcp_result.and_then(|own| serde_json::from_str::<CallToolResult>(&own).ok());
    let (mut content, structured) = match own {
        Some(own) if !own.content.is_empty() => (own.content, own.structured_content),
        own => (text.into_iter().chain(images).collect(), own.and_then(|own| own.structured_content)),
    };
    // Clients that read a structured result may skip the text, and so the note.
    let structured = structured.filter(|_| note.is_none());
    content.extend(note.map(ContentBlock::text));
    let mut result = if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) };
    result.structured_content = structured;
    result.meta = Some(MetaObject(JsonObject::from_iter([(CALL_KEY.into(), about)])));
    result
}
