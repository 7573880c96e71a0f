//! Agents that run elsewhere: external tasks, MCP over HTTP and over stdio, and the API's description.

mod description;
mod external;
mod mcp_http;
mod mcp_sdk;
mod sdk;
