//! `interlock dev`.

use crate::project::{Project, Ran};
use interlock_tests::{Act, Gate, Process, World, call, json, redis::Port, say};
use std::{fs, os::unix::fs::PermissionsExt};

#[tokio::test]
async fn a_newcomer_gets_from_init_to_an_approved_write() {
    let (project, world) = (Project::empty(), World::start().await);
    let note = "- 송장 \"42\"; $(touch surprise) \\n";
    world.script("note it", [call("today", json!({})), call("add_note", json!({"text": note})), say("Noted.")]);
    project.run(&["init"]).await.exits(0);
    let config = project.read("interlock.toml").replace("# base_url", "base_url");
    fs::write(project.path("interlock.toml"), config.replace("https://api.anthropic.com", world.url())).unwrap();
    project.run(&["check"]).await.exits(0);

    let mut command = project.command(&["dev", "--listen", "127.0.0.1:0"]);
    command.env("ANTHROPIC_API_KEY", "scripted-model-key");
    let mut dev = Process::spawn("dev", command);
    dev.logged("is ready at").await;
    let mut run = project.spawn(&["run", "assistant", "note it", "--wait"]);
    run.logged("add_note needs approval").await;
    assert!(!project.path("notes.txt").exists());
    project.run(&["approvals", "approve", &project.only("approvals").await]).await.exits(0).says(&["approved by dev"]);

    assert_eq!(run.exited().await.code(), Some(0));
    assert!(run.log().contains("✓ today") && run.log().contains("Noted.\ncompleted"), "{}", run.log());
    assert_eq!(project.read("notes.txt"), format!("{note}\n"));
}

#[tokio::test]
async fn a_missing_model_key_is_named_at_the_start() {
    let project = Project::empty();
    project.run(&["init"]).await.exits(0);
    let ran = project.run(&["dev", "--listen", "127.0.0.1:0"]).await.says(&["ANTHROPIC_API_KEY"]);
    assert!(ran.code != 0 && !ran.out.contains("ready"), "{ran:?}");
}

#[tokio::test]
async fn its_token_is_private_and_goes_to_no_other_server() {
    let (project, world, dev) = Project::billing().await;
    assert_eq!(fs::metadata(project.path(".interlock/token")).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!dev.log().contains(project.read(".interlock/token").trim()));
    project.run(&["tasks", "--url", world.url()]).await.exits(2).says(&["INTERLOCK_TOKEN"]);
    let mut command = project.command(&["tasks", "--json"]);
    command.env("INTERLOCK_TOKEN", "wrong");
    assert_eq!(Ran::of(command).await.exits(1).json()["error"]["code"], "unauthenticated");
    project.run(&["dev", "--listen", "127.0.0.1:0"]).await.exits(1).says(&["already runs"]);
    project.run(&["subagents"]).await.exits(0).says(&["0 of 64"]);
}

#[tokio::test]
async fn sigterm_records_the_write_in_flight_and_run_outlasts_the_restart() {
    let (project, world, mut first) = Project::billing().await;
    first.terminate();
    assert_eq!(first.exited().await.code(), Some(0));
    project.run(&["tasks"]).await.exits(3);

    let (port, gate) = (Port::reserve(), Gate::new());
    let address = format!("127.0.0.1:{}", port.number());
    let mut dev = project.dev(&address).await;
    world.script("pay", [call("send_payment", json!({"amount": 5})), say("Paid.")]);
    world.bank().always(Act::succeed().held_after(&gate));
    let mut run = project.spawn(&["run", "billing", "pay", "--wait"]);
    run.logged("needs approval").await;
    project.json(&["approvals", "approve", &project.only("approvals").await]).await;
    gate.reached().await;
    dev.terminate();
    dev.logged("stopping once").await;
    gate.open();
    assert_eq!(dev.exited().await.code(), Some(0));

    let _dev = project.dev(&address).await;
    assert_eq!(run.exited().await.code(), Some(0));
    assert_eq!(world.bank().count(), 1);
}
