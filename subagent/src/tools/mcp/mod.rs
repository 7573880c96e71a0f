//! MCP servers as tools.
//!
//! `rmcp` runs the protocol, over wires of our own: its transports re-send, and cannot say whether a request left.

mod call;
mod framing;
mod http;
mod link;
mod listing;
mod server;
mod session;
mod stdio;
mod wire;

pub use server::Server;
