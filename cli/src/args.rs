//! The command line. Each command's own options are beside its code.

use crate::{api, demo, servers, setup};
use clap::{Args, Parser, Subcommand};
use interlock_common::config::{Config, ConfigError};
use std::path::{Path, PathBuf};

/// Runs LLM agents whose tools must never act twice or stop halfway unseen.
#[derive(Parser)]
#[command(name = "interlock", version, after_help = "New here? `interlock demo` needs no key, Redis or network.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The configuration. Client commands find `interlock dev` in its folder
    #[arg(long, short, global = true, env = "INTERLOCK_CONFIG", default_value = "interlock.toml", value_name = "FILE")]
    pub config: PathBuf,
    /// The orchestrator that client commands call, with the token in INTERLOCK_TOKEN
    #[arg(long, global = true, env = "INTERLOCK_URL", hide_env_values = true)]
    pub url: Option<String>,
    /// Print JSON, in the shapes of the HTTP API
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    pub fn load(&self) -> Result<Config, ConfigError> {
        Config::load(&self.config)
    }

    pub fn folder(&self) -> &Path {
        self.config.parent().unwrap_or(Path::new(""))
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch a scripted billing agent meet five hazards on the real machinery
    Demo(demo::Args),
    /// Write a short, working configuration
    Init,
    /// Check the configuration
    Check,
    /// List the tools with their risk, retries and approval rule
    Tools(setup::tools::Args),
    /// Run an orchestrator and a subagent in one process
    Dev(servers::dev::Args),
    /// Offer guarded tools to an MCP client, over standard input and output
    Mcp(crate::mcp::Args),
    /// Serve the API and hand tasks to subagents
    Orchestrator(servers::orchestrator::Args),
    /// Run agents for an orchestrator, with the token in INTERLOCK_TOKEN
    Subagent(servers::subagent::Args),
    /// Give an agent a task, and follow it
    Run(api::run::Args),
    /// List, show and steer tasks
    Tasks {
        #[command(subcommand)]
        command: Option<api::tasks::Command>,
    },
    /// Decide the calls that wait for a person
    Approvals {
        #[command(subcommand)]
        command: Option<api::approvals::Command>,
    },
    /// Settle the calls whose outcome is unknown
    Doubts {
        #[command(subcommand)]
        command: Option<api::doubts::Command>,
    },
    /// Read the audit log
    Audit(api::audit::Args),
    /// List the connected subagents
    Subagents,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Names, ids and addresses are often pasted with a space beside them.
pub fn trimmed(text: &str) -> Result<String, std::convert::Infallible> {
    Ok(text.trim().into())
}

pub fn json_text(text: &str) -> Result<String, String> {
    serde_json::from_str::<serde::de::IgnoredAny>(text)
        .map(|_| text.into())
        .map_err(|error| format!("not JSON ({error}); write it in single quotes, like '{{\"name\": \"value\"}}'"))
}

#[test]
fn the_options_do_not_clash() {
    <Cli as clap::CommandFactory>::command().debug_assert();
}
