//! All that the run starts: two orchestrators, three subagents, Redis with a replica under Sentinel, and the proxies.

use interlock_tests::{redis::SentinelGroup, *};
use std::{cell::RefCell, mem::take, time::Duration};
use tokio::sync::Mutex;

pub const ORCHESTRATORS: usize = 2;
pub const SUBAGENTS: usize = 3;

/// How long the bank holds its answer after it has paid, which is when a crash does most harm.
const BANK_DELAY: Duration = Duration::from_millis(100);
/// A subagent has one payment in flight for each this many tasks, so that one kill cannot strand 1% of a short run.
const TASKS_PER_PAYMENT_IN_FLIGHT: usize = 200;

const CONFIG: &str = r#"
store = { replicas = 1, lease = "3s" }
agents.billing.tools = ["send_payment", "send_receipt"]
agents.lead.delegates = ["billing"]
tools.find_payment.risk = "read_only"
tools.send_receipt.risk = "idempotent"

[tools.send_payment]
risk = "non_idempotent"
key = ["invoice_id"]
timeout = "6s"
auto_approve = { amount = "amount", below = 100 }
verify = { tool = "find_payment", args = { key = "call.key" }, happened = "result.found" }
then = ["send_receipt"]
"#;

/// A fault holds its target's lock until it is mended. Faults with different targets overlap.
pub struct Stage {
    pub subagents: Vec<Mutex<Subagent>>,
    pub orchestrators: Vec<Mutex<Orchestrator>>,
    /// From each subagent to each orchestrator.
    pub uplinks: Vec<Mutex<Vec<Proxy>>>,
    pub bank_link: Proxy,
    pub redis: Mutex<SentinelGroup>,
    pub apis: Vec<Api>,
    pub cluster: Cluster,
    deaths: RefCell<Vec<String>>,
}

impl Stage {
    pub async fn start(tasks: usize) -> Self {
        let (redis, world) = (SentinelGroup::start(1).await, World::start().await);
        world.bank().always(Act::succeed().slow(BANK_DELAY));
        let bank_link = Proxy::start(world.url().trim_start_matches("http://")).await;
        let mut cluster = Cluster::builder(CONFIG)
            .config(&format!("store.sentinels = ['{}']", redis.sentinel.url()))
            .config(&format!("tools.send_payment.http.url = 'http://{}/tools/send_payment'", bank_link.address()))
            .config(&format!("tools.send_payment.concurrency = {}", tasks.div_ceil(TASKS_PER_PAYMENT_IN_FLIGHT)))
            .store_url(&redis.url())
            .world(world)
            .subagents(0)
            .start()
            .await;
        while cluster.orchestrators.len() < ORCHESTRATORS {
            cluster.add_orchestrator(Launch::new()).await;
        }
        let mut uplinks = Vec::new();
        for _ in 0..SUBAGENTS {
            let proxies = cluster.orchestrators.iter().map(|orchestrator| Proxy::start(&orchestrator.address));
            let proxies = futures::future::join_all(proxies).await;
            let addresses: Vec<_> = proxies.iter().map(Proxy::address).collect();
            cluster.add_subagent(Launch::new().orchestrator(&addresses.join(","))).await;
            uplinks.push(Mutex::new(proxies));
        }
        Self {
            apis: cluster.orchestrators.iter().map(|orchestrator| orchestrator.api.clone()).collect(),
            subagents: take(&mut cluster.subagents).into_iter().map(Mutex::new).collect(),
            orchestrators: take(&mut cluster.orchestrators).into_iter().map(Mutex::new).collect(),
            redis: Mutex::new(redis),
            deaths: RefCell::default(),
            uplinks,
            bank_link,
            cluster,
        }
    }

    /// Called before a fault touches a process, so that a restart hides no crash of its own.
    pub fn expect_alive(&self, process: &mut Process) {
        if !process.is_running() {
            self.deaths.borrow_mut().push(process.log().lines().last().unwrap_or_default().into());
        }
    }

    /// The last words of each process that ended without being killed.
    pub async fn deaths(&self) -> Vec<String> {
        for subagent in &self.subagents {
            self.expect_alive(&mut *subagent.lock().await);
        }
        for orchestrator in &self.orchestrators {
            self.expect_alive(&mut *orchestrator.lock().await);
        }
        self.deaths.take()
    }
}
