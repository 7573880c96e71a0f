use crate::installed;
use interlock_tests::{example::Example, *};
use std::fs;

const ALERT: &str = "Restart checkout if its log shows errors";

fn restart(service: &str) -> Reply {
    call("restart", json!({"service": service}))
}

/// Runs a task that must stop for a person, and returns the reason that they are given.
async fn asks(example: &Example, input: &str) -> String {
    let task = parsed(&example.output(&format!("interlock run ops '{input}' --json"), 14).await);
    let approvals = parsed(&example.output(&format!("interlock approvals list --task {} --json", task["id"]), 0).await);
    approvals["items"][0]["reason"].as_str().unwrap().into()
}

#[tokio::test]
async fn each_service_is_restarted_three_times_an_hour_without_asking() {
    let programs = [
        installed("INTERLOCK_TEST_NODE").parent().unwrap().into(),
        installed("INTERLOCK_TEST_NODE_MODULES").join(".bin"),
        installed("INTERLOCK_TEST_EXTENDED_VENV").join("bin"),
    ];
    let (mut example, world) = (Example::open("ops", &programs), World::start().await);
    let log = example.path("restarts.log");
    let restarts = || fs::read_to_string(&log).unwrap();
    let read_log = || call("files__read_text_file", json!({"path": "checkout.log"}));
    world.script(ALERT, [calls([read_log(), call("git__git_log", json!({}))]), restart("checkout")]);
    example.use_model(&world);
    let rules = example.run("interlock tools", 0).await;
    let mut dev = example.start("interlock dev");
    dev.logged("is ready at").await;

    example.run("for alert", 0).await;
    let mut offered = world.asked(ALERT).remove(0).tools;
    offered.sort();
    assert_eq!(
        offered,
        ["files__edit_file", "files__list_directory", "files__read_text_file", "git__git_log", "restart"]
    );
    assert!(offered.iter().all(|tool| rules.contains(tool)), "{rules}");
    let told = world.told(ALERT);
    assert!(told[0].text.contains("pool exhausted") && told[1].text.contains("Shrink the pool"), "{told:?}");
    assert_eq!(restarts(), "checkout\n".repeat(3));

    dev.terminate();
    dev.exited().await;
    dev.respawn();
    dev.logged("is ready at").await;
    example.run("interlock run", 14).await;
    assert_eq!(restarts(), "checkout\n".repeat(3));

    world.script("Read the log", [read_log(), restart("search")]);
    assert!(asks(&example, "Read the log").await.contains("files__read_text_file"));
    assert_eq!(restarts(), "checkout\n".repeat(3));
    world.script("Restart search", [restart("search"), restart("search")]);
    assert!(asks(&example, "Restart search").await.contains("already succeeded"));
    assert_eq!(restarts(), "checkout\n".repeat(3) + "search\n");

    let edit = json!({"path": "checkout.conf", "edits": [{"oldText": "2", "newText": "20"}]});
    world.script("Fix it", [call("git__git_reset", json!({"repo_path": "services"})), call("files__edit_file", edit)]);
    asks(&example, "Fix it").await;
    assert!(world.told("Fix it")[0].is_error);
    assert_eq!(fs::read_to_string(example.path("services/checkout.conf")).unwrap(), "pool_size = 2\n");

    // It ends its MCP servers.
    dev.terminate();
    dev.exited().await;
}
