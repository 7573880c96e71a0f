//! Who may decide, how many must, and what they are shown.

use crate::support::*;
use interlock_proto::Approval;
use interlock_tests::*;

async fn start(rules: &str) -> Cluster {
    Cluster::builder(BILLING).config(rules).subagents(1).start().await
}

#[tokio::test]
async fn two_approvers_are_two_people() {
    let cluster = start("tools.send_payment.approvers = 2").await;
    let (first, second) = (cluster.api.as_token("approver"), cluster.api.as_token("second_approver"));
    let asked = ask(&cluster, invoice("A")).await;
    let signed = first.approve(&asked.task_id).await;
    assert_eq!((signed.status.as_str(), signed.approved_by), ("pending", vec!["approver".to_owned()]));
    assert!(first.decide(&asked.id, "approve", json!({})).await.refused(409).contains("another person"));
    first.decide(&asked.id, "approve", json!({"arguments": invoice("A")})).await.refused(409);
    assert!(cluster.world.bank().requests().is_empty());
    assert_eq!(second.approve(&asked.task_id).await.status, "approved");
    assert_task(&cluster.api.ended(&asked.task_id).await, "completed", &["succeeded"]);

    let vetoed = ask(&cluster, invoice("B")).await;
    first.approve(&vetoed.task_id).await;
    second.reject(&vetoed.task_id).await;
    assert_task(&cluster.api.ended(&vetoed.task_id).await, "failed", &["rejected"]);
    assert_eq!(cluster.world.bank().effects(), [invoice("A")]);
}

#[tokio::test]
async fn an_edit_keeps_only_its_editors_approval() {
    let cluster = start("tools.send_payment.approvers = 2").await;
    let (first, second) = (cluster.api.as_token("approver"), cluster.api.as_token("second_approver"));
    let (asked, edited) = (ask(&cluster, invoice("A")).await, json!({"invoice_id": "A", "amount": 500}));
    first.approve(&asked.task_id).await;
    second.decide(&asked.id, "approve", json!({"arguments": edited})).await.ok::<Approval>();

    let again = cluster.api.approval(&asked.task_id).await;
    assert_eq!((parsed(&again.arguments), again.approved_by), (edited.clone(), vec!["second_approver".to_owned()]));
    second.decide(&again.id, "approve", json!({})).await.refused(409);
    assert!(cluster.world.bank().requests().is_empty());
    first.approve(&asked.task_id).await;
    cluster.api.ended(&asked.task_id).await;
    assert_eq!(cluster.world.bank().effects(), [edited]);
}

#[tokio::test]
async fn an_edit_back_to_the_first_arguments_still_needs_a_second_person() {
    let cluster = start("tools.send_payment.approvers = 2").await;
    let (first, second) = (cluster.api.as_token("approver"), cluster.api.as_token("second_approver"));
    let id = pay(&cluster, invoice("A")).await;
    for arguments in [json!({"invoice_id": "A", "amount": 6}), invoice("A")] {
        first.decide(&first.approval(&id).await.id, "approve", json!({"arguments": arguments})).await.ok::<Approval>();
    }
    assert_eq!(first.approval(&id).await.approved_by, ["approver"]);
    assert!(cluster.world.bank().requests().is_empty());
    second.approve(&id).await;
    assert_task(&cluster.api.ended(&id).await, "completed", &["succeeded"]);
    assert_eq!(cluster.world.bank().effects(), [invoice("A")]);
}

#[tokio::test]
async fn only_named_approvers_decide_and_never_for_their_own_task() {
    let cluster =
        start("tools.send_payment = { approver_names = ['admin', 'approver'], submitter_may_approve = false }").await;
    let (api, asked) = (&cluster.api, ask(&cluster, invoice("A")).await);
    let edit = json!({"arguments": {"invoice_id": "A", "amount": 6}});
    for (token, decision, body, why) in [
        ("second_approver", "approve", json!({}), "only admin, approver"),
        ("second_approver", "approve", edit.clone(), "only admin, approver"),
        ("second_approver", "reject", json!({}), "only admin, approver"),
        ("admin", "approve", json!({}), "its own task"),
        ("admin", "approve", edit, "its own task"),
    ] {
        assert!(api.as_token(token).decide(&asked.id, decision, body).await.refused(403).contains(why));
    }
    assert_eq!(audited(api, "approval_attempt_refused", 5).await.len(), 5);
    assert_eq!(api.as_token("approver").approve(&asked.task_id).await.status, "approved");
    api.ended(&asked.task_id).await;
    assert_eq!(cluster.world.bank().effects(), [invoice("A")]);
    assert_eq!(api.reject(&pay(&cluster, invoice("B")).await).await.status, "rejected");
}

#[tokio::test]
async fn a_request_is_reminded_of_and_escalated_once_before_it_expires() {
    let cluster =
        start("tools.send_payment = { remind_every = '200ms', escalate_after = '500ms', approval_timeout = '4s' }")
            .await;
    let id = pay(&cluster, invoice("A")).await;
    assert_task(&cluster.api.ended(&id).await, "failed", &["rejected"]);
    let mut events = cluster.api.events(&id).await;
    events.retain(|event| event.starts_with("approval_"));
    let count = |name: &str| events.iter().filter(|event| *event == name).count();
    assert!((2..=20).contains(&count("approval_reminded")) && count("approval_escalated") == 1, "{events:?}");
    assert_eq!(events.last().unwrap(), "approval_expired");
}

#[tokio::test]
async fn the_summary_is_the_tools_own_line_or_else_the_call() {
    let cluster = start(
        r#"tools.send_payment = { redact = ['card'], summary = "'Pay ' + args.invoice_id + ' by ' + args.card" }"#,
    )
    .await;
    assert_eq!(ask(&cluster, json!({"invoice_id": "A", "card": "4242"})).await.summary, "Pay A by [redacted]");
    assert_eq!(ask(&cluster, invoice("B")).await.summary, r#"send_payment {"amount":5,"invoice_id":"B"}"#);
    let long = ask(&cluster, json!({"invoice_id": "가".repeat(500), "card": ""})).await.summary;
    assert!(long.len() < 310 && long.ends_with("가…"), "{long}");
}
