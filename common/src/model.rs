//! What the agent loop needs of a model API.

use async_trait::async_trait;
use interlock_proto::{Brief, Image, ModelTurn, Usage};
use std::{sync::Arc, time::Duration};

pub trait Model: Send + Sync + 'static {
    /// Starts a conversation. Tasks with the same prompt and tools pass the same `Arc`.
    fn open(self: Arc<Self>, brief: &Arc<Brief>) -> Box<dyn Chat>;
}

/// A conversation that only grows, so that each message is encoded once.
#[async_trait]
pub trait Chat: Send + Sync {
    fn push(&mut self, message: Message<'_>);

    /// One request, with no retry, for the next turn. `cut_offs` counts the turns just discarded for running out
    /// of output tokens; each doubles the allowance.
    async fn complete(&self, cut_offs: u32) -> Result<ModelTurn, ModelError>;
}

pub enum Message<'a> {
    /// May follow any other message.
    User(&'a str),
    /// A turn of this task, replayed as it came.
    Turn(&'a ModelTurn),
    /// A turn of an earlier task in the thread: its text and calls only, since its thinking was bound to another prompt.
    EarlierTurn(&'a ModelTurn),
    /// One for each call of the turn before, in its order.
    Results(Vec<ToolResult<'a>>),
}

pub struct ToolResult<'a> {
    pub provider_id: &'a str,
    pub text: std::borrow::Cow<'a, str>,
    pub images: &'a [Image],
    pub is_error: bool,
}

/// No tool runs from the turn.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct ModelError {
    pub kind: ModelErrorKind,
    /// Names the cause and the remedy, and holds no secret.
    pub reason: String,
    /// What the discarded turn cost.
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelErrorKind {
    Transient {
        retry_after: Option<Duration>,
    },
    /// It ran out of output tokens.
    CutOff,
    /// The model or a filter declined.
    Refused,
    ContextFull,
    Permanent,
}
