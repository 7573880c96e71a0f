//! Traces, metrics and logs.
//!
//! Nearly all of it is drawn from commits, once they have applied. So a thing is reported once, by whichever process
//! records its end, and a span does not depend on the process in which it began.

mod calls;
pub mod context;
mod conventions;
mod export;
mod logs;
pub mod metrics;
mod models;
mod report;
mod span;
mod tasks;

pub use calls::{observe_calls, traceparent};
pub use models::observe_model;
pub use report::Report;
pub use tasks::observe_move;

/// Keep it until the process ends. Dropping it sends the last spans.
#[must_use]
pub struct Telemetry(());

/// Needs a tokio runtime.
pub fn init(service: &'static str) -> Telemetry {
    logs::start();
    if let Err(error) = export::start(service) {
        tracing::error!(%error, "nothing is traced; correct the OTEL_EXPORTER_OTLP_* variables");
    }
    Telemetry(())
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        export::finish();
    }
}

/// A variable that is set and not blank.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn variable_is(name: &str, value: &str) -> bool {
    variable(name).is_some_and(|found| found.eq_ignore_ascii_case(value))
}
