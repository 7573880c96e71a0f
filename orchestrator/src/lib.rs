//! The orchestrator: it admits tasks, dispatches them and keeps their timers. It has no state of its own.
//!
//! [`Service`] does all of it. `api` puts gRPC and HTTP in front, and adds no logic.

mod api;
mod auth;
mod console;
mod dispatch;
mod error;
mod keeper;
mod notify;
mod service;
mod watchers;

pub use api::mcp_server_info;
pub use auth::Caller;
pub use console::OneTimeLink;
pub use error::{ApiError, ErrorKind, StartError};
pub use service::{GatewayCall, Service};

use interlock_common::{config::Config, namespace::Namespace, store::Store};
use std::sync::Arc;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// Serves gRPC and HTTP on one listener until `shutdown`. Running tasks are not disturbed by its end.
pub async fn serve(
    config: Arc<Config>,
    store: Store,
    listener: TcpListener,
    shutdown: CancellationToken,
) -> Result<(), StartError> {
    let tls = api::Tls::of(&config)?;
    let service = Service::new(Namespace { config, store }, shutdown.clone())?;
    let notifier = notify::Notifier::new(&service)?;
    let router = api::router(&service).await?.merge(notifier.routes());
    tokio::join!(service.keep(), notifier.run(), api::listen(&service, listener, tls, router, shutdown));
    Ok(())
}
