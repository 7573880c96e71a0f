//! A configured server's tools, each with its policy.

use super::{
    call::McpTool,
    link::Link,
    listing::{self, Definition, Listing},
    session::Address,
};
use crate::{SetupError, tools::outcome::Reading};
use interlock_common::{
    config::{McpConfig, Policy, Risk},
    tool::Tool,
};
use parking_lot::Mutex;
use std::{collections::BTreeMap, path::Path, sync::Arc};

type Tools = Arc<BTreeMap<String, Arc<Tool>>>;

pub struct Server {
    config: McpConfig,
    link: Arc<Link>,
    /// Made again only when the server lists something else.
    made: Mutex<Option<(Arc<Listing>, Tools)>>,
}

impl Server {
    pub fn new(name: &str, config: &McpConfig, folder: &Path, reading: Arc<Reading>) -> Result<Self, SetupError> {
        let address = Address::new(&format!("mcp.{name}"), &config.server, folder)?;
        Ok(Self { config: config.clone(), link: Link::new(name, address, reading), made: Mutex::default() })
    }

    pub async fn tools(&self) -> Result<Tools, String> {
        Ok(self.tools_of(&self.link.listing().await?))
    }

    pub async fn tool(&self, name: &str) -> Result<Arc<Tool>, String> {
        let listing = self.link.listing().await?;
        self.tools_of(&listing).get(name).cloned().ok_or_else(|| absent(&listing, name))
    }

    pub async fn suggested_risk(&self, name: &str) -> Option<Risk> {
        self.link.listing().await.ok()?.tools.get(name)?.as_ref().ok()?.suggested_risk
    }

    pub async fn faults(&self) -> Vec<String> {
        let listing = match self.link.listing().await {
            Ok(listing) => listing,
            Err(fault) => return vec![fault],
        };
        let server = &self.link.name;
        let unusable = listing.tools.iter().filter(|(_, tool)| tool.is_err()).map(|(name, _)| absent(&listing, name));
        let unlisted = self.config.tools.keys().filter(|own| !listing.tools.contains_key(&listing::name(server, own)));
        let unlisted =
            unlisted.map(|own| format!("mcp.{server}.tools.{own}: the server lists no such tool; check its name"));
        self.link.fault().into_iter().chain(unusable).chain(unlisted).collect()
    }

    fn tools_of(&self, listing: &Arc<Listing>) -> Tools {
        let mut made = self.made.lock();
        if let Some((_, tools)) = made.as_ref().filter(|(from, _)| Arc::ptr_eq(from, listing)) {
            return tools.clone();
        }
        let usable = listing.tools.iter().filter_map(|(name, tool)| Some((name, tool.as_ref().ok()?)));
        let tools: Tools = Arc::new(usable.map(|(name, tool)| (name.clone(), self.make(name, tool))).collect());
        *made = Some((listing.clone(), tools.clone()));
        tools
    }

    fn make(&self, name: &str, definition: &Definition) -> Arc<Tool> {
        let stated = self.config.tools.get(&definition.own_name);
        let mut policy = stated.map_or_else(Policy::default, |policy| (**policy).clone());
        policy.untrusted |= self.config.untrusted;
        // A `key` is the operator's own word that a repeat would do harm.
        let follows_annotations = self.config.trust_annotations && policy.stated_risk.is_none() && policy.key.is_none();
        if follows_annotations {
            policy.stated_risk = definition.suggested_risk;
        }
        let policy = Arc::new(policy);
        let (link, name) = (self.link.clone(), name.to_owned());
        let Definition { description, schema, .. } = definition.clone();
        let transport = McpTool {
            link,
            name: name.clone(),
            definition: definition.clone(),
            policy: policy.clone(),
            follows_annotations,
        };
        Arc::new(Tool { name, description, schema, policy, transport: Some(Arc::new(transport)) })
    }
}

fn absent(listing: &Listing, name: &str) -> String {
    match listing.tools.get(name) {
        Some(Err(fault)) => format!("the tool `{name}` cannot be used: {fault}"),
        Some(Ok(_)) | None => format!("its MCP server does not list a tool `{name}`"),
    }
}
