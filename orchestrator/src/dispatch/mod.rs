//! Gives tasks to subagents: at once where a slot is free, and otherwise in turn from the queues.

mod launch;
mod links;
mod pump;
mod stream;

pub use launch::Launched;
pub use links::Links;
