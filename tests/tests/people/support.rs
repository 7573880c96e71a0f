use interlock_proto::{Approval, AuditItem};
use interlock_tests::*;

pub const BILLING: &str = r#"
    agents.billing.tools = ["send_payment", "send_email", "find_payment"]
    tools.send_payment = { key = ["invoice_id"] }
    tools.send_email = { risk = "idempotent", attempts = 1 }
    tools.find_payment = { risk = "read_only" }
"#;
pub const AUTOMATIC: &str = "tools.send_payment.auto_approve = { amount = 'amount', below = 100 }";

pub fn invoice(id: &str) -> Value {
    json!({"invoice_id": id, "amount": 5})
}

/// Submits a task that makes this one payment.
pub async fn pay(cluster: &Cluster, arguments: Value) -> String {
    let input = format!("pay {}", fastrand::u64(..));
    cluster.world.script(&input, [call("send_payment", arguments)]);
    cluster.api.submit("billing", &input).await
}

pub async fn ask(cluster: &Cluster, arguments: Value) -> Approval {
    cluster.api.approval(&pay(cluster, arguments).await).await
}

/// A task that has paid, and whose notice has failed. It needs [`AUTOMATIC`].
pub async fn stop_halfway(cluster: &Cluster, id: &str) -> String {
    cluster.world.script(id, [call("send_payment", invoice(id)), call("send_email", json!({}))]);
    cluster.world.tool("send_email").next([Act::fail(400)]);
    let task = cluster.api.run("billing", id).await;
    assert_task(&task, "partial", &["succeeded", "failed"]);
    task.id
}

/// Waits until the log has `count` entries of this event.
pub async fn audited(api: &Api, event: &str, count: usize) -> Vec<AuditItem> {
    let entries = async || api.audit("").await.into_iter().filter(|item| item.event == event).collect::<Vec<_>>();
    until(event, entries, |entries| entries.len() >= count).await
}

/// The names in Redis, without the namespace.
pub async fn stored(cluster: &mut Cluster) -> Vec<String> {
    let keys: Vec<String> = cluster.redis().command(&["KEYS", "*"]).await;
    keys.iter().map(|key| key.trim_start_matches("{interlock}").into()).collect()
}

/// Waits until nothing more is to be sent.
pub async fn delivered(cluster: &mut Cluster) {
    let is_empty = |names: &Vec<String>| !names.iter().any(|name| name.starts_with(":outbox:"));
    until("an empty outbox", async || stored(cluster).await, is_empty).await;
}
