//! `docker-compose.yml` without an engine: its commands, environments and health checks, as plain processes.

use crate::{billing::*, collector::Collector, support::*};
use std::{collections::BTreeMap, env, fs, process::Command};
use tempfile::TempDir;

/// Stands in for the engine. Volumes are folders, and each service's port is one on loopback.
struct Engine {
    services: Value,
    volumes: TempDir,
    /// By the port in the file.
    ports: BTreeMap<&'static str, Port>,
    collector: Collector,
    running: Vec<Process>,
}

impl Engine {
    /// With the file's paths and addresses made local. A service gets only the volumes that it mounts.
    fn local(&self, service: &Value, word: &str) -> String {
        let mut word = word.replace("$$", "$").replace("http://jaeger:4318", &self.collector.url);
        for mount in items(&service["volumes"]) {
            let [source, target, ..] = text(mount).split(':').collect::<Vec<_>>()[..] else { panic!("{mount}") };
            let folder = if source.starts_with('.') { repository(source) } else { self.volumes.path().join(source) };
            fs::create_dir_all(&folder).unwrap();
            word = word.replace(target, folder.to_str().unwrap());
        }
        for host in ["redis:6379", "tools:7430", "orchestrator:7420"] {
            word = word.replace(host, &format!("0.0.0.0:{}", &host[host.len() - 4..]));
        }
        let moved = |word: String, (port, local): (&&str, &Port)| {
            let moved =
                |word: String, before| word.replace(&format!("{before}{port}"), &format!("{before}{}", local.number()));
            [":", " "].into_iter().fold(word, moved)
        };
        self.ports.iter().fold(word, moved).replace("0.0.0.0", "127.0.0.1")
    }

    fn command(&self, name: &str, words: &[Value]) -> Command {
        let service = &self.services[name];
        let mut command = Command::new(text(&words[0]));
        command.args(words[1..].iter().map(|word| self.local(service, text(word))));
        let path = format!("{}:{}", binary().parent().unwrap().display(), env::var("PATH").unwrap());
        command.current_dir(&self.volumes).env_clear().env("PATH", path);
        let environment = service["environment"].as_object().into_iter().flatten();
        command.envs(environment.map(|(name, value)| (name, self.local(service, text(value)))));
        command
    }

    async fn run(&self, name: &str, arguments: Value) -> String {
        succeeds(self.command(name, &[items(&self.services[name]["entrypoint"]), items(&arguments)].concat())).await
    }

    /// Returns once it is healthy.
    async fn start(&mut self, name: &str) {
        let service = &self.services[name];
        let words = [items(&service["entrypoint"]), items(&service["command"])].concat();
        let mut process = Process::spawn(name, self.command(name, &words));
        let check = &items(&service["healthcheck"]["test"])[1..];
        eventually(&format!("{name} to be healthy"), async || {
            assert!(process.is_running());
            Process::spawn("health check", self.command(name, check)).exited().await.success()
        })
        .await;
        self.running.push(process);
    }
}

#[tokio::test]
async fn the_compose_files_services_settle_an_invoice() {
    let mut engine = Engine {
        services: yaml("docker-compose.yml").await[0]["services"].take(),
        volumes: TempDir::new().unwrap(),
        ports: ["6379", "7420", "7430"].map(|port| (port, Port::reserve())).into(),
        collector: Collector::start().await,
        running: Vec::new(),
    };
    engine.run("secrets", json!([])).await;
    for name in ["redis", "tools", "orchestrator"] {
        engine.start(name).await;
    }
    let mut taken = Vec::new();
    for _ in 0..4 {
        taken.push(engine.ports.insert("7421", Port::reserve()));
        engine.start("subagent").await;
    }
    // As at the next `up`, which must keep the secrets.
    engine.run("secrets", json!([])).await;

    assert_eq!(items(&parsed(&engine.run("cli", json!(["subagents", "--json"])).await)["items"]).len(), 4);
    assert_has(&engine.run("cli", json!(["run", "billing", "Settle INV-1043"])).await, "completed");
    let payments: Value = client(&engine.ports["7430"]).get("/payments").await.ok();
    assert_eq!(payments, json!([{"invoice": "INV-1043", "amount": 80}]));
    engine.collector.named("invoke_agent billing", 1).await;
}

#[tokio::test]
async fn ports_are_published_on_loopback_and_no_subagent_can_read_an_approvers_token() {
    let services = yaml("docker-compose.yml").await[0]["services"].take();
    let ports: Vec<_> = services.as_object().unwrap().values().flat_map(|service| items(&service["ports"])).collect();
    assert_eq!(ports, ["127.0.0.1:16686:16686", "127.0.0.1:7420:7420"]);
    let has_tokens = |name: &str| items(&services[name]["volumes"]).iter().any(|it| text(it).starts_with("callers:"));
    assert_eq!(["cli", "subagent", "tools"].map(has_tokens), [true, false, false]);
}
