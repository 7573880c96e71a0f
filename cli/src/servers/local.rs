//! A whole deployment inside this process. Its parts still talk over gRPC.

use super::{open_store, subagent::USUAL_SLOTS};
use crate::client::{self, Client, answer};
use anyhow::{Result, anyhow, bail};
use interlock_common::{
    config::{Config, Role, Template, TokenConfig},
    ids,
    namespace::Namespace,
    store::Store,
};
use interlock_orchestrator::OneTimeLink;
use interlock_proto::ListSubagentsRequest;
use interlock_subagent::Options;
use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};
use tokio::{net::TcpListener, runtime::Handle, task::JoinSet};
use tokio_util::sync::CancellationToken;

pub struct Local {
    pub url: String,
    /// The secret of the token `dev`, which may submit, approve and operate.
    pub token: String,
    /// Calls with that token.
    pub client: Client,
    /// The secret of the token `mcp`, which may only submit.
    pub mcp_token: String,
    config: Arc<Config>,
    store: Store,
    work_token: String,
    orchestrator: Part,
    subagents: Part,
}

#[derive(Default)]
struct Part {
    tasks: JoinSet<Result<()>>,
    stop: CancellationToken,
}

impl Local {
    /// An orchestrator and one subagent, ready for work. Without a `token`, one is generated.
    pub async fn start(config: Config, listener: TcpListener, token: Option<String>) -> Result<Self> {
        let mut local = Self::without_subagent(config, listener, token).await?;
        local.add_subagent(&Handle::current()).await?;
        Ok(local)
    }

    pub async fn without_subagent(mut config: Config, listener: TcpListener, token: Option<String>) -> Result<Self> {
        let (token, work_token) = (token.map_or_else(new_secret, Ok)?, new_secret()?);
        // The certificate is for a cluster's name, and its key is not on a developer's machine.
        config.server.tls = None;
        add_token(&mut config, "dev", &token, vec![Role::Submit, Role::Approve, Role::Operate]);
        // Derived, so that it too outlasts a restart.
        let mcp_token = ids::derive(&["mcp", &token]);
        add_token(&mut config, "mcp", &mcp_token, vec![Role::Submit]);
        add_token(&mut config, "dev-subagent", &work_token, vec![Role::Work]);
        let (config, url, mut orchestrator) = (Arc::new(config), own_url(listener.local_addr()?), Part::default());
        let store = open_store(&config).await?;
        // Before the server has the listener, which it closes if it cannot start.
        let client = client::connect(&url, &token).await?;
        let serving = interlock_orchestrator::serve(config.clone(), store.clone(), listener, orchestrator.stop.clone());
        orchestrator.tasks.spawn(async { Ok(serving.await?) });
        Ok(Self { url, token, client, mcp_token, config, store, work_token, orchestrator, subagents: Part::default() })
    }

    pub fn namespace(&self) -> Namespace {
        Namespace { config: self.config.clone(), store: self.store.clone() }
    }

    /// Into the console, as `dev`.
    pub async fn sign_in_link(&self) -> Result<OneTimeLink> {
        Ok(OneTimeLink::issue(&self.namespace(), &self.token).await?)
    }

    /// Returns once the orchestrator lists it.
    pub async fn add_subagent(&mut self, runtime: &Handle) -> Result<()> {
        let options = Options {
            orchestrators: vec![self.url.clone()],
            token: self.work_token.clone(),
            slots: USUAL_SLOTS,
            agents: Vec::new(),
            probes: None,
        };
        let (mut client, started_at) = (self.client.clone(), self.store.now());
        let working =
            interlock_subagent::run(self.config.clone(), self.store.clone(), options, self.subagents.stop.clone());
        self.subagents.tasks.spawn_on(async { Ok(working.await?) }, runtime);
        let listed = async {
            loop {
                let page = answer(client.list_subagents(ListSubagentsRequest {})).await.unwrap_or_default();
                if page.items.iter().any(|subagent| subagent.started_at >= started_at) {
                    return;
                }
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::select! {
            () = listed => Ok(()),
            error = self.failure() => Err(error),
        }
    }

    /// Serves until `stop` is cancelled or a part fails, then drains.
    pub async fn serve(mut self, stop: &CancellationToken) -> Result<()> {
        let failure = stop.run_until_cancelled(self.failure()).await;
        let drained = self.drain().await;
        failure.map_or(drained, Err)
    }

    /// Subagents go first, since they report to the orchestrator until their last write is recorded.
    pub async fn drain(self) -> Result<()> {
        let subagents = self.subagents.drain().await;
        self.orchestrator.drain().await.and(subagents)
    }

    async fn failure(&mut self) -> anyhow::Error {
        let ended = tokio::select! {
            biased;
            ended = self.orchestrator.next_end() => ended,
            ended = self.subagents.next_end() => ended,
        };
        ended.and_then(|ended| ended.err()).unwrap_or_else(|| anyhow!("a server stopped by itself"))
    }
}

impl Part {
    /// A task whose runtime was shut down has not failed.
    async fn next_end(&mut self) -> Option<Result<()>> {
        loop {
            match self.tasks.join_next().await? {
                Err(error) if error.is_cancelled() => {}
                ended => return Some(ended.unwrap_or_else(|panic| bail!(panic))),
            }
        }
    }

    async fn drain(mut self) -> Result<()> {
        self.stop.cancel();
        let mut all = Ok(());
        while let Some(ended) = self.next_end().await {
            all = all.and(ended);
        }
        all
    }
}

fn new_secret() -> Result<String> {
    interlock_common::ids::secret().map_err(|error| anyhow!("cannot generate a token: {error}"))
}

/// Beside a token of the file that has the same name.
fn add_token(config: &mut Config, name: &str, secret: &str, roles: Vec<Role>) {
    let mut name = name.to_owned();
    while config.tokens.contains_key(&name) {
        name += "-local";
    }
    config.tokens.insert(name, TokenConfig { secret: Template::new(secret), roles });
}

fn own_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    format!("http://{address}")
}
