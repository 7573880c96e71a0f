//! TLS on the listener, and certificates for subagents.

use crate::{billing::*, support::*};
use std::{fs, process::Command};

const TLS: &str = "server.tls = { cert_file = 'server.pem', key_file = 'server.key' }";

/// A cluster with no subagent. Its folder holds `NAME.pem` and `NAME.key`: an authority `ca`, `server` and `worker`
/// signed by it, and a `stranger` who is not.
async fn with_certificates() -> Cluster {
    let cluster = deployment(&[]).subagents(0).start().await;
    let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for (name, signing) in [("ca", ""), ("stranger", ""), ("server", signed), ("worker", signed)] {
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        let words = format!("{new} -subj /CN={name} -out {name}.pem -keyout {name}.key {signing}");
        let mut openssl = Command::new("openssl");
        openssl.current_dir(cluster.folder()).args(words.split_whitespace());
        succeeds(openssl).await;
    }
    cluster
}

struct Secured {
    cluster: Cluster,
    url: String,
    port: Port,
    _orchestrator: Process,
}

impl Secured {
    /// Replaces the cluster's orchestrator.
    async fn start(mut cluster: Cluster, setting: &str) -> Self {
        cluster.orchestrators[0].kill();
        cluster.reconfigure(TLS);
        cluster.reconfigure(setting);
        let port = Port::reserve();
        let (url, process) =
            (format!("https://{}", address(&port)), Process::spawn("tls", orchestrator(&cluster, &port)));
        let authority = reqwest::Certificate::from_pem(&fs::read(cluster.folder().join("ca.pem")).unwrap()).unwrap();
        let https = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
        let ready = async || https.get(format!("{url}/readyz")).send().await?.error_for_status();
        until("HTTPS", ready, Result::is_ok).await.unwrap();
        Self { cluster, url, port, _orchestrator: process }
    }

    fn caller(&self, trusts: &str) -> Command {
        let mut command = self.cluster.command();
        command.env("INTERLOCK_URL", &self.url).env("INTERLOCK_CA_FILE", trusts).args(["run", "lead", "root"]);
        command
    }

    fn subagent(&self, trusts: &str, shows: Option<&str>) -> Process {
        let mut command = self.cluster.command();
        command.args(["subagent", "--orchestrator", &self.url]);
        command.env("INTERLOCK_TOKEN", secret("worker")).env("INTERLOCK_CA_FILE", trusts);
        if let Some(name) = shows {
            command.env("INTERLOCK_CERT_FILE", format!("{name}.pem")).env("INTERLOCK_KEY_FILE", format!("{name}.key"));
        }
        Process::spawn("subagent", command)
    }

    async fn assert_a_tree_runs(&self) {
        self.cluster.world.script("root", [delegate("billing", "child"), say("all done")]);
        assert_has(&succeeds(self.caller("ca.pem")).await, "all done");
        assert_eq!(self.cluster.world.asked("child").len(), 1);
    }
}

fn orchestrator(cluster: &Cluster, port: &Port) -> Command {
    let mut command = cluster.command();
    command.args(["orchestrator", "--listen", &address(port)]);
    command
}

#[tokio::test]
async fn the_listener_speaks_only_tls_and_clients_check_its_certificate() {
    let cluster = with_certificates().await;
    for file in ["server.pem", "server.key"].map(|name| cluster.folder().join(name)) {
        let as_windows_saves_it = format!("\u{feff}{}", fs::read_to_string(&file).unwrap().replace('\n', "\r\n"));
        fs::write(file, as_windows_saves_it).unwrap();
    }
    let secured = Secured::start(cluster, "").await;
    assert!(client(&secured.port).anonymous(reqwest::Method::GET, "/healthz").send().await.is_err());
    assert_has(&fails(secured.caller("stranger.pem")).await, "certificate");
    secured.subagent("stranger.pem", None).logged("certificate").await;

    let _subagent = secured.subagent("ca.pem", None);
    secured.assert_a_tree_runs().await;
}

#[tokio::test]
async fn with_an_authority_for_subagents_they_need_its_certificate_and_callers_do_not() {
    let secured = Secured::start(with_certificates().await, &example("docs/operations.md", "toml")).await;
    let mut without = secured.subagent("ca.pem", None);
    assert!(!without.exited().await.success());
    assert_has(&without.log(), "INTERLOCK_CERT_FILE");
    let mut stranger = secured.subagent("ca.pem", Some("stranger"));
    stranger.logged("not connected").await;

    let _subagent = secured.subagent("ca.pem", Some("worker"));
    secured.assert_a_tree_runs().await;
    assert!(!stranger.log().contains("connected to"), "{}", stranger.log());
}

#[tokio::test]
async fn a_wrong_file_is_refused_at_start_by_its_setting() {
    let (mut cluster, port) = (with_certificates().await, Port::reserve());
    let mistakes = [
        ("cert_file", "missing.pem", "No such file"),
        ("cert_file", "server.key", "no certificate"),
        ("key_file", "server.pem", "no private key"),
        ("key_file", "worker.key", "does not go with"),
        ("subagent_ca_file", "ca.key", "no certificate"),
    ];
    for (setting, file, cause) in mistakes {
        cluster.reconfigure(TLS);
        cluster.reconfigure(&format!("server.tls.{setting} = '{file}'"));
        let complaint = fails(orchestrator(&cluster, &port)).await;
        [setting, cause].iter().for_each(|part| assert_has(&complaint, part));
    }
}
