//! Works through one destination's outbox. Each destination has its own, so one that is down delays no other.

use super::{
    claim::{Claim, Ending},
    destination::{Destination, Step},
    matter::Matter,
    web::Failure,
};
use crate::{Service, service::in_time};
use futures::future::join_all;
use interlock_common::{
    clock::{backoff, millis},
    names,
    store::StoreError,
};
use std::{sync::Arc, time::Duration};
use tokio::{task::JoinSet, time::Instant};

const POLL: Duration = Duration::from_secs(1);
/// Between the attempts of one item.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(60));
/// Before any further item, while all attempts fail.
const PAUSE: (Duration, Duration) = (Duration::from_millis(20), Duration::from_secs(5));

pub struct Courier {
    pub service: Arc<Service>,
    pub name: String,
    pub destination: Destination,
    /// The console's address.
    pub console: String,
}

/// Holds a courier back from a destination that fails or asks for a rest.
struct Pace {
    failures: u32,
    resume_at: Instant,
}

/// How a request went. `None` if there was none.
type Report = Option<Result<(), Failure>>;

impl Pace {
    fn note(&mut self, destination: &str, report: Report) {
        match report {
            None => {}
            Some(Ok(())) => self.failures = 0,
            Some(Err(failure)) => {
                self.failures = self.failures.saturating_add(1);
                if self.failures.is_power_of_two() {
                    tracing::warn!(destination, %failure, in_a_row = self.failures, "a notification is delayed");
                }
                let pause = backoff(PAUSE.0, PAUSE.1, self.failures).max(failure.retry_after);
                self.resume_at = self.resume_at.max(Instant::now() + pause);
            }
        }
    }
}

impl Courier {
    pub async fn run(self: Arc<Self>) {
        let (mut running, shutdown) = (JoinSet::new(), &self.service.shutdown);
        let mut pace = Pace { failures: 0, resume_at: Instant::now() };
        while !shutdown.is_cancelled() {
            let news = self.service.outbox_filled.notified();
            while let Some(report) = running.try_join_next() {
                pace.note(&self.name, report.ok().flatten());
            }
            let held_back = pace.resume_at.saturating_duration_since(Instant::now());
            let rest = match self.destination.width() - running.len() {
                _ if !held_back.is_zero() => held_back,
                0 => POLL,
                room => in_time(self.start_due(&mut running, room)).await.unwrap_or(POLL),
            };
            tokio::select! {
                () = shutdown.cancelled() => {}
                () = news => {}
                () = tokio::time::sleep(rest) => {}
                Some(report) = running.join_next() => pace.note(&self.name, report.ok().flatten()),
            }
        }
        _ = tokio::time::timeout(self.service.namespace.config.notify.timeout.0 + POLL, running.join_all()).await;
    }

    /// Gives the time until more is due.
    async fn start_due(self: &Arc<Self>, running: &mut JoinSet<Report>, room: usize) -> Result<Duration, StoreError> {
        let namespace = &self.service.namespace;
        let next = namespace.due(names::outbox(&self.name), namespace.now() + millis(POLL), room as u64).await?;
        let now = namespace.now();
        let due = next.iter().take_while(|item| item.due <= now);
        for claim in join_all(due.map(|item| Claim::take(namespace, &self.name, &item.member))).await {
            if let Some(claim) = claim? {
                running.spawn(self.clone().deliver(claim));
            }
        }
        Ok(next.first().map_or(POLL, |first| namespace.store.clock().until(first.due)))
    }

    async fn deliver(self: Arc<Self>, mut claim: Claim) -> Report {
        let (namespace, mirrors) = (&self.service.namespace, self.destination.mirrors());
        let matter = match Matter::read(namespace, &self.console, &claim.notice).await {
            Ok(matter) if !claim.is_running_out() => matter,
            // The claim ends by itself, and then the item is due again.
            Ok(_) => return None,
            Err(error) => return Some(Err(Failure::passing(error.to_string()))),
        };
        let give_up_after = namespace.config.notify.give_up_after;
        let (ending, report) = if namespace.now() > matter.cause.at + give_up_after.ms() {
            (Ending::Dropped(format!("it was not delivered in {give_up_after} (notify.give_up_after)")), None)
        } else {
            match self.destination.step(&claim.item, &matter, &mut claim.delivery, claim.was_tried).await {
                Ok(Step::Needless) => (Ending::Delivered, None),
                Ok(Step::Done) => (Ending::Delivered, Some(Ok(()))),
                Ok(Step::Partway) => (Ending::Partway, Some(Ok(()))),
                Err(failure) if failure.is_final => (Ending::Dropped(failure.why), None),
                Err(failure) => {
                    let wait = backoff(BACKOFF.0, BACKOFF.1, claim.delivery.failures.saturating_add(1));
                    (Ending::Failed(wait.max(failure.retry_after)), Some(Err(failure)))
                }
            }
        };
        if let Ending::Dropped(why) = &ending {
            tracing::error!(destination = self.name, item = claim.item, why, "a notification was dropped");
        }
        // What was sent is put on record however long that takes, or it would be sent again.
        while claim.release(namespace, &ending, mirrors && matter.is_open, mirrors).await.is_err() {
            tokio::time::sleep(POLL).await;
        }
        report
    }
}
