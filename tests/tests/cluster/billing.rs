//! The deployment that these tests share: a billing agent with a tool of each risk, and a lead that delegates to it.

pub use interlock_proto::Task;
pub use interlock_tests::*;
pub use std::time::{Duration, Instant};

const BILLING: &str = r#"
[agents.billing]
tools = ["search_db", "set_status", "send_payment", "send_email"]

[agents.lead]
delegates = ["billing", "lead"]

[tools]
search_db = { risk = "read_only" }
set_status = { risk = "idempotent", backoff = "10ms" }
send_payment = { risk = "non_idempotent", key = ["invoice_id"] }
send_email = {}
find_payment = { risk = "read_only" }
refund_payment = { key = ["payment_id"], auto_approve = { calls = 100 } }
"#;

pub const AUTO: &str = "tools.send_payment.auto_approve = { amount = 'amount', below = 100 }";
pub const UNDO: &str = "tools.send_payment.undo = { tool = 'refund_payment', args = { payment_id = 'result.id' } }";
pub const VERIFY: &str =
    "tools.send_payment.verify = { tool = 'find_payment', args = { key = 'call.key' }, happened = 'result.found' }";
pub const SHORT_LEASE: &str = "store.lease = '2s'";
/// With [`SHORT_LEASE`], "it did not happen" can soon be said of a payment.
pub const SHORT_TIMEOUT: &str = "tools.send_payment.timeout = '2s'";

pub fn deployment(settings: &[&str]) -> ClusterBuilder {
    settings.iter().fold(Cluster::builder(BILLING), |builder, setting| builder.config(setting))
}

pub async fn billing(settings: &[&str]) -> Cluster {
    deployment(settings).start().await
}

pub fn invoice(id: &str, amount: impl Into<Value>) -> Value {
    json!({"invoice_id": id, "amount": amount.into()})
}

pub fn pay(id: &str, amount: impl Into<Value>) -> Reply {
    call("send_payment", invoice(id, amount))
}

pub fn search(query: &str) -> Reply {
    call("search_db", json!({"query": query}))
}

pub fn set(status: &str) -> Reply {
    call("set_status", json!({"status": status}))
}

pub fn mail(to: &str) -> Reply {
    call("send_email", json!({"to": to}))
}

/// The error code of each call, or nothing where it has none.
pub fn call_codes(task: &Task) -> Vec<&str> {
    task.calls.iter().map(|call| call.error.as_ref().map_or("", |error| error.code.as_str())).collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// How often the model was asked for this turn, counted from 0.
pub fn times_asked(world: &World, input: &str, turn: usize) -> usize {
    world.asked(input).iter().filter(|request| request.turn == turn).count()
}

pub async fn times_audited(api: &Api, task_id: &str, event: &str) -> usize {
    api.events(task_id).await.iter().filter(|each| *each == event).count()
}

pub async fn audited(api: &Api, task_id: &str, event: &str) {
    until(event, async || api.events(task_id).await, |events| events.iter().any(|each| each == event)).await;
}

/// Waits until the task has this many pending approvals.
pub async fn pending(api: &Api, task_id: &str, count: usize) -> Vec<interlock_proto::Approval> {
    until(&format!("{count} approvals"), async || api.approvals(task_id).await, |items| items.len() == count).await
}

/// The URL of a tool on a port that the test holds and nothing listens on.
pub fn unreachable_tool(tool: &str, port: &redis::Port) -> String {
    format!("tools.{tool}.http = {{ url = 'http://127.0.0.1:{}/' }}", port.number())
}
