//! Slack, PagerDuty and a webhook's receiver, on loopback. A request that the real one would refuse fails the test.

mod pagerduty;
mod slack;
mod webhook;

pub use pagerduty::Page;
pub use slack::{SIGNING_SECRET, click, post_click, signed_click};

use crate::support::BILLING;
use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use hmac::{Hmac, Mac};
use interlock_tests::*;
use parking_lot::{Mutex, MutexGuard};
use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Instant, SystemTime},
};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

pub const SLACK: &str = r##"
    [notify.slack]
    bot_token = "${BOT_TOKEN}"
    channel = "#approvals"
    api_url = "${OUTSIDE}/slack"
    users = { U0APPROVER = "approver", u0seconder = "second_approver", U0OPERATOR = "operator", U0THEADMIN = "admin" }
"##;
pub const BY_HTTP: &str = "notify.slack.signing_secret = '${SIGNING_SECRET}'";
pub const BY_SOCKET: &str = "notify.slack.app_token = '${APP_TOKEN}'";
pub const PAGERDUTY: &str = "notify.pagerduty = { routing_key = '${ROUTING_KEY}', url = '${OUTSIDE}/pagerduty' }";
pub const WEBHOOK: &str = "notify.webhooks.ledger = { secret = '${HOOK_SECRET}', url = '${OUTSIDE}/hook' }";
pub const CONSOLE: &str = "https://interlock.test/console";
pub const SECRETS: [(&str, &str); 5] = [
    ("BOT_TOKEN", slack::BOT_TOKEN),
    ("APP_TOKEN", slack::APP_TOKEN),
    ("SIGNING_SECRET", SIGNING_SECRET),
    ("ROUTING_KEY", pagerduty::ROUTING_KEY),
    ("HOOK_SECRET", webhook::SECRET),
];

/// What a service does in place of taking a request.
#[derive(Clone)]
pub enum Trouble {
    Status(u16),
    /// 429, with `Retry-After`.
    Limited(u64),
    /// Slack's 200 with `ok: false`.
    NotOk(&'static str),
    /// Takes the request only once the gate is open.
    Held(Gate),
}

#[derive(Default)]
pub struct Seen {
    pub slack: slack::Workspace,
    pub pages: Vec<Page>,
    /// The id and the body of each webhook that was taken.
    pub hooks: Vec<(String, Value)>,
    pub requests: Vec<Request>,
    next: HashMap<&'static str, VecDeque<Trouble>>,
    always: HashMap<&'static str, Trouble>,
    violations: Vec<String>,
}

pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
    pub at: Instant,
}

pub struct Outside {
    url: String,
    seen: Arc<Mutex<Seen>>,
    _servers: [AbortOnDropHandle<()>; 2],
}

impl Outside {
    pub async fn start() -> Self {
        let bind = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (web, sockets, seen) = (bind().await, bind().await, Arc::<Mutex<Seen>>::default());
        let url = format!("http://{}", web.local_addr().unwrap());
        seen.lock().slack.socket_url = format!("ws://{}/link?ticket=1", sockets.local_addr().unwrap());
        let router = Router::new().fallback(receive).with_state(seen.clone());
        let web = tokio::spawn(async { axum::serve(web, router).await.unwrap() });
        let sockets = tokio::spawn(slack::serve_sockets(sockets, seen.clone()));
        Self { url, seen, _servers: [web, sockets].map(AbortOnDropHandle::new) }
    }

    /// Only orchestrators are given this.
    pub fn secrets(&self) -> Launch {
        SECRETS.iter().fold(Launch::new().env("OUTSIDE", &self.url), |launch, (name, value)| launch.env(name, value))
    }

    pub async fn cluster(&self, layers: &[&str]) -> Cluster {
        let builder = Cluster::builder(BILLING).config("server.public_url = 'https://interlock.test/'");
        let builder = layers.iter().fold(builder, |builder, layer| builder.config(layer));
        builder.subagents(1).orchestrator(self.secrets()).start().await
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock()
    }

    /// For the next requests to this path, one each.
    pub fn next(&self, path: &'static str, troubles: impl IntoIterator<Item = Trouble>) {
        self.seen().next.entry(path).or_default().extend(troubles);
    }

    /// For all requests to this path, until [`Self::mend`].
    pub fn break_down(&self, path: &'static str, trouble: Trouble) {
        self.seen().always.insert(path, trouble);
    }

    pub fn mend(&self) {
        self.seen().always.clear();
    }

    /// When each request to this path arrived, once there are this many.
    pub async fn requested(&self, path: &str, count: usize) -> Vec<Instant> {
        let times =
            async || self.seen().requests.iter().filter(|it| it.path == path).map(|it| it.at).collect::<Vec<_>>();
        until(path, times, |times| times.len() >= count).await
    }

    /// Every body that was sent.
    pub fn transcript(&self) -> String {
        self.seen().requests.iter().map(|request| request.body.as_str()).collect()
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        let violations = &self.seen.lock().violations;
        assert!(violations.is_empty() || std::thread::panicking(), "{violations:#?}");
        violations.iter().for_each(|violation| eprintln!("refused: {violation}"));
    }
}

/// On a task of its own, so that a request takes effect even if its sender has gone.
async fn receive(State(seen): State<Arc<Mutex<Seen>>>, uri: Uri, headers: HeaderMap, body: String) -> Response {
    tokio::spawn(answer(seen, uri.path().into(), headers, body)).await.unwrap()
}

async fn answer(seen: Arc<Mutex<Seen>>, path: String, headers: HeaderMap, body: String) -> Response {
    let trouble = {
        let seen = &mut *seen.lock();
        seen.requests.push(Request {
            path: path.clone(),
            headers: headers.clone(),
            body: body.clone(),
            at: Instant::now(),
        });
        seen.next.get_mut(&*path).and_then(VecDeque::pop_front).or_else(|| seen.always.get(&*path).cloned())
    };
    match trouble {
        Some(Trouble::Status(status)) => return StatusCode::from_u16(status).unwrap().into_response(),
        Some(Trouble::Limited(seconds)) => {
            return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())]).into_response();
        }
        Some(Trouble::NotOk(error)) => return json!({"ok": false, "error": error}).to_string().into_response(),
        Some(Trouble::Held(gate)) => gate.pass().await,
        None => {}
    }
    let seen = &mut *seen.lock();
    let taken = match path.strip_prefix("/slack/") {
        _ if !header(&headers, "content-type").starts_with("application/json") => Err("not sent as JSON".into()),
        Some(method) => seen.slack.take(method, &headers, parsed(&body)).map(|it| it.to_string().into_response()),
        None if path == "/pagerduty" => {
            pagerduty::take(&mut seen.pages, parsed(&body)).map(|()| StatusCode::ACCEPTED.into_response())
        }
        None => webhook::take(&headers, &body).map(|hook| seen.hooks.push(hook)).map(IntoResponse::into_response),
    };
    taken.unwrap_or_else(|violation| {
        seen.violations.push(format!("{path}: {violation}: {body}"));
        StatusCode::BAD_REQUEST.into_response()
    })
}

fn require(holds: bool, what: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("needs {what}")) }
}

/// Text of 1 to `most` characters, counted as JavaScript does.
fn has_length(text: &Value, most: usize) -> bool {
    text.as_str().is_some_and(|text| (1..=most).contains(&text.encode_utf16().count()))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).map_or("", |value| value.to_str().unwrap())
}

fn sign(key: &[u8], text: &str) -> Vec<u8> {
    Hmac::<sha2::Sha256>::new_from_slice(key).unwrap().chain_update(text).finalize().into_bytes().to_vec()
}

pub fn seconds_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}
