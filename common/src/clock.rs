//! Time, as milliseconds since the Unix epoch.

use std::time::{Duration, SystemTime, UNIX_EPOCH};
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, Default)]
pub enum Clock {
    #[default]
    System,
    /// Follows tokio's timer, which a simulation pauses and advances.
    Virtual { origin: Instant, origin_ms: u64 },
}

impl Clock {
    pub fn now(self) -> u64 {
        match self {
            Self::System => SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, millis),
            Self::Virtual { origin, origin_ms } => origin_ms + millis(origin.elapsed()),
        }
    }

    pub fn until(self, at: u64) -> Duration {
        Duration::from_millis(at.saturating_sub(self.now()))
    }
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// The time after which a claim's holder sends nothing.
///
/// It has passed once either clock says so: the wall clock can be set back, and the monotonic one stands still
/// while a machine is suspended.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    clock: Clock,
    at: u64,
    instant: Instant,
}

impl Deadline {
    pub fn after(clock: Clock, duration: Duration) -> Self {
        Self { clock, at: clock.now() + millis(duration), instant: Instant::now() + duration }
    }

    pub fn at(self) -> u64 {
        self.at
    }

    pub fn has_passed(self) -> bool {
        Instant::now() >= self.instant || self.clock.now() >= self.at
    }
}

/// Doubles from `first` with each failure after the first, up to `most`, and varies by a quarter either way.
pub fn backoff(first: Duration, most: Duration, failures: u32) -> Duration {
    let doubled = first.saturating_mul(1 << failures.saturating_sub(1).min(20));
    doubled.min(most).mul_f64(0.75 + fastrand::f64() / 2.0)
}
