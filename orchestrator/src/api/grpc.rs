//! The gRPC services: the public API, dispatch, health and reflection.

use crate::{ApiError, Caller, Service, StartError};
use axum::{Router, extract::State, middleware::map_response_with_state};
use futures::{StreamExt, TryStreamExt, future::ready, stream::BoxStream};
use interlock_proto::{
    Approval, ApprovalPage, AuditPage, Call, CallToolRequest, DESCRIPTORS, DecideRequest, DelegateReply,
    DelegateRequest, Doubt, DoubtPage, FinishTaskRequest, GetApprovalRequest, GetTaskRequest, ListAuditRequest,
    ListRequest, ListSubagentsRequest, ListTasksRequest, Orders, ReportCallRequest, ResolveDoubtRequest, SubagentPage,
    SubmitTaskRequest, Task, TaskPage, TaskRequest, WorkerMessage,
    dispatch_server::{Dispatch, DispatchServer},
    interlock_server::{self, Interlock, InterlockServer},
};
use std::{sync::Arc, time::Duration};
use tonic::{
    Code, Request, Response, Status, Streaming,
    service::{Routes, interceptor::InterceptedService},
};
use tonic_health::{ServingStatus, server::HealthReporter};

const HEALTH_EVERY: Duration = Duration::from_secs(2);
/// Room for a released task's view, whatever the limit on requests is.
const DISPATCH_BYTES_MIN: usize = 4 << 20;

type Answer<T> = Result<Response<T>, Status>;

#[derive(Clone)]
struct Grpc(Arc<Service>);

pub async fn routes(service: &Arc<Service>) -> Result<Router, StartError> {
    let (grpc, limits) = (Grpc(service.clone()), service.namespace.config.limits);
    let (reporter, health) = tonic_health::server::health_reporter();
    report_health(service, &reporter).await;
    tokio::spawn(keep_health(service.clone(), reporter));

    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure().register_encoded_file_descriptor_set(DESCRIPTORS);
        builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let gate = grpc.clone();
    // Before the body is read, so that nobody without a token makes it hold one.
    let needs_token = move |request: Request<()>| gate.caller(&request).map(|_| request).map_err(Status::from);
    let api = InterlockServer::new(grpc.clone()).max_decoding_message_size(limits.request_bytes);
    let dispatch = DispatchServer::new(grpc).max_decoding_message_size(DISPATCH_BYTES_MIN + limits.arguments_bytes);
    let api = Routes::from(Router::new()).add_service(InterceptedService::new(api, needs_token.clone()));
    let api = api.into_axum_router().layer(map_response_with_state(limits.request_bytes, name_the_limit));
    let routes = Routes::from(api)
        .add_service(health)
        .add_service(InterceptedService::new(dispatch, needs_token.clone()))
        .add_service(InterceptedService::new(reflection().build_v1()?, needs_token.clone()))
        .add_service(InterceptedService::new(reflection().build_v1alpha()?, needs_token));
    Ok(routes.into_axum_router())
}

/// tonic refuses a message that is too large by itself, with no code and no word of the setting.
async fn name_the_limit(State(bytes_max): State<usize>, answer: axum::response::Response) -> axum::response::Response {
    match Status::from_header_map(answer.headers()) {
        Some(status) if status.code() == Code::OutOfRange => Status::from(ApiError::too_large(bytes_max)).into_http(),
        Some(_) | None => answer,
    }
}

async fn keep_health(service: Arc<Service>, reporter: HealthReporter) {
    while !service.shutdown.is_cancelled() {
        service.shutdown.run_until_cancelled(tokio::time::sleep(HEALTH_EVERY)).await;
        report_health(&service, &reporter).await;
    }
}

async fn report_health(service: &Service, reporter: &HealthReporter) {
    let status = if service.is_ready().await { ServingStatus::Serving } else { ServingStatus::NotServing };
    for name in ["", interlock_server::SERVICE_NAME] {
        reporter.set_service_status(name, status).await;
    }
}

impl Grpc {
    fn caller<T>(&self, request: &Request<T>) -> Result<Caller, ApiError> {
        self.0.tokens.by_header(request.metadata().get("authorization").map(|value| value.as_bytes()))
    }

    fn open<T>(&self, request: Request<T>) -> Result<(Caller, T), ApiError> {
        Ok((self.caller(&request)?, request.into_inner()))
    }
}

#[tonic::async_trait]
impl Interlock for Grpc {
    type WatchTaskStream = BoxStream<'static, Result<Task, Status>>;

    async fn watch_task(&self, request: Request<GetTaskRequest>) -> Answer<Self::WatchTaskStream> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.watch_task(&caller, request).await?.err_into().boxed()))
    }

    async fn submit_task(&self, request: Request<SubmitTaskRequest>) -> Answer<Task> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.submit(&caller, request).await?))
    }

    async fn get_task(&self, request: Request<GetTaskRequest>) -> Answer<Task> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.get_task(&caller, request).await?))
    }

    async fn list_tasks(&self, request: Request<ListTasksRequest>) -> Answer<TaskPage> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.list_tasks(&caller, request).await?))
    }

    async fn cancel_task(&self, request: Request<TaskRequest>) -> Answer<Task> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.cancel(&caller, &request.id).await?))
    }

    async fn retry_task(&self, request: Request<TaskRequest>) -> Answer<Task> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.retry(&caller, &request.id).await?))
    }

    async fn undo_task(&self, request: Request<TaskRequest>) -> Answer<Task> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.undo(&caller, &request.id).await?))
    }

    async fn accept_task(&self, request: Request<TaskRequest>) -> Answer<Task> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.accept(&caller, &request.id).await?))
    }

    async fn call_tool(&self, request: Request<CallToolRequest>) -> Answer<Call> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.call_tool(&caller, request).await?))
    }

    async fn report_call(&self, request: Request<ReportCallRequest>) -> Answer<Call> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.report(&caller, request).await?))
    }

    async fn finish_task(&self, request: Request<FinishTaskRequest>) -> Answer<Task> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.finish(&caller, request).await?))
    }

    async fn list_approvals(&self, request: Request<ListRequest>) -> Answer<ApprovalPage> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.list_approvals(&caller, request).await?))
    }

    async fn get_approval(&self, request: Request<GetApprovalRequest>) -> Answer<Approval> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.get_approval(&caller, &request.id).await?))
    }

    async fn approve(&self, request: Request<DecideRequest>) -> Answer<Approval> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.approve(&caller, request).await?))
    }

    async fn reject(&self, request: Request<DecideRequest>) -> Answer<Approval> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.reject(&caller, request).await?))
    }

    async fn list_doubts(&self, request: Request<ListRequest>) -> Answer<DoubtPage> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.list_doubts(&caller, request).await?))
    }

    async fn resolve_doubt(&self, request: Request<ResolveDoubtRequest>) -> Answer<Doubt> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.resolve_doubt(&caller, request).await?))
    }

    async fn list_audit(&self, request: Request<ListAuditRequest>) -> Answer<AuditPage> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.list_audit(&caller, request).await?))
    }

    async fn list_subagents(&self, request: Request<ListSubagentsRequest>) -> Answer<SubagentPage> {
        let (caller, _) = self.open(request)?;
        Ok(Response::new(self.0.list_subagents(&caller).await?))
    }
}

#[tonic::async_trait]
impl Dispatch for Grpc {
    type WorkStream = BoxStream<'static, Result<Orders, Status>>;

    async fn work(&self, request: Request<Streaming<WorkerMessage>>) -> Answer<Self::WorkStream> {
        let (caller, messages) = self.open(request)?;
        let until_error = messages.scan((), |(), message| ready(message.ok()));
        Ok(Response::new(self.0.attach(&caller, until_error.boxed()).await?.map(Ok).boxed()))
    }

    async fn delegate(&self, request: Request<DelegateRequest>) -> Answer<DelegateReply> {
        let (caller, request) = self.open(request)?;
        Ok(Response::new(self.0.delegate(&caller, request).await?))
    }
}
