//! An MCP server that passes each request on to an orchestrator's `/mcp/{agent}`.

use crate::dev_folder::DevFolder;
use anyhow::Result;
use reqwest::{Client, Response, header::ACCEPT};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ListToolsResult, PaginatedRequestParams, ServerConfig,
    },
    service::RequestContext,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

/// How long a request waits for an orchestrator that is starting.
const START_MAX: Duration = Duration::from_secs(30);
const ANSWER_MAX: Duration = Duration::from_secs(120);

pub enum Upstream {
    /// Whichever process holds the folder.
    Local(DevFolder),
    Remote {
        url: String,
        token: String,
    },
}

pub struct Relay {
    upstream: Upstream,
    agent: String,
    /// Left off the tools' names.
    prefix: &'static str,
    http: Client,
}

#[derive(Deserialize)]
struct Answer<T> {
    result: Option<T>,
    error: Option<ErrorData>,
    /// Of a request that was refused before it was read as MCP.
    detail: Option<String>,
}

impl Relay {
    pub fn new(upstream: Upstream, agent: String, prefix: &'static str) -> Result<Self> {
        let mut http = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(ANSWER_MAX);
        if !matches!(&upstream, Upstream::Remote { url, .. } if url.starts_with("https:")) {
            // The system's authorities are slow to load, and may be missing.
            http = http.tls_certs_only([]);
        }
        Ok(Self { upstream, agent, prefix, http: http.build()? })
    }

    async fn ask<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T, ErrorData> {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let answer = async { self.send(&message).await?.json::<Answer<T>>().await.map_err(lost) };
        let Answer { result, error, detail } = answer.await?;
        result.ok_or_else(|| error.unwrap_or_else(|| ErrorData::internal_error(detail.unwrap_or_default(), None)))
    }

    /// Tries again only while nothing has been sent.
    async fn send(&self, message: &Value) -> Result<Response, ErrorData> {
        let started = Instant::now();
        while started.elapsed() < START_MAX {
            if let Some((url, token)) = self.address() {
                let request = self.http.post(format!("{url}/mcp/{}", self.agent)).bearer_auth(token).json(message);
                match request.header(ACCEPT, "application/json, text/event-stream").send().await {
                    Err(error) if error.is_connect() => {}
                    sent => return sent.map_err(lost),
                }
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        Err(ErrorData::internal_error(
            "no orchestrator could be reached, so nothing was done; check that it runs",
            None,
        ))
    }

    fn address(&self) -> Option<(String, String)> {
        match &self.upstream {
            Upstream::Local(folder) => folder.url().zip(folder.mcp_token()),
            Upstream::Remote { url, token } => Some((url.clone(), token.clone())),
        }
    }
}

fn lost(error: reqwest::Error) -> ErrorData {
    let message = format!(
        "Interlock's answer was lost ({}), so the outcome is unknown; repeat the request unchanged to learn it",
        error.without_url()
    );
    ErrorData::internal_error(message, None)
}

impl ServerHandler for Relay {
    fn get_info(&self) -> ServerConfig {
        interlock_orchestrator::mcp_server_info()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut list: ListToolsResult = self.ask("tools/list", json!({})).await?;
        for tool in &mut list.tools {
            tool.name = tool.name.strip_prefix(self.prefix).unwrap_or(&tool.name).to_owned().into();
        }
        Ok(list)
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let name = format!("{}{}", self.prefix, call.name);
        let meta = json!({"traceparent": request.meta.get("traceparent")});
        let params = json!({"name": name, "arguments": call.arguments.unwrap_or_default(), "_meta": meta});
        // Hanging up leaves the call for a repeat to join.
        let result = request.ct.run_until_cancelled(self.ask::<CallToolResult>("tools/call", params)).await;
        result.unwrap_or_else(|| Err(ErrorData::internal_error("the client has cancelled", None))).map(Into::into)
    }
}
