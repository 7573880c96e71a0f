//! Clients for model APIs. An API is one file that implements [`api::Api`], and one line in [`connect`].

mod anthropic;
mod api;
mod chat;
mod client;
mod conversation;
mod errors;
mod openai;
mod replay;
mod responses;
mod schema;

pub(crate) use replay::is_name_char;

use crate::SetupError;
use client::ModelClient;
use interlock_common::{
    config::{ModelApi, ModelConfig},
    model::Model,
};
use std::sync::Arc;

/// Reads the model's variables from the environment. Nothing is sent until a turn is asked for.
pub fn connect(name: &str, config: &ModelConfig) -> Result<Arc<dyn Model>, SetupError> {
    Ok(match config.api {
        ModelApi::Anthropic => Arc::new(ModelClient::<anthropic::Messages>::new(name, config)?),
        ModelApi::OpenAi => Arc::new(ModelClient::<responses::Responses>::new(name, config)?),
        ModelApi::Chat => Arc::new(ModelClient::<chat::ChatCompletions>::new(name, config)?),
    })
}
