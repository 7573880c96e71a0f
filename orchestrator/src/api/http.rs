//! The HTTP API.

use super::{
    extract::{Body, Path, Query},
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
    routing::{get, post},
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
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
        .route("/v1/tasks", post(submit).get(list_tasks))
        .route("/v1/tasks/{id}", get(get_task))
        .route("/v1/tasks/{id}/events", get(watch_task))
        .route("/v1/tasks/{id}/cancel", post(cancel))
        .route("/v1/tasks/{id}/retry", post(retry))
        .route("/v1/tasks/{id}/undo", post(undo))
        .route("/v1/tasks/{id}/accept", post(accept))
        .route("/v1/tasks/{id}/calls", post(call_tool))
        .route("/v1/tasks/{id}/calls/{call_id}/report", post(report))
        .route("/v1/tasks/{id}/finish", post(finish))
        .route("/v1/approvals", get(list_approvals))
        .route("/v1/approvals/{id}", get(get_approval))
        .route("/v1/approvals/{id}/approve", post(approve))
        .route("/v1/approvals/{id}/reject", post(reject))
        .route("/v1/doubts", get(list_doubts))
        .route("/v1/doubts/{id}/resolve", post(resolve_doubt))
        .route("/v1/audit", get(list_audit))
        .route("/v1/subagents", get(list_subagents))
}

async fn ready(api: Api) -> impl IntoResponse {
    if api.is_ready().await { (StatusCode::OK, "ready\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}

async fn scrape(api: Api, caller: Caller) -> Result<impl IntoResponse, ApiError> {
    Ok(([("content-type", interlock_common::telemetry::metrics::CONTENT_TYPE)], api.metrics(&caller).await?))
}

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Wait {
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
) -> Result<impl IntoResponse, ApiError> {
    let events = api.watch_task(&caller, GetTaskRequest { id, ..query }).await?.map(|task| match task {
        Ok(task) => Event::default().json_data(task),
        Err(error) => {
            Event::default().event("error").json_data(ProblemDetails::of(error.clone(), error.kind.statuses().0))
        }
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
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
