//! `interlock orchestrator`.

use super::{await_store, listen, stop_signal};
use crate::args::Global;
use anyhow::Result;
use interlock_common::telemetry;
use std::sync::Arc;

#[derive(clap::Args)]
pub struct Args {
    /// In place of `server.listen`
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
}

pub async fn run(global: &Global, args: Args) -> Result<()> {
    let config = Arc::new(global.load()?);
    let _telemetry = telemetry::init("interlock-orchestrator");
    let stop = stop_signal()?;
    let Some(store) = stop.run_until_cancelled(await_store(&config)).await.transpose()? else { return Ok(()) };
    let listener = listen(&config, args.listen).await?;
    Ok(tokio::spawn(interlock_orchestrator::serve(config, store, listener, stop)).await??)
}
