//! The official client on one side, and the real `mcp-server-git` on the other.

use crate::sdk::{Sdk, about, text, venv};
use interlock_tests::*;
use std::{fs, path::Path};
use tempfile::TempDir;
use tokio::process::Command;

/// A user's home folder, with a repository that has one file staged.
struct Home(TempDir);

impl Home {
    async fn new() -> Self {
        let home = Self(TempDir::new().unwrap());
        fs::write(home.path().join("notes.txt"), "hello").unwrap();
        home.run("git", &["init"]).await.unwrap();
        home.run("git", &["add", "notes.txt"]).await.unwrap();
        home
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    async fn run(&self, program: impl AsRef<Path>, args: &[&str]) -> Result<String, String> {
        let mut command = Command::new(program.as_ref());
        command.args(args).current_dir(self.path()).env_clear().env("HOME", self.path());
        let output = command.env("PATH", std::env::var_os("PATH").unwrap()).output().await.unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(said) } else { Err(said) }
    }

    async fn commits(&self) -> usize {
        self.run("git", &["rev-list", "--all"]).await.unwrap().lines().count()
    }

    fn commit(&self) -> Value {
        json!({"repo_path": self.path(), "message": "First"})
    }

    /// As a desktop client starts a server.
    async fn start(&self, args: Value, mut env: Value, mode: &str) -> Sdk {
        env["HOME"] = json!(self.path());
        env["PATH"] = json!(format!("{}:{}", venv("").display(), std::env::var("PATH").unwrap()));
        Sdk::connect(json!({"command": binary(), "args": args, "env": env, "cwd": "/"}), mode).await
    }
}

fn names(list: &Value) -> Vec<&str> {
    list["tools"].as_array().unwrap_or_else(|| panic!("{list}")).iter().map(|t| t["name"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn over_http_a_read_is_free_and_a_commit_waits_for_a_person() {
    let config = format!(
        "agents.dev.tools = ['git__git_status', 'git__git_commit']
        mcp.git = {{ command = [{:?}], tools.git_status.risk = 'read_only' }}",
        venv("mcp-server-git")
    );
    let Cluster { api, .. } = &Cluster::builder(&config).subagents(1).start().await;
    for (mode, revision) in [("auto", "2026-07-28"), ("legacy", "2025-11-25")] {
        let (home, url) = (Home::new().await, format!("{}/mcp/dev", api.url()));
        let mut sdk = Sdk::connect(json!({"url": url, "token": secret("shop")}), mode).await;
        assert_eq!(sdk.revision, revision);
        assert_eq!(names(&sdk.list().await), ["git__git_commit", "git__git_status"]);
        assert!(text(&sdk.call("git__git_status", json!({"repo_path": home.path()})).await).contains("notes.txt"));

        let pending = sdk.call("git__git_commit", home.commit()).await;
        assert_eq!(home.commits().await, 0);
        api.decide(about(&pending, "approval_id"), "approve", json!({})).await.ok::<Value>();
        for status in ["succeeded", "deduplicated"] {
            assert_eq!(about(&sdk.call("git__git_commit", home.commit()).await, "status"), status);
        }
        assert_eq!(home.commits().await, 1);
    }
}

#[tokio::test]
async fn the_manuals_guard_commits_once_across_a_restart() {
    let home = Home::new().await;
    let manual = include_str!("../../../docs/mcp.md").split("```json").nth(1).unwrap().split("```").next().unwrap();
    let args = manual.parse::<Value>().unwrap()["mcpServers"]["git"]["args"].take();
    let mut sdk = home.start(args.clone(), json!({"SHLVL": "1"}), "auto").await;
    assert!(names(&sdk.list().await).contains(&"git_commit"));
    assert!(text(&sdk.call("git_status", json!({"repo_path": home.path()})).await).contains("notes.txt"));
    let pending = sdk.call("git_commit", home.commit()).await;
    sdk.close().await;

    let mut sdk = home.start(args, json!({"SHLVL": "2"}), "legacy").await;
    let id = about(&pending, "approval_id");
    assert_eq!(about(&sdk.call("git_commit", home.commit()).await, "approval_id"), id);
    assert_eq!(home.commits().await, 0);
    home.run(binary(), &["approvals", "approve", id]).await.unwrap();
    for status in ["succeeded", "deduplicated"] {
        assert_eq!(about(&sdk.call("git_commit", home.commit()).await, "status"), status);
    }
    assert_eq!(home.commits().await, 1);
    sdk.close().await;
}

#[tokio::test]
async fn guards_trust_no_annotation_unasked_and_keep_two_accounts_apart() {
    let home = Home::new().await;
    let args = json!(["mcp", "--", "sh", "-c", r#"test -n "${ACCOUNT}" && exec mcp-server-git"#]);
    let (mut guards, mut pending) = (Vec::new(), Vec::new());
    for account in ["one", "two"] {
        let mut sdk = home.start(args.clone(), json!({"ACCOUNT": account}), "auto").await;
        pending.push(sdk.call("git_status", json!({"repo_path": home.path()})).await);
        guards.push(sdk);
    }
    assert!(home.run(binary(), &["approvals"]).await.unwrap_err().contains("choose one: --url"));
    let words = text(&pending[0]);
    let command = words.split('`').nth(1).unwrap().split(' ').skip(1);
    let approve: Vec<_> = command.chain(["approve", about(&pending[0], "approval_id")]).collect();
    home.run(binary(), &approve).await.unwrap();

    for (mut sdk, status) in guards.into_iter().zip(["succeeded", "awaiting_approval"]) {
        assert_eq!(about(&sdk.call("git_status", json!({"repo_path": home.path()})).await, "status"), status);
        sdk.close().await;
    }
}

#[tokio::test]
async fn a_server_that_cannot_start_is_named() {
    let home = Home::new().await;
    let mut sdk = home.start(json!(["mcp", "--", "no-such-server"]), json!({}), "auto").await;
    let list = sdk.list().await;
    assert!(list["error"].as_str().is_some_and(|error| error.contains("no-such-server")), "{list}");
    sdk.close().await;
}

#[tokio::test]
async fn two_clients_share_a_folder_and_the_second_takes_over() {
    let (home, world) = (Home::new().await, World::start().await);
    let config = format!(
        "server.listen = '127.0.0.1:0' \n agents.billing.tools = ['pay']
        tools.pay = {{ schema.type = 'object', http.url = '{}/tools/send_payment' }}",
        world.url()
    );
    let file = home.path().join("interlock.toml");
    fs::write(&file, config).unwrap();
    let mut first = home.start(json!(["mcp", "--config", file]), json!({}), "auto").await;
    let pending = first.call("pay", json!({})).await;
    let mut second = home.start(json!(["mcp", "--config", file]), json!({}), "auto").await;
    assert_eq!(second.call("pay", json!({})).await, pending);

    first.close().await;
    assert_eq!(names(&second.list().await), ["pay"]);
    home.run(binary(), &["approvals", "approve", about(&pending, "approval_id")]).await.unwrap();
    assert_eq!(about(&second.call("pay", json!({})).await, "status"), "succeeded");
    assert_eq!(world.bank().count(), 1);
    second.close().await;
}

#[tokio::test]
async fn with_a_url_it_relays_to_a_cluster() {
    let (home, cluster) =
        tokio::join!(Home::new(), Cluster::start("agents.a.tools = ['t'] \n tools.t.risk = 'read_only'"));
    let args = json!(["mcp", "--url", cluster.api.url(), "--agent", "a"]);
    let mut sdk = home.start(args, json!({"INTERLOCK_TOKEN": secret("shop")}), "auto").await;
    assert_eq!(text(&sdk.call("t", json!({})).await), r#"{"id":"t-1"}"#);
    sdk.close().await;
}
