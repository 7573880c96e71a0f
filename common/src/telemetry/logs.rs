//! Logs, on standard error. `RUST_LOG` sets the level, and `INTERLOCK_LOG_FORMAT=json` the format.

use super::{metrics::tool_label, variable, variable_is};
use crate::config::Config;
use interlock_proto::{AuditEntry, AuditEvent};
use opentelemetry::TraceId;
use std::io::IsTerminal;
use tracing::Level;
use tracing_subscriber::{
    EnvFilter,
    filter::{LevelFilter, Targets},
    prelude::*,
};

pub fn start() {
    let filter = EnvFilter::new(variable("RUST_LOG").unwrap_or_else(|| "warn,interlock=info".into()));
    // Libraries quote whole messages below their warnings, and the MCP one in those too.
    let ceiling = Targets::new()
        .with_default(Level::WARN)
        .with_target("interlock", Level::TRACE)
        .with_target("rmcp", LevelFilter::OFF);
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    if variable_is("INTERLOCK_LOG_FORMAT", "json") {
        _ = logs.json().flatten_event(true).finish().with(ceiling).try_init();
    } else {
        _ = logs.with_ansi(std::io::stderr().is_terminal()).finish().with(ceiling).try_init();
    }
}

/// An audit entry, without its arguments and its reason.
pub fn event(config: &Config, task: &str, entry: &AuditEntry, trace_id: Option<TraceId>) {
    macro_rules! log {
        ($level:expr) => {
            tracing::event!(
                target: "interlock::audit",
                $level,
                task,
                trace_id = trace_id.map(tracing::field::display),
                tool = entry.call.map(|_| tool_label(config, entry)),
                key = Some(entry.key.as_str()).filter(|key| !key.is_empty()),
                "{}",
                entry.event().name(),
            )
        };
    }
    match entry.event() {
        AuditEvent::DoubtContradicted => log!(Level::ERROR),
        AuditEvent::DoubtRaised | AuditEvent::TaskPartial | AuditEvent::TaskStalled => log!(Level::WARN),
        AuditEvent::DoubtOpened | AuditEvent::TaskFailed | AuditEvent::TaskReassigned => log!(Level::INFO),
        _ => log!(Level::DEBUG),
    }
}
