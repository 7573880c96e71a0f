//! Concurrency and rate limits, of a tool or a model, and the budget that keeps retries from amplifying an outage.

use crate::config::Throttle;

use std::time::Duration;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};
use tower::retry::budget::{Budget, TpsBudget};

const BUDGET_WINDOW: Duration = Duration::from_secs(10);
/// Retries may add this share to the first attempts, plus a few a second.
const RETRY_SHARE: f32 = 0.2;
const RETRIES_A_SECOND: u32 = 10;

pub struct Limiter {
    places: Option<Semaphore>,
    /// The gap between starts, and when the next may be.
    pace: Option<(Duration, tokio::sync::Mutex<Instant>)>,
    retries: TpsBudget,
}

impl Limiter {
    pub fn new(throttle: Throttle) -> Self {
        let gap = throttle.per_second.and_then(|rate| Duration::try_from_secs_f64(rate.recip()).ok());
        Self {
            places: throttle.concurrency.map(|places| Semaphore::new(places as usize)),
            pace: gap.map(|gap| (gap, Instant::now().into())),
            retries: TpsBudget::new(BUDGET_WINDOW, RETRIES_A_SECOND, RETRY_SHARE),
        }
    }

    /// Waits for a turn, which lasts until the permit is dropped.
    pub async fn admit(&self) -> Option<SemaphorePermit<'_>> {
        let permit = match &self.places {
            Some(places) => places.acquire().await.ok(),
            None => None,
        };
        if let Some((gap, next)) = &self.pace {
            let mut next = next.lock().await;
            if *next > Instant::now() {
                tokio::time::sleep_until(*next).await;
            }
            // Timers are late by up to a millisecond, which must not add up.
            *next = (*next + *gap).max(Instant::now() + gap.saturating_sub(Duration::from_millis(2)));
        }
        permit
    }

    pub fn note_first_attempt(&self) {
        self.retries.deposit();
    }

    pub fn may_retry(&self) -> bool {
        self.retries.withdraw()
    }
}
