//! What every orchestrator does in the background. Any number may do it at once.

mod leases;
mod retention;
mod timers;

use crate::service::Service;
use futures::StreamExt;
use interlock_common::events::Signal;
use std::{convert::Infallible, sync::Arc, time::Duration};

/// Everything is pushed. Polling is the safety net.
const POLL: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_millis(200);

impl Service {
    /// Runs until shutdown.
    pub async fn keep(self: &Arc<Self>) {
        let mut jobs = tokio::task::JoinSet::new();
        let [a, b, c, d, e] = [(); 5].map(|()| self.clone());
        jobs.spawn(async move { a.hear_signals().await });
        jobs.spawn(async move { b.pump().await });
        jobs.spawn(async move { c.keep_timers().await });
        jobs.spawn(async move { d.keep_leases().await });
        jobs.spawn(async move { retention::keep(&e.namespace).await });
        tokio::select! {
            biased;
            () = self.shutdown.cancelled() => {}
            // An orchestrator without one of them must not seem healthy.
            Some(Err(error)) = jobs.join_next() => tracing::error!(%error, "a background job has ended; stopping"),
        }
        self.shutdown.cancel();
        self.watchers.rouse_all();
    }

    async fn hear_signals(&self) -> Infallible {
        loop {
            if let Ok(mut signals) = self.namespace.store.listen().await {
                self.links.suspect_backlog();
                self.watchers.rouse_all();
                self.timer_set.notify_one();
                while let Some(text) = signals.next().await {
                    Signal::parse(&text).into_iter().for_each(|signal| self.heed(signal));
                }
            }
            tokio::time::sleep(AFTER_FAILURE).await;
        }
    }

    fn heed(&self, signal: Signal<'_>) {
        if matches!(signal, Signal::Ready(_) | Signal::Progress(_) | Signal::Rested { .. }) {
            _ = self.activity.send(());
        }
        match signal {
            Signal::Ready(agent) => self.links.note_backlog(agent),
            Signal::Timer(due) if self.namespace.store.clock().until(due) < POLL => self.timer_set.notify_one(),
            Signal::Progress(root) => self.watchers.progressed(root),
            Signal::Rested { root, told, .. } if told != self.id => self.watchers.rested(root, None),
            Signal::Changed(task) => self.links.tell_changed(task),
            Signal::Outbox => self.outbox_filled.notify_waiters(),
            Signal::Timer(_) | Signal::Rested { .. } => {}
        }
    }
}
