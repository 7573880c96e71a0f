//! The names in spans. Those of OpenTelemetry's GenAI conventions are not yet stable, so all are kept here.

use crate::config::ModelApi;

pub const INVOKE_AGENT: &str = "invoke_agent";
pub const CHAT: &str = "chat";
pub const EXECUTE_TOOL: &str = "execute_tool";

pub const CAPTURE_CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

pub const OPERATION: &str = "gen_ai.operation.name";
pub const PROVIDER: &str = "gen_ai.provider.name";
pub const AGENT: &str = "gen_ai.agent.name";
pub const CONVERSATION: &str = "gen_ai.conversation.id";
pub const MODEL: &str = "gen_ai.request.model";
pub const FINISH_REASONS: &str = "gen_ai.response.finish_reasons";
pub const INPUT_TOKENS: &str = "gen_ai.usage.input_tokens";
pub const OUTPUT_TOKENS: &str = "gen_ai.usage.output_tokens";
pub const CACHE_READ_TOKENS: &str = "gen_ai.usage.cache_read.input_tokens";
pub const CACHE_WRITE_TOKENS: &str = "gen_ai.usage.cache_write.input_tokens";
pub const TOOL: &str = "gen_ai.tool.name";
pub const CALL_ID: &str = "gen_ai.tool.call.id";
pub const ERROR: &str = "error.type";

// Content.
pub const INPUT: &str = "gen_ai.input.messages";
pub const OUTPUT: &str = "gen_ai.output.messages";
pub const ARGUMENTS: &str = "gen_ai.tool.call.arguments";
pub const RESULT: &str = "gen_ai.tool.call.result";

// Interlock's own.
pub const TASK_ID: &str = "interlock.task.id";
pub const STATUS: &str = "interlock.task.status";
pub const SUBAGENT: &str = "interlock.subagent.id";
pub const RISK: &str = "interlock.risk";
pub const KEY: &str = "interlock.key";
pub const ATTEMPT: &str = "interlock.attempt";
pub const DECISION: &str = "interlock.decision";
pub const DOUBTED: &str = "interlock.doubted";

/// The conventions name the API's dialect, whoever serves it.
pub fn provider(api: ModelApi) -> &'static str {
    match api {
        ModelApi::Anthropic => "anthropic",
        ModelApi::OpenAi | ModelApi::Chat => "openai",
    }
}

/// The value of [`INPUT`] or [`OUTPUT`].
pub fn message(role: &str, text: &str) -> String {
    serde_json::json!([{"role": role, "parts": [{"type": "text", "content": text}]}]).to_string()
}
