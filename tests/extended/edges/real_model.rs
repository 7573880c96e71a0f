use crate::installed;
use interlock_tests::{redis::Port, *};
use std::{process::Command, time::Duration};

/// A small model on a few cores takes far longer than a scripted one.
const TASK_TIME_MAX: Duration = Duration::from_secs(600);

#[tokio::test]
async fn a_real_model_completes_a_task_with_a_tool_call_through_both_of_its_apis() {
    let model = std::env::var("INTERLOCK_TEST_GGUF").expect(
        "set INTERLOCK_TEST_GGUF to the absolute path of a GGUF file: an instruct model whose chat template has tools",
    );
    let (port, mut command) = (Port::reserve(), Command::new(installed("INTERLOCK_TEST_LLAMA_SERVER")));
    command.args(["--model", &model, "--port", &port.number().to_string()]);
    command.args("--host 127.0.0.1 --jinja --offline --ctx-size 2048 --parallel 1 --threads 2 --temp 0".split(' '));
    let mut llama = Process::spawn("llama.cpp", command);
    llama.logged("listening on").await;

    let mut config = "[tools.get_balance]
        description = 'Get the balance of an account.'
        risk = 'read_only'
        schema = { required = ['account'], properties = { account = { type = 'string' } } }\n"
        .to_owned();
    for api in ["anthropic", "chat"] {
        let url = format!("http://127.0.0.1:{}/v1", port.number());
        config += &format!("[models.{api}]\napi = '{api}'\nmodel = 'small'\nmax_tokens = 128\nbase_url = '{url}'\n");
        config += &format!("[agents.{api}]\nmodel = '{api}'\ninstructions = ''\ntools = ['get_balance']\n");
    }
    let cluster = Cluster::builder(&config).subagents(1).start().await;
    let bank = cluster.world.tool("get_balance");
    bank.answers(|_| json!({"balance": 731}));
    for (before, agent) in ["anthropic", "chat"].into_iter().enumerate() {
        let id = cluster.api.submit(agent, "What is the balance of account A17?").await;
        let ended = async {
            while !cluster.api.task(&id).await.has_ended() {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        };
        tokio::time::timeout(TASK_TIME_MAX, ended).await.expect("the task to end");
        let task = cluster.api.task(&id).await;
        assert_task(&task, "completed", &["succeeded"]);
        assert_eq!(bank.effects()[before..], [json!({"account": "A17"})]);
        assert!(task.output().contains("731") && task.usage.unwrap().output_tokens > 0, "{task:#?}");
    }
}
