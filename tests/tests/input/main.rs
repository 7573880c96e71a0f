//! Input of every kind: random, damaged, too large, slow, and as people really save it. And the codes that name its faults.

#[allow(dead_code, reason = "the tests of the edges use the rest")]
#[path = "../edges/apis.rs"]
mod apis;
#[allow(dead_code, reason = "the tests of the edges use the rest")]
#[path = "../edges/server.rs"]
mod server;
#[allow(dead_code, reason = "the tests of the edges use the rest")]
#[path = "../edges/support.rs"]
mod support;

mod arguments;
mod bodies;
mod codes;
mod costly;
mod limits;
mod random;
mod records;
mod stalls;
mod streams;
mod templates;
mod wire;
