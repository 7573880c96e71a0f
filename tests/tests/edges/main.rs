//! Model clients and tool transports, against local servers that hold them to their contracts.

mod apis;
mod command_tools;
mod http_tools;
mod mcp_http;
mod mcp_stdio;
mod model_errors;
mod model_turns;
mod server;
mod support;
mod tasks;
mod tls;
