//! Removes settled trees and old audit entries, a page at a time.

mod audit;
mod tasks;
mod tree;

use interlock_common::{config::Span, namespace::Namespace, store::StoreError};
use std::{convert::Infallible, time::Duration};
use tokio::time::Instant;

const PAGE: u64 = 256;
const REST_MAX: Duration = Duration::from_secs(1);
const REVISIT_MAX: Duration = Duration::from_secs(3600);
/// Going over what had to stay takes at most about one part in this many of the time.
const REVISIT_SHARE: u32 = 10;

/// A walk from the oldest to the newest. It passes over what must stay, and a new one begins at the oldest again.
trait Sweep: Default {
    /// Deals with one page of what is from `cutoff` or before, and says whether more is left.
    async fn step(&mut self, namespace: &Namespace, cutoff: u64) -> Result<bool, StoreError>;
}

pub async fn keep(namespace: &Namespace) -> Infallible {
    let retention = namespace.config.retention;
    let (never, _) = tokio::join!(
        sweep::<tasks::Tasks>(namespace, retention.tasks),
        sweep::<audit::Audit>(namespace, retention.audit)
    );
    never
}

async fn sweep<S: Sweep>(namespace: &Namespace, kept_for: Span) -> Infallible {
    let pace = (kept_for.0 / 10).max(Duration::from_millis(100));
    loop {
        let (mut sweep, began) = (S::default(), Instant::now());
        catch_up(&mut sweep, namespace, kept_for).await;
        let lasts = (began.elapsed() * REVISIT_SHARE).clamp(pace.min(REVISIT_MAX), REVISIT_MAX);
        loop {
            // At random, so that several orchestrators seldom do the same work.
            tokio::time::sleep(interlock_common::clock::backoff(pace, REST_MAX, 1)).await;
            if began.elapsed() >= lasts {
                break;
            }
            catch_up(&mut sweep, namespace, kept_for).await;
        }
    }
}

async fn catch_up(sweep: &mut impl Sweep, namespace: &Namespace, kept_for: Span) {
    let cutoff = namespace.now().saturating_sub(kept_for.ms());
    loop {
        match sweep.step(namespace, cutoff).await {
            Ok(true) => {}
            Ok(false) => return,
            Err(error @ StoreError::Unreadable(_)) => return tracing::warn!(%error, "retention is held up"),
            Err(error) => return tracing::debug!(%error, "retention is held up"),
        }
    }
}
