//! What is to be told of a change if it applies.

use super::{
    context, logs,
    metrics::{METRICS, Measurement},
    span::Span,
};
use crate::config::Config;
use interlock_proto::{AuditRecord, TaskRecord};
use opentelemetry::TraceId;

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(super) spans: Vec<Span>,
    pub(super) measurements: Vec<Measurement>,
    /// For the log.
    trace_id: Option<TraceId>,
}

impl Report {
    pub(super) fn concerns(&mut self, task: &TaskRecord) {
        self.trace_id = task.trace.as_ref().map(context::trace_id);
    }

    pub fn extend(&mut self, other: Self) {
        self.spans.extend(other.spans);
        self.measurements.extend(other.measurements);
        self.trace_id = self.trace_id.or(other.trace_id);
    }

    /// The change has applied, with these audit entries, after this many milliseconds.
    pub fn publish(self, config: &Config, audits: &[AuditRecord], took_ms: u64) {
        METRICS.record(Measurement::Commit { took_ms });
        self.measurements.into_iter().for_each(|measurement| METRICS.record(measurement));
        for record in audits {
            for entry in &record.entries {
                METRICS.count(config, entry);
                logs::event(config, &record.task_id, entry, self.trace_id);
            }
        }
        self.spans.into_iter().for_each(Span::export);
    }
}
