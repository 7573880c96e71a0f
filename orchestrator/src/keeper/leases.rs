//! Takes back the tasks of subagents whose lease has ended.

use super::{AFTER_FAILURE, POLL};
use crate::service::{Service, in_time};
use interlock_common::{
    leases, names,
    namespace::EVER,
    record::stamp,
    store::{Queued, StoreError},
};
use interlock_proto::WorkerRecord;
use std::{convert::Infallible, time::Duration};
use tokio::time::Instant;

const PAGE: u64 = 64;

impl Service {
    pub(super) async fn keep_leases(&self) -> Infallible {
        let grace = self.namespace.config.store.lease.0 / 2;
        let (mut in_touch_since, mut last_answer) = (Instant::now(), Instant::now());
        loop {
            let leases = in_time(self.namespace.due(names::LEASES, EVER, PAGE)).await;
            // While the store was away no subagent could renew, so each first gets the time to.
            if leases.is_err() || last_answer.elapsed() > POLL + grace {
                in_touch_since = Instant::now();
            }
            last_answer = Instant::now();
            let pause = match leases {
                Ok(leases) => self.reap(&leases, in_touch_since.elapsed() >= grace).await,
                Err(error) => Err(error),
            };
            if pause.is_err() {
                in_touch_since = Instant::now();
            }
            tokio::time::sleep(pause.unwrap_or(AFTER_FAILURE)).await;
            // The safety net for a missed signal that a task is queued.
            self.links.suspect_backlog();
        }
    }

    /// Gives the time until it is worth looking again.
    async fn reap(&self, leases: &[Queued], is_fair: bool) -> Result<Duration, StoreError> {
        for Queued { due, member: worker } in leases {
            let left = self.namespace.store.clock().until(*due);
            if !left.is_zero() {
                return Ok(left.min(POLL));
            } else if !is_fair {
                return Ok(AFTER_FAILURE);
            }
            let registration = stamp(&self.namespace.get::<WorkerRecord>(names::worker(worker)).await?);
            // Taking back another's tasks takes time, in which this one may have renewed or registered anew.
            let ended = self.namespace.due(names::LEASES, *due, PAGE).await?;
            if !ended.iter().any(|lease| lease.member == *worker) {
                continue;
            }
            tracing::info!(subagent = worker, "its lease has ended");
            self.links.remove(registration);
            leases::evict(&self.namespace, worker, registration).await?;
        }
        Ok(if leases.is_empty() { POLL } else { AFTER_FAILURE })
    }
}
