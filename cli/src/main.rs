//! `interlock`: the servers, the commands that set them up, and a client of their API.

mod api;
mod args;
mod client;
mod demo;
mod dev_folder;
mod exit;
mod follow;
mod mcp;
mod servers;
mod setup;
mod show;

use anyhow::Result;
use args::{Cli, Command};
use clap::{CommandFactory, Parser};
use exit::Exit;
use interlock_common::ids;
use std::{io::Write, process::ExitCode, time::Duration};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    ids::seed_thread();
    let cli = Cli::parse();
    let json = cli.global.json;
    let ended = runtime().map_err(Into::into).and_then(|runtime| {
        let ended = runtime.block_on(run(cli));
        runtime.shutdown_timeout(Duration::from_secs(1));
        ended
    });
    ExitCode::from(ended.unwrap_or_else(|error| exit::report(&error, json)) as u8)
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        // Threads that compete for the last core with the kernel and their peers spend more on waking than they gain.
        builder.worker_threads(std::thread::available_parallelism()?.get().saturating_sub(1).max(1));
    }
    builder.on_thread_start(ids::seed_thread).enable_all().build()
}

async fn run(Cli { global, command }: Cli) -> Result<Exit> {
    match command {
        Command::Run(args) => return api::run::run(&global, args).await,
        Command::Tasks { command } => return api::tasks::run(&global, command).await,
        Command::Approvals { command } => api::approvals::run(&global, command).await?,
        Command::Doubts { command } => api::doubts::run(&global, command).await?,
        Command::Audit(args) => api::audit::run(&global, args).await?,
        Command::Subagents => api::subagents::run(&global).await?,
        Command::Init => setup::init::run(&global)?,
        Command::Check => setup::check::run(&global)?,
        Command::Tools(args) => setup::tools::run(&global, args).await?,
        Command::Demo(args) => demo::run(&global, args).await?,
        Command::Dev(args) => servers::dev::run(&global, args).await?,
        Command::Mcp(args) => mcp::run(&global, args).await?,
        Command::Orchestrator(args) => servers::orchestrator::run(&global, args).await?,
        Command::Subagent(args) => servers::subagent::run(&global, args).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "interlock", &mut script);
            std::io::stdout().write_all(&script)?;
        }
    }
    Ok(Exit::Done)
}
