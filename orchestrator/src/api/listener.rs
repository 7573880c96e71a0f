//! Accepts connections of either HTTP version, and drops those that stall.

use crate::Service;
use axum::Router;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{conn::auto::Builder, graceful::GracefulShutdown},
    service::TowerToHyperService,
};
use std::{sync::Arc, time::Duration};
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_util::sync::CancellationToken;

const CONNECTIONS_MAX: usize = 50_000;
const STREAMS_MAX: u32 = 10_000;
/// Also how long an HTTP/1 connection may be idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(30);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn listen(service: &Service, listener: TcpListener, router: Router, shutdown: CancellationToken) {
    let lease = service.namespace.config.store.lease.0;
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(lease)
        .keep_alive_timeout(lease * 2)
        .max_concurrent_streams(STREAMS_MAX);
    let (builder, open, places) =
        (Arc::new(builder), GracefulShutdown::new(), Arc::new(Semaphore::new(CONNECTIONS_MAX)));
    // Builds each route's service now, and not for each request.
    let router: Router = router.with_state(());

    let accept = || async { (places.clone().acquire_owned().await, listener.accept().await) };
    while let Some((place, accepted)) = shutdown.run_until_cancelled(accept()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "a connection was not accepted");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let (builder, watcher, service) = (builder.clone(), open.watcher(), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move {
            let _place = place;
            _ = stream.set_nodelay(true);
            if tokio::time::timeout(FIRST_BYTE_TIMEOUT, stream.readable()).await.is_ok() {
                _ = watcher.watch(builder.serve_connection(TokioIo::new(stream), service)).await;
            }
        });
    }
    drop(listener);
    _ = tokio::time::timeout(CLOSE_TIMEOUT, open.shutdown()).await;
}
