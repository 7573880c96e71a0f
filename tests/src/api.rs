//! Clients of the public API: HTTP, and gRPC.

use crate::wait::{PATIENCE, until};
use interlock_proto::{Approval, AuditItem, Doubt, Subagent, Task, interlock_client::InterlockClient};
use reqwest::{Method, RequestBuilder, header::HeaderMap};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tonic::{
    service::{Interceptor, interceptor::InterceptedService},
    transport::Channel,
};

/// The secret of the token with this name.
pub fn secret(token: &str) -> String {
    format!("{token}-secret-0123456789abcdef0123456789")
}

/// One token's view of one orchestrator. Methods that return an [`Answer`] leave its status to the test; the others
/// fail the test on anything but 200.
#[derive(Clone)]
pub struct Api {
    url: String,
    secret: String,
    client: reqwest::Client,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.expect("an answer from the orchestrator");
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Self { status, headers, text: response.text().await.expect("a whole answer") }
    }

    /// The body of a 200.
    #[track_caller]
    pub fn ok<T: DeserializeOwned>(&self) -> T {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error} in {}", self.text))
    }

    /// Checks that it is an RFC 9457 error with this status and a code, and returns its `detail`.
    #[track_caller]
    pub fn refused(&self, status: u16) -> String {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json", "{}", self.text);
        let problem: Value = serde_json::from_str(&self.text).expect("a JSON problem");
        assert!(problem["status"] == status && problem["code"].is_string(), "{problem}");
        problem["detail"].as_str().expect("a detail").into()
    }
}

impl Api {
    pub fn new(url: &str, secret: &str) -> Self {
        // Without the system's authorities, which are slow to load and of no use on loopback.
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
        Self { url: url.into(), secret: secret.into(), client: client.build().expect("an HTTP client") }
    }

    /// The same orchestrator, with the token of this name.
    pub fn as_token(&self, name: &str) -> Self {
        Self { secret: secret(name), ..self.clone() }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// A request with no token.
    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    /// A request to add to, and to send with [`Answer::to`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(&self.secret)
    }

    pub async fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        Answer::to(self.request(Method::POST, path).json(&body)).await
    }

    /// The items of every page.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Vec<T> {
        #[derive(Deserialize)]
        struct Page<T> {
            items: Vec<T>,
            next: Option<String>,
        }
        let (mut items, mut request) = (Vec::new(), self.request(Method::GET, path));
        loop {
            let page: Page<T> = Answer::to(request).await.ok();
            items.extend(page.items);
            let Some(cursor) = page.next else { return items };
            request = self.request(Method::GET, path).query(&[("cursor", cursor)]);
        }
    }

    /// Returns the new task's id.
    pub async fn submit(&self, agent: &str, input: &str) -> String {
        self.submit_with(json!({"agent": agent, "input": input})).await
    }

    pub async fn submit_with(&self, body: Value) -> String {
        self.post("/v1/tasks", body).await.ok::<Task>().id
    }

    /// Submits, and returns the task in detail once it ends or needs a person.
    pub async fn run(&self, agent: &str, input: &str) -> Task {
        self.run_with(json!({"agent": agent, "input": input})).await
    }

    pub async fn run_with(&self, body: Value) -> Task {
        self.wait(&self.submit_with(body).await).await
    }

    /// The task in detail, as it is now.
    pub async fn task(&self, id: &str) -> Task {
        self.get(&format!("/v1/tasks/{id}?detail=true")).await.ok()
    }

    /// The task once it ends or needs a person.
    pub async fn wait(&self, id: &str) -> Task {
        self.get(&format!("/v1/tasks/{id}?detail=true&wait=true")).await.ok()
    }

    pub async fn task_when(&self, id: &str, what: &str, good: impl Fn(&Task) -> bool) -> Task {
        until(what, async || self.task(id).await, good).await
    }

    pub async fn ended(&self, id: &str) -> Task {
        self.task_when(id, "the task to end", Task::has_ended).await
    }

    /// The task once its `waiting_for` has this code.
    pub async fn waiting_for(&self, id: &str, code: &str) -> Task {
        let waits = |task: &Task| task.waiting_for.as_ref().is_some_and(|reason| reason.code == code);
        self.task_when(id, &format!("the task to wait for {code}"), waits).await
    }

    /// `cancel`, `retry`, `undo` or `accept`.
    pub async fn order(&self, id: &str, order: &str) -> Answer {
        Answer::to(self.request(Method::POST, &format!("/v1/tasks/{id}/{order}"))).await
    }

    /// The pending approvals of a task and those below it.
    pub async fn approvals(&self, task_id: &str) -> Vec<Approval> {
        self.list(&format!("/v1/approvals?task_id={task_id}")).await
    }

    /// Waits for a pending approval, which must be the only one.
    pub async fn approval(&self, task_id: &str) -> Approval {
        self.the_one(&format!("/v1/approvals?task_id={task_id}")).await
    }

    /// `approve` or `reject`.
    pub async fn decide(&self, id: &str, decision: &str, body: Value) -> Answer {
        self.post(&format!("/v1/approvals/{id}/{decision}"), body).await
    }

    /// Waits for the task's one pending approval, and grants it.
    pub async fn approve(&self, task_id: &str) -> Approval {
        self.decide(&self.approval(task_id).await.id, "approve", json!({})).await.ok()
    }

    /// Waits for the task's one pending approval, and rejects it.
    pub async fn reject(&self, task_id: &str) -> Approval {
        self.decide(&self.approval(task_id).await.id, "reject", json!({})).await.ok()
    }

    /// The open doubts of a task and those below it.
    pub async fn doubts(&self, task_id: &str) -> Vec<Doubt> {
        self.list(&format!("/v1/doubts?task_id={task_id}")).await
    }

    /// Waits for an open doubt, which must be the only one.
    pub async fn doubt(&self, task_id: &str) -> Doubt {
        self.the_one(&format!("/v1/doubts?task_id={task_id}")).await
    }

    pub async fn resolve(&self, id: &str, body: Value) -> Answer {
        self.post(&format!("/v1/doubts/{id}/resolve"), body).await
    }

    /// Says that it did not happen, as soon as that is allowed.
    pub async fn deny(&self, doubt_id: &str) -> Doubt {
        let attempt = async || self.resolve(doubt_id, json!({"happened": false})).await;
        until("the doubt to be deniable", attempt, |answer| answer.status != 409).await.ok()
    }

    pub async fn audit(&self, task_id: &str) -> Vec<AuditItem> {
        self.list(&format!("/v1/audit?task_id={task_id}")).await
    }

    /// The names of a tree's audit events, in order.
    pub async fn events(&self, task_id: &str) -> Vec<String> {
        self.audit(task_id).await.into_iter().map(|item| item.event).collect()
    }

    pub async fn subagents(&self) -> Vec<Subagent> {
        self.list("/v1/subagents").await
    }

    /// A gRPC connection with no token, as for health.
    pub async fn channel(&self) -> Channel {
        let endpoint = Channel::from_shared(self.url.clone()).expect("a valid URL");
        endpoint.timeout(PATIENCE).connect().await.expect("a gRPC connection")
    }

    pub fn bearer(&self) -> Bearer {
        Bearer(format!("Bearer {}", self.secret))
    }

    pub async fn grpc(&self) -> InterlockClient<InterceptedService<Channel, Bearer>> {
        InterlockClient::with_interceptor(self.channel().await, self.bearer())
    }

    async fn the_one<T: DeserializeOwned + std::fmt::Debug>(&self, path: &str) -> T {
        let mut items = until(path, async || self.list::<T>(path).await, |items| !items.is_empty()).await;
        assert_eq!(items.len(), 1, "{items:#?}");
        items.remove(0)
    }
}

/// Adds a token to gRPC requests.
#[derive(Clone)]
pub struct Bearer(String);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: tonic::Request<()>) -> Result<tonic::Request<()>, tonic::Status> {
        request.metadata_mut().insert("authorization", self.0.parse().expect("an ASCII secret"));
        Ok(request)
    }
}
