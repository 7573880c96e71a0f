//! `interlock mcp -- SERVER`: a configuration made from a command line, and where such guards keep their records.

use crate::{dev_folder::DevFolder, exit::Failure};
use anyhow::{Context, Result};
use interlock_common::{
    config::{CommandConfig, Config, McpConfig, McpServer, Template},
    ids,
    tool::covers,
};
use std::{collections::BTreeMap, env, path::PathBuf};

/// What the server's tools begin with inside Interlock. The client sees them without it.
pub const PREFIX: &str = "server__";
pub const ANY_PORT: &str = "127.0.0.1:0";

/// Variables that tell one login or terminal from another, and say nothing of the server.
const INCIDENTAL: &str = "_ COLORTERM DBUS_* DISPLAY OLDPWD PATH PWD RUST_LOG SHLVL SSH_AUTH_SOCK SSH_CLIENT \
    SSH_CONNECTION SSH_TTY TERM TERM_* TMPDIR TMUX TMUX_PANE WINDOWID XDG_SESSION_* XPC_*";

pub fn name(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_');
    if is_plain { Ok(name.into()) } else { Err("use only letters, digits, `-` and `_`") }
}

pub fn config(command: &[String], name: Option<String>, trust_annotations: bool) -> Result<Config> {
    let folder = env::current_dir().context("cannot read the working directory")?;
    // The client set these for the server, which it believes it is starting.
    let all = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let env: BTreeMap<_, _> = all.filter(|(name, _)| !name.starts_with("INTERLOCK_")).collect();

    // One command with two tokens is two accounts, whose calls must not pass for each other's.
    let telling = env.iter().filter(|(name, _)| !INCIDENTAL.split(' ').any(|pattern| covers(pattern, name)));
    let place = folder.to_string_lossy();
    let identity = command.iter().chain(telling.flat_map(|(name, value)| [name, value])).map(String::as_str);
    let name = name.unwrap_or_else(|| format!("{:016x}", ids::hash(&identity.chain([&*place]).collect::<Vec<_>>())));

    let mut config = Config::parse(&format!("server.listen = '{ANY_PORT}'\nagents.client.tools = []"), &folder)?;
    config.state_folder = Some(guards_folder().context("set HOME or XDG_STATE_HOME, to keep records in")?.join(name));
    config.agents.values_mut().for_each(|agent| agent.tools.push(format!("{PREFIX}*")));
    let literal = |text: &String| Template::new(text.replace("${", "$${"));
    let env = env.iter().map(|(name, value)| (name.clone(), literal(value))).collect();
    let server = McpServer::Stdio(CommandConfig { argv: command.iter().map(literal).collect(), env });
    let server = McpConfig { server, trust_annotations, untrusted: false, tools: BTreeMap::new() };
    config.mcp.insert(PREFIX.trim_end_matches('_').into(), server);
    Ok(config)
}

/// Not the working directory: desktop clients start servers in `/`, and a server might read the approver's token there.
fn guards_folder() -> Option<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(state.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("interlock/mcp"))
}

/// The one at this address, or else the only one.
pub fn running_guard(url: Option<&str>) -> Result<Option<DevFolder>, Failure> {
    let entries = guards_folder().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let running = entries.filter_map(|entry| {
        let guard = DevFolder::within(&entry.path());
        let own = guard.url().filter(|own| url.is_none_or(|url| url == own) && guard.is_occupied())?;
        Some((format!("--url {own} ({})", entry.file_name().display()), guard))
    });
    let (choices, mut guards): (Vec<_>, Vec<_>) = running.unzip();
    if guards.len() > 1 {
        return Err(Failure::usage(format!("several `interlock mcp` run; choose one: {}", choices.join(", "))));
    }
    Ok(guards.pop())
}
