//! Logs, on standard error. `RUST_LOG` sets the level.

use std::io::IsTerminal;
use tracing_subscriber::EnvFilter;

/// Keep it until the process ends.
#[must_use]
pub struct Telemetry(());

pub fn init(_service: &'static str) -> Telemetry {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,interlock=info"));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    _ = logs.with_ansi(std::io::stderr().is_terminal()).try_init();
    Telemetry(())
}
