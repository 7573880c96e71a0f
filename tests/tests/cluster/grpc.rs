//! The gRPC API, with the health and reflection services that tools like `grpcurl` need.

use crate::billing::*;
use interlock_proto::{DecideRequest, ERROR_CODE_KEY, GetTaskRequest, ListRequest, SubmitTaskRequest};
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest,
};

#[tokio::test]
async fn a_payment_is_submitted_approved_and_watched() {
    let cluster = billing(&[]).await;
    let mut client = cluster.api.grpc().await;
    cluster.world.script("pay", [pay("A", 5)]);
    let submission =
        SubmitTaskRequest { agent: "billing".into(), input: "pay".into(), wait: true, ..Default::default() };
    let task = client.submit_task(submission).await.unwrap().into_inner();
    assert_task(&task, "waiting", &["awaiting_approval"]);

    let request = GetTaskRequest { id: task.id.clone(), detail: true, ..Default::default() };
    let mut watch = client.watch_task(request).await.unwrap().into_inner();
    let approvals = client.list_approvals(ListRequest::default()).await.unwrap().into_inner();
    let decision = DecideRequest { id: approvals.items[0].id.clone(), ..Default::default() };
    client.approve(decision.clone()).await.unwrap();
    let mut last = task;
    while let Some(task) = in_time("the next change", watch.message()).await.unwrap() {
        last = task;
    }
    assert_task(&last, "completed", &["succeeded"]);
    assert_eq!((&last, cluster.world.bank().count()), (&cluster.api.task(&last.id).await, 1));

    let refusal = client.reject(decision.clone()).await.unwrap_err();
    let over_http = parsed(&cluster.api.decide(&decision.id, "reject", json!({})).await.text);
    assert_eq!(over_http["code"], refusal.metadata().get(ERROR_CODE_KEY).unwrap().to_str().unwrap());
}

#[tokio::test]
async fn bad_requests_get_their_status_codes() {
    let cluster = deployment(&[]).subagents(0).start().await;
    let mut client = cluster.api.grpc().await;
    let good = SubmitTaskRequest { agent: "billing".into(), input: "go".into(), ..Default::default() };
    for bad in [SubmitTaskRequest::default(), SubmitTaskRequest { context: "{".into(), ..good.clone() }] {
        assert_eq!(client.submit_task(bad).await.unwrap_err().code(), Code::InvalidArgument);
    }
    assert_eq!(client.get_task(GetTaskRequest::default()).await.unwrap_err().code(), Code::NotFound);
    assert!(client.submit_task(SubmitTaskRequest { input: "x".repeat(4 << 20), ..good }).await.is_err());
    assert_eq!(cluster.api.list::<Task>("/v1/tasks").await, []);
}

#[tokio::test]
async fn health_is_open_and_reflection_needs_a_token() {
    let cluster = deployment(&[]).subagents(0).start().await;
    let channel = cluster.api.channel().await;
    let health = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(health.into_inner().status(), ServingStatus::Serving);

    let list = || {
        let message_request = Some(MessageRequest::ListServices(String::new()));
        tokio_stream::once(ServerReflectionRequest { message_request, ..Default::default() })
    };
    let anonymous = ServerReflectionClient::new(channel.clone()).server_reflection_info(list()).await;
    assert_eq!(anonymous.unwrap_err().code(), Code::Unauthenticated);
    let mut client = ServerReflectionClient::with_interceptor(channel, cluster.api.bearer());
    let services = client.server_reflection_info(list()).await.unwrap().into_inner().message().await.unwrap();
    assert_has(&format!("{services:?}"), "interlock.v1.Interlock");
}
