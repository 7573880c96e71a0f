//! Reads `[tools.NAME]` and `[mcp.NAME]`.

use super::{
    read_text,
    section::{Section, Word},
    throttle, transports,
};
use crate::config::Config;
use crate::{
    config::{
        KeyScope, McpConfig, McpServer, OnRepeat, OwnCall, Policy, Risk, Template, ToolConfig, TransportConfig, Verify,
    },
    schema::Schema,
};
use serde_json::Value;
use std::{path::Path, sync::Arc};

const RISKS: [(&str, Risk); 3] =
    [("read_only", Risk::ReadOnly), ("idempotent", Risk::Idempotent), ("non_idempotent", Risk::NonIdempotent)];
const KEY_SCOPES: [(&str, KeyScope); 2] = [("namespace", KeyScope::Namespace), ("tree", KeyScope::Tree)];
const ON_REPEATS: [(&str, OnRepeat); 2] = [("replay", OnRepeat::Replay), ("ask", OnRepeat::Ask)];

pub fn tool(section: &mut Section<'_>, folder: &Path) -> Option<ToolConfig> {
    let description = section.prose("description");
    let schema = section.require("schema", r#"{ type = "object" }"#).convert("schema", |value| schema(value, folder));
    let transport = transport(section);
    let mut policy = policy(section, false);
    if let Some(TransportConfig::Http(http)) = &transport {
        Arc::make_mut(&mut policy).sends_context = http.body.as_ref().is_some_and(|body| body.reads("context"));
    }
    Some(ToolConfig { description, schema: Arc::new(schema?), transport: transport?, policy })
}

fn transport(section: &mut Section<'_>) -> Option<TransportConfig> {
    let http = section.table("http", transports::http).map(TransportConfig::Http);
    let command = transports::command(section).map(TransportConfig::Command);
    let caller = section.or_default::<bool>("caller").then_some(TransportConfig::Caller);
    if [section.has("http"), section.has("command"), caller.is_some()].into_iter().filter(|has| *has).count() != 1 {
        section.fault_here(r#"needs exactly one of http = { url = "..." }, command = ["..."] and caller = true"#);
    }
    http.or(command).or(caller)
}

fn schema(written: Value, folder: &Path) -> Result<Schema, String> {
    let json = |text: &str| {
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| format!("not valid JSON: {error}"))
    };
    let mut value = match written {
        Value::String(text) if text.trim_start().starts_with('{') => json(&text)?,
        Value::String(path) => {
            let path = folder.join(Template::checked(path.trim())?.resolve("it").map_err(|error| error.to_string())?);
            let text = read_text(&path).map_err(|error| format!("cannot be read: {error}"));
            text.and_then(|text| json(&text)).map_err(|fault| format!("{}: {fault}", path.display()))?
        }
        table => table,
    };
    if value.as_object_mut().is_none_or(|root| root.entry("type").or_insert("object".into()) != "object") {
        return Err(r#"arguments are a JSON object, so the schema's root must have type = "object""#.into());
    }
    Schema::compile(value).map_err(|error| format!("not a self-contained JSON Schema: {error}"))
}

pub fn mcp(section: &mut Section<'_>) -> Option<McpConfig> {
    let command = transports::command(section).map(McpServer::Stdio);
    let headers = transports::headers(section);
    let http = section.convert("url", transports::url).map(|url| McpServer::Http { url, headers });
    if section.has("command") == section.has("url") {
        section.fault_here(r#"needs exactly one of command = ["..."] and url = "...""#);
    } else if section.has("command") && section.has("headers") {
        section.fault("headers", "only a server with a `url` takes headers; use `env` for a command");
    }
    let trust_annotations = section.or_default("trust_annotations");
    let untrusted = section.or_default("untrusted");
    let tools = section.each("tools", |section| Some(policy(section, trust_annotations)));
    Some(McpConfig { server: command.or(http)?, trust_annotations, untrusted, tools })
}

/// `annotated`: a risk that is not stated will come from the tool's server.
fn policy(section: &mut Section<'_>, annotated: bool) -> Arc<Policy> {
    let usual = Policy::default();
    let policy = Policy {
        stated_risk: section.choice("risk", &RISKS),
        timeout: section.get("timeout").unwrap_or(usual.timeout),
        attempts: section.count("attempts", 100).unwrap_or(usual.attempts),
        backoff: section.get("backoff").unwrap_or(usual.backoff),
        throttle: throttle(section),
        bind: section.or_default("bind"),
        allow: section.get("allow"),
        key: section.names("key"),
        key_scope: section.choice("key_scope", &KEY_SCOPES).unwrap_or(usual.key_scope),
        key_ttl: section.get("key_ttl").unwrap_or(usual.key_ttl),
        on_repeat: section.choice("on_repeat", &ON_REPEATS).unwrap_or(usual.on_repeat),
        always_ask: section.choice("approval", &[("always", true)]).unwrap_or(usual.always_ask),
        auto_approve: section.get("auto_approve"),
        approval_timeout: section.get("approval_timeout").unwrap_or(usual.approval_timeout),
        approvers: section.count("approvers", 100).unwrap_or(usual.approvers),
        approver_names: section.names("approver_names").unwrap_or_default(),
        submitter_may_approve: section.get("submitter_may_approve").unwrap_or(usual.submitter_may_approve),
        remind_every: section.get("remind_every"),
        escalate_after: section.get("escalate_after"),
        summary: section.get("summary"),
        redact: section.names("redact").unwrap_or_default(),
        verify: section.table("verify", verify),
        undo: section.get("undo"),
        then: section.names("then").unwrap_or_default(),
        vouched: section.names("vouched").unwrap_or_default(),
        untrusted: section.or_default("untrusted"),
        errors_have_no_effect: section.or_default("errors_have_no_effect"),
        sends_context: false,
    };
    // Only here is it known whether these were written or are the defaults.
    let runs_once = policy.stated_risk.map_or(!annotated && !section.has("risk"), |risk| risk == Risk::NonIdempotent);
    if runs_once && section.has("attempts") && policy.attempts > 1 {
        section.fault("attempts", "a non-idempotent tool is tried once; remove this, or state a lower `risk`");
    }
    if section.has("key_scope") && !section.has("key") && policy.key_scope == KeyScope::Namespace {
        section.fault("key_scope", r#"without `key` the scope is always the tree; add key = ["ARGUMENT"]"#);
    }
    Arc::new(policy)
}

fn verify(section: &mut Section<'_>) -> Option<Verify> {
    let tool = section.require("tool", r#""A_READ_ONLY_TOOL""#).get("tool").map(|Word(name)| name);
    let args = section.or_default("args");
    let happened = section.require("happened", r#""result.found""#).get("happened");
    let result = section.get("result");
    Some(Verify { call: OwnCall { tool: tool?, args }, happened: happened?, result })
}

/// What a tool masks stays masked where its `verify` or `undo` hands it to another tool.
pub fn pass_masks_on(config: &mut Config) {
    // An undo may have a probe of its own, so this goes on until nothing is added.
    while let Some((tool, argument)) = unmasked(config) {
        let policy = match tool.split_once("__").filter(|_| !config.tools.contains_key(&tool)) {
            Some((server, rest)) => config.mcp.get_mut(server).map(|it| it.tools.entry(rest.into()).or_default()),
            None => config.tools.get_mut(&tool).map(|tool| &mut tool.policy),
        };
        let Some(policy) = policy else { return };
        Arc::make_mut(policy).redact.push(argument);
    }
}

fn unmasked(config: &Config) -> Option<(String, String)> {
    config.policies().find_map(|(_, owner)| {
        let calls = owner.undo.iter().chain(owner.verify.iter().map(|verify| &verify.call));
        let mut arguments = calls.flat_map(|call| call.args.iter().map(|(name, expr)| (&call.tool, name, expr)));
        let (tool, name, _) = arguments.find(|(tool, name, expr)| {
            owner.redact.iter().any(|masked| expr.source().contains(masked.as_str()))
                && !config.policy(tool).is_some_and(|policy| policy.redact.contains(name))
        })?;
        Some((tool.clone(), name.clone()))
    })
}
