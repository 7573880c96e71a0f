//! What orchestrators and subagents share: configuration, the rules, the policy stack and the store.

pub mod arguments;
pub mod clock;
pub mod config;
pub mod expr;
pub mod ids;
pub mod model;
pub mod schema;
pub mod store;
pub mod text;
pub mod tool;
