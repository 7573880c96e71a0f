use crate::{beside, python};
use interlock_proto::Approval;
use interlock_tests::*;
use tokio::process::Command;

/// What each of the agent's calls told its model.
async fn run_agent(api: &Api) -> Vec<String> {
    let mut agent = Command::new(python());
    agent.env_clear().env("OPENAI_AGENTS_DISABLE_TRACING", "1").kill_on_drop(true);
    agent.args([beside("fixtures/agent.py"), format!("{}/mcp/billing", api.url()), secret("shop")]);
    let output = in_time("the agent", agent.output()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Vec<Value>>(&output.stdout).unwrap().iter().map(Value::to_string).collect()
}

#[tokio::test]
async fn an_agent_on_the_openai_sdk_that_asks_four_times_pays_once() {
    let config = "agents.billing.tools = ['search', 'send_payment']
        tools.search.risk = 'read_only'
        tools.send_payment.key = ['invoice_id']";
    let Cluster { api, world, .. } = &Cluster::builder(config).subagents(1).start().await;

    let told = run_agent(api).await;
    let [approval] = api.list::<Approval>("/v1/approvals").await.try_into().unwrap();
    assert!(told[0].contains("search-1") && told[1].contains(&approval.id) && told[2] == told[1], "{told:?}");
    assert_eq!(world.bank().count(), 0);

    api.decide(&approval.id, "approve", json!({})).await.ok::<Approval>();
    let told = run_agent(api).await;
    assert!(told[1].contains("send_payment-1") && told[2].contains("not run again"), "{told:?}");
    assert_eq!(world.bank().effects(), [json!({"invoice_id": "A-17", "amount": 250})]);
}
