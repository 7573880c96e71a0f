//! A tool's settings: the policy that every call of it passes, and how it is reached.

use super::{Span, Template};
use crate::{expr::Expr, schema::Schema};
use rust_decimal::Decimal;
use serde::Deserialize;
use std::{collections::BTreeMap, sync::Arc};

/// `[tools.NAME]`.
#[derive(Clone, Debug)]
pub struct ToolConfig {
    pub description: String,
    pub schema: Arc<Schema>,
    pub transport: TransportConfig,
    pub policy: Arc<Policy>,
}

#[derive(Clone, Debug)]
pub enum TransportConfig {
    Http(HttpConfig),
    Command(CommandConfig),
    Caller,
}

#[derive(Clone, Debug)]
pub struct HttpConfig {
    pub method: http::Method,
    /// May hold `{argument}` in its path and query.
    pub url: Template,
    pub headers: BTreeMap<String, Template>,
    /// `query` by default for GET, HEAD and DELETE, else `json`.
    pub encoding: Encoding,
    /// Sent in place of the arguments.
    pub body: Option<Expr>,
    /// Statuses by which the tool says that it did nothing. By default 400, 401, 403, 404, 422 and 429.
    pub refused: Vec<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Json,
    Form,
    Query,
}

/// `command` and `env`.
#[derive(Clone, Debug)]
pub struct CommandConfig {
    /// Each may hold `{argument}`, but for the first.
    pub argv: Vec<Template>,
    pub env: BTreeMap<String, Template>,
}

/// `[mcp.NAME]`.
#[derive(Clone, Debug)]
pub struct McpConfig {
    pub server: McpServer,
    /// Take the risk of a tool that states none from the server's own annotations.
    pub trust_annotations: bool,
    /// The results of all its tools are.
    pub untrusted: bool,
    /// By the server's own name for the tool.
    pub tools: BTreeMap<String, Arc<Policy>>,
}

#[derive(Clone, Debug)]
pub enum McpServer {
    Stdio(CommandConfig),
    Http { url: Template, headers: BTreeMap<String, Template> },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Risk {
    ReadOnly,
    Idempotent,
    #[default]
    NonIdempotent,
}

#[derive(Clone, Debug)]
pub struct Policy {
    /// As stated; see [`Policy::risk`].
    pub stated_risk: Option<Risk>,
    pub timeout: Span,
    /// Of a read-only or idempotent call.
    pub attempts: u32,
    /// The wait before an idempotent call's second attempt.
    pub backoff: Span,
    pub throttle: Throttle,
    pub bind: BTreeMap<String, Expr>,
    pub allow: Option<Expr>,
    pub key: Option<Vec<String>>,
    pub key_scope: KeyScope,
    pub key_ttl: Span,
    pub on_repeat: OnRepeat,
    /// `approval = "always"`.
    pub always_ask: bool,
    pub auto_approve: Option<AutoApprove>,
    /// `approval_timeout`: how long a request waits before it counts as rejected.
    pub approval_timeout: Span,
    /// How many distinct people must approve.
    pub approvers: u32,
    /// The only tokens that may decide. Empty: any with the `approve` role.
    pub approver_names: Vec<String>,
    /// Whether the task's submitter may approve its calls.
    pub submitter_may_approve: bool,
    pub remind_every: Option<Span>,
    pub escalate_after: Option<Span>,
    pub summary: Option<Expr>,
    pub redact: Vec<String>,
    pub verify: Option<Verify>,
    pub undo: Option<OwnCall>,
    pub then: Vec<String>,
    pub vouched: Vec<String>,
    pub untrusted: bool,
    /// For an MCP tool: its `isError` results mean that it did nothing.
    pub errors_have_no_effect: bool,
    /// Not a setting: its `http.body` reads `context`, so the arguments are not all that is sent.
    pub sends_context: bool,
}

impl From<Risk> for interlock_proto::Risk {
    fn from(risk: Risk) -> Self {
        match risk {
            Risk::ReadOnly => Self::ReadOnly,
            Risk::Idempotent => Self::Idempotent,
            Risk::NonIdempotent => Self::NonIdempotent,
        }
    }
}

impl Policy {
    pub fn risk(&self) -> Risk {
        self.stated_risk.unwrap_or_default()
    }

    pub fn is_write(&self) -> bool {
        self.risk() != Risk::ReadOnly
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            stated_risk: None,
            timeout: Span::seconds(30),
            attempts: 3,
            backoff: Span::seconds(1),
            throttle: Throttle::default(),
            bind: BTreeMap::new(),
            allow: None,
            key: None,
            key_scope: KeyScope::Namespace,
            key_ttl: Span::days(30),
            on_repeat: OnRepeat::Replay,
            always_ask: false,
            auto_approve: None,
            approval_timeout: Span::days(1),
            approvers: 1,
            approver_names: Vec::new(),
            submitter_may_approve: true,
            remind_every: None,
            escalate_after: None,
            summary: None,
            redact: Vec::new(),
            verify: None,
            undo: None,
            then: Vec::new(),
            vouched: Vec::new(),
            untrusted: false,
            errors_have_no_effect: false,
            sends_context: false,
        }
    }
}

/// `concurrency` and `per_second`, of a tool or a model, in each subagent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Throttle {
    pub concurrency: Option<u32>,
    pub per_second: Option<f64>,
}

/// Of a tool with `key`. One without is always scoped to its tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyScope {
    Namespace,
    Tree,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnRepeat {
    Replay,
    Ask,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AutoApprove {
    pub when: Option<Expr>,
    /// The argument that is summed. Without it, calls are counted.
    #[serde(deserialize_with = "super::values::resolved_some")]
    pub amount: Option<String>,
    /// A tree's total stays under this. Required with `amount`.
    pub below: Option<Decimal>,
    /// Calls a tree; 1 by default where there is no `amount`.
    pub calls: Option<u32>,
    /// The most in any hour, and in any day, across the cluster.
    pub per_hour: Option<Decimal>,
    pub per_day: Option<Decimal>,
    /// Keeps the hourly and daily totals apart for each of its values.
    pub per: Option<Expr>,
}

/// A call that Interlock makes itself: `undo`, or the call of a `verify`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnCall {
    #[serde(deserialize_with = "super::values::resolved")]
    pub tool: String,
    #[serde(default)]
    pub args: BTreeMap<String, Expr>,
}

#[derive(Clone, Debug)]
pub struct Verify {
    pub call: OwnCall,
    pub happened: Expr,
    /// What the model gets as the call's result. By default the probe's own.
    pub result: Option<Expr>,
}
