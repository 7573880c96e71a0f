//! From the text of a file to a [`Config`]. A new `[table]` is one line of [`config`].

mod notify;
mod section;
mod tools;
mod transports;

use super::{
    AgentConfig, Config, ConfigError, ModelApi, ModelConfig, OnPartial, Role, Span, Template, Throttle, TokenConfig,
    check,
    error::{Faults, Place, line_at},
};
use section::{Section, Word, choose};
use std::{collections::BTreeSet, io::Read, path::Path};
use toml::{Table, Value};

const FILE_BYTES_MAX: u64 = 16 << 20;
const ROLES: [(&str, Role); 5] = [
    ("submit", Role::Submit),
    ("approve", Role::Approve),
    ("operate", Role::Operate),
    ("work", Role::Work),
    ("monitor", Role::Monitor),
];
const APIS: [(&str, ModelApi); 3] =
    [("anthropic", ModelApi::Anthropic), ("openai", ModelApi::OpenAi), ("chat", ModelApi::Chat)];

impl Config {
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let unreadable = |error| {
            ConfigError(format!(
                "cannot read {}: {error}; name a UTF-8 file with --config, or make one with `interlock init`",
                path.display()
            ))
        };
        let text = read_text(path).map_err(unreadable)?;
        let whole = std::path::absolute(path).map_err(unreadable)?;
        parse(&text, whole.parent().unwrap_or(&whole), &path.display().to_string())
    }

    /// `folder` is where relative paths start.
    pub fn parse(text: &str, folder: impl AsRef<Path>) -> Result<Self, ConfigError> {
        parse(text, folder.as_ref(), "interlock.toml")
    }
}

fn read_text(path: &Path) -> std::io::Result<String> {
    let mut file = std::fs::File::open(path)?.take(FILE_BYTES_MAX + 1);
    let text = std::io::read_to_string(&mut file)?;
    if file.limit() == 0 {
        return Err(std::io::Error::other(format!("it is larger than {} MiB", FILE_BYTES_MAX >> 20)));
    }
    Ok(text)
}

fn parse(text: &str, folder: &Path, file: &str) -> Result<Config, ConfigError> {
    let text = text.replace("\r\n", "\n");
    let table: Table = text.parse().map_err(|error: toml::de::Error| {
        let line = line_at(&text, error.span().map_or(0, |span| span.start));
        ConfigError(format!("{file}:{line}: not valid TOML: {}", error.message()))
    })?;
    let mut variables = BTreeSet::new();
    table.values().for_each(|value| gather_variables(value, &mut variables));
    let faults = Faults::default();
    let mut config = Section::read(Place::default(), table, &faults, |root| config(root, folder, variables));
    // What could not be read is absent, and would show again as a broken reference.
    faults.report(file, &text)?;
    check::all(&config, &faults);
    faults.report(file, &text)?;
    tools::pass_masks_on(&mut config);
    Ok(config)
}

fn gather_variables(value: &Value, names: &mut BTreeSet<String>) {
    match value {
        Value::String(text) => names.extend(Template::new(text).variables().map(String::from)),
        Value::Array(items) => items.iter().for_each(|item| gather_variables(item, names)),
        Value::Table(table) => table.values().for_each(|item| gather_variables(item, names)),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) | Value::Datetime(_) => {}
    }
}

fn config(root: &mut Section<'_>, folder: &Path, variables: BTreeSet<String>) -> Config {
    Config {
        folder: folder.into(),
        state_folder: None,
        variables,
        store: root.or_default("store"),
        server: root.or_default("server"),
        limits: root.or_default("limits"),
        retention: root.or_default("retention"),
        notify: root.table("notify", |section| Some(notify::notify(section))).unwrap_or_default(),
        tokens: root.each("tokens", token),
        models: root.each("models", model),
        agents: root.each("agents", |section| Some(agent(section))),
        tools: root.each("tools", |section| tools::tool(section, folder)),
        mcp: root.each("mcp", tools::mcp),
    }
}

fn token(section: &mut Section<'_>) -> Option<TokenConfig> {
    let secret = section.require("secret", r#""${MY_TOKEN}""#).convert("secret", not_empty);
    let names = section.require("roles", r#"["submit"]"#).names("roles")?;
    let roles = names.iter().map(|name| choose(name, &ROLES)).collect::<Result<Vec<_>, _>>();
    let roles = roles.map_err(|message| section.fault("roles", message)).ok()?;
    Some(TokenConfig { secret: secret?, roles })
}

fn model(section: &mut Section<'_>) -> Option<ModelConfig> {
    let api = section.require("api", r#""anthropic", "openai" or "chat""#).choice("api", &APIS);
    let model = section.require("model", "the provider's name for it").convert("model", not_empty);
    let config = ModelConfig {
        api: api.unwrap_or(ModelApi::Chat),
        model: model.unwrap_or_default(),
        api_key: section.get("api_key").filter(|key: &Template| !key.source().is_empty()),
        base_url: section.convert("base_url", transports::url),
        stream: section.get("stream").unwrap_or(true),
        max_tokens: section.count("max_tokens", 100_000_000),
        headers: transports::headers(section),
        extra: section.or_default("extra"),
        timeout: section.get("timeout").unwrap_or(Span::seconds(600)),
        attempts: section.count("attempts", 100).unwrap_or(8),
        throttle: throttle(section),
    };
    api.and(Some(config))
}

fn agent(section: &mut Section<'_>) -> AgentConfig {
    AgentConfig {
        model: section.get("model").map(|Word(name)| name),
        description: section.prose("description"),
        instructions: section.or_default("instructions"),
        tools: section.names("tools").unwrap_or_default(),
        delegates: section.names("delegates").unwrap_or_default(),
        max_iterations: section.count("max_iterations", 100_000).unwrap_or(10),
        on_partial: (section.choice("on_partial", &[("hold", OnPartial::Hold), ("undo", OnPartial::Undo)]))
            .unwrap_or_default(),
        untrusted: section.or_default("untrusted"),
        budget: section.or_default("budget"),
    }
}

fn throttle(section: &mut Section<'_>) -> Throttle {
    let rate = |rate: f64| {
        Some(rate).filter(|rate| (1e-5..=1e6).contains(rate)).ok_or("write a number from 0.00001 to 1000000".into())
    };
    Throttle { concurrency: section.count("concurrency", 1_000_000), per_second: section.convert("per_second", rate) }
}

fn not_empty(text: Template) -> Result<Template, String> {
    if text.source().is_empty() { Err("empty; give it a value".into()) } else { Ok(text) }
}
