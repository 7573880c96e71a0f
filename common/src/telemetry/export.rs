//! Sends spans over OTLP, from a thread of its own and a bounded queue, so that no task ever waits for a collector.

use super::{conventions::CAPTURE_CONTENT, metrics::METRICS, variable, variable_is};
use opentelemetry::KeyValue;
use opentelemetry_otlp::{ExporterBuildError, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{self, BatchConfigBuilder, BatchSpanProcessor, ShouldSample, SpanData, SpanExporter, SpanProcessor},
};
use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};
use tonic::transport::ClientTlsConfig;

/// Far below the standard's five seconds: a killed process takes its unsent spans with it.
const DELAY: Duration = Duration::from_millis(100);
const QUEUE_SPANS: usize = 16_384;
/// With content in every span, a batch still fits the 4 MiB that collectors accept.
const BATCH_SPANS: usize = 256;
const FINISH_MAX: Duration = Duration::from_secs(2);

static EXPORTER: OnceLock<Exporter> = OnceLock::new();

pub struct Exporter {
    pub sampler: Box<dyn ShouldSample>,
    pub wants_content: bool,
    pub queue: BatchSpanProcessor,
}

pub fn exporter() -> Option<&'static Exporter> {
    EXPORTER.get()
}

pub fn start(service: &'static str) -> Result<(), ExporterBuildError> {
    let is_wanted = setting("ENDPOINT").is_some() || variable_is("OTEL_TRACES_EXPORTER", "otlp");
    if !is_wanted || variable_is("OTEL_SDK_DISABLED", "true") || variable_is("OTEL_TRACES_EXPORTER", "none") {
        return Ok(());
    }
    let mut batches = BatchConfigBuilder::default();
    if variable("OTEL_BSP_SCHEDULE_DELAY").is_none() {
        batches = batches.with_scheduled_delay(DELAY);
    }
    if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
        batches = batches.with_max_queue_size(QUEUE_SPANS);
    }
    if variable("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").is_none() {
        batches = batches.with_max_export_batch_size(BATCH_SPANS);
    }
    let mut queue = BatchSpanProcessor::new(Watched { otlp: otlp()?, is_failing: false.into() }, batches.build());
    queue.set_resource(&resource(service));
    let (sampler, wants_content) = (trace::Config::default().sampler, variable_is(CAPTURE_CONTENT, "true"));
    _ = EXPORTER.set(Exporter { sampler, wants_content, queue });
    Ok(())
}

pub fn finish() {
    if let Some(exporter) = exporter() {
        _ = exporter.queue.shutdown_with_timeout(FINISH_MAX);
    }
}

fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn otlp() -> Result<opentelemetry_otlp::SpanExporter, ExporterBuildError> {
    let builder = opentelemetry_otlp::SpanExporter::builder();
    let is_grpc = setting("PROTOCOL").is_some_and(|protocol| protocol.eq_ignore_ascii_case("grpc"));
    // Left to itself, the gRPC exporter trusts no authority at all.
    if is_grpc && setting("ENDPOINT").is_some_and(|endpoint| !endpoint.starts_with("http://")) {
        return builder.with_tonic().with_tls_config(ClientTlsConfig::new().with_native_roots()).build();
    }
    builder.build()
}

/// What the environment says comes first.
fn resource(service: &'static str) -> Resource {
    let stated = Resource::builder().build();
    let is_stated = |(key, value): &(&opentelemetry::Key, &opentelemetry::Value)| {
        key.as_str() != "service.name" || !value.as_str().starts_with("unknown_service")
    };
    let instance = format!("{}/{}", variable("HOSTNAME").as_deref().unwrap_or(service), std::process::id());
    Resource::builder_empty()
        .with_service_name(service)
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attribute(KeyValue::new("service.instance.id", instance))
        .with_attributes(stated.iter().filter(is_stated).map(|(key, value)| KeyValue::new(key.clone(), value.clone())))
        .build()
}

/// Counts the spans that a collector did not take, and logs the start of each outage.
#[derive(Debug)]
struct Watched {
    otlp: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for Watched {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len() as u64;
        let sent = self.otlp.export(batch).await;
        let was_failing = self.is_failing.swap(sent.is_err(), Ordering::Relaxed);
        if sent.is_err() {
            METRICS.spans_refused.inc_by(spans);
            if !was_failing {
                // Without the error, which can quote an address that holds a password.
                tracing::warn!("spans are being lost; check the collector, and OTEL_EXPORTER_OTLP_PROTOCOL");
            }
        }
        sent
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
