//! Requests as people really save and send them.

use crate::{
    random::{self, cases},
    support::assert_has,
    wire::{begin, rest},
};
use interlock_proto::{Approval, Task};
use interlock_tests::*;
use reqwest::Method;

const CONFIG: &str = r#"
    agents.desk.tools = ["send_payment"]
    tools.send_payment = { bind = { account = "context['계정']" } }
"#;
const CLEAN: &str = r#"{"agent": "desk", "input": "Paga la factura ñ 송장 فاتورة 💸"}"#;

/// One key gives one task, and only for bodies that mean the same.
async fn submit(api: &Api, key: &str, body: impl Into<Vec<u8>>) -> Answer {
    Answer::to(api.request(Method::POST, "/v1/tasks").header("idempotency-key", key.as_bytes()).body(body.into())).await
}

#[tokio::test]
async fn other_ways_of_saving_and_sending_a_body_give_the_same_task() {
    let cluster = Cluster::builder(CONFIG).subagents(0).start().await;
    let (api, address) = (&cluster.api, &cluster.orchestrators[0].address);
    let id = submit(api, "k", CLEAN).await.ok::<Task>().id;
    let with = |more: &str| CLEAN.replacen('{', &format!("{{{more},"), 1);
    for body in [
        format!("\u{feff}{CLEAN}"),
        format!("\u{feff}\r\n\r\n{}\r\n\r\n", CLEAN.replace(", ", ",\r\n\t")),
        CLEAN.replace('💸', r"\ud83d\udcb8").replace('ñ', r"\u00F1"),
        with(r#""tools": null, "context": null, "thread": null, "external": null"#),
        with(r#""thread": "", "external": false"#),
    ] {
        assert_eq!(submit(api, "k", body.clone()).await.ok::<Task>().id, id, "{body}");
    }

    let (token, length) = (secret("admin"), CLEAN.len());
    for rest_of_request in [
        format!("CONTENT-TYPE: Application/JSON; Charset=UTF-8\r\nCONTENT-LENGTH: {length}\r\n\r\n{CLEAN}"),
        // What curl sends unless it is told otherwise.
        format!("Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {length}\r\n\r\n{CLEAN}"),
        format!("Content-Type:\r\nExpect: 100-continue\r\nContent-Length: {length}\r\n\r\n{CLEAN}"),
        format!("Content-Type: text/plain\r\nTransfer-Encoding: Chunked\r\n\r\n{length:X}\r\n{CLEAN}\r\n0\r\n\r\n"),
    ] {
        let head = format!("HOST: x\r\nAUTHORIZATION:  bearer  {token} \r\nIDEMPOTENCY-KEY: k \r\nConnection: Close");
        let mut stream = begin(address, &format!("POST /v1/tasks HTTP/1.1\r\n{head}\r\n{rest_of_request}")).await;
        assert_has(&in_time("the answer", rest(&mut stream)).await, &id);
    }
    assert_eq!(api.list::<Task>("/v1/tasks").await.len(), 1);
}

#[tokio::test]
async fn a_body_that_cannot_be_read_as_it_was_meant_names_the_cause() {
    let cluster = Cluster::builder(CONFIG).subagents(0).start().await;
    let utf_16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for (body, cause) in [
        (utf_16(&format!("\u{feff}{CLEAN}")), "UTF-8"),
        (utf_16(CLEAN), "UTF-8"),
        (b"{\"agent\": \"desk\", \"input\": \"caf\xe9\"}".into(), "UTF-8"),
        (CLEAN.replace("agent", "Agent").into(), "unknown field `Agent`, expected one of `agent`"),
        (CLEAN.replace('}', ",}").into(), "trailing comma"),
        (CLEAN.replace('}', r#", "input": "other"}"#).into(), "duplicate field `input`"),
        (CLEAN.replace('}', r#", "context": ""}"#).into(), "`context`: not a JSON object"),
        (CLEAN.repeat(2).into(), "trailing characters"),
        (format!("'{CLEAN}'").into(), "not a JSON object"),
        ("agent=desk&input=pay".into(), "not a JSON object"),
    ] {
        assert_has(&submit(&cluster.api, "k", body).await.refused(400), cause);
    }
    for body in [String::new(), CLEAN.replace("desk", "Desk ")] {
        assert_has(&submit(&cluster.api, "k", body).await.refused(422), "use one of: desk");
    }
    assert_eq!(cluster.api.list::<Task>("/v1/tasks").await, []);
}

#[tokio::test]
async fn any_script_reaches_the_model_the_tool_and_the_log_and_an_empty_value_is_no_edit() {
    let cluster = Cluster::builder(CONFIG).subagents(1).start().await;
    let Cluster { api, world, .. } = &cluster;
    let decisions = ["", "\u{feff}{}\r\n", r#"{"arguments": null, "comment": null}"#, r#"{"comment": "确认 ✔"}"#];
    for (number, decision) in decisions.into_iter().enumerate() {
        let (input, name) = (format!("שלם\r\nभुगतान\0 {number}"), format!("会话 {{{number}}}/é:*"));
        world.script(&input, [call("send_payment", json!({"메모": input}))]);
        let body = json!({"agent": "desk", "input": input, "thread": name, "context": {"계정": "Ωμέγα"}});
        let id = submit(api, &name, body.to_string()).await.ok::<Task>().id;
        let path = format!("/v1/approvals/{}/approve", api.approval(&id).await.id);
        let decided: Approval = Answer::to(api.request(Method::POST, &path).body(decision)).await.ok();
        let task = api.ended(&id).await;
        assert_eq!([decided.status, task.status, task.thread.unwrap()], ["approved", "completed", &name]);
        assert_eq!(world.bank().effects()[number], json!({"메모": input, "account": "Ωμέγα"}));
    }
    assert_has(&api.get("/v1/audit").await.text, "确认 ✔");
}

#[tokio::test]
async fn a_damaged_body_is_taken_or_refused_and_never_an_error_of_the_server() {
    let cluster = Cluster::builder(CONFIG).subagents(0).start().await;
    let mut taken = 0;
    for mut case in cases(200) {
        let random = &mut case.random;
        let mut body = json!({"agent": "desk", "input": "pay", "tools": ["send_*"], "context": {"a": 1}, "thread": ""});
        *random::part(random, &mut body) = random::value(random, 2);
        let mut bytes = body.to_string().into_bytes();
        if random.bool() {
            random::damage(random, &mut bytes);
        }
        match submit(&cluster.api, "", bytes).await {
            answer if answer.status == 200 => taken += 1,
            answer => drop(answer.refused(if answer.status == 422 { 422 } else { 400 })),
        }
    }
    assert!(taken > 10, "{taken}");
    assert_eq!(cluster.api.list::<Task>("/v1/tasks").await.len(), taken);
}
