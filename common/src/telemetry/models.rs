//! The span and the metrics of one request to a model. It is paid for whether or not its turn is committed.

use super::{
    conventions as names,
    metrics::{METRICS, Measurement, label},
    span::{self, Span},
};
use crate::{
    model::{ModelError, ModelErrorKind},
    run::Run,
};
use interlock_proto::ModelTurn;
use opentelemetry::{Array, Value};

pub fn observe_model(run: &Run, started_at: u64, answer: &Result<ModelTurn, ModelError>) {
    let (task, config, now) = (run.head(), &run.namespace.config, run.now());
    let name = config.agents.get(&task.agent).and_then(|agent| agent.model.as_ref());
    let Some((name, model)) = name.and_then(|name| config.models.get_key_value(name)) else { return };
    let (outcome, usage) = match answer {
        Ok(turn) => ("succeeded", turn.usage.unwrap_or_default()),
        Err(error) => (failure_kind(error.kind), error.usage),
    };
    METRICS.record(Measurement::Model { model: label(name), outcome, usage, took_ms: now.saturating_sub(started_at) });

    let Some(trace) = span::trace_of(&task) else { return };
    let requested = model.model.resolve("").unwrap_or_else(|_| name.clone());
    let mut span = Span::within(trace, [names::CHAT, " ", &requested].concat(), started_at, now);
    span.leaves_the_process();
    span.set(names::OPERATION, names::CHAT);
    span.set(names::PROVIDER, names::provider(model.api));
    span.set(names::MODEL, requested);
    span.set(names::INPUT_TOKENS, usage.input_tokens as i64);
    span.set(names::OUTPUT_TOKENS, usage.output_tokens as i64);
    let cached =
        [(names::CACHE_READ_TOKENS, usage.cache_read_tokens), (names::CACHE_WRITE_TOKENS, usage.cache_write_tokens)];
    cached.into_iter().filter(|(_, tokens)| *tokens > 0).for_each(|(name, tokens)| span.set(name, tokens as i64));
    match answer {
        Ok(turn) => {
            let reason = if turn.calls.is_empty() { "stop" } else { "tool_call" };
            span.set(names::FINISH_REASONS, Value::Array(Array::String(vec![reason.into()])));
            if span::wants_content() && !turn.text.is_empty() {
                span.set(names::OUTPUT, names::message("assistant", span::clipped(&turn.text)));
            }
        }
        // Without its reason, in which a provider can quote the conversation.
        Err(_) => span.fail(outcome, ""),
    }
    span.export();
}

fn failure_kind(kind: ModelErrorKind) -> &'static str {
    match kind {
        ModelErrorKind::Transient { .. } => "transient",
        ModelErrorKind::CutOff => "cut_off",
        ModelErrorKind::Refused => "refused",
        ModelErrorKind::ContextFull => "context_full",
        ModelErrorKind::Permanent => "permanent",
    }
}
