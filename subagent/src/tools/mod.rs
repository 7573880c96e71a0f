//! The ways to reach a tool. A transport is one file that implements `Transport`, and one line in the [`Catalog`].

mod catalog;
mod command;
mod encoding;
mod http;
mod mcp;
mod outcome;
mod placeholders;
mod process;
mod route;

pub use catalog::Catalog;
