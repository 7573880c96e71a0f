//! What people download and start.

use crate::{billing::*, support::*, tool};
use std::process::Command;

#[tokio::test]
async fn compose_accepts_its_file_with_nothing_set() {
    let mut compose = tool("docker-compose");
    compose.env_clear().current_dir(repository("")).args(["--profile", "cli", "config", "--format", "json"]);
    let services = parsed(&succeeds(compose).await)["services"].take();
    let names: Vec<_> = services.as_object().unwrap().keys().collect();
    assert_eq!(names, ["cli", "jaeger", "orchestrator", "redis", "secrets", "subagent", "tools"]);
    // Either would stop `--scale`.
    assert!(services["subagent"]["ports"].is_null() && services["subagent"]["container_name"].is_null());
}

#[tokio::test]
async fn the_archive_matches_its_checksum_and_its_binary_runs_the_demo() {
    let folder = tempfile::tempdir().unwrap();
    let mut package = Command::new(repository("scripts/package"));
    package.arg(folder.path()).env("INTERLOCK_BIN", binary());
    let archive = succeeds(package).await;
    let install = r#"sha256sum -c "$0.sha256" && tar -xzf "$0" && interlock-*/interlock demo"#;
    let mut shell = Command::new("sh");
    shell.current_dir(&folder).env_clear().env("PATH", "/usr/bin:/bin").args(["-c", install, archive.trim()]);
    assert_has(&succeeds(shell).await, "INV-1042");
}
