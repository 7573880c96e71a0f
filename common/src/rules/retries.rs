//! Whether and when a failed attempt is followed by another.

use crate::{
    clock::backoff,
    config::{Policy, Risk},
    tool::Failure,
};
use std::time::Duration;

/// A longer wait parks the task, so that it holds no slot.
pub const IN_SLOT_MAX: Duration = Duration::from_secs(5);
const BACKOFF_MAX: Duration = Duration::from_secs(3600);
/// A server that asks for a longer wait is taken to have said no.
pub const RETRY_AFTER_MAX: Duration = Duration::from_secs(86_400);

/// How long to wait before the next attempt, if there is to be one after this many.
pub fn delay(policy: &Policy, attempts: u32, failure: &Failure) -> Option<Duration> {
    let own = match policy.risk() {
        Risk::ReadOnly => Duration::ZERO,
        Risk::Idempotent => backoff(policy.backoff.0, BACKOFF_MAX, attempts),
        Risk::NonIdempotent => return None,
    };
    let asked = failure.retry_after.unwrap_or_default();
    (failure.transient && attempts < policy.attempts && asked <= RETRY_AFTER_MAX).then(|| own.max(asked))
}
