//! Model clients and MCP transports against other people's implementations.

mod mcp_servers;
mod real_model;
#[allow(dead_code, reason = "the ordinary tests use the rest")]
#[path = "../../tests/edges/support.rs"]
mod support;

fn installed(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run scripts/test-extended"))
}
