//! The HTTP API.

use super::{
    extract::{Body, Path, Query},
    openapi::{Events, Operations},
    problem::ProblemDetails,
};
use crate::{ApiError, Caller, Service};
use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{
        IntoResponse, Sse,
        sse::{Event, KeepAlive},
    },
    routing::get,
};
use futures::StreamExt;
use interlock_proto::{
    Approval, ApprovalPage, AuditPage, Call, CallToolRequest, DecideRequest, Doubt, DoubtPage, FinishTaskRequest,
    GetTaskRequest, ListAuditRequest, ListRequest, ListTasksRequest, ReportCallRequest, ResolveDoubtRequest,
    SubagentPage, SubmitTaskRequest, Task, TaskPage,
};
use std::sync::Arc;

type Api = State<Arc<Service>>;
type Answer<T> = Result<Json<T>, ApiError>;

pub fn routes() -> Router<Arc<Service>> {
    let v1 = Operations::default()
        .post("/v1/tasks", "SubmitTask", "Give an agent a task, or open an external one", submit)
        .header("Idempotency-Key", "With the same token and body, the same key gives the same task")
        .get("/v1/tasks", "ListTasks", "List root tasks, newest first", list_tasks)
        .get("/v1/tasks/{id}", "GetTask", "Show a task with its calls and children", get_task)
        .get("/v1/tasks/{id}/events", "WatchTask", "Receive the task whenever it changes, until it ends", watch_task)
        .post("/v1/tasks/{id}/cancel", "CancelTask", "Cancel a task and all below it", cancel)
        .post("/v1/tasks/{id}/retry", "RetryTask", "Continue a partial, failed or stalled task", retry)
        .post("/v1/tasks/{id}/undo", "UndoTask", "Undo a task's effects", undo)
        .post("/v1/tasks/{id}/accept", "AcceptTask", "Accept a partial task as it is", accept)
        .post("/v1/tasks/{id}/calls", "CallTool", "Send a call of an external task", call_tool)
        .post("/v1/tasks/{id}/calls/{call_id}/report", "ReportCall", "Report a call that the caller ran", report)
        .post("/v1/tasks/{id}/finish", "FinishTask", "End an external task", finish)
        .get("/v1/approvals", "ListApprovals", "List pending approvals", list_approvals)
        .get("/v1/approvals/{id}", "GetApproval", "Show an approval", get_approval)
        .post("/v1/approvals/{id}/approve", "Approve", "Let a call run, as it is or edited", approve)
        .post("/v1/approvals/{id}/reject", "Reject", "Refuse a call", reject)
        .get("/v1/doubts", "ListDoubts", "List calls whose outcome is unknown", list_doubts)
        .post("/v1/doubts/{id}/resolve", "ResolveDoubt", "Say whether a call took effect", resolve_doubt)
        .get("/v1/audit", "ListAudit", "Read the audit log", list_audit)
        .get("/v1/subagents", "ListSubagents", "List the connected subagents", list_subagents);
    v1.with_document("/v1/openapi.json")
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
}

async fn ready(api: Api) -> impl IntoResponse {
    if api.is_ready().await { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}

async fn scrape(api: Api, caller: Caller) -> Result<impl IntoResponse, ApiError> {
    Ok(([("content-type", interlock_common::telemetry::metrics::CONTENT_TYPE)], api.metrics(&caller).await?))
}

#[derive(Default, serde::Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
struct Wait {
    /// Hold the answer until the task ends or needs a person.
    wait: bool,
}

async fn submit(
    api: Api,
    caller: Caller,
    Query(Wait { wait }): Query<Wait>,
    headers: HeaderMap,
    Body(body): Body<SubmitTaskRequest>,
) -> Answer<Task> {
    let key = headers.get("idempotency-key").map_or(Ok(""), |key| str::from_utf8(key.as_bytes()));
    let idempotency_key = key.map_err(|_| ApiError::malformed("the Idempotency-Key is not UTF-8; use a UUID"))?.into();
    api.submit(&caller, SubmitTaskRequest { idempotency_key, wait, ..body }).await.map(Json)
}

async fn list_tasks(api: Api, caller: Caller, Query(query): Query<ListTasksRequest>) -> Answer<TaskPage> {
    api.list_tasks(&caller, query).await.map(Json)
}

async fn get_task(
    api: Api,
    caller: Caller,
    Path(id): Path<String>,
    Query(query): Query<GetTaskRequest>,
) -> Answer<Task> {
    api.get_task(&caller, GetTaskRequest { id, ..query }).await.map(Json)
}

async fn watch_task(
    api: Api,
    caller: Caller,
    Path(id): Path<String>,
    Query(query): Query<GetTaskRequest>,
) -> Result<Events<Task>, ApiError> {
    let events = api.watch_task(&caller, GetTaskRequest { id, ..query }).await?.map(|task| match task {
        Ok(task) => Event::default().json_data(task),
        Err(error) => {
            Event::default().event("error").json_data(ProblemDetails::of(error.clone(), error.kind.statuses().0))
        }
    });
    Ok(Events::new(Sse::new(events).keep_alive(KeepAlive::default())))
}

async fn cancel(api: Api, caller: Caller, Path(id): Path<String>) -> Answer<Task> {
    api.cancel(&caller, &id).await.map(Json)
}

async fn retry(api: Api, caller: Caller, Path(id): Path<String>) -> Answer<Task> {
    api.retry(&caller, &id).await.map(Json)
}

async fn undo(api: Api, caller: Caller, Path(id): Path<String>) -> Answer<Task> {
    api.undo(&caller, &id).await.map(Json)
}

async fn accept(api: Api, caller: Caller, Path(id): Path<String>) -> Answer<Task> {
    api.accept(&caller, &id).await.map(Json)
}

async fn call_tool(
    api: Api,
    caller: Caller,
    Path(task_id): Path<String>,
    Body(body): Body<CallToolRequest>,
) -> Answer<Call> {
    api.call_tool(&caller, CallToolRequest { task_id, ..body }).await.map(Json)
}

async fn report(
    api: Api,
    caller: Caller,
    Path((task_id, call_id)): Path<(String, String)>,
    Body(body): Body<ReportCallRequest>,
) -> Answer<Call> {
    api.report(&caller, ReportCallRequest { task_id, call_id, ..body }).await.map(Json)
}

async fn finish(api: Api, caller: Caller, Path(id): Path<String>, Body(body): Body<FinishTaskRequest>) -> Answer<Task> {
    api.finish(&caller, FinishTaskRequest { id, ..body }).await.map(Json)
}

async fn list_approvals(api: Api, caller: Caller, Query(query): Query<ListRequest>) -> Answer<ApprovalPage> {
    api.list_approvals(&caller, query).await.map(Json)
}

async fn get_approval(api: Api, caller: Caller, Path(id): Path<String>) -> Answer<Approval> {
    api.get_approval(&caller, &id).await.map(Json)
}

async fn approve(
    api: Api,
    caller: Caller,
    Path(id): Path<String>,
    Body(body): Body<DecideRequest>,
) -> Answer<Approval> {
    api.approve(&caller, DecideRequest { id, ..body }).await.map(Json)
}

async fn reject(api: Api, caller: Caller, Path(id): Path<String>, Body(body): Body<DecideRequest>) -> Answer<Approval> {
    api.reject(&caller, DecideRequest { id, ..body }).await.map(Json)
}

async fn list_doubts(api: Api, caller: Caller, Query(query): Query<ListRequest>) -> Answer<DoubtPage> {
    api.list_doubts(&caller, query).await.map(Json)
}

async fn resolve_doubt(
    api: Api,
    caller: Caller,
    Path(id): Path<String>,
    Body(body): Body<ResolveDoubtRequest>,
) -> Answer<Doubt> {
    api.resolve_doubt(&caller, ResolveDoubtRequest { id, ..body }).await.map(Json)
}

async fn list_audit(api: Api, caller: Caller, Query(query): Query<ListAuditRequest>) -> Answer<AuditPage> {
    api.list_audit(&caller, query).await.map(Json)
}

async fn list_subagents(api: Api, caller: Caller) -> Answer<SubagentPage> {
    api.list_subagents(&caller).await.map(Json)
}
