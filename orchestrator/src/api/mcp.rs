//! `/mcp/{agent}`: an agent's whitelist as an MCP server. It keeps no sessions, so any orchestrator can answer.

use super::{
    extract::{Path, read_body},
    mcp_answer,
};
use crate::{ApiError, Caller, ErrorKind, GatewayCall, Service, StartError};
use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, header, request::Parts},
    response::{IntoResponse, Response},
    routing::post,
};
use interlock_common::telemetry::context::{self as trace, TRACEPARENT};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
        ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
    transport::streamable_http_server::{
        StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
    },
};
use serde_json::{Value, json};
use std::sync::Arc;
use url::{Host, Url};

const THREAD: &str = "Interlock-Thread";
const CONTEXT: &str = "Interlock-Context";

struct Endpoint {
    transport: StreamableHttpService<Gateway, NeverSessionManager>,
    public_url: Option<String>,
}

struct Gateway(Arc<Service>);

/// What the HTTP request says, beside its message.
#[derive(Clone)]
struct Visit {
    caller: Caller,
    agent: String,
    thread: String,
    context: String,
    traceparent: String,
    /// Where people reach this deployment.
    site: String,
}

pub fn routes(service: &Arc<Service>) -> Result<Router<Arc<Service>>, StartError> {
    let (config, shared) = (&service.namespace.config, service.clone());
    let public_url = config.server.public_url.as_ref().map(|url| url.resolve("server.public_url")).transpose()?;
    let settings = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(config.limits.request_bytes)
        // Every request needs a token, so a page gains nothing by pointing its own name here.
        .disable_allowed_hosts();
    let transport = StreamableHttpService::new(move || Ok(Gateway(shared.clone())), Arc::default(), settings);
    let endpoint = Arc::new(Endpoint { transport, public_url });
    let serve = async move |State(service): State<Arc<Service>>, caller: Caller, Path(agent), request: Request| {
        endpoint.serve(&service, caller, agent, request).await
    };
    Ok(Router::new().route("/mcp/{agent}", post(serve)))
}

impl Endpoint {
    async fn serve(
        &self,
        service: &Service,
        caller: Caller,
        agent: String,
        request: Request,
    ) -> Result<Response, ApiError> {
        let (mut parts, body) = request.into_parts();
        let host = parts.uri.authority().map_or_else(|| text(&parts.headers, "Host"), |host| Ok(host.as_str()))?;
        if parts.headers.contains_key(header::ORIGIN) && !self.is_own_origin(text(&parts.headers, "Origin")?, host) {
            let message = "pages of other sites may not call this server; see server.public_url";
            return Err(ErrorKind::Forbidden.error("foreign_origin", message));
        }
        service.check_gateway(&caller, &agent)?;
        let visit = Visit {
            caller,
            agent,
            thread: text(&parts.headers, THREAD)?.into(),
            context: text(&parts.headers, CONTEXT)?.into(),
            traceparent: text(&parts.headers, TRACEPARENT).unwrap_or_default().into(),
            site: self.public_url.clone().unwrap_or_else(|| format!("http://{host}")),
        };
        parts.extensions.insert(visit);
        let request = Request::from_parts(parts, Body::from(read_body(service, body).await?));
        Ok(self.transport.handle(request).await.into_response())
    }

    /// That of `server.public_url`, or this very server on loopback.
    fn is_own_origin(&self, origin: &str, host: &str) -> bool {
        let Ok(origin) = Url::parse(origin) else { return false };
        let is_at = |url: &str| Url::parse(url).is_ok_and(|url| url.origin() == origin.origin());
        let is_loopback = origin.host().is_some_and(|name| match name {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        });
        self.public_url.as_deref().is_some_and(is_at) || (is_loopback && is_at(&format!("http://{host}")))
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Result<&'a str, ApiError> {
    let value = headers.get(name).map_or(Ok(""), |value| str::from_utf8(value.as_bytes()));
    value.map_err(|_| ApiError::malformed(format!("the {name} header is not UTF-8; send it in that, or in ASCII")))
}

/// What an MCP client is told of Interlock.
pub fn mcp_server_info() -> ServerConfig {
    ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
        .with_server_info(Implementation::new("interlock", env!("CARGO_PKG_VERSION")))
        .with_instructions(
            "Some calls need a person's approval, and answer that they are pending. Tell the user, and later repeat \
             the call with the same arguments to get its result.",
        )
}

impl ServerHandler for Gateway {
    fn get_info(&self) -> ServerConfig {
        mcp_server_info()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        mut request: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let Visit { caller, agent, .. } = visit(&mut request)?;
        let tools = self.0.list_gateway_tools(&caller, &agent).await?;
        Ok(ListToolsResult::with_all_items(tools.into_iter().map(mcp_answer::tool).collect()))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        mut request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Visit { caller, agent, thread, context, traceparent, site } = visit(&mut request)?;
        let traceparent = request.meta.get(TRACEPARENT).and_then(Value::as_str).unwrap_or(&traceparent);
        let arguments = Value::Object(params.arguments.unwrap_or_default()).to_string();
        let call = GatewayCall { agent, thread, context, tool: params.name.into(), arguments };
        let call = trace::serve(Some(traceparent), self.0.call_through_gateway(&caller, call));
        // Dropping the wait leaves the call for a repeat to join.
        let call = request.ct.run_until_cancelled(call).await;
        let call = call.ok_or_else(|| ErrorData::internal_error("the client has gone", None))??;
        Ok(mcp_answer::result(call, &site).into())
    }
}

fn visit(request: &mut RequestContext<RoleServer>) -> Result<Visit, ErrorData> {
    let visit = request.extensions.get_mut::<Parts>().and_then(|parts| parts.extensions.remove());
    visit.ok_or_else(|| ErrorData::internal_error("the request has lost its caller", None))
}

impl From<ApiError> for ErrorData {
    fn from(ApiError { kind, code, message }: ApiError) -> Self {
        let data = Some(json!({ "code": code }));
        if matches!(kind, ErrorKind::Busy | ErrorKind::Unavailable | ErrorKind::Internal) {
            Self::internal_error(message, data)
        } else {
            Self::invalid_params(message, data)
        }
    }
}
