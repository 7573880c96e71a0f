use crate::installed;
use interlock_tests::*;

#[tokio::test]
async fn the_manuals_grpcurl_command_runs_a_task_through_reflection() {
    let cluster = Cluster::builder("agents.billing.tools = []").subagents(1).start().await;
    cluster.world.script("Pay invoice A-17.", [say("It was paid already.")]);
    let script = include_str!("../../../docs/api.md").split("```bash\n").nth(1).unwrap().split("```").next().unwrap();
    let mut bash = tokio::process::Command::new("/bin/bash");
    bash.args(["-euc", script]).env_clear().env("PATH", format!("{}/bin", installed("INTERLOCK_TEST_TOOLS")));
    let output = bash.env("INTERLOCK_URL", cluster.api.url()).env("INTERLOCK_TOKEN", secret("shop")).output();
    let output = in_time("grpcurl", output).await.unwrap();

    assert!(output.status.success(), "{output:?}");
    let task: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!([&task["status"], &task["output"]], ["completed", "It was paid already."]);
}
