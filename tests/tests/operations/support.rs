//! The repository's files, other programs, and plain HTTP.

pub use interlock_tests::redis::Port;

use crate::billing::*;
use reqwest::Method;
use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub fn text_of(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

/// The first block of a page that is in this language.
pub fn example(page: &str, language: &str) -> String {
    text_of(page).split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap().into()
}

/// The documents of a YAML file in the repository.
pub async fn yaml(path: &str) -> Vec<Value> {
    let venv = env::var("INTERLOCK_TEST_VENV").expect("INTERLOCK_TEST_VENV is not set; run scripts/test");
    let script = "import json, sys, yaml; print(json.dumps(list(yaml.safe_load_all(sys.argv[1]))))";
    let mut python = Command::new(format!("{venv}/bin/python"));
    python.args(["-c", script, &text_of(path)]);
    serde_json::from_str(&succeeds(python).await).unwrap()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// Runs it to its end, and gives its output.
pub async fn succeeds(command: Command) -> String {
    ends(command, true).await
}

pub async fn fails(command: Command) -> String {
    ends(command, false).await
}

async fn ends(command: Command, well: bool) -> String {
    let mut process = Process::spawn(&format!("{:?}", command.get_program()), command);
    assert_eq!(process.exited().await.success(), well);
    process.log()
}

pub fn address(port: &Port) -> String {
    format!("127.0.0.1:{}", port.number())
}

/// A client of whatever serves HTTP on this port.
pub fn client(port: &Port) -> Api {
    Api::new(&format!("http://{}", address(port)), "")
}

/// A subagent that serves its probes and metrics on this port.
pub fn probed(port: &Port) -> Launch {
    Launch::new().args(&["--listen", &address(port)])
}

/// Waits until a request with no token gets this status.
pub async fn answers(server: &Api, path: &str, status: u16) {
    let ask = async || server.anonymous(Method::GET, path).send().await.map(|answer| answer.status());
    until(&format!("{status} from {path}"), ask, |seen| seen.as_ref().is_ok_and(|seen| *seen == status)).await.unwrap();
}

/// The value of one series on a page of metrics.
pub fn sample(page: &str, series: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix("interlock_")?.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

/// SIGTERM to all that run. Afterwards every span has been sent and every line logged.
pub async fn stop(cluster: &mut Cluster) {
    let subagents = cluster.subagents.iter_mut().map(|it| &mut **it);
    for process in subagents.chain(cluster.orchestrators.iter_mut().map(|it| &mut **it)) {
        if process.is_running() {
            process.terminate();
            assert!(process.exited().await.success());
        }
    }
}
