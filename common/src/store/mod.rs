//! The store: its contract, its backends, and the handle through which everything reads and commits.

mod contract;
mod handle;

pub use contract::*;
pub use handle::Store;
