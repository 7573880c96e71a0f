//! The tools that this process can reach.

use super::{
    command::CommandTool,
    http::{Clients, HttpTool},
    mcp,
    outcome::Reading,
};
use crate::SetupError;
use async_trait::async_trait;
use futures::future::join_all;
use interlock_common::{
    config::{Config, Risk, ToolConfig, TransportConfig},
    rules::grants::allows,
    tool::{Tool, Toolbox, Transport, covers},
};
use std::{collections::BTreeMap, sync::Arc};

pub struct Catalog {
    tools: BTreeMap<String, Arc<Tool>>,
    servers: BTreeMap<String, mcp::Server>,
}

impl Catalog {
    /// Sets up the tools that the patterns cover, with their `verify` and `undo` tools. Only their variables are
    /// needed, and nothing is started or connected to yet.
    pub fn new(config: Arc<Config>, patterns: &[String]) -> Result<Self, SetupError> {
        let patterns = with_companions(&config, patterns);
        let (reading, mut clients) = (Arc::new(Reading::new(&config)), Clients::new());
        let mut tools = BTreeMap::new();
        for (name, tool) in config.tools.iter().filter(|(name, _)| allows(&patterns, name)) {
            let ToolConfig { description, schema, transport, policy } = tool.clone();
            let reading = reading.clone();
            let transport: Option<Arc<dyn Transport>> = match &transport {
                TransportConfig::Http(http) => {
                    Some(Arc::new(HttpTool::new(name, http, &policy, reading, &mut clients)?))
                }
                TransportConfig::Command(command) => {
                    Some(Arc::new(CommandTool::new(name, command, &policy, reading, &config.folder)?))
                }
                TransportConfig::Caller => None,
            };
            tools.insert(name.clone(), Arc::new(Tool { name: name.clone(), description, schema, policy, transport }));
        }
        let mut servers = BTreeMap::new();
        for (name, server) in config.mcp.iter().filter(|(name, _)| reaches(&patterns, name)) {
            servers.insert(name.clone(), mcp::Server::new(name, server, &config.folder, reading.clone())?);
        }
        Ok(Self { tools, servers })
    }

    /// The risk that an MCP tool's own annotations claim, whether or not they are trusted.
    pub async fn suggested_risk(&self, name: &str) -> Option<Risk> {
        self.server_of(name)?.suggested_risk(name).await
    }

    /// For people: each MCP server or tool that cannot be used, and each policy for a tool that is not listed.
    pub async fn faults(&self) -> Vec<String> {
        join_all(self.servers.values().map(mcp::Server::faults)).await.concat()
    }

    fn server_of(&self, tool: &str) -> Option<&mcp::Server> {
        self.servers.get(tool.split_once("__")?.0)
    }
}

#[async_trait]
impl Toolbox for Catalog {
    async fn list(&self, patterns: &[String]) -> Vec<Arc<Tool>> {
        let servers = self.servers.iter().filter(|(name, _)| reaches(patterns, name));
        let served = join_all(servers.map(|(_, server)| server.tools())).await;
        let all = self.tools.values().chain(served.iter().flatten().flat_map(|tools| tools.values()));
        all.filter(|tool| allows(patterns, &tool.name)).cloned().collect()
    }

    async fn get(&self, name: &str) -> Result<Arc<Tool>, String> {
        if let Some(tool) = self.tools.get(name) {
            return Ok(tool.clone());
        }
        self.server_of(name).ok_or_else(|| format!("there is no tool `{name}`"))?.tool(name).await
    }
}

/// Whether the patterns could cover a tool of this MCP server.
fn reaches(patterns: &[String], server: &str) -> bool {
    let prefix = format!("{server}__");
    patterns.iter().any(|pattern| pattern.starts_with(&prefix) || covers(pattern, &prefix))
}

/// An undo may have a probe of its own, so this goes on until nothing is added.
fn with_companions(config: &Config, patterns: &[String]) -> Vec<String> {
    let mut patterns = patterns.to_vec();
    loop {
        let own = config.tools.iter().filter(|(name, _)| allows(&patterns, name)).map(|(_, tool)| &tool.policy);
        let served =
            config.mcp.iter().filter(|(name, _)| reaches(&patterns, name)).flat_map(|(_, mcp)| mcp.tools.values());
        let calls = own
            .chain(served)
            .flat_map(|policy| policy.undo.iter().chain(policy.verify.as_ref().map(|verify| &verify.call)));
        let added: Vec<_> = calls.map(|call| call.tool.clone()).filter(|name| !allows(&patterns, name)).collect();
        if added.is_empty() {
            return patterns;
        }
        patterns.extend(added);
    }
}
