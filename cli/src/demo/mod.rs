//! `interlock demo`: a scripted model and local tools, on the real machinery.

mod model;
mod scenes;
mod world;

use crate::{
    args::Global,
    exit::{Exit, Failure},
    servers::{bind, local::Local, stop_signal},
    show::{self, plain},
};
use anyhow::{Context, Result};
use interlock_common::config::Config;
use serde_json::json;
use world::World;

const CONFIG: &str = include_str!("interlock.toml");
const ANY_PORT: &str = "127.0.0.1:0";

#[derive(clap::Args)]
pub struct Args {
    /// Only serve the scripted model and the tools, for a cluster of your own
    #[arg(long, value_name = "HOST:PORT")]
    serve_tools: Option<String>,
}

pub async fn run(global: &Global, args: Args) -> Result<()> {
    let stop = stop_signal()?;
    let world = World::default();
    let listener = bind(args.serve_tools.as_deref().unwrap_or(ANY_PORT)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let server = axum::serve(listener, world.router());
    if args.serve_tools.is_some() {
        let news = format!("serving the demo's scripted model and tools at {url}");
        show::either(global.json, &json!({ "url": url }), |_| vec![plain(news)])?;
        return Ok(server.with_graceful_shutdown(stop.cancelled_owned()).await?);
    }
    tokio::spawn(server.into_future());

    let folder = tempfile::tempdir().context("cannot make a temporary folder for the demo's store")?;
    let config = Config::parse(&CONFIG.replace("${DEMO_URL}", &url), folder.path())?;
    let mut local = Local::without_subagent(config, bind(ANY_PORT).await?, None).await?;
    let played = stop.run_until_cancelled(scenes::play(&mut local, &world, global.json)).await;
    played.ok_or_else(|| Failure::new(Exit::Interrupted, "interrupted", "the demo was interrupted"))??;
    local.drain().await
}
