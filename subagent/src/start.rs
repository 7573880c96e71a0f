//! Builds a subagent from the configuration. It reads only the credentials of the agents that it runs.

use crate::{Parts, Worker, models, probes, setup_error::SetupError, tools::Catalog, uplink::GrpcUplink};
use interlock_common::{
    config::{Config, MissingVariable},
    namespace::Namespace,
    rules::grants,
    store::Store,
};
use std::{collections::BTreeMap, sync::Arc};
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

pub struct Options {
    /// It uses one at a time, and moves to the next when that fails.
    pub orchestrators: Vec<String>,
    pub token: String,
    pub slots: u32,
    /// Empty: all.
    pub agents: Vec<String>,
    /// For `/metrics`, `/healthz` and `/readyz`.
    pub probes: Option<TcpListener>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("there is no agent `{name}`; the configuration has: {known}")]
    UnknownAgent { name: String, known: String },
    #[error("`{0}` is not an orchestrator's address; write it like http://127.0.0.1:7420")]
    Address(String),
    #[error("the token holds characters that a header cannot; set INTERLOCK_TOKEN to a token with the `work` role")]
    Token,
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Variable(#[from] MissingVariable),
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error(transparent)]
    Tls(#[from] interlock_common::tls::TlsError),
}

pub async fn run(
    config: Arc<Config>,
    store: Store,
    options: Options,
    shutdown: CancellationToken,
) -> Result<(), StartError> {
    let all: Vec<String> = config.agents.keys().cloned().collect();
    if let Some(name) = options.agents.iter().find(|name| !all.contains(name)) {
        return Err(StartError::UnknownAgent { name: name.clone(), known: all.join(", ") });
    }
    let agents = if options.agents.is_empty() { all } else { options.agents };
    let mut models = BTreeMap::new();
    for (name, model) in &config.models {
        if agents.iter().any(|agent| config.agents[agent].model.as_ref() == Some(name)) {
            models.insert(name.clone(), models::connect(name, model)?);
        }
    }
    let own = agents.iter().flat_map(|agent| config.agents[agent].tools.clone());
    let tools: Vec<_> = own.chain(undo_tools_below(&config, &agents)).collect();
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "subagent".into());
    let parts = Parts {
        name: format!("{host}/{}", std::process::id()),
        slots: options.slots,
        toolbox: Arc::new(Catalog::new(config.clone(), &tools)?),
        uplink: Arc::new(GrpcUplink::new(&config, &options.orchestrators, &options.token)?),
        agents,
        models,
    };
    let worker = Worker::new(Namespace { config, store }, parts)?;
    let _probes =
        options.probes.map(|listener| AbortOnDropHandle::new(tokio::spawn(probes::serve(worker.clone(), listener))));
    worker.serve(shutdown).await
}

/// A task undoes its children's effects itself. Withholding an undo tool's variables withholds the tool.
fn undo_tools_below(config: &Arc<Config>, agents: &[String]) -> Vec<String> {
    let reach: Vec<_> = agents.iter().flat_map(|agent| grants::reach(config, agent)).collect();
    let policies = config.policies().filter(|(tool, _)| grants::allows(&reach, tool));
    let undo_tools = policies.filter_map(|(_, policy)| Some(policy.undo.as_ref()?.tool.clone()));
    undo_tools.filter(|tool| Catalog::new(config.clone(), std::slice::from_ref(tool)).is_ok()).collect()
}
