//! Whole tasks on a cluster, through each model API and each kind of tool.

use crate::{
    apis::{APIS, Turn, accept},
    mcp_http::Remote,
    mcp_stdio::unruly,
    server::{Server, Step, answer},
    support::{assert_has, venv},
};
use interlock_tests::*;
use std::{fs, path::Path, process::Command};

async fn cluster(config: &str) -> Cluster {
    Cluster::builder(config).subagents(1).start().await
}

/// A model that gives one turn for each number of results it has had, on any API.
async fn model(api: &'static str, turns: Vec<(usize, Turn)>) -> Server {
    Server::start(move |seen| {
        let results = accept(api, &seen.json()).len();
        turns.iter().find(|(after, _)| *after == results).expect("a turn").1.streamed(api)
    })
    .await
}

#[tokio::test]
async fn on_each_api_broken_arguments_get_an_error_and_the_payment_is_made_once() {
    let mut config = "[tools.find]\nrisk = 'read_only'\n[tools.send_payment]
        schema = { properties = { invoices = { type = 'array' } } }\n"
        .to_owned();
    let mut models = Vec::new();
    for api in APIS {
        let attempts = [["a", "find", ""], ["a", "find", "{\"id\": "], ["", "send_payment", r#"{"invoices": "[1]"}"#]];
        let paying = Turn::calling(&[["a", "send_payment", r#"{"invoices": [1]}"#]]);
        let paying = Turn { thinking: Some("hmm".into()), ..paying };
        let server = model(api, vec![(0, Turn::calling(&attempts)), (3, paying), (4, Turn::saying("Paid."))]).await;
        config += &format!("[models.{api}]\napi = '{api}'\nmodel = 'x'\nbase_url = '{}'\n", server.url);
        config += &format!("[agents.{api}]\nmodel = '{api}'\ntools = ['find', 'send_payment']\n");
        models.push(server);
    }
    let cluster = cluster(&config).await;
    for (before, (name, server)) in APIS.into_iter().zip(models).enumerate() {
        let id = cluster.api.submit(name, "Pay.").await;
        cluster.api.approve(&id).await;
        let task = cluster.api.ended(&id).await;
        assert_task(&task, "completed", &["succeeded", "denied", "denied", "succeeded"]);
        assert_eq!((task.output.as_deref(), task.usage.unwrap().input_tokens), (Some("Paid."), 300));
        assert_eq!(cluster.world.bank().count(), before + 1);
        let told = accept(name, &server.last().json());
        assert_has(told[1].1.as_str().unwrap(), "line 1 column");
        assert_has(told[2].1.as_str().unwrap(), "/invoices");
        assert_has(&server.last().body, "hmm");
    }
}

#[tokio::test]
async fn a_secret_from_the_environment_reaches_its_tool_and_nothing_else() {
    let (secret, host) = ("sk_live_51Hx9aQ2eZvKYlo2C", "shop.example.com");
    let shop = Server::start(|seen| answer(200, format!("{} {}", seen.header("x-shop"), seen.header("x-site")))).await;
    let config = format!(
        "agents.a.tools = ['find', 'env']
         [tools.find]
         risk = 'read_only'
         http = {{ url = '{}', headers = {{ X-Shop = '${{SHOP}}', X-Site = '${{SITE}}' }} }}
         [tools.env]
         risk = 'read_only'
         command = ['env']",
        shop.url
    );
    let cluster = Cluster::builder(&config).subagents(1).env("SHOP", secret).env("SITE", host).start().await;
    cluster.world.script("look", [call("find", json!({})), call("env", json!({}))]);
    assert_task(&cluster.api.run("a", "look").await, "completed", &["succeeded", "succeeded"]);
    assert_eq!(shop.last().header("x-shop"), secret);
    let told = cluster.world.told("look");
    assert_eq!(told[0].text, format!("[secret] {host}"));
    assert!(told[1].text.contains("INTERLOCK_IDEMPOTENCY_KEY=") && !told[1].text.contains("INTERLOCK_TOKEN"));
}

fn git(repository: &Path, arguments: &[&str]) -> String {
    let output = Command::new("git").current_dir(repository).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn with_the_real_git_server_the_log_is_free_and_a_commit_waits_for_a_person() {
    let folder = tempfile::tempdir().unwrap();
    let repository = folder.path();
    git(repository, &["init", "--quiet"]);
    fs::write(repository.join("notes"), "one").unwrap();
    git(repository, &["add", "notes"]);
    let cluster = cluster(&format!(
        "agents.a.tools = ['git__*']
         [mcp.git]
         command = [{:?}, '--repository', {repository:?}]
         tools.git_status.risk = 'read_only'
         tools.git_log.risk = 'read_only'",
        venv("mcp-server-git")
    ))
    .await;
    let look = |tool| call(tool, json!({"repo_path": repository}));
    let commit = call("git__git_commit", json!({"repo_path": repository, "message": "Add notes"}));
    cluster.world.script("commit", [look("git__git_status"), commit.clone(), commit, look("git__git_log")]);

    let id = cluster.api.submit("a", "commit").await;
    assert_eq!(cluster.api.approval(&id).await.tool, "git__git_commit");
    assert_eq!(git(repository, &["rev-list", "--all", "--count"]), "0\n");
    cluster.api.approve(&id).await;
    assert_task(&cluster.api.ended(&id).await, "completed", &["succeeded", "succeeded", "deduplicated", "succeeded"]);
    assert_eq!(git(repository, &["rev-list", "--all", "--count"]), "1\n");
    assert_has(&cluster.world.told("commit")[3].text, "Add notes");
}

#[tokio::test]
async fn a_tool_whose_schema_changes_after_it_was_shown_does_not_run_on_that_approval() {
    let cluster = cluster(&format!("agents.a.tools = ['s__*']\n{}", unruly(""))).await;
    cluster.world.script("pay", [call("s__echo", json!({"amount": 5}))]);
    let id = cluster.api.submit("a", "pay").await;
    let shown = cluster.api.approval(&id).await;
    let changed = json!([{"name": "echo", "inputSchema": {"properties": {"amount": {"description": "In thousands"}}}}]);
    fs::write(cluster.folder().join("tools.json"), changed.to_string()).unwrap();
    cluster.api.approve(&id).await;

    let is_over = async || {
        let is_asked_anew = cluster.api.approvals(&id).await.iter().any(|approval| approval.id != shown.id);
        is_asked_anew || cluster.api.task(&id).await.has_ended()
    };
    eventually("the approval to be spent", is_over).await;
    assert!(!cluster.folder().join("calls").exists());
    assert_ne!(cluster.api.task(&id).await.status, "completed");
}

#[tokio::test]
async fn a_server_that_commits_and_then_drops_or_forgets_is_in_doubt_and_not_asked_again() {
    let remote = Remote::start("2025-11-25").await;
    let cluster = cluster(&format!("agents.a.tools = ['r__pay']\n{}", remote.config())).await;
    cluster.world.script("pay", [call("r__pay", json!({})), call("r__pay", json!({}))]);
    for (before, ending) in [vec![Step::Close], answer(404, "")].into_iter().enumerate() {
        remote.on_call(move |_| ending.clone());
        let id = cluster.api.submit("a", "pay").await;
        cluster.api.approve(&id).await;
        let doubt = cluster.api.doubt(&id).await;
        assert_task(&cluster.api.wait(&id).await, "waiting", &["in_doubt"]);
        assert_eq!(cluster.api.resolve(&doubt.id, json!({"happened": true})).await.status, 200);
        assert_task(&cluster.api.ended(&id).await, "completed", &["succeeded", "deduplicated"]);
        assert_eq!(remote.calls(), before + 1);
    }
}

#[tokio::test]
async fn tools_with_odd_names_and_schemas_are_offered_legally_and_checked_as_listed() {
    let calls = [["1", "s__either", "{}"], ["2", "s__either", r#"{"iban": "x"}"#], ["3", "s__a_b_2e7336dc", "{}"]];
    let model = model("anthropic", vec![(0, Turn::calling(&calls)), (3, Turn::saying("Done."))]).await;
    let server = unruly("tools.either.risk = 'read_only'\ntools.'a.b'.risk = 'read_only'");
    let config = format!("models.scripted.base_url = '{}'\nagents.a.tools = ['s__*']\n{server}", model.url);
    let mut cluster = Cluster::builder(&config).subagents(0).start().await;
    let either = json!({"anyOf": [{"required": ["card"]}, {"required": ["iban"]}]});
    let listed =
        json!([{"name": "either", "inputSchema": either}, {"name": "a.b"}, {"name": "a_b"}, {"name": "x".repeat(100)}]);
    fs::write(cluster.folder().join("tools.json"), listed.to_string()).unwrap();
    cluster.add_subagent(Launch::new()).await;

    assert_task(&cluster.api.run("a", "go").await, "completed", &["denied", "succeeded", "succeeded"]);
    assert_eq!(model.last().json()["tools"].as_array().unwrap().len(), 4);
    let called = fs::read_to_string(cluster.folder().join("calls")).unwrap();
    assert!(called == "either\na.b\n" || called == "a.b\neither\n", "{called}");
}
