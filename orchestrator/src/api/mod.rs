//! gRPC and HTTP, on one listener. Both only translate to and from the [`Service`].

pub(crate) mod extract;
mod grpc;
mod http;
mod listener;
mod mcp;
mod mcp_answer;
mod openapi;
mod problem;
mod tls;

pub use listener::listen;
pub use mcp::mcp_server_info;
pub use tls::Tls;

use crate::{Service, StartError};
use axum::Router;
use std::sync::Arc;

pub async fn router(service: &Arc<Service>) -> Result<Router, StartError> {
    let http = http::routes().merge(mcp::routes(service)?).with_state(service.clone());
    let routes = grpc::routes(service).await?.merge(http).merge(crate::console::routes(service));
    Ok(routes.fallback(problem::no_route).method_not_allowed_fallback(problem::wrong_method))
}
