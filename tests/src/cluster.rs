//! A deployment of real processes on its own Redis.

use crate::{
    Api, Process, Proxy, Reply, World, binary, config, eventually,
    redis::{Port, Redis},
    secret,
};
use interlock_proto::Task;
use reqwest::Method;
use std::{
    fs,
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::TempDir;

/// Orchestrators, subagents, Redis and a [`World`], all of which end when it is dropped.
///
/// A test's config is completed for it:
/// - `$WORLD` becomes the world's URL;
/// - the store is the cluster's Redis;
/// - the tokens are `admin` (submit, approve, operate), `shop` and `desk` (submit), `approver`, `second_approver`,
///   `operator`, `worker` and `monitor`;
/// - an agent with no `model` gets the world's, which is named `scripted`;
/// - a tool with no `schema` takes any object, and one with no transport is the world's tool of its name.
pub struct Cluster {
    /// The first orchestrator, as `admin`.
    pub api: Api,
    pub subagents: Vec<Subagent>,
    pub orchestrators: Vec<Orchestrator>,
    pub world: World,
    redis: Option<Redis>,
    layers: Vec<String>,
    env: Vec<(String, String)>,
    folder: TempDir,
}

pub struct ClusterBuilder {
    layers: Vec<String>,
    env: Vec<(String, String)>,
    subagents: usize,
    subagent: Launch,
    orchestrator: Launch,
    world: Option<World>,
    store_url: Option<String>,
}

/// How one process differs from the usual.
#[derive(Clone, Default)]
pub struct Launch {
    args: Vec<String>,
    env: Vec<(String, String)>,
    orchestrator: Option<String>,
}

impl Launch {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|&arg| arg.into()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// It reaches Redis through this proxy.
    pub fn store(self, proxy: &Proxy) -> Self {
        self.env(config::STORE_URL, &format!("redis://{}", proxy.address()))
    }

    /// A subagent dials this address, such as a proxy's, and not the first orchestrator's.
    pub fn orchestrator(self, address: &str) -> Self {
        Self { orchestrator: Some(address.into()), ..self }
    }
}

impl ClusterBuilder {
    /// More config, which overrides the earlier setting by setting: `.config("tools.pay.timeout = '1s'")`.
    pub fn config(mut self, text: &str) -> Self {
        self.layers.push(text.into());
        self
    }

    /// For every process.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// How many to start with; two by default.
    pub fn subagents(self, count: usize) -> Self {
        Self { subagents: count, ..self }
    }

    pub fn each_subagent(self, launch: Launch) -> Self {
        Self { subagent: launch, ..self }
    }

    pub fn orchestrator(self, launch: Launch) -> Self {
        Self { orchestrator: launch, ..self }
    }

    /// A world that the test has already started.
    pub fn world(self, world: World) -> Self {
        Self { world: Some(world), ..self }
    }

    /// A Redis that the test runs itself.
    pub fn store_url(self, url: &str) -> Self {
        Self { store_url: Some(url.into()), ..self }
    }

    /// Returns once every process is ready.
    pub async fn start(self) -> Cluster {
        let redis = if self.store_url.is_none() { Some(Redis::start().await) } else { None };
        let store_url = self.store_url.or(redis.as_ref().map(Redis::url)).unwrap_or_default();
        let port = Port::reserve();
        let mut cluster = Cluster {
            api: admin_of(&port),
            subagents: Vec::new(),
            orchestrators: Vec::new(),
            world: match self.world {
                Some(world) => world,
                None => World::start().await,
            },
            redis,
            layers: self.layers,
            env: [(config::STORE_URL.into(), store_url)].into_iter().chain(self.env).collect(),
            folder: TempDir::new().expect("a temporary folder"),
        };
        cluster.reconfigure("");
        cluster.start_orchestrator(port, self.orchestrator).await;
        (0..self.subagents).for_each(|_| cluster.spawn_subagent(self.subagent.clone()));
        for subagent in &mut cluster.subagents {
            subagent.ready().await;
        }
        cluster
    }
}

impl Cluster {
    /// One orchestrator and two subagents.
    pub async fn start(config: &str) -> Self {
        Self::builder(config).start().await
    }

    pub fn builder(config: &str) -> ClusterBuilder {
        ClusterBuilder {
            layers: vec![config.into()],
            env: Vec::new(),
            subagents: 2,
            subagent: Launch::new(),
            orchestrator: Launch::new(),
            world: None,
            store_url: None,
        }
    }

    /// Scripts the model for this input, and runs it until the task ends or needs a person.
    pub async fn play(&self, agent: &str, input: &str, turns: impl IntoIterator<Item = Reply>) -> Task {
        self.world.script(input, turns);
        self.api.run(agent, input).await
    }

    pub fn redis(&mut self) -> &mut Redis {
        self.redis.as_mut().expect("this test runs its own Redis")
    }

    /// A new proxy in front of Redis, for [`Launch::store`].
    pub async fn store_proxy(&mut self) -> Proxy {
        Proxy::start(&format!("127.0.0.1:{}", self.redis().port())).await
    }

    /// Where the config is, and where processes run.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn config_path(&self) -> PathBuf {
        self.folder().join("interlock.toml")
    }

    /// Overrides settings, for the processes that start from now on.
    pub fn reconfigure(&mut self, text: &str) {
        self.layers.push(text.into());
        fs::write(self.config_path(), config::complete(&self.layers, self.world.url())).expect("a writable folder");
    }

    /// The binary, set up to reach the first orchestrator as `admin`, with nothing else of the test's environment.
    pub fn command(&self) -> Command {
        let mut command = Command::new(binary());
        let inherited = ["PATH", "RUST_LOG"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.current_dir(self.folder()).env_clear().envs(inherited).env("HOME", self.folder());
        command.env("INTERLOCK_URL", self.api.url()).env("INTERLOCK_TOKEN", secret("admin")).envs(self.env.clone());
        command
    }

    /// Returns its index in `orchestrators` once it is ready.
    pub async fn add_orchestrator(&mut self, launch: Launch) -> usize {
        self.start_orchestrator(Port::reserve(), launch).await
    }

    /// Returns its index in `subagents` once it is ready.
    pub async fn add_subagent(&mut self, launch: Launch) -> usize {
        let index = self.subagents.len();
        self.spawn_subagent(launch);
        self.subagents[index].ready().await;
        index
    }

    async fn start_orchestrator(&mut self, port: Port, launch: Launch) -> usize {
        let (index, address) = (self.orchestrators.len(), address_of(&port));
        let mut command = self.server_command("orchestrator", launch);
        command.args(["--listen", &address]);
        let process = Process::spawn(&format!("orchestrator {index}"), command);
        self.orchestrators.push(Orchestrator { api: admin_of(&port), address, process, _port: port });
        self.orchestrators[index].ready().await;
        index
    }

    fn spawn_subagent(&mut self, launch: Launch) {
        let url = format!("http://{}", launch.orchestrator.as_ref().unwrap_or(&self.orchestrators[0].address));
        let mut command = self.server_command("subagent", launch);
        command.args(["--orchestrator", &url]);
        self.subagents.push(Subagent(Process::spawn(&format!("subagent {}", self.subagents.len()), command)));
    }

    fn server_command(&self, role: &str, launch: Launch) -> Command {
        let mut command = self.command();
        command.arg(role).arg("--config").arg(self.config_path()).args(launch.args);
        command.env("INTERLOCK_TOKEN", secret("worker")).envs(launch.env);
        command
    }
}

fn address_of(port: &Port) -> String {
    format!("127.0.0.1:{}", port.number())
}

fn admin_of(port: &Port) -> Api {
    Api::new(&format!("http://{}", address_of(port)), &secret("admin"))
}

/// Also a [`Process`].
pub struct Orchestrator {
    /// As `admin`.
    pub api: Api,
    /// Like `127.0.0.1:12345`.
    pub address: String,
    process: Process,
    _port: Port,
}

impl Orchestrator {
    /// Kills it if it runs, and waits until it is ready again on the same port.
    pub async fn restart(&mut self) {
        self.process.respawn();
        self.ready().await;
    }

    async fn ready(&mut self) {
        eventually("the orchestrator to be ready", async || {
            assert!(self.process.is_running(), "the orchestrator ended as it started");
            self.api.anonymous(Method::GET, "/readyz").send().await.is_ok_and(|answer| answer.status() == 200)
        })
        .await;
    }
}

/// Also a [`Process`].
pub struct Subagent(Process);

impl Subagent {
    /// Kills it if it runs, and waits until it is connected again.
    pub async fn restart(&mut self) {
        self.respawn();
        self.ready().await;
    }

    async fn ready(&mut self) {
        self.logged("connected to").await;
    }
}

macro_rules! is_a_process {
    ($server:ty, $field:tt) => {
        impl Deref for $server {
            type Target = Process;

            fn deref(&self) -> &Process {
                &self.$field
            }
        }

        impl DerefMut for $server {
            fn deref_mut(&mut self) -> &mut Process {
                &mut self.$field
            }
        }
    };
}

is_a_process!(Orchestrator, process);
is_a_process!(Subagent, 0);
