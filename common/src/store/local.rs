//! What the backends that run inside this process share.

use super::{Addition, Batch, Outcome, TTL_MS_MAX};
use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use tokio::sync::mpsc;

/// A listener that is this far behind misses signals.
const SIGNALS_WAITING_MAX: usize = 65_536;

pub type Buckets = BTreeMap<u64, i128>;

/// The counter after the addition, unless that passes the cap.
pub fn add(mut buckets: Buckets, addition: &Addition) -> Option<Buckets> {
    let mut buckets = buckets.split_off(&oldest_bucket(addition));
    let amount = buckets.remove(&addition.bucket).unwrap_or(0).saturating_add(addition.amount);
    if amount > 0 {
        buckets.insert(addition.bucket, amount);
    }
    let sum = buckets.values().fold(0_i128, |sum, amount| sum.saturating_add(*amount));
    addition.cap.is_none_or(|cap| sum <= cap).then_some(buckets)
}

pub fn oldest_bucket(addition: &Addition) -> u64 {
    if addition.window_ms == 0 { 0 } else { addition.bucket.saturating_sub(addition.window_ms) }
}

pub fn counter_ttl_ms(addition: &Addition) -> u64 {
    addition.window_ms.saturating_mul(2).min(TTL_MS_MAX)
}

/// When something written now expires, if ever.
pub fn expiry(now: u64, ttl_ms: u64) -> Option<u64> {
    (ttl_ms > 0).then(|| now + ttl_ms.min(TTL_MS_MAX))
}

#[derive(Default)]
pub struct Listeners(Mutex<Vec<mpsc::Sender<String>>>);

impl Listeners {
    pub fn listen(&self) -> BoxStream<'static, String> {
        let (sender, mut receiver) = mpsc::channel(SIGNALS_WAITING_MAX);
        self.0.lock().push(sender);
        futures::stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
    }

    /// Sends the signals of the commits that applied.
    pub fn tell(&self, batch: &Batch, outcomes: &[Outcome]) {
        let mut listeners = self.0.lock();
        listeners.retain(|listener| !listener.is_closed());
        let applied = batch.commits.iter().zip(outcomes).filter(|(_, outcome)| **outcome == Outcome::Applied);
        for signal in applied.flat_map(|(commit, _)| &commit.signals) {
            listeners.iter().for_each(|listener| _ = listener.try_send(signal.clone()));
        }
    }
}
