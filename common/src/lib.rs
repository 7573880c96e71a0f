//! What orchestrators and subagents share: configuration, the rules, the policy stack and the store.

pub mod arguments;
pub mod change;
pub mod clock;
pub mod codes;
pub mod config;
pub mod events;
pub mod expr;
pub mod ids;
pub mod journal;
pub mod leases;
pub mod model;
pub mod names;
pub mod namespace;
pub mod policy;
pub mod record;
pub mod rules;
pub mod run;
pub mod schema;
pub mod store;
pub mod telemetry;
pub mod text;
pub mod throttle;
pub mod tls;
pub mod tool;
pub mod tree;
pub mod view;
