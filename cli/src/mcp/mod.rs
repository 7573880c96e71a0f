//! `interlock mcp`: the gateway over standard input and output, with a deployment of its own if none runs.

mod guard;
mod relay;

pub use guard::running_guard;

use crate::{
    args::{Global, trimmed},
    client::{named_url, token_from_environment},
    dev_folder::DevFolder,
    exit::Failure,
    servers::{bind, dev::leave_out_unset_tokens, listen, local::Local, stop_signal},
};
use anyhow::Result;
use interlock_common::{config::Config, telemetry};
use relay::{Relay, Upstream};
use rmcp::{ServiceExt, service::ServerInitializeError};
use std::{path::Path, time::Duration};
use tokio_util::sync::CancellationToken;

/// How often it looks whether the process that holds the folder has gone.
const STANDBY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    /// The agent whose tools it offers, if the configuration has several
    #[arg(long, value_parser = trimmed, conflicts_with = "server")]
    agent: Option<String>,
    /// Let the server's annotations say which tools need no approval
    #[arg(long, requires = "server")]
    trust_annotations: bool,
    /// Keep the guard's records under this name, whatever the server's command and environment
    #[arg(long, requires = "server", value_parser = guard::name)]
    name: Option<String>,
    /// An MCP server to guard, with no configuration
    #[arg(last = true, value_name = "SERVER")]
    server: Vec<String>,
}

pub async fn run(global: &Global, args: Args) -> Result<()> {
    let _telemetry = telemetry::init("interlock");
    let stop = stop_signal()?;
    let (mut config, prefix) = if !args.server.is_empty() {
        (guard::config(&args.server, args.name, args.trust_annotations)?, guard::PREFIX)
    } else if let Some(url) = named_url(global) {
        let (Some(agent), Some(token)) = (args.agent, token_from_environment()) else {
            Err(Failure::usage("to reach another orchestrator, give --agent and set INTERLOCK_TOKEN"))?
        };
        return converse(Relay::new(Upstream::Remote { url, token }, agent, "")?, &stop).await;
    } else {
        (global.load()?, "")
    };
    leave_out_unset_tokens(&mut config)?;
    let folder = config.state_folder.clone().unwrap_or_else(|| config.folder.clone());
    let relay = Relay::new(Upstream::Local(DevFolder::within(&folder)), agent(&config, args.agent)?, prefix)?;
    let hosting = async {
        let _ends_the_conversation = stop.clone().drop_guard();
        host(config, &folder, &stop).await
    };
    let (hosted, conversed) = tokio::join!(hosting, converse(relay, &stop));
    hosted.and(conversed)
}

fn agent(config: &Config, named: Option<String>) -> Result<String, Failure> {
    let all: Vec<_> = config.agents.keys().cloned().collect();
    match (named, all.as_slice()) {
        (Some(name), _) if all.contains(&name) => Ok(name),
        (None, [only]) => Ok(only.clone()),
        (_, []) => Err(Failure::usage("the configuration has no agent; add [agents.NAME] with its `tools`")),
        (_, _) => Err(Failure::usage(format!("give --agent one of: {}", all.join(", ")))),
    }
}

/// Until the client closes standard input, which cancels `stop`.
async fn converse(relay: Relay, stop: &CancellationToken) -> Result<()> {
    let _stops_the_host = stop.clone().drop_guard();
    match relay.serve_with_ct(rmcp::transport::stdio(), stop.clone()).await {
        Ok(conversation) => Ok(conversation.waiting().await.map(drop)?),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Clients start several of these at once. One holds the folder, and another takes over when it ends.
async fn host(config: Config, folder: &Path, stop: &CancellationToken) -> Result<()> {
    let tenancy = loop {
        if let Some(tenancy) = DevFolder::within(folder).occupy_if_free()? {
            break tenancy;
        }
        if stop.run_until_cancelled(tokio::time::sleep(STANDBY)).await.is_none() {
            return Ok(());
        }
    };
    let listener = match listen(&config, None).await {
        Ok(listener) => listener,
        // Nobody is at a terminal to choose another port.
        Err(_) => bind(guard::ANY_PORT).await?,
    };
    let starting = Local::start(config, listener, tenancy.earlier_token());
    let Some(local) = stop.run_until_cancelled(starting).await.transpose()? else { return Ok(()) };
    tenancy.announce(&local)?;
    tracing::info!("serving at {}; records and tokens are in {}", local.url, folder.join(".interlock").display());
    local.serve(stop).await
}
