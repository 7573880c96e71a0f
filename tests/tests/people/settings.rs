//! Mistakes in `[notify]` are named before anything runs.

use interlock_common::config::Config;
use interlock_tests::*;

const BASE: &str = r#"
    server.public_url = "https://interlock.test"
    tokens.finance = { secret = "a-secret-of-enough-length", roles = ["approve"] }
    tools.look = { risk = "read_only", schema = { type = "object" }, caller = true }
"#;
const SLACK: &str = "[notify.slack] \n bot_token = 'b' \n channel = 'c'";
const HOOK: &str = "[notify.webhooks.w] \n url = 'http://127.0.0.1:1' \n secret = 'hunter2'";

#[test]
fn a_file_that_could_not_work_is_refused_with_the_remedy() {
    for (text, remedy) in [
        (format!("{SLACK} \n users = {{}}"), "either `app_token`"),
        (format!("{SLACK} \n app_token = 'a' \n users.ann = 'finance'"), "not a member id"),
        (format!("{SLACK} \n app_token = 'a' \n users.U012AB3CD = 'finanse'"), "did you mean `finance`"),
        (format!("{HOOK} \n events = ['task.complete']"), "did you mean `task.completed`"),
        (format!("{HOOK} \n [notify.alerts.a] \n calls = 1 \n window = '1h' \n tool = 'look'"), "only non-idempotent"),
        (format!("{HOOK} \n [notify.alerts.a] \n calls = 1 \n window = '1h' \n tool = 'pay'"), "unknown tool"),
        ("notify.alerts.a = { calls = 1, window = '1h' }".into(), "nobody would hear"),
        ("notify.pagerduty.routing_kee = 'k'".into(), "did you mean `routing_key`"),
    ] {
        let error = Config::parse(&format!("{BASE}\n{text}"), ".").unwrap_err().to_string();
        assert!(error.contains(remedy), "{error}");
    }
    assert!(Config::parse(HOOK, ".").unwrap_err().to_string().contains("server.public_url"));
}

#[tokio::test]
async fn an_orchestrator_names_a_secret_that_it_cannot_use_without_showing_it() {
    for (text, named) in [
        (HOOK, "notify.webhooks.w.secret"),
        ("notify.pagerduty = { routing_key = 'hunter2', url = 'http://127.0.0.1:1' }", "32-character"),
        ("notify.pagerduty = { routing_key = '${NOT_SET}', url = 'http://127.0.0.1:1' }", "NOT_SET"),
    ] {
        let folder = tempfile::TempDir::new().unwrap();
        std::fs::write(folder.path().join("interlock.toml"), format!("{BASE}\n{text}")).unwrap();
        let mut command = std::process::Command::new(binary());
        command.current_dir(&folder).args(["orchestrator", "--listen", "127.0.0.1:0"]);
        let mut process = Process::spawn("orchestrator", command);
        assert!(!process.exited().await.success());
        assert!(process.log().contains(named) && !process.log().contains("hunter2"), "{}", process.log());
    }
}

#[test]
fn the_manual_names_every_webhook() {
    let manual = include_str!("../../../docs/notifications.md");
    for kind in interlock_common::rules::outbox::webhook_types() {
        assert!(manual.contains(&format!("`{kind}`")), "{kind}");
    }
}
