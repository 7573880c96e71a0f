//! Accepts connections of either HTTP version, and drops those that stall.

use super::Tls;
use crate::{ErrorKind, Service};
use axum::{Router, body::Body};
use futures::future::{Either, ok};
use hyper::{Request, body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::{
        conn::auto::Builder,
        graceful::{GracefulShutdown, Watcher},
    },
};
use interlock_common::telemetry::context::{self, TRACEPARENT};
use interlock_proto::dispatch_server::SERVICE_NAME as DISPATCH;
use std::{sync::Arc, time::Duration};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::Semaphore,
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

const CONNECTIONS_MAX: usize = 50_000;
const STREAMS_MAX: u32 = 10_000;
/// Also how long an HTTP/1 connection may be idle.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a peer may leave what is sent to it unread.
#[cfg(target_os = "linux")]
const UNREAD_TIMEOUT: Duration = Duration::from_secs(120);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn listen(
    service: &Service,
    listener: TcpListener,
    tls: Option<Tls>,
    router: Router,
    shutdown: CancellationToken,
) {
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
        let connection = Connection { builder: builder.clone(), watcher: open.watcher(), router: router.clone() };
        let (tls, shutdown) = (tls.clone(), shutdown.clone());
        tokio::spawn(async move {
            let _place = place;
            _ = stream.set_nodelay(true);
            #[cfg(target_os = "linux")]
            let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(UNREAD_TIMEOUT));
            if let Some(tls) = tls {
                let handshake = timeout(FIRST_BYTE_TIMEOUT, tls.acceptor.accept(stream));
                if let Some(Ok(Ok(stream))) = shutdown.run_until_cancelled(Box::pin(handshake)).await {
                    let may_work = !tls.checks_subagents || stream.get_ref().1.peer_certificates().is_some();
                    Box::pin(connection.serve(stream, may_work)).await;
                }
            } else if let Some(Ok(_)) =
                shutdown.run_until_cancelled(timeout(FIRST_BYTE_TIMEOUT, stream.readable())).await
            {
                connection.serve(stream, true).await;
            }
        });
    }
    drop(listener);
    _ = timeout(CLOSE_TIMEOUT, open.shutdown()).await;
}

struct Connection {
    builder: Arc<Builder<TokioExecutor>>,
    watcher: Watcher,
    router: Router,
}

impl Connection {
    /// `may_work` says whether the peer has the certificate, if any, that a subagent needs besides its token.
    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, may_work: bool) {
        let Self { builder, watcher, router } = self;
        let service = service_fn(move |request: Request<Incoming>| {
            if !may_work && request.uri().path().split('/').nth(1) == Some(DISPATCH) {
                let message = "a subagent must show a certificate; set INTERLOCK_CERT_FILE and INTERLOCK_KEY_FILE";
                let refusal = tonic::Status::from(ErrorKind::Unauthenticated.error("unauthenticated", message));
                return Either::Left(ok(refusal.into_http::<Body>()));
            }
            let traceparent = request.headers().get(TRACEPARENT).cloned();
            let traceparent = traceparent.as_ref().and_then(|value| value.to_str().ok());
            Either::Right(context::serve(traceparent, router.clone().oneshot(request)))
        });
        _ = watcher.watch(builder.serve_connection(TokioIo::new(stream), service)).await;
    }
}
