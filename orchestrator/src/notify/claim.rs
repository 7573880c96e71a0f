//! One orchestrator's hold on one item of an outbox.
//!
//! An item is two records. Its causes overwrite the notice without looking, and orchestrators take turns on the
//! delivery. An item leaves the outbox only if its notice is still the one that was delivered.

use interlock_common::{
    change::Change,
    clock::{Deadline, millis},
    names,
    namespace::Namespace,
    record::{Stored, stamp},
    rules::outbox,
    store::{ABSENT, Outcome, Read, Stamp, StoreError},
};
use interlock_proto::{AuditEvent, Delivery, Notice};
use std::time::Duration;

pub struct Claim {
    destination: String,
    pub item: String,
    pub notice: Stored<Notice>,
    pub delivery: Delivery,
    stamp: Stamp,
    /// It has been claimed before.
    pub was_tried: bool,
    send_by: Deadline,
}

pub enum Ending {
    Delivered,
    Partway,
    /// Due again after this long.
    Failed(Duration),
    Dropped(String),
}

impl Claim {
    /// `None` if it is another's, or is gone.
    pub async fn take(namespace: &Namespace, destination: &str, item: &str) -> Result<Option<Self>, StoreError> {
        let (notice_name, delivery_name) = (names::notice(destination, item), names::delivery(destination, item));
        let [notice, seen] = namespace.read([notice_name.clone(), delivery_name.clone()].map(Read::Record)).await?;
        let (notice, seen) = (notice.record::<Notice>()?, seen.record::<Delivery>()?);
        let (mut change, outbox) = (namespace.change(), names::outbox(destination));
        change.guard(notice_name, stamp(&notice));
        change.guard(delivery_name.clone(), stamp(&seen));
        let Some(notice) = notice else {
            change.dequeue(outbox, item);
            return namespace.commit(change).await.map(|_| None);
        };
        let mut delivery = seen.as_deref().cloned().unwrap_or_default();
        if delivery.claimed_until > change.now {
            change.enqueue(outbox, item, delivery.claimed_until);
            return namespace.commit(change).await.map(|_| None);
        }
        // Half a lease to begin a request, its timeout, and half a lease to put it on record.
        let (lease, timeout) = (namespace.config.store.lease.0, namespace.config.notify.timeout.0);
        let send_by = Deadline::after(namespace.store.clock(), lease / 2);
        delivery.claimed_until = change.now + millis(lease + timeout);
        change.enqueue(outbox, item, delivery.claimed_until);
        let stamp = change.put(delivery_name, &delivery, 0);
        let (destination, item, was_tried) = (destination.into(), item.into(), seen.is_some());
        Ok(namespace.apply(change).await?.then_some(Self {
            destination,
            item,
            notice,
            delivery,
            stamp,
            was_tried,
            send_by,
        }))
    }

    /// A request that began now could outlast the claim.
    pub fn is_running_out(&self) -> bool {
        self.send_by.has_passed()
    }

    /// `is_remembered`: a later notice will need to know what was sent. `mirrors`: saying it again does no harm.
    pub async fn release(
        &self,
        namespace: &Namespace,
        ending: &Ending,
        is_remembered: bool,
        mirrors: bool,
    ) -> Result<(), StoreError> {
        let outcome = match ending {
            Ending::Partway => namespace.commit(self.postponed(namespace.change(), Duration::ZERO, 0)).await?,
            Ending::Failed(wait) => {
                let failures = self.delivery.failures.saturating_add(1);
                namespace.commit(self.postponed(namespace.change(), *wait, failures)).await?
            }
            Ending::Delivered | Ending::Dropped(_) => {
                match namespace.commit(self.finished(namespace.change(), ending, is_remembered)).await? {
                    // More has happened meanwhile.
                    Outcome::Conflict(1) => {
                        namespace.commit(self.postponed(namespace.change(), Duration::ZERO, 0)).await?
                    }
                    outcome => outcome,
                }
            }
        };
        if outcome != Outcome::Applied && mirrors { self.make_up(namespace).await } else { Ok(()) }
    }

    fn postponed(&self, mut change: Change, wait: Duration, failures: u32) -> Change {
        change.replace(self.delivery_name(), self.stamp, &self.unclaimed(failures), 0);
        change.enqueue(names::outbox(&self.destination), &self.item, change.now + millis(wait));
        change
    }

    fn finished(&self, mut change: Change, ending: &Ending, is_remembered: bool) -> Change {
        let notice = names::notice(&self.destination, &self.item);
        change.guard(self.delivery_name(), self.stamp);
        change.guard(notice.clone(), self.notice.stamp);
        change.delete(notice);
        change.dequeue(names::outbox(&self.destination), &self.item);
        if is_remembered {
            change.put(self.delivery_name(), &self.unclaimed(0), 0);
        } else {
            change.delete(self.delivery_name());
        }
        if let (Ending::Dropped(why), Some(cause)) = (ending, &self.notice.cause) {
            let entry = change.audit(&self.notice.task_id, &self.notice.root_id, AuditEvent::NotificationDropped);
            entry.subject.clone_from(&cause.subject);
            entry.reason = format!("{} to {}: {why}", cause.event().name(), self.destination);
        }
        change
    }

    /// The claim was lost, so what this holder sent may have arrived after a later word. The item is delivered anew.
    async fn make_up(&self, namespace: &Namespace) -> Result<(), StoreError> {
        loop {
            let (seen, mut change) = (namespace.get::<Delivery>(self.delivery_name()).await?, namespace.change());
            match seen {
                None => _ = change.replace(self.delivery_name(), ABSENT, &self.unclaimed(0), 0),
                Some(seen) => change.guard(self.delivery_name(), seen.stamp),
            }
            outbox::put(&mut change, &self.destination, &self.item, &self.notice);
            if namespace.apply(change).await? {
                return Ok(());
            }
        }
    }

    fn unclaimed(&self, failures: u32) -> Delivery {
        Delivery { claimed_until: 0, failures, ..self.delivery.clone() }
    }

    fn delivery_name(&self) -> String {
        names::delivery(&self.destination, &self.item)
    }
}
