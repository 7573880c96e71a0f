//! The store's backends: one contract for all three, and what each promises about durability.

mod conformance;
mod model;
mod on_memory;
mod on_redis;
mod on_sqlite;
mod support;

/// The server that `on_redis` runs.
fn program() -> std::path::PathBuf {
    "redis-server".into()
}
