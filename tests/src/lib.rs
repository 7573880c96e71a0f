//! What the black-box tests share: a [`Cluster`] of real processes, and the [`World`] that they act on.
//!
//! A test states its agents and tools, scripts the model, acts through the [`Api`], and counts effects at the tools.
//!
//! ```no_run
//! use interlock_tests::*;
//!
//! # async fn example() {
//! let cluster = Cluster::start("agents.billing.tools = ['send_payment'] \n [tools.send_payment]").await;
//! let Cluster { api, world, .. } = &cluster;
//! world.script("pay", [call("send_payment", json!({"amount": 5})), say("paid")]);
//!
//! let id = api.submit("billing", "pay").await;
//! api.approve(&id).await;
//! assert_task(&api.ended(&id).await, "completed", &["succeeded"]);
//! assert_eq!(world.bank().effects(), [json!({"amount": 5})]);
//! # }
//! ```
//!
//! Build the binary first: `cargo build --workspace --bin interlock`.

mod api;
mod checks;
mod cluster;
mod config;
pub mod example;
mod process;
mod proxy;
pub mod redis;
mod wait;
mod world;

pub use api::{Answer, Api, Bearer, secret};
pub use checks::{assert_task, error_code, parsed};
pub use cluster::{Cluster, ClusterBuilder, Launch, Orchestrator, Subagent};
pub use process::{Process, binary};
pub use proxy::Proxy;
pub use serde_json::{Value, json};
pub use wait::{Gate, PATIENCE, eventually, in_time, until};
pub use world::{Act, ModelRequest, Reply, Tool, ToolRequest, ToolResult, World, call, calls, delegate, say};
