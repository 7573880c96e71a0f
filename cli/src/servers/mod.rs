//! The commands that keep running.

pub mod dev;
pub mod local;
pub mod orchestrator;
pub mod subagent;

use crate::exit::Exit;
use anyhow::{Result, anyhow};
use interlock_common::{
    config::Config,
    store::{Store, StoreError},
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::time::Duration;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

const STORE_RETRY: Duration = Duration::from_millis(250);

/// Cancelled by SIGTERM or SIGINT. A second signal ends the process at once, which is as safe as any crash.
pub fn stop_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let stopping = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if stopping.is_cancelled() {
                std::process::exit(Exit::Interrupted as i32);
            }
            tracing::info!("stopping once the work in flight is recorded; signal again to stop at once");
            stopping.cancel();
        }
    });
    Ok(stop)
}

async fn open_store(config: &Config) -> Result<Store> {
    // Each caller and each running call holds a socket, and the usual soft limit is only 1024.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    Ok(interlock_common::store::open(config).await?)
}

/// A server that starts during an outage waits for its end, like one that was running already.
async fn await_store(config: &Config) -> Result<Store> {
    let mut told = String::new();
    loop {
        match open_store(config).await {
            Err(error) if matches!(error.downcast_ref(), Some(StoreError::Unavailable(_))) => {
                if told != error.to_string() {
                    told = error.to_string();
                    tracing::warn!(%error, "waiting for the store");
                }
                tokio::time::sleep(STORE_RETRY).await;
            }
            opened => return opened,
        }
    }
}

/// At `address`, or else where the configuration says.
pub async fn listen(config: &Config, address: Option<String>) -> Result<TcpListener> {
    let address = address.map_or_else(|| config.server.listen.resolve("server.listen"), Ok)?;
    bind(&address).await
}

pub async fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address.trim())
        .await
        .map_err(|error| anyhow!("cannot listen on {address}: {error}; choose another HOST:PORT"))
}
