use interlock_proto::{Call, CallToolRequest, FinishTaskRequest, ReportCallRequest, SubmitTaskRequest, Task};
use interlock_tests::*;

const CONFIG: &str = "
    agents.billing.tools = ['pay', 'send_payment']
    [tools.send_payment]
    [tools.pay]
    caller = true
    key = ['invoice']
    auto_approve = { amount = 'amount', below = 100 }
";
/// A claim is overdue after two seconds.
const HASTY: &str = "store.lease = '4s' \n tools.pay.timeout = '10ms'";

#[derive(Clone)]
struct External {
    api: Api,
    id: String,
}

impl External {
    async fn open(api: &Api) -> Self {
        let api = api.as_token("shop");
        Self { id: api.submit_with(json!({"agent": "billing", "external": true})).await, api }
    }

    async fn post(&self, path: &str, body: Value) -> Answer {
        self.api.post(&format!("/v1/tasks/{}/{path}", self.id), body).await
    }

    async fn call(&self, tool: &str, amount: u32, wait_ms: u64) -> Call {
        let arguments = json!({"invoice": "A", "amount": amount});
        self.post("calls", json!({"tool": tool, "arguments": arguments, "wait_ms": wait_ms})).await.ok()
    }

    async fn claim(&self, amount: u32) -> Call {
        until("a claim", async || self.call("pay", amount, 0).await, |call| call.claim.is_some()).await
    }

    async fn report(&self, call: &Call, outcome: &str) -> Call {
        let body = json!({"token": call.claim.as_ref().unwrap().token, "outcome": outcome, "result": {"id": 1}});
        self.post(&format!("calls/{}/report", call.id), body).await.ok()
    }

    async fn finish(&self) -> Task {
        self.post("finish", json!({"output": "paid"})).await.ok()
    }

    /// Waits until its one call may run and has nobody to run it.
    async fn awaits_its_caller(&self) {
        let call = self.api.task(&self.id).await.calls.remove(0);
        let waiting = self.api.waiting_for(call.id.split('.').next().unwrap(), "caller").await;
        assert_eq!(waiting.calls[0].attempt_count, 0, "a claim was granted to nobody");
    }
}

#[tokio::test]
async fn a_claim_is_granted_once_over_grpc() {
    let cluster = Cluster::start(CONFIG).await;
    let mut grpc = cluster.api.as_token("shop").grpc().await;
    let open = SubmitTaskRequest { agent: "billing".into(), external: true, ..Default::default() };
    let task_id = grpc.submit_task(open).await.unwrap().into_inner().id;
    let arguments = r#"{"invoice": "A", "amount": 5}"#.into();
    let request = CallToolRequest { task_id: task_id.clone(), tool: "pay".into(), arguments, wait_ms: 60_000 };

    let call = grpc.call_tool(request.clone()).await.unwrap().into_inner();
    let (token, outcome, result) = (call.claim.unwrap().token, "done".into(), "7".into());
    let report = ReportCallRequest { task_id: task_id.clone(), call_id: call.id, token, outcome, result };
    for _ in 0..2 {
        assert_eq!(grpc.report_call(report.clone()).await.unwrap().into_inner().status, "succeeded");
    }
    let again = grpc.call_tool(request).await.unwrap().into_inner();
    assert_eq!((again.status.as_str(), again.result.as_deref(), again.claim), ("deduplicated", Some("7"), None));
    let task = grpc.finish_task(FinishTaskRequest { id: task_id, output: "paid".into() }).await.unwrap().into_inner();
    assert_task(&task, "completed", &["succeeded", "deduplicated"]);
    assert_eq!(task.output.as_deref(), Some("paid"));
}

#[tokio::test]
async fn a_repeat_joins_the_same_approval() {
    let cluster = Cluster::start(CONFIG).await;
    let task = External::open(&cluster.api).await;
    let (first, second) = (task.call("send_payment", 5, 0).await, task.call("send_payment", 5, 0).await);
    assert_eq!((first.status.as_str(), &first.id), ("awaiting_approval", &second.id));
    assert_eq!(Some(cluster.api.approve(&task.id).await.id), second.approval_id);

    assert_eq!(task.call("send_payment", 5, 60_000).await.status, "succeeded");
    assert_task(&task.finish().await, "completed", &["succeeded"]);
    assert_eq!(cluster.world.bank().count(), 1);
}

#[tokio::test]
async fn finishing_waits_for_a_call_in_flight() {
    let cluster = Cluster::builder(CONFIG).config("tools.send_payment.risk = 'idempotent'").start().await;
    let (task, gate) = (External::open(&cluster.api).await, Gate::new());
    cluster.world.bank().next([Act::succeed().held_after(&gate)]);
    let finish = async {
        cluster.world.bank().requested(1).await;
        let answer_late = async {
            cluster.api.waiting_for(&task.id, "children").await;
            gate.open();
        };
        tokio::join!(task.finish(), answer_late).0
    };
    let (call, finished) = tokio::join!(task.call("send_payment", 5, 0), finish);
    assert_eq!(call.status, "succeeded");
    assert_task(&finished, "completed", &["succeeded"]);
}

#[tokio::test]
async fn a_call_that_ends_before_the_finish_reaches_it_does_not_leave_its_task_waiting() {
    let config = "tools.send_payment.risk = 'idempotent'";
    let mut cluster = Cluster::builder(CONFIG).config(config).subagents(0).start().await;
    let store = cluster.store_proxy().await;
    let slow = cluster.add_orchestrator(Launch::new().store(&store)).await;
    cluster.orchestrators[0].kill();
    let (api, address) = (cluster.orchestrators[slow].api.clone(), cluster.orchestrators[slow].address.clone());
    cluster.add_subagent(Launch::new().orchestrator(&address)).await;
    let (task, gate, bank) = (External::open(&api).await, Gate::new(), cluster.world.bank());
    bank.next([Act::succeed().held_after(&gate)]);

    let redis = &*cluster.redis();
    let end_the_call_first = async {
        store.stalled().await;
        let awaited = async || !redis.command::<Vec<String>>(&["KEYS", "*:waiters:ended:*"]).await.is_empty();
        eventually("the task to wait for its call", awaited).await;
        gate.open();
        let is_idle = async || redis.command::<Vec<String>>(&["KEYS", "*:held:*"]).await.is_empty();
        eventually("the call to end", is_idle).await;
        store.heal();
    };
    let finish = async {
        bank.requested(1).await;
        store.stall_before(&format!("children:{}", task.id));
        tokio::join!(task.post("finish", json!({})), end_the_call_first)
    };
    tokio::join!(task.post("calls", json!({"tool": "send_payment"})), finish);
    assert_task(&api.ended(&task.id).await, "completed", &["succeeded"]);
}

#[tokio::test]
async fn an_unreported_claim_is_in_doubt_until_a_late_report() {
    let cluster = Cluster::builder(CONFIG).config(HASTY).start().await;
    let (task, rerun) = (External::open(&cluster.api).await, External::open(&cluster.api).await);
    let call = task.claim(5).await;
    assert!(cluster.api.doubt(&task.id).await.reason.contains("did not report"));
    let waiting = rerun.call("pay", 5, 0).await;
    assert_eq!((waiting.status.as_str(), waiting.claim), ("running", None));

    assert_eq!(task.report(&call, "done").await.status, "succeeded");
    assert_eq!(cluster.api.doubts(&task.id).await, []);
    assert_eq!(rerun.call("pay", 5, 60_000).await.status, "deduplicated");
    assert_task(&task.finish().await, "completed", &["succeeded"]);
}

#[tokio::test]
async fn a_task_does_not_end_while_a_reported_unknown_is_open() {
    let cluster = Cluster::start(CONFIG).await;
    let task = External::open(&cluster.api).await;
    assert_eq!(task.report(&task.claim(5).await, "unknown").await.status, "in_doubt");
    assert_task(&task.finish().await, "waiting", &["in_doubt"]);

    cluster.api.resolve(&cluster.api.doubt(&task.id).await.id, json!({"happened": true})).await.ok::<Value>();
    assert_task(&cluster.api.ended(&task.id).await, "completed", &["succeeded"]);
}

#[tokio::test]
async fn what_was_never_sent_may_be_claimed_again_and_what_was_refused_needs_a_person() {
    let cluster = Cluster::start(CONFIG).await;
    let task = External::open(&cluster.api).await;
    assert_eq!(task.report(&task.claim(60).await, "never_sent").await.error.unwrap().code, "never_sent");
    assert_eq!(task.report(&task.claim(60).await, "refused").await.error.unwrap().code, "refused");
    assert_eq!(task.call("pay", 60, 0).await.status, "awaiting_approval");

    assert_eq!(task.finish().await.status, "failed");
    assert_eq!(cluster.api.approvals(&task.id).await, []);
}

#[tokio::test]
async fn a_caller_that_hangs_up_while_waiting_causes_no_doubt() {
    let cluster = Cluster::start(CONFIG).await;
    let task = External::open(&cluster.api).await;
    tokio::select! {
        call = task.call("pay", 500, 60_000) => panic!("it did not wait: {call:?}"),
        _ = cluster.api.approval(&task.id) => {}
    }
    cluster.api.approve(&task.id).await;
    task.awaits_its_caller().await;

    task.report(&task.claim(500).await, "done").await;
    assert_task(&task.finish().await, "completed", &["succeeded"]);
    assert!(!cluster.api.events(&task.id).await.contains(&"doubt_opened".into()));
}

#[tokio::test]
async fn a_caller_that_waits_longer_than_its_offer_gets_the_claim() {
    let cluster = Cluster::builder(CONFIG).config(HASTY).start().await;
    let task = External::open(&cluster.api).await;
    let approve_late = async {
        cluster.api.approval(&task.id).await;
        tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        cluster.api.approve(&task.id).await
    };
    let (call, _) = tokio::join!(task.call("pay", 500, 60_000), approve_late);
    assert!(call.claim.unwrap().start_within_ms > 2000);
}

#[tokio::test]
async fn only_its_submitter_drives_an_open_task_with_the_right_claim() {
    let cluster = Cluster::start(CONFIG).await;
    let task = External::open(&cluster.api).await;
    let call = task.claim(5).await;
    let (path, token) = (format!("calls/{}/report", call.id), &call.claim.as_ref().unwrap().token);

    let stranger = External { api: cluster.api.as_token("desk"), ..task.clone() };
    stranger.post(&path, json!({"token": token, "outcome": "done"})).await.refused(404);
    stranger.post("calls", json!({"tool": "pay"})).await.refused(404);
    task.post(&path, json!({"token": "guess", "outcome": "done"})).await.refused(409);
    assert!(task.post(&path, json!({"token": token, "outcome": "fine"})).await.refused(400).contains("never_sent"));
    assert_eq!(task.call("format_disk", 1, 0).await.error.unwrap().code, "not_whitelisted");

    task.report(&call, "done").await;
    assert_task(&task.finish().await, "completed", &["succeeded", "denied"]);
    task.post("calls", json!({"tool": "pay"})).await.refused(409);
}
