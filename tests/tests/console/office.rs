//! The deployment that these tests share, and a visitor to its console who has no browser.

pub use interlock_tests::*;
use reqwest::{Client, Method, RequestBuilder, redirect::Policy};

const OFFICE: &str = r#"
server.trace_url = "http://127.0.0.1:16686/trace/{trace_id}"

[agents.billing]
tools = ["search_db", "set_status", "send_payment", "send_email"]

[agents.lead]
delegates = ["billing"]

[tools.search_db]
description = "Look up invoices and suppliers."
risk = "read_only"

[tools.set_status]
description = "Set an invoice's status in the ledger."
risk = "idempotent"
backoff = "10ms"
undo = { tool = "set_status", args = { status = "'open'" } }

[tools.send_payment]
description = "Pay an invoice."
schema = { type = "object", properties.amount.type = "number" }
key = ["invoice_id"]
summary = "'Pay $' + string(args.amount) + ' to ' + args.payee"
auto_approve = { amount = "amount", below = 100 }

[tools.send_email]
description = "Send a mail to a supplier."
redact = ["body"]
"#;

pub fn office() -> ClusterBuilder {
    Cluster::builder(OFFICE).subagents(1)
}

pub fn payment(invoice: &str, amount: u32) -> Value {
    json!({"invoice_id": invoice, "amount": amount, "payee": "Example Freight"})
}

pub fn pay(invoice: &str, amount: u32) -> Reply {
    call("send_payment", payment(invoice, amount))
}

/// The ids of a new task that waits for approval, and of its approval.
pub async fn awaiting_approval(cluster: &Cluster, invoice: &str) -> (String, String) {
    let task = cluster.play("billing", &format!("Settle {invoice}."), [pay(invoice, 4200)]).await.id;
    let approval = cluster.api.approval(&task).await.id;
    (task, approval)
}

/// The ids of a new task whose payment was made and not answered, and of its doubt.
pub async fn in_doubt(cluster: &Cluster, invoice: &str) -> (String, String) {
    cluster.world.bank().next([Act::fail(502).with_effect()]);
    let task = cluster.play("billing", &format!("Settle {invoice}."), [pay(invoice, 80)]).await.id;
    let doubt = cluster.api.doubt(&task).await.id;
    (task, doubt)
}

/// The id of a new task that closed an invoice and then failed to pay it.
pub async fn partial(cluster: &Cluster, invoice: &str) -> String {
    cluster.world.bank().next([Act::fail(422)]);
    let turns = [call("set_status", json!({"status": "closed"})), pay(invoice, 60), say("Closed and paid.")];
    let task = cluster.play("billing", &format!("Close and pay {invoice}."), turns).await;
    assert_eq!(task.status, "partial");
    task.id
}

pub fn console(cluster: &Cluster, path: &str) -> String {
    format!("{}/console{path}", cluster.api.url())
}

/// Follows no redirect.
#[derive(Clone)]
pub struct Visitor {
    pub url: String,
    pub cookie: String,
    pub csrf: String,
    pub client: Client,
}

impl Visitor {
    pub fn signed_out(url: &str) -> Self {
        let client = Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none()).timeout(PATIENCE);
        Self { url: url.into(), cookie: String::new(), csrf: String::new(), client: client.build().unwrap() }
    }

    pub async fn signed_in(cluster: &Cluster, token: &str) -> Self {
        let mut visitor = Self::signed_out(cluster.api.url());
        let answer = visitor.post("/sign-in", &[("token", &secret(token))]).await;
        visitor.keep_session(&answer).await;
        visitor
    }

    pub async fn keep_session(&mut self, answer: &Answer) {
        self.cookie = header(answer, "set-cookie").split(';').next().unwrap().into();
        self.csrf = between(&self.get("/tasks").await.text, r#"name="csrf" value=""#, "\"").expect("a session").into();
    }

    /// The path is below `/console`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}/console{path}", self.url)).header("cookie", &self.cookie)
    }

    pub fn form(&self, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        self.request(Method::POST, path).form(&[fields, &[("csrf", &self.csrf)]].concat())
    }

    pub async fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, fields: &[(&str, &str)]) -> Answer {
        Answer::to(self.form(path, fields)).await
    }
}

/// Empty if it is absent.
pub fn header<'a>(answer: &'a Answer, name: &str) -> &'a str {
    answer.headers.get(name).map_or("", |value| value.to_str().unwrap())
}

pub fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
