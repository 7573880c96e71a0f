//! `interlock dev`.

use super::{listen, local::Local, stop_signal};
use crate::{
    args::Global,
    dev_folder::DevFolder,
    show::{self, Line, bold, cyan, dim, green, plain, yellow},
};
use anyhow::Result;
use interlock_common::{config::Config, telemetry};
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// In place of `server.listen`; port 0 takes any free one
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
}

pub async fn run(global: &Global, args: Args) -> Result<()> {
    let mut config = global.load()?;
    let tenancy = DevFolder::within(&config.folder).occupy()?;
    leave_out_unset_tokens(&mut config)?;
    let _telemetry = telemetry::init("interlock");
    let stop = stop_signal()?;
    let listener = listen(&config, args.listen).await?;
    let starting = Local::start(config, listener, tenancy.earlier_token());
    let Some(local) = stop.run_until_cancelled(starting).await.transpose()? else { return Ok(()) };
    tenancy.announce(&local)?;
    let console = local.sign_in_link().await?.at(&local.url);
    let advice = advice(&local.namespace().config, &console);
    show::either(global.json, &json!({ "url": local.url, "console": console }), |_| {
        [vec![green("✓ ") + plain("Interlock is ready at ") + bold(&local.url)], show::indented("  ", advice)].concat()
    })?;
    local.serve(&stop).await
}

/// A file that is shared with a cluster names secrets that a developer does not have.
pub fn leave_out_unset_tokens(config: &mut Config) -> Result<()> {
    let unset = config.tokens.extract_if(.., |_, token| token.secret.resolve("").is_err());
    let note = |name| yellow("note: ") + plain(format!("tokens.{name} is left out, since its variable is not set"));
    Ok(show::err(unset.map(|(name, _)| note(name)))?)
}

fn advice(config: &Config, console: &str) -> Vec<Line> {
    let agent = config.agents.iter().find(|(_, agent)| agent.model.is_some()).map_or("AGENT", |(name, _)| name);
    let store = if config.store.url.is_some() { "Redis, at store.url" } else { "embedded, in .interlock/" };
    show::columns([
        [dim("console"), cyan(console) + dim("  (signs in once)")],
        [dim("store"), plain(store)],
        [dim("token"), plain("in .interlock/token, where the other commands find it")],
        [dim("next"), cyan(format!("interlock run {agent} '...'"))],
    ])
}
