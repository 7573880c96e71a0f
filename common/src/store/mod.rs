//! The store: its contract, its backends, and the handle through which everything reads and commits.

mod contract;
mod handle;
mod local;
#[cfg(feature = "memory")]
mod memory;
mod open;
mod redis;
mod sqlite;

pub use contract::*;
pub use handle::Store;
#[cfg(feature = "memory")]
pub use memory::{Memory, Snapshot};
pub use open::{FORMAT, open, open_backend};

/// How long a writer's last outcomes are kept.
const WRITER_TTL_MS: u64 = 86_400_000;

/// Longer lifetimes are cut to this, some 140,000 years, so that no backend's expiry time overflows.
const TTL_MS_MAX: u64 = 1 << 52;

fn superseded() -> StoreError {
    StoreError::Unavailable("this writer has already sent a later batch".into())
}
