//! The alert rules and the dashboard, on a real Prometheus.

use crate::{billing::*, metrics::busy_cluster, support::*};
use reqwest::Method;
use std::{fs, process::Command};

const RULES: &str = "deploy/prometheus/alerts.yml";
const RULE_TESTS: &str = "deploy/prometheus/alerts.test.yml";

/// Waits until the query finds something.
async fn found(prometheus: &Api, query: &str) -> Value {
    let request = || prometheus.anonymous(Method::GET, "/api/v1/query").query(&[("query", query)]);
    let ask = async || Answer::to(request()).await.ok::<Value>()["data"]["result"].take();
    until(query, ask, |result| !items(result).is_empty()).await
}

#[tokio::test]
async fn prometheus_scrapes_both_services_fires_the_alert_and_fills_the_dashboard() {
    let (probes, port) = (Port::reserve(), Port::reserve());
    let cluster = busy_cluster(&probes).await;
    let example = example("docs/observability.md", "yaml");
    let example = (example.replace("orchestrator:7420", &cluster.orchestrators[0].address))
        .replace("subagent:7421", &address(&probes));
    let often = "global: { scrape_interval: 1s, evaluation_interval: 250ms }\n";
    fs::write(cluster.folder().join("prometheus.yml"), [often, &example].concat()).unwrap();
    fs::write(cluster.folder().join("alerts.yml"), text_of(RULES)).unwrap();
    fs::write(cluster.folder().join("monitor-token"), secret("monitor")).unwrap();
    let mut command = Command::new("prometheus");
    command.current_dir(cluster.folder()).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=series",
        "--web.listen-address",
        &address(&port),
    ]);
    let (_process, prometheus) = (Process::spawn("prometheus", command), client(&port));
    answers(&prometheus, "/-/ready", 200).await;

    found(&prometheus, "sum(up) == 2").await;
    let alert = r#"ALERTS{alertname="InterlockNonIdempotentCall", alertstate="firing"}"#;
    let firing = found(&prometheus, &format!("{alert} and on() count({alert}) >= 2")).await;
    let mut tools: Vec<_> = items(&firing).iter().map(|alert| text(&alert["metric"]["tool"])).collect();
    tools.sort();
    assert_eq!(tools, ["send_email", "send_payment"]);

    let dashboard = parsed(&text_of("deploy/grafana/dashboard.json"));
    let targets: Vec<_> = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])).collect();
    assert!(!targets.is_empty());
    for target in targets {
        found(&prometheus, &text(&target["expr"]).replace("$__rate_interval", "1m")).await;
    }
    // A rule's test makes up its series, so a misspelt name would pass there.
    let others = text_of(RULES) + &text_of("deploy/kubernetes/autoscaling.yaml");
    let words = others.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    for metric in words.filter(|word| word.starts_with("interlock_")) {
        found(&prometheus, metric).await;
    }
}

#[tokio::test]
async fn each_alert_passes_its_test_and_has_a_runbook() {
    let mut promtool = Command::new("promtool");
    promtool.args(["test", "rules"]).arg(repository(RULE_TESTS));
    assert_has(&succeeds(promtool).await, "SUCCESS");

    let (rules, tests, manual) = (text_of(RULES), text_of(RULE_TESTS), text_of("docs/operations.md"));
    let alerts: Vec<_> = rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert_eq!(alerts.len(), manual.matches("\n### Interlock").count());
    for alert in alerts {
        assert_has(&tests, &format!("alertname: {alert}"));
        assert_has(&manual, &format!("\n### {alert}\n"));
    }
}
