//! A subagent's way to the orchestrators, in place of gRPC.

use super::latency;
use crate::cluster::{self, Process, Stream};
use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use interlock_common::{config::Role, policy::Delegator};
use interlock_proto::{DelegateRequest, Orders, WorkerMessage, delegate_reply::Body};
use interlock_subagent::{Uplink, UplinkError};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

pub struct SimUplink(pub Arc<Process>);

#[async_trait]
impl Uplink for SimUplink {
    async fn open(
        &self,
        messages: BoxStream<'static, WorkerMessage>,
    ) -> Result<(String, BoxStream<'static, Orders>), UplinkError> {
        let (subagent, world) = (&self.0, &self.0.world);
        subagent.edge().await;
        let (orchestrator, service) =
            cluster::any_orchestrator(world).ok_or_else(|| UplinkError::Unreachable("none is running".into()))?;
        let (up, down) = (CancellationToken::new(), CancellationToken::new());
        let ends = [(orchestrator.clone(), up.clone()), (subagent.clone(), down.clone())];
        world.state.lock().cluster.streams.push(Stream { ends });
        let messages = carry(messages, subagent, &orchestrator, up);
        let orders = down.run_until_cancelled(service.attach(&cluster::caller("work", &[Role::Work]), messages)).await;
        let orders = orders.and_then(Result::ok).ok_or_else(|| UplinkError::Unreachable("the stream broke".into()))?;
        world.log(|| format!("{} is attached to {}", subagent.name, orchestrator.name));
        Ok((orchestrator.name.clone(), carry(orders, &orchestrator, subagent, down)))
    }
}

#[async_trait]
impl Delegator for SimUplink {
    async fn delegate(&self, request: DelegateRequest) -> Option<Body> {
        self.0.edge().await;
        let caller = cluster::caller("work", &[Role::Work]);
        let reply = cluster::request(&self.0.world, async |service| service.delegate(&caller, request).await).await;
        self.0.edge().await;
        reply.ok()?.body
    }
}

/// Each item, and the stream's end, passes an edge of both processes.
fn carry<T: Send + 'static>(
    items: BoxStream<'static, T>,
    from: &Arc<Process>,
    to: &Arc<Process>,
    broken: CancellationToken,
) -> BoxStream<'static, T> {
    let carried = futures::stream::unfold((items, from.clone(), to.clone()), async |(mut items, from, to)| {
        let item = items.next().await;
        from.edge().await;
        latency().await;
        to.edge().await;
        Some((item?, (items, from, to)))
    });
    carried.take_until(broken.cancelled_owned()).boxed()
}
