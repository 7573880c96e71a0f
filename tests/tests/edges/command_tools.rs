use crate::support::*;
use interlock_common::tool::Outcome;
use interlock_tests::{eventually, json, parsed};
use std::os::unix::fs::PermissionsExt;

fn script(text: &str, settings: &str) -> Tools {
    Tools::one(&format!("command = ['sh', '-c', '''{text}''']\n{settings}"))
}

#[tokio::test]
async fn json_goes_in_and_out_however_large() {
    let arguments = json!({"text": "송장".repeat(100_000)});
    assert_eq!(parsed(&done(Tools::one("command = ['cat']").call("t", arguments.clone()).await)), arguments);
    assert_eq!(done(script("printf unread", "").call("t", arguments).await), "unread");
}

#[tokio::test]
async fn it_runs_in_the_configs_folder_with_a_cleared_environment() {
    let tools = Tools::one("command = ['./tool']\nenv.REGION = 'eu'");
    tools.write("tool", "#!/bin/sh\nenv > seen\n");
    let path = tools.folder.path().join("tool");
    // A copy made by another process, since a file that this one has open for writing cannot be run.
    assert!(std::process::Command::new("sed").args(["-i", ""]).arg(&path).status().unwrap().success());
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    done(tools.call("t", json!({})).await);
    let env = tools.read("seen");
    ["REGION=eu\n", "INTERLOCK_IDEMPOTENCY_KEY=key-1\n", TRACEPARENT, "PATH="]
        .iter()
        .for_each(|set| assert_has(&env, set));
    assert!(std::env::var("CARGO_PKG_NAME").is_ok() && !env.contains("CARGO_PKG_NAME"), "{env}");
}

#[tokio::test]
async fn any_argument_stays_one_word_and_never_becomes_an_option() {
    let tools =
        Tools::one(r#"command = ['printf', '%s\0', '{a}', '--to={b}', '{{a}} {"k": 1} $${HOME}', '--', '{b}']"#);
    let (mut random, mut refused) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..100 {
        let (a, b) = (awkward(&mut random), awkward(&mut random));
        let outcome = tools.call("t", json!({"a": a, "b": b})).await;
        if a.starts_with('-') {
            refused += 1;
            assert_has(&failed(outcome, "never sent").answer, "`a` would be read as an option");
        } else {
            assert_eq!(done(outcome), format!("{a}\0--to={b}\0{{a}} {{\"k\": 1}} ${{HOME}}\0--\0{b}\0"));
        }
    }
    assert!(refused > 0);
    for arguments in [json!({"a": -9, "b": ""}), json!({"a": "x\0y", "b": ""}), json!({"a": "x"})] {
        failed(tools.call("t", arguments).await, "never sent");
    }
}

#[tokio::test]
async fn each_way_to_end_has_its_verdict() {
    for (end, expected) in [
        ("exit 65", "refused"),
        ("exit 75", "refused for now"),
        ("exit 1", "unknown"),
        ("kill -9 $$", "unknown for now"),
    ] {
        let tools = script(&format!("echo no $DB_PASSWORD >&2; {end}"), "env.DB_PASSWORD = 'hush-hush'");
        assert_eq!(failed(tools.call("t", json!({})).await, expected).answer, "no [secret]");
    }
    let missing = Tools::one("command = ['./absent']").call("t", json!({})).await;
    assert_has(&failed(missing, "never sent").reason, "`./absent` could not be started");
}

#[tokio::test]
async fn nothing_starts_after_the_deadline() {
    let tools = script("echo ran > effect", "");
    assert_eq!(tools.call_too_late("t").await, Outcome::Withheld);
    assert_eq!(tools.read("effect"), "");
}

#[tokio::test]
async fn a_timeout_ends_the_whole_process_group() {
    let tools = script("sleep 600 & echo $! > child; wait", "");
    tools.time_out("t", "unknown for now", || !tools.read("child").is_empty()).await;
    eventually("the grandchild to end", async || !is_running(&tools.read("child"))).await;
}

#[tokio::test]
async fn what_a_finished_command_left_running_does_not_hold_up_its_answer() {
    let tools = script("(while [ -d \"$PWD\" ]; do sleep 0.1; done) & printf started", "");
    assert_eq!(done(tools.call("t", json!({})).await), "started");
}

#[tokio::test]
async fn a_write_that_says_too_much_still_finishes_and_is_done() {
    let talk = "head -c 3000000 /dev/zero && echo finished > effect";
    let tools = script(talk, "[limits]\ntool_read_bytes = 200000");
    assert_has(&done(tools.call("t", json!({})).await), "limits.tool_read_bytes");
    assert_eq!(tools.read("effect"), "finished\n");
    let tools = script(talk, "risk = 'read_only'\n[limits]\ntool_read_bytes = 200000");
    assert_has(&failed(tools.call("t", json!({})).await, "unknown").reason, "limits.tool_read_bytes");
}
