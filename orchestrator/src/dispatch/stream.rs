//! One subagent's dispatch stream. When it breaks, the subagent's tasks go to others at once.

use super::links::Order;
use crate::{ApiError, Caller, service::Service};
use futures::{StreamExt, stream::BoxStream};
use interlock_common::{config::Role, leases};
use interlock_proto::{Hello, Orders, WorkerMessage, worker_message::Body};
use std::{sync::Arc, time::Duration};
use tokio_stream::wrappers::ReceiverStream;

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
const ORDERS_AT_ONCE: usize = 32;

impl Service {
    /// `messages` ends when the connection does.
    pub async fn attach(
        self: &Arc<Self>,
        caller: &Caller,
        mut messages: BoxStream<'static, WorkerMessage>,
    ) -> Result<BoxStream<'static, Orders>, ApiError> {
        caller.require(&[Role::Work])?;
        let Ok(Some(WorkerMessage { body: Some(Body::Hello(hello)) })) =
            tokio::time::timeout(HELLO_TIMEOUT, messages.next()).await
        else {
            return Err(ApiError::malformed("a dispatch stream begins with Hello"));
        };
        let orders = ReceiverStream::new(self.links.add(&hello)).ready_chunks(ORDERS_AT_ONCE).map(gather);
        tokio::spawn(self.clone().hear(hello, messages));
        let greeting = Orders { orchestrator_id: self.id.clone(), ..Orders::default() };
        Ok(futures::stream::iter([greeting]).chain(orders).boxed())
    }

    async fn hear(self: Arc<Self>, hello: Hello, messages: BoxStream<'static, WorkerMessage>) {
        let mut messages = std::pin::pin!(messages.take_until(self.shutdown.cancelled()));
        while let Some(message) = messages.next().await {
            match message.body {
                Some(Body::Released(released)) => {
                    self.links.release(hello.registration, released.epoch);
                    self.watchers.rested(&released.root_id, released.task);
                }
                Some(Body::Draining(_)) => self.links.drain(hello.registration),
                Some(Body::Hello(_)) | None => {}
            }
        }
        self.links.remove(hello.registration);
        if self.shutdown.is_cancelled() {
            return;
        }
        if let Err(error) = leases::evict(&self.namespace, &hello.worker_id, hello.registration).await {
            tracing::warn!(%error, "a lost subagent keeps its tasks until its lease ends");
        }
        self.watchers.rouse_all();
    }
}

fn gather(orders: Vec<Order>) -> Orders {
    let mut all = Orders::default();
    for order in orders {
        match order {
            Order::Assign(assignment) => all.assignments.push(*assignment),
            Order::Changed(task) => all.changed.push(task),
        }
    }
    all
}
