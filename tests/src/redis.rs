//! Real Redis servers for tests: one alone, with replicas, under Sentinel, or as a Cluster. Each dies when dropped.

use redis::{AsyncConnectionConfig, FromRedisValue, RedisResult};
use rustix::process::{Pid, Signal, kill_process};
use std::{
    collections::HashMap,
    fs,
    net::{TcpListener, UdpSocket},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);

/// A loopback port that stays this test's even while its server is down.
///
/// It lies below the range that the kernel hands out, and a UDP socket of the same number warns other tests off.
pub struct Port(UdpSocket);

impl Port {
    pub fn reserve() -> Self {
        // Its own generator, since tests seed the shared one.
        let mut random = fastrand::Rng::with_seed(std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0));
        let mut candidates = (0..1000).map(|_| ("127.0.0.1", random.u16(12_000..22_000)));
        let free = |address| UdpSocket::bind(address).ok().filter(|_| TcpListener::bind(address).is_ok());
        Self(candidates.find_map(free).expect("no free port"))
    }

    pub fn number(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }
}

pub struct Redis {
    child: Child,
    program: PathBuf,
    arguments: Vec<String>,
    port: Port,
    folder: TempDir,
}

impl Redis {
    /// With every write flushed to disk.
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// `extra` follows the usual arguments and overrides them, like `["--appendonly", "no"]`.
    pub async fn start_with(extra: &[&str]) -> Self {
        Self::start_program(Path::new("redis-server"), extra).await
    }

    /// Another build of the server, such as Valkey.
    pub async fn start_program(program: &Path, extra: &[&str]) -> Self {
        let usual = "save \"\"\nappendonly yes\nappendfsync always\nrepl-diskless-sync-delay 0\n";
        Self::launch(program, usual, extra).await
    }

    async fn launch(program: &Path, settings: &str, extra: &[&str]) -> Self {
        let (port, folder) = (Port::reserve(), TempDir::new().unwrap());
        let settings = format!("bind 127.0.0.1\nport {}\nlogfile log\n{settings}", port.number());
        fs::write(folder.path().join("conf"), settings).unwrap();
        let arguments: Vec<_> = extra.iter().map(|&argument| argument.to_owned()).collect();
        let child = spawn(program, folder.path(), &arguments);
        let mut server = Self { child, program: program.into(), arguments, port, folder };
        server.await_ready().await;
        server
    }

    async fn await_ready(&mut self) {
        let started = Instant::now();
        // A refused password is an answer too.
        let is_starting = |error: redis::RedisError| error.is_io_error() || error.code() == Some("LOADING");
        while self.try_command::<()>(&["PING"]).await.is_err_and(is_starting) {
            let is_running = self.child.try_wait().unwrap().is_none();
            let log = || fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            assert!(is_running && started.elapsed() < PATIENCE, "Redis did not start: {:?}\n{}", self.arguments, log());
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// kill -9.
    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    /// SIGSTOP.
    pub fn pause(&self) {
        kill_process(Pid::from_child(&self.child), Signal::STOP).unwrap();
    }

    /// SIGCONT.
    pub fn resume(&self) {
        kill_process(Pid::from_child(&self.child), Signal::CONT).unwrap();
    }

    /// Kills it if it runs, and starts it on the same port and data.
    pub async fn restart(&mut self) {
        self.kill();
        self.child = spawn(&self.program, self.folder.path(), &self.arguments);
        self.await_ready().await;
    }

    /// One command on a new connection, as the default user.
    pub async fn try_command<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        let patience = Some(Duration::from_secs(5));
        let config = AsyncConnectionConfig::new().set_connection_timeout(patience).set_response_timeout(patience);
        let mut connection =
            redis::Client::open(self.url())?.get_multiplexed_async_connection_with_config(&config).await?;
        redis::cmd(words[0]).arg(&words[1..]).query_async(&mut connection).await
    }

    pub async fn command<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_command(words).await.unwrap_or_else(|error| panic!("{words:?} failed: {error}"))
    }

    /// Repeats a command until its text answer holds `expected`.
    pub async fn await_answer(&self, words: &[&str], expected: &str) {
        let holds = async || self.try_command::<String>(words).await.is_ok_and(|text| text.contains(expected));
        until(&format!("{words:?} to show {expected}"), holds).await;
    }

    /// Starts a replica of this server, and waits until it is in step.
    pub async fn replica(&self) -> Self {
        let replica = Self::start_program(&self.program, &[]).await;
        replica.command::<()>(&["REPLICAOF", "127.0.0.1", &self.port().to_string()]).await;
        // In its own file, where a Sentinel can change it, and not on its command line.
        replica.command::<()>(&["CONFIG", "REWRITE"]).await;
        self.await_answer(&["INFO", "replication"], &format!("port={},state=online", replica.port())).await;
        replica.await_answer(&["INFO", "replication"], "master_link_status:up").await;
        replica
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(program: &Path, folder: &Path, arguments: &[String]) -> Child {
    let mut command = Command::new(program);
    command.arg(folder.join("conf")).args(arguments).current_dir(folder).stdin(Stdio::null()).stdout(Stdio::null());
    command.spawn().unwrap_or_else(|error| panic!("cannot run {}: {error}; install it", program.display()))
}

async fn until(what: &str, holds: impl AsyncFn() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// A primary and its replicas under one Sentinel, which fails over after a second of silence.
pub struct SentinelGroup {
    /// The first starts as the primary.
    pub servers: Vec<Redis>,
    pub sentinel: Redis,
}

impl SentinelGroup {
    pub const NAME: &str = "main";

    pub async fn start(replicas: usize) -> Self {
        Self::start_program(Path::new("redis-server"), replicas).await
    }

    pub async fn start_program(program: &Path, replicas: usize) -> Self {
        let mut servers = vec![Redis::start_program(program, &[]).await];
        for _ in 0..replicas {
            servers.push(servers[0].replica().await);
        }
        let (name, port) = (Self::NAME, servers[0].port());
        let settings = format!(
            "sentinel monitor {name} 127.0.0.1 {port} 1\nsentinel down-after-milliseconds {name} 1000\n\
             sentinel failover-timeout {name} 3000\n"
        );
        let group = Self { servers, sentinel: Redis::launch(program, &settings, &["--sentinel"]).await };
        group.await_replicas().await;
        group
    }

    /// For `store.url`; `store.sentinels` takes `self.sentinel.url()`.
    pub fn url(&self) -> String {
        format!("redis://{}", Self::NAME)
    }

    /// The index of the server that the Sentinel names.
    pub async fn primary(&self) -> usize {
        let (_, port): (String, u16) =
            self.sentinel.command(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", Self::NAME]).await;
        self.servers.iter().position(|server| server.port() == port).unwrap()
    }

    /// Waits until the Sentinel could promote every other server.
    pub async fn await_replicas(&self) {
        until("the Sentinel to see every replica", async || {
            let replicas: Vec<HashMap<String, String>> =
                self.sentinel.command(&["SENTINEL", "REPLICAS", Self::NAME]).await;
            let ready = replicas.iter().filter(|seen| seen["flags"] == "slave" && seen["master-link-status"] == "ok");
            ready.count() == self.servers.len() - 1
        })
        .await;
    }

    /// Waits until the Sentinel names another primary than `old`, and returns its index.
    pub async fn await_failover(&self, old: usize) -> usize {
        until("a failover", async || self.primary().await != old).await;
        self.primary().await
    }

    /// Kills the primary, waits for its successor, and starts the old one again as a replica.
    pub async fn fail_over(&mut self) {
        let old = self.primary().await;
        self.servers[old].kill();
        let new = self.await_failover(old).await;
        self.servers[old].restart().await;
        self.demote(old, new).await;
    }

    /// Waits until every other server is in step with the one that the Sentinel names, whatever it decides meanwhile.
    /// Every server must be running.
    pub async fn mend(&self) {
        until("every replica to follow the primary", async || self.try_mend().await.unwrap_or(false)).await;
    }

    async fn try_mend(&self) -> RedisResult<bool> {
        let mut states = Vec::new();
        for server in &self.servers {
            states.push(server.try_command::<String>(&["INFO", "replication"]).await?);
        }
        // Asked last, so that a replica which is just being promoted is not taken for a returning primary.
        let named: HashMap<String, String> = self.sentinel.try_command(&["SENTINEL", "MASTER", Self::NAME]).await?;
        let (port, mut whole) = (&named["port"], named["flags"] == "master");
        let is_settled = whole;
        for (server, state) in self.servers.iter().zip(states) {
            if server.port().to_string() == *port {
                whole &=
                    state.contains("role:master") && state.matches("state=online").count() == self.servers.len() - 1;
                continue;
            }
            whole &= state.contains("master_link_status:up");
            if is_settled && state.contains("role:master") {
                server.try_command::<()>(&["REPLICAOF", "127.0.0.1", port]).await?;
                server.try_command::<()>(&["CONFIG", "REWRITE"]).await?;
            }
        }
        Ok(whole)
    }

    /// Does at once what the Sentinel would do to a returning primary after some ten seconds.
    pub async fn demote(&self, old: usize, new: usize) {
        self.servers[old].command::<()>(&["REPLICAOF", "127.0.0.1", &self.servers[new].port().to_string()]).await;
        self.servers[old].command::<()>(&["CONFIG", "REWRITE"]).await;
        self.servers[old].await_answer(&["INFO", "replication"], "master_link_status:up").await;
    }
}

/// Three primaries that share the slots.
pub struct Cluster {
    pub nodes: Vec<Redis>,
    bus_ports: Vec<Port>,
}

impl Cluster {
    pub async fn start() -> Self {
        Self::start_program(Path::new("redis-server")).await
    }

    pub async fn start_program(program: &Path) -> Self {
        let mut cluster = Self { nodes: Vec::new(), bus_ports: Vec::new() };
        for (epoch, first, last) in [("1", "0", "5460"), ("2", "5461", "10922"), ("3", "10923", "16383")] {
            let node = cluster.launch(program).await;
            node.command::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", epoch]).await;
            node.command::<()>(&["CLUSTER", "ADDSLOTSRANGE", first, last]).await;
            cluster.join(node).await;
        }
        for node in &cluster.nodes {
            node.await_answer(&["CLUSTER", "INFO"], "cluster_state:ok").await;
        }
        cluster
    }

    async fn launch(&mut self, program: &Path) -> Redis {
        let bus = Port::reserve();
        let port = bus.number().to_string();
        self.bus_ports.push(bus);
        let extra = ["--cluster-enabled", "yes", "--cluster-port", &port, "--cluster-node-timeout", "2000"];
        Redis::start_program(program, &extra).await
    }

    async fn join(&mut self, node: Redis) {
        for (other, bus) in self.nodes.iter().zip(&self.bus_ports) {
            let (port, bus) = (other.port().to_string(), bus.number().to_string());
            node.command::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]).await;
        }
        self.nodes.push(node);
    }

    /// Adds a replica of the node at `primary`, and returns its index.
    pub async fn add_replica(&mut self, primary: usize) -> usize {
        let node = self.launch(&self.nodes[primary].program.clone()).await;
        self.join(node).await;
        let (id, replica) = (self.id(primary).await, self.nodes.last().unwrap());
        let replicates = async || replica.try_command::<()>(&["CLUSTER", "REPLICATE", &id]).await.is_ok();
        until("the replica to know its primary", replicates).await;
        replica.await_answer(&["INFO", "replication"], "master_link_status:up").await;
        for node in &self.nodes {
            node.await_answer(&["CLUSTER", "NODES"], &format!("slave {id}")).await;
        }
        self.nodes.len() - 1
    }

    pub async fn id(&self, node: usize) -> String {
        self.nodes[node].command(&["CLUSTER", "MYID"]).await
    }

    /// The index of the node that serves a namespace. Every node must be running.
    pub async fn owner(&self, namespace: &str) -> usize {
        for (index, node) in self.nodes.iter().enumerate() {
            if node.try_command::<()>(&["EXISTS", namespace]).await.is_ok() {
                return index;
            }
        }
        panic!("no node serves {namespace}");
    }
}
