//! A task's place in a trace: taken from the request that makes the task, and stored with it.

use super::export;
use crate::ids;
use interlock_proto::TraceContext;
use opentelemetry::{
    Context, TraceFlags, TraceId,
    propagation::TextMapPropagator,
    trace::{SpanContext, SpanKind, TraceContextExt, TraceState},
};
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SamplingDecision};
use std::collections::HashMap;

pub const TRACEPARENT: &str = "traceparent";

tokio::task_local! {
    static CALLER: Option<SpanContext>;
}

/// Serves a request that came with this `traceparent`. One that is malformed is ignored, as the standard says.
pub fn serve<F: Future>(traceparent: Option<&str>, request: F) -> impl Future<Output = F::Output> + use<F> {
    let caller = traceparent.map(|value| {
        let carrier = HashMap::from([(TRACEPARENT.to_owned(), value.to_owned())]);
        TraceContextPropagator::new().extract(&carrier).span().span_context().clone()
    });
    CALLER.scope(caller.filter(SpanContext::is_valid), request)
}

/// For a task that the request being served makes: below the caller's span, else `otherwise`, else in a new trace.
pub fn of_request(otherwise: Option<TraceContext>) -> Option<TraceContext> {
    let caller = CALLER.try_with(Clone::clone).ok().flatten();
    if caller.is_none() && otherwise.is_some() {
        return otherwise;
    }
    let Some(exporter) = export::exporter() else {
        // With no span of its own, a task stands in its caller's, so that tools still join the caller's trace.
        return caller.map(|caller| {
            let span_id = u64::from_be_bytes(caller.span_id().to_bytes());
            let trace_id = caller.trace_id().to_bytes().into();
            TraceContext { trace_id, span_id, parent_span_id: span_id, sampled: caller.is_sampled() }
        });
    };
    let trace_id = caller.as_ref().map_or_else(|| TraceId::from(fastrand::u128(1..)), SpanContext::trace_id);
    let parent_span_id = caller.as_ref().map_or(0, |caller| u64::from_be_bytes(caller.span_id().to_bytes()));
    let parent = caller.map(|caller| Context::new().with_remote_span_context(caller));
    let sampling = exporter.sampler.should_sample(parent.as_ref(), trace_id, "", &SpanKind::Internal, &[], &[]);
    let sampled = sampling.decision == SamplingDecision::RecordAndSample;
    Some(TraceContext { trace_id: trace_id.to_bytes().into(), span_id: ids::number(), parent_span_id, sampled })
}

/// For a task that another one leads to.
pub fn below(parent: Option<&TraceContext>) -> Option<TraceContext> {
    let parent = parent?;
    let span_id = if has_own_span(parent) { ids::number() } else { parent.span_id };
    Some(TraceContext { span_id, parent_span_id: parent.span_id, ..parent.clone() })
}

fn has_own_span(trace: &TraceContext) -> bool {
    trace.span_id != trace.parent_span_id
}

/// Whether this process exports the task's spans.
pub(super) fn is_exported(trace: &TraceContext) -> bool {
    trace.sampled && has_own_span(trace) && export::exporter().is_some()
}

pub(super) fn trace_id(trace: &TraceContext) -> TraceId {
    trace.trace_id.as_slice().try_into().map_or(TraceId::INVALID, TraceId::from_bytes)
}

pub(super) fn span_context(trace: &TraceContext, span_id: u64) -> SpanContext {
    SpanContext::new(trace_id(trace), span_id.into(), TraceFlags::SAMPLED, false, TraceState::NONE)
}

pub(super) fn header(trace: &TraceContext, span_id: u64) -> String {
    format!("00-{}-{span_id:016x}-0{}", trace_id(trace), u8::from(trace.sampled))
}
