//! Renews the subagent's lease, and squares what it runs with what the store says it holds.

use super::Worker;
use interlock_common::{
    leases, names,
    namespace::EVER,
    store::{ABSENT, Queued, StoreError},
};
use std::{collections::BTreeSet, convert::Infallible};

impl Worker {
    pub(super) async fn keep_lease(&self) -> Infallible {
        let period = self.namespace.config.store.lease.0 / 4;
        let (mut pause, mut strays) = (period, BTreeSet::new());
        loop {
            tokio::time::sleep(pause).await;
            pause = match self.renew(&mut strays).await {
                Ok(()) => period,
                Err(error) => {
                    tracing::debug!(%error, "the lease was not renewed");
                    period / 8
                }
            };
        }
    }

    async fn renew(&self, strays: &mut BTreeSet<Queued>) -> Result<(), StoreError> {
        let registration = self.state.lock().registration;
        if registration == ABSENT {
            return Ok(());
        }
        if !leases::renew(&self.namespace, &self.id, registration).await?
            && self.state.lock().registration == registration
        {
            self.evicted.notify_waiters();
        }
        let runs = self.runs();
        let held = self.namespace.due(names::held_by(&self.id), EVER, EVER).await?;
        let held_ids: BTreeSet<&str> = held.iter().map(|held| held.member.as_str()).collect();
        runs.iter().filter(|run| !held_ids.contains(run.head().id.as_str())).for_each(|run| run.nudge());

        // An assignment that is missing twice in a row is not on its way: its orchestrator died before sending it.
        let running: BTreeSet<String> = runs.iter().map(|run| run.head().id.clone()).collect();
        let missing: BTreeSet<Queued> = held.into_iter().filter(|held| !running.contains(&held.member)).collect();
        let is_lost = |epoch| !self.state.lock().running.contains_key(&epoch);
        let lost = missing
            .intersection(strays)
            .map(|stray| leases::take_back(&self.namespace, &self.id, &stray.member, is_lost));
        futures::future::try_join_all(lost).await?;
        *strays = missing;
        Ok(())
    }
}
