//! What the benchmark's Rust programs share: settings, serving, and the agent's two kinds of step.

pub mod agent;
pub mod script;

use anyhow::{Context, Result};
use axum::Router;
use std::{
    net::Ipv4Addr,
    time::{SystemTime, UNIX_EPOCH},
};
use tokio::net::{TcpListener, TcpSocket};

/// The port in the environment variable `PORT`.
pub fn port() -> Result<u16> {
    Ok(std::env::var("PORT").context("PORT is not set")?.parse()?)
}

/// Listens on loopback with Nagle's algorithm off, which accepted sockets inherit on Linux.
pub fn listen(port: u16) -> Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.set_nodelay(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    Ok(socket.listen(4096)?)
}

/// Serves `app` on loopback until the process ends.
pub async fn serve(port: u16, app: Router) -> Result<()> {
    Ok(axum::serve(listen(port)?, app).await?)
}

/// An HTTP client that ignores proxy settings.
pub fn client() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().no_proxy().build()?)
}

/// Seconds since the Unix epoch, the clock that all of the benchmark's processes share.
pub fn now() -> f64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.map_or(0.0, |d| d.as_secs_f64())
}
