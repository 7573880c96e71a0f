//! The manifests' containers, as plain processes with the same arguments, environment and config.

use crate::{billing::*, support::*};
use std::process::Command;

#[tokio::test]
async fn the_deployments_start_and_answer_their_probes() {
    let (redis, ports, mut running) = (redis::Redis::start().await, [Port::reserve(), Port::reserve()], Vec::new());
    let config = repository("deploy/kubernetes");
    let local = |word: &Value| {
        (text(word).replace("interlock:7420", "0.0.0.0:7420").replace("/etc/interlock", config.to_str().unwrap()))
            .replace("0.0.0.0:7420", &address(&ports[0]))
            .replace("0.0.0.0:7421", &address(&ports[1]))
    };
    for (role, port) in ["orchestrator", "subagent"].into_iter().zip(&ports) {
        let deployment = yaml(&format!("deploy/kubernetes/{role}.yaml")).await.remove(0);
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        let mut command = Command::new(binary());
        command.env_clear().args(items(&container["args"]).iter().map(local));
        for variable in items(&container["env"]) {
            let value = match variable["valueFrom"]["secretKeyRef"]["key"].as_str() {
                Some("REDIS_URL") => redis.url(),
                Some(key) => secret(key),
                None => local(&variable["value"]),
            };
            command.env(text(&variable["name"]), value);
        }
        running.push(Process::spawn(role, command));
        assert_eq!(local(&format!("0.0.0.0:{}", container["ports"][0]["containerPort"]).into()), address(port));
        for probe in ["livenessProbe", "readinessProbe"] {
            answers(&client(port), text(&container[probe]["httpGet"]["path"]), 200).await;
        }
    }
}
