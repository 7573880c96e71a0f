//! The settings of a deployment, but for its tools.

use super::{McpConfig, NotifyConfig, Policy, Span, Template, Throttle, ToolConfig};
use serde::Deserialize;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

/// Of a token.
pub const SECRET_BYTES_MIN: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The folder of the file. Relative paths start here, and so do commands.
    pub folder: PathBuf,
    /// Where `.interlock/` is, if not in `folder`.
    pub state_folder: Option<PathBuf>,
    /// Every `${NAME}` that the file mentions.
    pub variables: BTreeSet<String>,
    pub store: StoreConfig,
    pub server: ServerConfig,
    pub limits: Limits,
    pub retention: Retention,
    pub notify: NotifyConfig,
    pub tokens: BTreeMap<String, TokenConfig>,
    pub models: BTreeMap<String, ModelConfig>,
    pub agents: BTreeMap<String, AgentConfig>,
    pub tools: BTreeMap<String, ToolConfig>,
    pub mcp: BTreeMap<String, McpConfig>,
}

impl Config {
    /// The policy that the file states for a tool, be it one of its own or an MCP server's.
    pub fn policy(&self, tool: &str) -> Option<&Arc<Policy>> {
        let of_server = || self.server_of(tool).and_then(|(server, tool)| server.tools.get(tool));
        self.tools.get(tool).map(|tool| &tool.policy).or_else(of_server)
    }

    /// Each tool that [`Self::policy`] knows.
    pub fn policies(&self) -> impl Iterator<Item = (String, &Arc<Policy>)> {
        let served = self.mcp.iter().flat_map(|(name, server)| {
            server.tools.iter().map(move |(tool, policy)| (format!("{name}__{tool}"), policy))
        });
        self.tools.iter().map(|(name, tool)| (name.clone(), &tool.policy)).chain(served)
    }

    /// The MCP server that a tool's name points to, and the rest of the name.
    pub fn server_of<'n>(&self, tool: &'n str) -> Option<(&McpConfig, &'n str)> {
        let (server, rest) = tool.split_once("__")?;
        Some((self.mcp.get(server)?, rest))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StoreConfig {
    /// `redis://` or `rediss://`. Without it, the embedded store in `.interlock/` beside the file.
    pub url: Option<Template>,
    #[serde(deserialize_with = "super::values::resolved")]
    pub namespace: String,
    /// How many replicas could be promoted. Each must acknowledge every write.
    pub replicas: Option<u32>,
    /// With these, `url` gives the scheme, credentials and database, and its host is the primary's name.
    pub sentinels: Vec<Template>,
    /// A PEM file of authorities to trust for `rediss://`, in place of the system's.
    #[serde(deserialize_with = "super::values::resolved_some")]
    pub ca_file: Option<PathBuf>,
    /// How long a silent subagent keeps its tasks, and a claim may wait to be sent.
    pub lease: Span,
}

impl Default for StoreConfig {
    fn default() -> Self {
        Self {
            url: None,
            namespace: "interlock".into(),
            replicas: None,
            sentinels: Vec::new(),
            ca_file: None,
            lease: Span::seconds(10),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    pub listen: Template,
    /// Where people reach it, for links.
    pub public_url: Option<Template>,
    /// Where a trace is shown, with `{trace_id}` for its id.
    pub trace_url: Option<Template>,
    pub tls: Option<TlsConfig>,
}

/// Paths of PEM files.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    pub cert_file: Template,
    pub key_file: Template,
    /// A subagent must show a certificate from one of these authorities.
    pub subagent_ca_file: Option<Template>,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self { listen: Template::new("127.0.0.1:7420"), public_url: None, trace_url: None, tls: None }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub request_bytes: usize,
    pub arguments_bytes: usize,
    pub json_depth: usize,
    pub calls_per_turn: usize,
    pub delegation_depth: u32,
    pub tasks_per_tree: u32,
    pub tool_read_bytes: usize,
    /// How much of a tool's answer the model sees.
    pub model_sees_bytes: usize,
    /// Tasks of one submitter that may wait for a slot of one agent.
    pub queued_tasks: u64,
    /// Calls of one external task.
    pub external_calls: u32,
    /// Root tasks of one thread.
    pub thread_tasks: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_bytes: 4 << 20,
            arguments_bytes: 1 << 20,
            json_depth: 64,
            calls_per_turn: 128,
            delegation_depth: 4,
            tasks_per_tree: 256,
            tool_read_bytes: 16 << 20,
            model_sees_bytes: 128 << 10,
            queued_tasks: 100_000,
            external_calls: 10_000,
            thread_tasks: 1_000,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// From when the whole tree is settled.
    pub tasks: Span,
    /// From when an entry is made. Those of a tree that is not settled stay longer.
    pub audit: Span,
}

impl Default for Retention {
    fn default() -> Self {
        Self { tasks: Span::days(7), audit: Span::days(90) }
    }
}

#[derive(Clone, Debug)]
pub struct TokenConfig {
    pub secret: Template,
    pub roles: Vec<Role>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Submit,
    Approve,
    Operate,
    Work,
    Monitor,
}

#[derive(Clone, Debug)]
pub struct ModelConfig {
    pub api: ModelApi,
    pub model: Template,
    pub api_key: Option<Template>,
    /// As in that API's official SDK.
    pub base_url: Option<Template>,
    pub stream: bool,
    /// Output tokens a turn.
    pub max_tokens: Option<u32>,
    pub headers: BTreeMap<String, Template>,
    /// Further fields of each request, such as `thinking` or `temperature`.
    pub extra: serde_json::Map<String, serde_json::Value>,
    /// The longest silence from the server; 10 minutes by default.
    pub timeout: Span,
    /// For one turn; 8 by default.
    pub attempts: u32,
    pub throttle: Throttle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelApi {
    Anthropic,
    OpenAi,
    Chat,
}

#[derive(Clone, Debug, Default)]
pub struct AgentConfig {
    /// None: it only runs elsewhere, as external tasks or over MCP.
    pub model: Option<String>,
    /// Tells other agents what to delegate to it.
    pub description: String,
    /// With `${NAME}` left in.
    pub instructions: Template,
    /// Names, or `server__*`.
    pub tools: Vec<String>,
    pub delegates: Vec<String>,
    /// 10 by default.
    pub max_iterations: u32,
    pub on_partial: OnPartial,
    /// Its input is untrusted content.
    pub untrusted: bool,
    pub budget: BudgetConfig,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnPartial {
    #[default]
    Hold,
    Undo,
}

/// For each tree that has this agent at its root.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BudgetConfig {
    pub tokens: Option<u64>,
    pub calls: Option<u64>,
    /// Time spent waiting for a person is not counted.
    pub deadline: Option<Span>,
}
