//! gRPC to the orchestrators. Each new stream goes to the next address.

use crate::{StartError, Uplink, UplinkError};
use async_trait::async_trait;
use futures::{StreamExt, future::ready, stream::BoxStream};
use interlock_common::{config::Config, ids, policy::Delegator, tls};
use interlock_proto::{DelegateRequest, Orders, WorkerMessage, delegate_reply::Body, dispatch_client::DispatchClient};
use std::{
    error::Error,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};
use tonic::{
    Code, Request,
    metadata::AsciiMetadataValue,
    transport::{Channel, Endpoint},
};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Orders hold whole task records, each bounded by the orchestrator's limits.
const ORDERS_BYTES_MAX: usize = 256 << 20;

pub struct GrpcUplink {
    orchestrators: Vec<(String, DispatchClient<Channel>)>,
    current: AtomicUsize,
    authorization: AsciiMetadataValue,
}

impl GrpcUplink {
    pub fn new(config: &Config, urls: &[String], token: &str) -> Result<Self, StartError> {
        let mut authorization: AsciiMetadataValue =
            format!("Bearer {}", token.trim()).parse().map_err(|_| StartError::Token)?;
        authorization.set_sensitive(true);
        let lease = config.store.lease.0;
        let client = |url: &String| {
            let endpoint = Endpoint::from_shared(url.clone()).ok().filter(|endpoint| endpoint.uri().scheme().is_some());
            let endpoint = tls::secure(endpoint.ok_or_else(|| StartError::Address(url.clone()))?)?
                .connect_timeout(CONNECT_TIMEOUT);
            let channel = endpoint.http2_keep_alive_interval(lease / 2).keep_alive_timeout(lease).connect_lazy();
            Ok((url.clone(), DispatchClient::new(channel).max_decoding_message_size(ORDERS_BYTES_MAX)))
        };
        let orchestrators: Vec<_> = urls.iter().map(client).collect::<Result<_, StartError>>()?;
        if orchestrators.is_empty() {
            return Err(StartError::Address(String::new()));
        }
        // Subagents start at different addresses, which spreads them over the orchestrators.
        let current = AtomicUsize::new(ids::number() as usize % orchestrators.len());
        Ok(Self { orchestrators, current, authorization })
    }

    fn orchestrator(&self) -> (String, DispatchClient<Channel>) {
        self.orchestrators[self.current.load(Ordering::Relaxed) % self.orchestrators.len()].clone()
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.metadata_mut().insert("authorization", self.authorization.clone());
        request
    }
}

#[async_trait]
impl Uplink for GrpcUplink {
    async fn open(
        &self,
        messages: BoxStream<'static, WorkerMessage>,
    ) -> Result<(String, BoxStream<'static, Orders>), UplinkError> {
        self.current.fetch_add(1, Ordering::Relaxed);
        let (url, mut client) = self.orchestrator();
        let work: futures::future::BoxFuture<'_, _> = Box::pin(client.work(self.request(Messages(messages))));
        match tokio::time::timeout(ANSWER_TIMEOUT, work).await {
            Ok(Ok(orders)) => {
                let until_error = orders.into_inner().scan((), |(), orders| ready(orders.ok()));
                Ok((url, until_error.boxed()))
            }
            Ok(Err(status))
                if matches!(
                    status.code(),
                    Code::Unauthenticated | Code::PermissionDenied | Code::FailedPrecondition
                ) =>
            {
                Err(UplinkError::Refused(format!("{url} refused this subagent: {}", status.message())))
            }
            Ok(Err(status)) => {
                let cause = status.source().map_or_else(|| status.message().into(), tls::root_cause);
                Err(UplinkError::Unreachable(format!("{url}: {cause}")))
            }
            Err(_) => Err(UplinkError::Unreachable(format!("{url} did not answer"))),
        }
    }
}

/// Gives the boxed stream a name, without which the compiler cannot show the call's future to be `Send`.
struct Messages(BoxStream<'static, WorkerMessage>);

impl futures::Stream for Messages {
    type Item = WorkerMessage;

    fn poll_next(
        mut self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Option<WorkerMessage>> {
        self.0.poll_next_unpin(context)
    }
}

#[async_trait]
impl Delegator for GrpcUplink {
    async fn delegate(&self, request: DelegateRequest) -> Option<Body> {
        let (_, mut client) = self.orchestrator();
        let reply = tokio::time::timeout(ANSWER_TIMEOUT, client.delegate(self.request(request))).await;
        reply
            .ok()?
            .inspect_err(|status| tracing::debug!(%status, "a delegation was not answered"))
            .ok()?
            .into_inner()
            .body
    }
}
