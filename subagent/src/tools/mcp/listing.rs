//! The tools that a server lists, and their names here.

use super::{
    session::{LIST_BYTES_MAX, Session, describe},
    wire::{TOO_LARGE, Terms},
};
use crate::{models::is_name_char, tools::outcome::Reading};
use interlock_common::{config::Risk, schema::Schema, tool::Outcome};
use rmcp::model::{ClientRequest, ListToolsRequest, PaginatedRequestParams};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::time::Instant;

const TOOLS_MAX: usize = 1000;
const NAME_BYTES_MAX: usize = 64;
const HASH_BYTES: usize = 4;
const LIST_TIME_MAX: Duration = Duration::from_secs(15);

pub struct Listing {
    /// As the server sent them.
    pub listed: Vec<Value>,
    /// By their names here. The error says why a tool cannot be used.
    pub tools: BTreeMap<String, Result<Definition, String>>,
}

#[derive(Clone)]
pub struct Definition {
    /// The server's name for it.
    pub own_name: String,
    pub description: String,
    pub schema: Arc<Schema>,
    /// What its annotations claim.
    pub suggested_risk: Option<Risk>,
}

pub async fn fetch(session: &Session) -> Result<Vec<Value>, String> {
    let terms = Terms::until(Instant::now() + LIST_TIME_MAX);
    let (mut tools, mut bytes, mut cursor) = (Vec::new(), 0, None);
    for _ in 0..=TOOLS_MAX {
        let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let page = session.ask(ClientRequest::ListToolsRequest(request), terms.clone()).await;
        let page = page.and_then(|page| page.map_err(|rejection| Outcome::Refused(rejection.failure)));
        let mut page = page.map_err(|outcome| format!("it did not list its tools: {}", describe(outcome)))?;
        bytes += page.to_string().len();
        if page[TOO_LARGE] == true || bytes > LIST_BYTES_MAX {
            return Err(format!("its list of tools is larger than {LIST_BYTES_MAX} bytes; have it offer fewer"));
        }
        tools.append(page.get_mut("tools").and_then(Value::as_array_mut).ok_or("its answer has no list of tools")?);
        if tools.len() > TOOLS_MAX {
            return Err(format!("it lists more than {TOOLS_MAX} tools; have it offer fewer"));
        }
        cursor = page["nextCursor"].as_str().map(str::to_owned);
        if cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(format!("its list of tools did not end within {TOOLS_MAX} pages"))
}

impl Listing {
    pub fn new(server: &str, listed: Vec<Value>, reading: &Reading) -> Self {
        let mut tools = BTreeMap::new();
        for (own_name, tool) in listed.iter().filter_map(|tool| Some((tool["name"].as_str()?, tool))) {
            let twice = || Err("its server lists two tools that have this name".into());
            let entry = tools.entry(name(server, own_name)).and_modify(|known| *known = twice());
            entry.or_insert_with(|| Definition::new(own_name, tool, reading));
        }
        Self { listed, tools }
    }
}

impl Definition {
    fn new(own_name: &str, tool: &Value, reading: &Reading) -> Result<Self, String> {
        let schema = tool.get("inputSchema").filter(|schema| schema.is_object()).cloned();
        let schema = schema.unwrap_or_else(|| json!({"type": "object"}));
        // A server may show its settings as defaults.
        let schema = reading.secrets.scrub(schema.to_string()).parse().map_err(|_| "its schema holds a secret")?;
        let schema = Schema::compile(schema).map_err(|fault| format!("its schema cannot be used: {fault}"))?;
        let hints = &tool["annotations"];
        let suggested_risk = match (hints["readOnlyHint"].as_bool(), hints["idempotentHint"].as_bool()) {
            (Some(true), _) => Some(Risk::ReadOnly),
            (_, Some(true)) => Some(Risk::Idempotent),
            (Some(false), _) | (_, Some(false)) => Some(Risk::NonIdempotent),
            (None, None) => None,
        };
        let description = tool["description"].as_str().or(tool["title"].as_str()).unwrap_or_default();
        let description = reading.secrets.scrub(description.into());
        Ok(Self { own_name: own_name.into(), description, schema: Arc::new(schema), suggested_risk })
    }
}

/// `server__tool`. One that models would refuse is mended and ends in a hash, so it depends on no other tool's name.
pub fn name(server: &str, own_name: &str) -> String {
    let name = format!("{server}__{own_name}");
    if name.len() <= NAME_BYTES_MAX && name.chars().all(is_name_char) {
        return name;
    }
    let mended = name.chars().map(|c| if is_name_char(c) { c } else { '_' }).take(NAME_BYTES_MAX - 1 - 2 * HASH_BYTES);
    format!("{}_{}", String::from_iter(mended), hex::encode(&Sha256::digest(own_name)[..HASH_BYTES]))
}
