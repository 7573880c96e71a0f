//! A tool as the policy stack sees it, and what it needs of a transport.

use crate::{clock::Deadline, config::Policy, schema::Schema};
use async_trait::async_trait;
use interlock_proto::Image;
use serde_json::Value;
use std::{sync::Arc, time::Duration};

/// The tool through which a model hands work to another agent.
pub const DELEGATE: &str = "delegate";

pub struct Tool {
    pub name: String,
    pub description: String,
    pub schema: Arc<Schema>,
    pub policy: Arc<Policy>,
    /// `None` for a function that runs in the caller's own process.
    pub transport: Option<Arc<dyn Transport>>,
}

/// The tools that a process can reach.
#[async_trait]
pub trait Toolbox: Send + Sync + 'static {
    /// The tools that these names or `prefix*` patterns cover, in a stable order. Those of a server that has never
    /// answered are left out.
    async fn list(&self, patterns: &[String]) -> Vec<Arc<Tool>>;

    /// The error says, to a model, why the tool cannot be had.
    async fn get(&self, name: &str) -> Result<Arc<Tool>, String>;
}

/// One attempt.
pub struct Request<'a> {
    /// Valid, with bound values filled in.
    pub arguments: &'a Value,
    pub context: &'a Value,
    /// For the tool's own deduplication: `Idempotency-Key`.
    pub key: &'a str,
    /// It must not leave twice, so it may not use a connection that could have gone stale.
    pub once: bool,
    /// Checked after connecting, just before the first byte of a write leaves.
    pub send_by: Option<Deadline>,
    /// For the whole attempt.
    pub timeout: Duration,
    pub traceparent: Option<String>,
}

/// Sends a request at most once, and says what is known of it.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    async fn send(&self, request: Request<'_>) -> Outcome;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done(Output),
    /// Nothing reached the tool.
    NeverSent(Failure),
    /// The tool answered that it did nothing.
    Refused(Failure),
    /// It may or may not have taken effect.
    Unknown(Failure),
    /// `send_by` had passed, so nothing was tried.
    Withheld,
}

/// Valid UTF-8, free of configured secrets, and at most `limits.tool_read_bytes` long.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    pub text: String,
    pub images: Vec<Image>,
    /// An MCP server's own result as JSON, if it holds more than text and images.
    pub mcp_result: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failure {
    /// For the log, spans and the audit log: short, and free of arguments, secrets and the tool's own words.
    pub reason: String,
    /// What the tool said, for the model.
    pub answer: String,
    /// The same request might work later.
    pub transient: bool,
    pub retry_after: Option<Duration>,
}

/// Whether a name, or a `prefix*` pattern, covers a name or another pattern.
pub fn covers(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}
