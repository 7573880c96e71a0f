//! A finished span, made from stored times.

use super::{context, conventions as names, export};
use crate::ids;
use interlock_proto::{TaskRecord, TraceContext};
use opentelemetry::{
    InstrumentationScope, KeyValue, Value,
    trace::{SpanKind, Status},
};
use opentelemetry_sdk::trace::{SpanData, SpanProcessor};
use std::{
    borrow::Cow,
    time::{Duration, UNIX_EPOCH},
};

const CONTENT_BYTES_MAX: usize = 4096;
const ATTRIBUTES_USUAL: usize = 10;

#[derive(Clone, Debug)]
pub struct Span(SpanData);

/// The task's trace, if this process exports its spans.
pub fn trace_of(task: &TaskRecord) -> Option<&TraceContext> {
    task.trace.as_ref().filter(|trace| context::is_exported(trace))
}

pub fn wants_content() -> bool {
    export::exporter().is_some_and(|exporter| exporter.wants_content)
}

pub fn clipped(content: &str) -> &str {
    crate::text::clip(content, CONTENT_BYTES_MAX)
}

impl Span {
    /// A child of the task's own span.
    pub fn within(trace: &TraceContext, name: impl Into<Cow<'static, str>>, from: u64, to: u64) -> Self {
        let time = |ms| UNIX_EPOCH + Duration::from_millis(ms);
        Self(SpanData {
            span_context: context::span_context(trace, ids::number()),
            parent_span_id: trace.span_id.into(),
            parent_span_is_remote: false,
            span_kind: SpanKind::Internal,
            name: name.into(),
            start_time: time(from),
            // The two can be from different machines' clocks.
            end_time: time(to.max(from)),
            attributes: Vec::with_capacity(ATTRIBUTES_USUAL),
            dropped_attributes_count: 0,
            events: Default::default(),
            links: Default::default(),
            status: Status::Unset,
            instrumentation_scope: InstrumentationScope::builder("interlock").build(),
        })
    }

    /// For a span whose id others have been told before it exists.
    pub fn place(&mut self, trace: &TraceContext, id: u64, parent: u64) {
        (self.0.span_context, self.0.parent_span_id) = (context::span_context(trace, id), parent.into());
    }

    pub fn leaves_the_process(&mut self) {
        self.0.span_kind = SpanKind::Client;
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<Value>) {
        self.0.attributes.push(KeyValue::new(name, value));
    }

    /// Neither part may hold content.
    pub fn fail(&mut self, kind: impl Into<Value>, reason: &str) {
        self.set(names::ERROR, kind);
        self.0.status = Status::error(reason.to_owned());
    }

    pub fn export(self) {
        if let Some(exporter) = export::exporter() {
            exporter.queue.on_end(self.0);
        }
    }
}
