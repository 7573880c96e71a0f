//! The rules: pure functions from what was read to what is to be committed. Nothing here does I/O.

pub mod alerts;
pub mod approvals;
pub mod doubts;
pub mod gate;
pub mod grants;
pub mod halfway;
pub mod keys;
pub mod loops;
pub mod outbox;
pub mod retention;
pub mod retries;
pub mod task;
pub mod totals;
pub mod trust;
