//! `interlock demo`.

use crate::project::{Project, text};
use interlock_tests::{Api, Value, json};

#[tokio::test]
async fn it_tells_the_whole_story_without_a_terminal_and_leaves_nothing_behind() {
    let project = Project::empty();
    project.run(&["demo"]).await.exits(0).says(&[
        "model is scripted",
        "✓ search_db",
        "(attempt 2)",
        "✓ upload_file",
        "send_payment needs approval",
        "✓ send_payment",
        "deduplicated",
        "not_whitelisted",
        "✓ find_payment",
        "INV-1042  1 payment ",
        "INV-1043  1 payment ",
    ]);
    assert_eq!(std::fs::read_dir(project.path("")).unwrap().count(), 0);
}

#[tokio::test]
async fn its_model_and_tools_can_serve_another_deployment() {
    let project = Project::empty();
    let mut tools = project.spawn(&["demo", "--serve-tools", "127.0.0.1:0", "--json"]);
    tools.logged("}").await;
    let url = text(&serde_json::from_str::<Value>(&tools.log()).unwrap()["url"]);
    let project = Project::with(&include_str!("../../src/demo/interlock.toml").replace("${DEMO_URL}", &url));
    let _dev = project.dev("127.0.0.1:0").await;

    let task = project.json(&["run", "billing", "Settle INV-1043."]).await;
    assert_eq!(task["calls"][3]["status"], "deduplicated");
    assert_eq!(Api::new(&url, "").get("/payments").await.ok::<Value>(), json!([{"invoice": "INV-1043", "amount": 80}]));
    tools.terminate();
    assert_eq!(tools.exited().await.code(), Some(0));
}
