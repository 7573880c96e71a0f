//! Every route and RPC, against every role and against no token.

use crate::billing::*;
use interlock_proto::{self as proto, dispatch_client::DispatchClient};
use reqwest::Method;
use tonic::Code;

/// `shop` submitted the task that the calls are about, and `desk` is another submitter.
/// `stranger` is no token of the cluster.
const TOKENS: [&str; 7] = ["shop", "desk", "approver", "operator", "worker", "monitor", "stranger"];

/// Each RPC, its route, and who may call it.
const CALLS: [(&str, &str, &[&str]); 21] = [
    ("SubmitTask", "POST /v1/tasks", &["shop", "desk"]),
    ("ListTasks", "GET /v1/tasks", &["shop", "desk", "approver", "operator"]),
    ("GetTask", "GET /v1/tasks/TASK", &["shop", "approver", "operator"]),
    ("WatchTask", "GET /v1/tasks/TASK/events", &["shop", "approver", "operator"]),
    ("CancelTask", "POST /v1/tasks/TASK/cancel", &["shop", "operator"]),
    ("RetryTask", "POST /v1/tasks/TASK/retry", &["operator"]),
    ("UndoTask", "POST /v1/tasks/TASK/undo", &["operator"]),
    ("AcceptTask", "POST /v1/tasks/TASK/accept", &["operator"]),
    ("CallTool", "POST /v1/tasks/TASK/calls", &["shop"]),
    ("ReportCall", "POST /v1/tasks/TASK/calls/CALL/report", &["shop"]),
    ("FinishTask", "POST /v1/tasks/TASK/finish", &["shop"]),
    ("ListApprovals", "GET /v1/approvals", &["approver", "operator"]),
    ("GetApproval", "GET /v1/approvals/APPROVAL", &["approver", "operator"]),
    ("Approve", "POST /v1/approvals/APPROVAL/approve", &["approver"]),
    ("Reject", "POST /v1/approvals/APPROVAL/reject", &["approver"]),
    ("ListDoubts", "GET /v1/doubts", &["operator"]),
    ("ResolveDoubt", "POST /v1/doubts/DOUBT/resolve", &["operator"]),
    ("ListAudit", "GET /v1/audit", &["operator"]),
    ("ListSubagents", "GET /v1/subagents", &["operator"]),
    ("Work", "", &["worker"]),
    ("Delegate", "", &["worker"]),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Access {
    /// Though the request may be wrong in another way.
    Granted,
    Unauthenticated,
    Forbidden,
    NotFound,
}

/// A completed task with a decided approval and a settled doubt, which no call can change.
struct Subjects {
    task: String,
    call: String,
    approval: String,
    doubt: String,
}

async fn over_http(api: &Api, route: &str, ids: &Subjects, with_token: bool) -> Access {
    let (method, path) = route.split_once(' ').unwrap();
    let names = [("TASK", &ids.task), ("CALL", &ids.call), ("APPROVAL", &ids.approval), ("DOUBT", &ids.doubt)];
    let path = names.iter().fold(path.to_owned(), |path, (name, id)| path.replace(name, id));
    let method: Method = method.parse().unwrap();
    let request = if with_token { api.request(method, &path) } else { api.anonymous(method, &path) };
    let answer = Answer::to(request.json(&json!({}))).await;
    if answer.status != 200 {
        answer.refused(answer.status);
    }
    match answer.status {
        200 | 400 | 409 | 422 => Access::Granted,
        401 => Access::Unauthenticated,
        403 => Access::Forbidden,
        404 => Access::NotFound,
        _ => panic!("{route}: {answer:?}"),
    }
}

async fn over_grpc(api: &Api, rpc: &str, ids: &Subjects, with_token: bool) -> Access {
    let mut bearer = api.bearer();
    let sign = move |request| {
        if with_token { tonic::service::Interceptor::call(&mut bearer, request) } else { Ok(request) }
    };
    let channel = api.channel().await;
    let mut client = proto::interlock_client::InterlockClient::with_interceptor(channel.clone(), sign.clone());
    let mut dispatch = DispatchClient::with_interceptor(channel, sign);
    let (id, call_id) = (ids.task.clone(), ids.call.clone());
    let get = proto::GetTaskRequest { id: id.clone(), ..Default::default() };
    let order = proto::TaskRequest { id: id.clone() };
    let decide = proto::DecideRequest { id: ids.approval.clone(), ..Default::default() };
    let report = proto::ReportCallRequest { task_id: id.clone(), call_id, ..Default::default() };
    let resolve = proto::ResolveDoubtRequest { id: ids.doubt.clone(), ..Default::default() };
    let error = match rpc {
        "SubmitTask" => client.submit_task(proto::SubmitTaskRequest::default()).await.err(),
        "ListTasks" => client.list_tasks(proto::ListTasksRequest::default()).await.err(),
        "GetTask" => client.get_task(get).await.err(),
        "WatchTask" => client.watch_task(get).await.err(),
        "CancelTask" => client.cancel_task(order).await.err(),
        "RetryTask" => client.retry_task(order).await.err(),
        "UndoTask" => client.undo_task(order).await.err(),
        "AcceptTask" => client.accept_task(order).await.err(),
        "CallTool" => client.call_tool(proto::CallToolRequest { task_id: id, ..Default::default() }).await.err(),
        "ReportCall" => client.report_call(report).await.err(),
        "FinishTask" => client.finish_task(proto::FinishTaskRequest { id, ..Default::default() }).await.err(),
        "ListApprovals" => client.list_approvals(proto::ListRequest::default()).await.err(),
        "GetApproval" => client.get_approval(proto::GetApprovalRequest { id: decide.id }).await.err(),
        "Approve" => client.approve(decide).await.err(),
        "Reject" => client.reject(decide).await.err(),
        "ListDoubts" => client.list_doubts(proto::ListRequest::default()).await.err(),
        "ResolveDoubt" => client.resolve_doubt(resolve).await.err(),
        "ListAudit" => client.list_audit(proto::ListAuditRequest::default()).await.err(),
        "ListSubagents" => client.list_subagents(proto::ListSubagentsRequest {}).await.err(),
        "Work" => dispatch.work(tokio_stream::empty()).await.err(),
        "Delegate" => dispatch.delegate(proto::DelegateRequest { parent_id: id, ..Default::default() }).await.err(),
        _ => panic!("no such RPC: {rpc}"),
    };
    match error.as_ref().map_or(Code::Ok, tonic::Status::code) {
        Code::Ok | Code::InvalidArgument | Code::FailedPrecondition | Code::Aborted => Access::Granted,
        Code::Unauthenticated => Access::Unauthenticated,
        Code::PermissionDenied => Access::Forbidden,
        Code::NotFound => Access::NotFound,
        _ => panic!("{rpc}: {error:?}"),
    }
}

#[test]
fn the_table_has_every_rpc() {
    let protos = [
        include_str!("../../../proto/interlock/v1/api.proto"),
        include_str!("../../../proto/interlock/v1/dispatch.proto"),
    ];
    let rpcs = protos.iter().flat_map(|text| text.lines()).filter_map(|line| line.trim().strip_prefix("rpc "));
    for rpc in rpcs.filter_map(|rest| rest.split('(').next()) {
        assert!(CALLS.iter().any(|(name, ..)| *name == rpc), "say who may call {rpc}");
    }
}

#[tokio::test]
async fn each_call_is_open_to_its_roles_alone() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    world.bank().next([Act::hang_up().with_effect()]);
    world.script("pay", [pay("A", 5)]);
    let task = api.as_token("shop").submit("billing", "pay").await;
    let (approval, doubt) = (api.approve(&task).await.id, api.doubt(&task).await.id);
    api.resolve(&doubt, json!({"happened": true})).await.ok::<Value>();
    let ids = Subjects { call: api.ended(&task).await.calls.remove(0).id, task, approval, doubt };

    let mut wrong = Vec::new();
    for (rpc, route, allowed) in CALLS {
        for token in TOKENS.map(Some).into_iter().chain([None]) {
            let expected = match token {
                None | Some("stranger") => Access::Unauthenticated,
                Some(name) if allowed.contains(&name) => Access::Granted,
                // He must not learn that it exists.
                Some("desk") if allowed.contains(&"shop") => Access::NotFound,
                Some(_) => Access::Forbidden,
            };
            let api = api.as_token(token.unwrap_or_default());
            let grpc = over_grpc(&api, rpc, &ids, token.is_some()).await;
            let http = if route.is_empty() { grpc } else { over_http(&api, route, &ids, token.is_some()).await };
            if (grpc, http) != (expected, expected) {
                wrong.push(format!("{rpc} by {token:?}: {grpc:?} over gRPC, {http:?} over HTTP, not {expected:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn a_submitter_sees_only_its_own_tasks() {
    let cluster = billing(&[]).await;
    let (shop, desk) = (cluster.api.as_token("shop"), cluster.api.as_token("desk"));
    cluster.world.script("root", [delegate("billing", "child")]);
    let (hers, his) = (shop.run("lead", "root").await, desk.run("billing", "go").await);

    for filter in ["", "?status=completed", "?limit=1"] {
        for (api, own) in [(&shop, &hers), (&desk, &his)] {
            let listed = api.list::<Task>(&format!("/v1/tasks{filter}")).await;
            assert_eq!(listed.iter().map(|task| &task.id).collect::<Vec<_>>(), [&own.id]);
        }
    }
    assert_eq!(shop.task(&hers.children[0].id).await.status, "completed");
    desk.get(&format!("/v1/tasks/{}?wait=true", hers.children[0].id)).await.refused(404);
    assert_eq!(cluster.api.as_token("operator").list::<Task>("/v1/tasks").await.len(), 2);
}

#[tokio::test]
async fn only_health_is_open_without_a_token() {
    let cluster = deployment(&[]).subagents(0).start().await;
    for (path, status) in [("/healthz", 200), ("/readyz", 200), ("/metrics", 401)] {
        assert_eq!(Answer::to(cluster.api.anonymous(Method::GET, path)).await.status, status, "{path}");
    }
}

#[tokio::test]
async fn metrics_are_for_operators_and_monitors() {
    let cluster = deployment(&[]).subagents(0).start().await;
    for (token, status) in TOKENS.into_iter().zip([403, 403, 403, 200, 403, 200, 401]) {
        assert_eq!(cluster.api.as_token(token).get("/metrics").await.status, status, "{token}");
    }
}
