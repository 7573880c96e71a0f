//! What lists show, and what they leave to other pages.

use crate::office::*;
use std::collections::BTreeSet;

/// The ids with this prefix on each page, from `path` on.
async fn pages(visitor: &Visitor, path: &str, prefix: &str) -> Vec<Vec<String>> {
    let (mut pages, mut next) = (Vec::new(), Some(path.to_owned()));
    while let Some(path) = next {
        let page = visitor.get(&path).await.text;
        let ids = page
            .split(&format!(" id=\"{prefix}-"))
            .skip(1)
            .map(|rest| rest.split('"').next().unwrap().into())
            .collect();
        pages.push(ids);
        let link = page.split_once("\" rel=\"next\"").and_then(|(before, _)| before.rsplit_once("href=\"/console"));
        next = link.map(|(_, path)| path.replace("&amp;", "&"));
    }
    pages
}

#[tokio::test]
async fn long_lists_come_a_page_at_a_time_and_leave_nothing_out() {
    let cluster = office().start().await;
    cluster.world.script_others(|request| pay(&request.input, 500));
    let inputs: Vec<_> = (0..55).map(|n| n.to_string()).collect();
    futures::future::join_all(inputs.iter().map(|input| cluster.api.run("billing", input))).await;
    let done = cluster.play("lead", "nothing", []).await.id;
    let admin = Visitor::signed_in(&cluster, "admin").await;

    for (path, prefix, lengths) in [("", "approval", &[20, 20, 15][..]), ("/tasks?status=waiting", "task", &[50, 5])] {
        let pages = pages(&admin, path, prefix).await;
        assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), lengths);
        assert_eq!(BTreeSet::from_iter(pages.concat()).len(), 55);
    }
    assert_eq!(pages(&admin, "/tasks?agent=lead", "task").await.concat(), [done]);
    assert_eq!(admin.get("/tasks?cursor=nonsense").await.status, 400);

    let on_record = cluster.api.list::<Value>("/v1/audit").await;
    assert_eq!(pages(&admin, "/audit", "entry").await.concat().len(), on_record.len());
    assert_eq!(admin.get("/audit.jsonl").await.text.lines().map(parsed).collect::<Vec<_>>(), on_record);
    assert_eq!(admin.get("/audit.jsonl?tool=send_payment").await.text.lines().count(), 55);
    assert_eq!(admin.get("/audit.jsonl?until=2020-01-02T15:04").await.text, "");
}

#[tokio::test]
async fn a_call_is_decided_only_where_all_of_it_is_shown() {
    let cluster = office().start().await;
    let body = format!("{}the end", "word ".repeat(2000));
    let task = cluster.play("billing", "mail", [call("send_email", json!({"body": body}))]).await.id;
    let path = format!("/approvals/{}", cluster.api.approval(&task).await.id);
    let admin = Visitor::signed_in(&cluster, "admin").await;

    let (inbox, own_page) = (admin.get("").await.text, admin.get(&path).await.text);
    assert!(inbox.contains(&path) && !inbox.contains("/approve\""));
    assert!(own_page.contains(&body) && own_page.contains("/approve\""));
    assert!(!admin.get("/audit").await.text.contains("word word"), "the body is redacted");
    assert!(!admin.get("/tools").await.text.contains(cluster.world.url()), "a tool's address may hold a secret");
    assert_eq!(admin.post(&format!("{path}/approve"), &[("edit", "on"), ("arguments", " ")]).await.status, 400);
    assert_eq!(cluster.api.approvals(&task).await.len(), 1);
}

#[tokio::test]
async fn each_key_in_the_audit_log_leads_to_its_entries() {
    let cluster = office().start().await;
    partial(&cluster, "INV-1").await;
    let operator = Visitor::signed_in(&cluster, "operator").await;
    let page = operator.get("/audit").await.text;
    let links = page.split(r#"class="key" href="/console"#).skip(1).map(|rest| rest.split('"').next().unwrap());
    let links = BTreeSet::from_iter(links);
    assert_eq!(links.len(), 2, "an idempotent call and a non-idempotent one");
    for link in links {
        assert_has(&operator.get(&link.replace("&amp;", "&")).await.text, "call attempted");
    }
}
