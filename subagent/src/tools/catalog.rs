//! The tools that this process can reach.

use super::{
    command::CommandTool,
    http::{Clients, HttpTool},
    outcome::Reading,
};
use crate::SetupError;
use async_trait::async_trait;
use interlock_common::{
    config::{Config, ToolConfig, TransportConfig},
    tool::{Tool, Toolbox, Transport, covers},
};
use std::{collections::BTreeMap, sync::Arc};

pub struct Catalog {
    tools: BTreeMap<String, Arc<Tool>>,
}

impl Catalog {
    /// Sets up the tools that the patterns cover, with their `verify` and `undo` tools. Only their variables are
    /// needed, and nothing is started or connected to yet.
    pub fn new(config: Arc<Config>, patterns: &[String]) -> Result<Self, SetupError> {
        let patterns = with_companions(&config, patterns);
        let (reading, mut clients) = (Arc::new(Reading::new(&config)), Clients::new());
        let mut tools = BTreeMap::new();
        for (name, tool) in config.tools.iter().filter(|(name, _)| is_covered(&patterns, name)) {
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
        Ok(Self { tools })
    }
}

#[async_trait]
impl Toolbox for Catalog {
    async fn list(&self, patterns: &[String]) -> Vec<Arc<Tool>> {
        self.tools.values().filter(|tool| is_covered(patterns, &tool.name)).cloned().collect()
    }

    async fn get(&self, name: &str) -> Result<Arc<Tool>, String> {
        self.tools.get(name).cloned().ok_or_else(|| format!("there is no tool `{name}`"))
    }
}

fn is_covered(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| covers(pattern, name))
}

/// An undo may have a probe of its own, so this goes on until nothing is added.
fn with_companions(config: &Config, patterns: &[String]) -> Vec<String> {
    let mut patterns = patterns.to_vec();
    loop {
        let covered = config.tools.iter().filter(|(name, _)| is_covered(&patterns, name)).map(|(_, tool)| &tool.policy);
        let calls =
            covered.flat_map(|policy| policy.undo.iter().chain(policy.verify.as_ref().map(|verify| &verify.call)));
        let added: Vec<_> = calls.map(|call| call.tool.clone()).filter(|name| !is_covered(&patterns, name)).collect();
        if added.is_empty() {
            return patterns;
        }
        patterns.extend(added);
    }
}
