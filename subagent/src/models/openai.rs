//! What OpenAI's two APIs share.

use super::schema;
use interlock_proto::{OfferedTool, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

pub const BASE_URL: &str = "https://api.openai.com/v1";

/// `base` may name the endpoint already.
pub fn url(base: &str, path: &str) -> String {
    format!("{}{path}", base.trim_end_matches(path))
}

pub fn function(tool: &OfferedTool) -> Value {
    json!({"name": tool.name, "description": tool.description, "parameters": schema::legal(&tool.schema, |_| true)})
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<Cached>,
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<Cached>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Cached {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl Counts {
    pub fn usage(self) -> Usage {
        let cached = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        Usage {
            input_tokens: self.prompt_tokens.or(self.input_tokens).unwrap_or(0),
            output_tokens: self.completion_tokens.or(self.output_tokens).unwrap_or(0),
            cache_read_tokens: cached.cached_tokens.unwrap_or(0),
            cache_write_tokens: cached.cache_write_tokens.unwrap_or(0),
        }
    }
}
