//! An OTLP collector for both protocols, which keeps what it is sent.

use axum::{body::Bytes, extract::State, http::HeaderMap, routing::post};
use interlock_tests::{Gate, until};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::{KeyValue, any_value::Value},
};
use parking_lot::Mutex;
use prost::Message;
use std::{collections::BTreeMap, sync::Arc};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    /// In hexadecimal, as the next two.
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub nanos: std::ops::Range<u64>,
    pub attributes: BTreeMap<String, String>,
    pub resource: BTreeMap<String, String>,
    /// Its status message, if it failed.
    pub error: Option<String>,
    /// Of the request that brought it.
    pub headers: HeaderMap,
}

impl Span {
    pub fn get(&self, attribute: &str) -> &str {
        self.attributes.get(attribute).map_or("", String::as_str)
    }

    /// What a request that was made in this span carries.
    pub fn traceparent(&self) -> String {
        format!("00-{}-{}-01", self.trace, self.id)
    }
}

pub struct Collector {
    pub url: String,
    intake: Intake,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

#[derive(Clone)]
struct Intake {
    spans: Arc<Mutex<Vec<Span>>>,
    gate: Gate,
}

impl Collector {
    pub async fn start() -> Self {
        let gate = Gate::new();
        gate.open();
        Self::start_at("127.0.0.1:0", &gate).await
    }

    /// It answers nothing until the gate is open.
    pub async fn start_at(address: &str, gate: &Gate) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let intake = Intake { spans: Arc::default(), gate: gate.clone() };
        let over_http = async |State(intake): State<Intake>, headers: HeaderMap, body: Bytes| {
            intake.take(headers, ExportTraceServiceRequest::decode(body).unwrap()).await;
        };
        let routes = tonic::service::Routes::new(TraceServiceServer::new(intake.clone())).into_axum_router();
        let routes = routes.route("/v1/traces", post(over_http).with_state(intake.clone()));
        Self { url, intake, _server: AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future())) }
    }

    /// In the order of their starts.
    pub fn spans(&self) -> Vec<Span> {
        let mut spans = self.intake.spans.lock().clone();
        spans.sort_by_key(|span| span.nanos.start);
        spans
    }

    /// Waits for at least this many spans of one name.
    pub async fn named(&self, name: &str, count: usize) -> Vec<Span> {
        let is_named = |span: &Span| span.name == name;
        let enough = |spans: &Vec<Span>| spans.iter().filter(|span| is_named(span)).count() >= count;
        until(&format!("{count} of {name:?}"), async || self.spans(), enough)
            .await
            .into_iter()
            .filter(is_named)
            .collect()
    }
}

impl Intake {
    async fn take(&self, headers: HeaderMap, request: ExportTraceServiceRequest) {
        const STATUS_ERROR: i32 = 2;
        self.gate.pass().await;
        for batch in request.resource_spans {
            let resource = as_text(batch.resource.unwrap_or_default().attributes);
            self.spans.lock().extend(batch.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| Span {
                name: span.name,
                trace: hex::encode(span.trace_id),
                id: hex::encode(span.span_id),
                parent: hex::encode(span.parent_span_id),
                nanos: span.start_time_unix_nano..span.end_time_unix_nano,
                attributes: as_text(span.attributes),
                resource: resource.clone(),
                error: span.status.filter(|status| status.code == STATUS_ERROR).map(|status| status.message),
                headers: headers.clone(),
            }));
        }
    }
}

#[async_trait::async_trait]
impl TraceService for Intake {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<ExportTraceServiceResponse>, tonic::Status> {
        self.take(request.metadata().clone().into_headers(), request.into_inner()).await;
        Ok(tonic::Response::new(ExportTraceServiceResponse::default()))
    }
}

fn as_text(attributes: Vec<KeyValue>) -> BTreeMap<String, String> {
    fn shown(value: Option<Value>) -> String {
        match value {
            Some(Value::StringValue(text)) => text,
            Some(Value::IntValue(number)) => number.to_string(),
            Some(Value::BoolValue(truth)) => truth.to_string(),
            Some(Value::ArrayValue(list)) => {
                list.values.into_iter().map(|item| shown(item.value)).collect::<Vec<_>>().join(",")
            }
            other => format!("{other:?}"),
        }
    }
    attributes.into_iter().map(|pair| (pair.key, shown(pair.value.unwrap_or_default().value))).collect()
}
