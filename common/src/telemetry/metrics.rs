//! Prometheus metrics. Each process counts what it has itself committed, so they are summed over all processes.

use crate::{codes, config::Config, tool::DELEGATE};
use interlock_proto::{AuditEntry, AuditEvent, Risk, Usage};
use parking_lot::RwLock;
use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Metric, Registry},
};
use std::{
    collections::BTreeSet,
    sync::{LazyLock, OnceLock, atomic::AtomicU64},
};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const PREFIX: &str = "interlock";
/// Stands for a name that a model made up, and for any past [`NAMES_MAX`].
const OTHER: &str = "(other)";
/// An MCP server can keep listing new tools.
const NAMES_MAX: usize = 2048;
const SECONDS: [f64; 14] = [0.002, 0.01, 0.05, 0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0, 14400.0, 86400.0];

pub(super) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Counters<const N: usize> = Family<Labels<N>, Counter>;
type Durations = Family<Labels<1>, Histogram>;

pub(super) struct Metrics {
    events: Counters<1>,
    non_idempotent: Counters<1>,
    calls: Counters<3>,
    retries: Counters<1>,
    duplicates: Counters<1>,
    tasks: Counters<2>,
    model_requests: Counters<2>,
    tokens: Counters<2>,
    pub spans_refused: Counter,
    tool_seconds: Durations,
    task_seconds: Durations,
    wait_seconds: Durations,
    model_seconds: Durations,
    commit_seconds: Histogram,
    registry: Registry,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Measurement {
    Commit { took_ms: u64 },
    Attempt { tool: &'static str, took_ms: u64 },
    Wait { reason: &'static str, took_ms: u64 },
    Task { agent: &'static str, status: &'static str, took_ms: u64 },
    Model { model: &'static str, outcome: &'static str, usage: Usage, took_ms: u64 },
}

impl Metrics {
    fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let durations = || Durations::new_with_constructor(|| Histogram::new(SECONDS));
        let mut registry = Registry::with_prefix(PREFIX);
        let to = &mut registry;
        Self {
            events: add(to, "audit_events", "Entries written to the audit log", Family::default()),
            non_idempotent: add(to, "non_idempotent_calls", "Non-idempotent calls cleared to leave", Family::default()),
            calls: add(to, "tool_calls", "Calls that have ended", Family::default()),
            retries: add(to, "tool_retries", "Attempts after a call's first", Family::default()),
            duplicates: add(to, "duplicates_stopped", "Calls answered from an earlier effect", Family::default()),
            tasks: add(to, "tasks", "Tasks that have ended", Family::default()),
            model_requests: add(to, "model_requests", "Requests to models", Family::default()),
            tokens: add(to, "model_tokens", "Model tokens; input includes the cached ones", Family::default()),
            spans_refused: add(to, "spans_refused", "Spans that no collector took", Counter::default()),
            tool_seconds: add(to, "tool_duration_seconds", "One attempt of a call", durations()),
            task_seconds: add(to, "task_duration_seconds", "From a task's creation to its end", durations()),
            wait_seconds: add(to, "wait_duration_seconds", "Waits of tasks that have ended", durations()),
            model_seconds: add(to, "model_duration_seconds", "One request to a model", durations()),
            commit_seconds: add(to, "commit_duration_seconds", "Until a commit is durable", Histogram::new(SECONDS)),
            registry,
        }
    }

    pub fn count(&self, config: &Config, entry: &AuditEntry) {
        let (event, tool) = (entry.event(), || ("tool", tool_label(config, entry)));
        self.events.get_or_create(&[("event", event_label(event))]).inc();
        if let Some(outcome) = outcome(event) {
            self.calls.get_or_create(&[tool(), ("risk", crate::view::risk(entry.risk())), ("outcome", outcome)]).inc();
        }
        let is_attempt = event == AuditEvent::CallAttempted;
        let by_tool = [
            (&self.non_idempotent, is_attempt && entry.risk() == Risk::NonIdempotent),
            (&self.retries, is_attempt && entry.attempt > 1),
            (&self.duplicates, event == AuditEvent::CallDeduplicated),
        ];
        for (counters, _) in by_tool.into_iter().filter(|(_, counts)| *counts) {
            counters.get_or_create(&[tool()]).inc();
        }
    }

    pub fn record(&self, measurement: Measurement) {
        let time = |durations: &Durations, label, ms| durations.get_or_create(&[label]).observe(seconds(ms));
        match measurement {
            Measurement::Commit { took_ms } => self.commit_seconds.observe(seconds(took_ms)),
            Measurement::Attempt { tool, took_ms } => time(&self.tool_seconds, ("tool", tool), took_ms),
            Measurement::Wait { reason, took_ms } => time(&self.wait_seconds, ("reason", reason), took_ms),
            Measurement::Task { agent, status, took_ms } => {
                self.tasks.get_or_create(&[("agent", agent), ("status", status)]).inc();
                time(&self.task_seconds, ("agent", agent), took_ms);
            }
            Measurement::Model { model, outcome, usage, took_ms } => {
                self.model_requests.get_or_create(&[("model", model), ("outcome", outcome)]).inc();
                time(&self.model_seconds, ("model", model), took_ms);
                let tokens = [
                    ("input", usage.input_tokens),
                    ("output", usage.output_tokens),
                    ("cache_read", usage.cache_read_tokens),
                    ("cache_write", usage.cache_write_tokens),
                ];
                for (kind, tokens) in tokens.into_iter().filter(|(_, tokens)| *tokens > 0) {
                    self.tokens.get_or_create(&[("model", model), ("type", kind)]).inc_by(tokens);
                }
            }
        }
    }
}

/// The answer to one scrape: gauges that are read for it, and then this process's counts.
pub struct Scrape(Registry);

impl Default for Scrape {
    fn default() -> Self {
        Self(Registry::with_prefix(PREFIX))
    }
}

impl Scrape {
    pub fn gauge(&mut self, name: &str, help: &str, value: f64) {
        let gauge = Gauge::<f64, AtomicU64>::default();
        gauge.set(value);
        self.0.register(name, help, gauge);
    }

    pub fn by_agent<'a>(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (&'a str, f64)>) {
        let gauges = Family::<Labels<1>, Gauge<f64, AtomicU64>>::default();
        values
            .into_iter()
            .for_each(|(agent, value)| _ = gauges.get_or_create(&[("agent", label(agent))]).inc_by(value));
        self.0.register(name, help, gauges);
    }

    pub fn text(self) -> String {
        let mut page = String::new();
        // Writing to a string cannot fail.
        _ = text::encode_registry(&mut page, &self.0);
        _ = text::encode(&mut page, &METRICS.registry);
        page
    }
}

pub fn seconds(ms: u64) -> f64 {
    ms as f64 / 1000.0
}

/// How a call ended, if the event is that.
pub(super) fn outcome(event: AuditEvent) -> Option<&'static str> {
    match event {
        AuditEvent::CallSucceeded => Some("succeeded"),
        AuditEvent::CallFailed => Some("failed"),
        AuditEvent::CallDenied => Some("denied"),
        AuditEvent::CallRejected => Some("rejected"),
        AuditEvent::CallDeduplicated => Some("deduplicated"),
        _ => None,
    }
}

fn event_label(event: AuditEvent) -> &'static str {
    static NAMES: [OnceLock<String>; 256] = [const { OnceLock::new() }; 256];
    NAMES.get(event as usize).map_or(OTHER, |name| name.get_or_init(|| event.name()))
}

/// A name that is no tool's is the model's own text, and so both unbounded and content.
pub(super) fn tool_label(config: &Config, entry: &AuditEntry) -> &'static str {
    let was_found = entry.risk() != Risk::None && entry.reason != codes::TOOL_UNAVAILABLE;
    let was_put_to_a_person = !entry.subject.is_empty();
    let exists = was_found || was_put_to_a_person || entry.tool == DELEGATE || config.tools.contains_key(&entry.tool);
    if exists { label(&entry.tool) } else { OTHER }
}

/// Keeps the name for the life of the process, so that counting under it allocates nothing.
pub(super) fn label(name: &str) -> &'static str {
    static NAMES: RwLock<BTreeSet<&'static str>> = RwLock::new(BTreeSet::new());
    if let Some(known) = NAMES.read().get(name) {
        return known;
    }
    let mut names = NAMES.write();
    if names.len() < NAMES_MAX && !names.contains(name) {
        names.insert(name.to_owned().leak());
    }
    names.get(name).copied().unwrap_or(OTHER)
}
