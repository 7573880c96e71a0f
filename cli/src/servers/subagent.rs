//! `interlock subagent`.

use super::{await_store, bind, stop_signal};
use crate::{
    args::{Global, trimmed},
    client::{full_url, token_from_environment},
    exit::Failure,
};
use anyhow::Result;
use futures::future::OptionFuture;
use interlock_common::telemetry;
use interlock_subagent::Options;
use std::sync::Arc;

pub const USUAL_SLOTS: u32 = 64;

#[derive(clap::Args)]
pub struct Args {
    /// With several, it turns to the next when one fails
    #[arg(long, required = true, value_delimiter = ',', value_name = "URL,URL", value_parser = trimmed)]
    orchestrator: Vec<String>,
    /// How many tasks it runs at once. One that waits holds no slot
    #[arg(long, default_value_t = USUAL_SLOTS, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    slots: u32,
    /// The only agents that it runs
    #[arg(long, value_delimiter = ',', value_name = "A,B", value_parser = trimmed)]
    agents: Vec<String>,
    /// Serve /metrics, /healthz and /readyz here, with no token
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
}

pub async fn run(global: &Global, args: Args) -> Result<()> {
    let config = Arc::new(global.load()?);
    let no_token = || Failure::usage("set INTERLOCK_TOKEN to the secret of a token that has the `work` role");
    let options = Options {
        orchestrators: args.orchestrator.iter().filter(|url| !url.is_empty()).map(|url| full_url(url)).collect(),
        token: token_from_environment().ok_or_else(no_token)?,
        slots: args.slots,
        agents: args.agents.into_iter().filter(|name| !name.is_empty()).collect(),
        probes: OptionFuture::from(args.listen.as_deref().map(bind)).await.transpose()?,
    };
    let _telemetry = telemetry::init("interlock-subagent");
    let stop = stop_signal()?;
    let Some(store) = stop.run_until_cancelled(await_store(&config)).await.transpose()? else { return Ok(()) };
    Ok(tokio::spawn(interlock_subagent::run(config, store, options, stop)).await??)
}
