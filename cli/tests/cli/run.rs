//! `interlock run`, as a script uses it.

use crate::project::{BINARY, Project, Ran, text};
use interlock_tests::{Act, Reply, call, delegate, json, say};

#[tokio::test]
async fn only_the_answer_goes_to_standard_output() {
    let (project, world, _dev) = Project::billing().await;
    world.script("look", [call("search", json!({"q": 1})), say("Found\n\tit.")]);
    world.tool("search").next([Act::fail(503)]);
    let ran = project.run(&["run", "billing", "look"]).await.exits(0).says(&["✓ search", "attempt 2", "completed"]);
    assert_eq!(ran.out, "Found\n\tit.\n");
    let piped = project.program("sh", &["-c", r#"printf look | "$0" run billing - --json"#, BINARY]);
    assert_eq!(Ran::of(piped).await.exits(0).json()["output"], "Found\n\tit.");
}

#[tokio::test]
async fn the_exit_code_tells_how_the_task_stands() {
    let (project, world, _dev) = Project::billing().await;
    project.run(&["run", "biling", "x"]).await.exits(1).says(&["biling"]);
    world.script("fail", [Reply::error(400)]);
    project.run(&["run", "billing", "fail"]).await.exits(10).says(&["failed", "model_error"]);

    world.script("half", [call("update", json!({})), call("notify", json!({})), say("All done!")]);
    world.tool("notify").always(Act::fail(400));
    project.run(&["run", "billing", "half"]).await.exits(11).says(&["All done!", "partial", "retry|undo|accept"]);

    world.script("pay", [call("send_payment", json!({"amount": 5}))]);
    let id = project.task("pay", 14).await;
    project.run(&["tasks", "watch", &id]).await.exits(14).says(&["needs approval", "interlock approvals approve"]);
    project.run(&["tasks", "cancel", &id]).await.exits(0);
    project.run(&["tasks", "watch", &id, "--wait"]).await.exits(12);
    assert_eq!(world.bank().count(), 0);
}

#[tokio::test]
async fn its_options_reach_the_task() {
    let (project, world, _dev) = Project::billing().await;
    world.script("go", [call("update", json!({})), call("search", json!({})), say("Done.")]);
    let options = ["--tools", "update, notify", "--context", r#"{"account": "계정"}"#, "--thread", "t"];
    let args = [&["run", "billing", "go", "--idempotency-key", "k"], &options[..]].concat();
    let task = project.json(&args).await;
    assert_eq!((&task["thread"], &task["calls"][1]["status"]), (&json!("t"), &json!("denied")));
    let again = project.run(&[&args[..], &["--detach"]].concat()).await.exits(0);
    assert_eq!(again.out.trim(), text(&task["id"]));
    assert_eq!(world.tool("update").effects(), [json!({"account": "계정"})]);

    project.run(&["run", "billing", "go", "--tools", ""]).await.says(&["✗ update", "denied"]);
    assert_eq!(world.tool("update").count(), 1);
}

#[tokio::test]
async fn a_tree_is_drawn() {
    let (project, world, _dev) = Project::billing().await;
    world.script("lead", [delegate("billing", "first"), delegate("billing", "second"), say("Done.")]);
    world.script("first", [call("search", json!({}))]);
    let tree = ["✓ lead", "\n├─ ✓ billing first", "\n│  └─ ✓ search", "\n└─ ✓ billing second"];
    project.run(&["run", "lead", "lead"]).await.exits(0).says(&["billing › ✓ search"]).says(&tree);
    project.run(&["tasks", "show", &project.only("tasks").await]).await.exits(0).says(&tree);
}

#[tokio::test]
async fn hostile_text_is_spelled_out_wherever_it_is_shown() {
    let (project, world, _dev) = Project::billing().await;
    let hostile = "x\u{1b}[2J\u{9b}\r\u{7}\u{202e}\u{e0041}\n✓ forged";
    let turns = [call("search", json!({})), call(hostile, json!({})), call("send_payment", json!({hostile: hostile}))];
    world.script(hostile, turns.into_iter().chain([say(&hostile.replace('\n', ""))]));
    world.tool("search").answers(move |_| json!(hostile));
    let check = async |args: &[&str]| {
        for form in [&[][..], &["--json"]] {
            // Otherwise escapes are stripped from a pipe, along with the colours.
            let mut command = project.command(&[args, form].concat());
            command.env("CLICOLOR_FORCE", "1");
            let ran = Ran::of(command).await.says(&["202e"]);
            for raw in ["\u{1b}[2J", "\u{9b}", "\r", "\u{7}", "\u{202e}", "\u{e0041}", "\n✓ forged"] {
                assert!(!ran.out.contains(raw) && !ran.err.contains(raw), "{args:?} printed {raw:?}");
            }
        }
    };
    let task = project.task(hostile, 14).await;
    let approval = project.only("approvals").await;
    check(&["tasks", "watch", &task]).await;
    check(&["approvals", "list"]).await;
    check(&["approvals", "show", &approval]).await;
    assert_eq!(project.json(&["approvals", "show", &approval]).await["arguments"], json!({hostile: hostile}));
    project.json(&["approvals", "reject", &approval, "--comment", hostile]).await;
    check(&["tasks", "watch", &task, "--wait"]).await;
    check(&["tasks", "show", &task, "--detail"]).await;
    check(&["tasks", "list"]).await;
    check(&["audit"]).await;
}
