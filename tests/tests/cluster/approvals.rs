//! What runs is exactly what a person approved.

use crate::billing::*;
use futures::future::join_all;
use interlock_proto::Approval;

#[tokio::test]
async fn what_was_approved_runs_without_asking_the_model_again() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    let task = cluster.play("billing", "refund", [pay("A", 50)]).await;
    assert_task(&task, "waiting", &["awaiting_approval"]);
    assert!(task.needs_person && world.bank().requests().is_empty());
    world.script("refund", [pay("A", 500), say("refunded")]);

    let approval = api.approval(&task.id).await;
    assert_eq!((&approval.task_id, approval.tool.as_str()), (&task.id, "send_payment"));
    assert_eq!(
        (parsed(&approval.arguments), Some(&approval.id)),
        (invoice("A", 50), task.calls[0].approval_id.as_ref())
    );
    assert_eq!(api.as_token("approver").approve(&task.id).await.decided_by.as_deref(), Some("approver"));

    let task = api.ended(&task.id).await;
    assert_task(&task, "completed", &["succeeded"]);
    assert_eq!((task.output.as_deref(), times_asked(world, "refund", 0)), (Some("refunded"), 1));
    assert_eq!(world.bank().effects(), [invoice("A", 50)]);
    assert_eq!(api.approvals(&task.id).await, []);
}

#[tokio::test]
async fn waiting_after_a_decision_does_not_ask_for_the_person_again() {
    let cluster = billing(&[]).await;
    cluster.world.script("delegated", [delegate("billing", "mail")]);
    cluster.world.script("mail", [mail("a")]);
    for (agent, input) in [("billing", "mail"), ("lead", "delegated")].repeat(5) {
        let id = cluster.api.run(agent, input).await.id;
        cluster.api.approve(&id).await;
        assert_task(&cluster.api.wait(&id).await, "completed", &["succeeded"]);
    }
}

#[tokio::test]
async fn an_edit_is_checked_replaces_the_original_and_is_told_to_the_model() {
    let schema = "tools.send_payment.schema = { type = 'object', properties.amount.type = 'number' }";
    let cluster = billing(&[schema]).await;
    let Cluster { api, world, .. } = &cluster;
    let id = cluster.play("billing", "pay", [pay("A", 500), pay("A", 500)]).await.id;
    let approval = api.approval(&id).await;

    let misfit = api.decide(&approval.id, "approve", json!({"arguments": invoice("A", "less")})).await;
    assert_has(&misfit.refused(422), "amount");
    api.decide(&approval.id, "approve", json!({"arguments": invoice("A", 77)})).await.ok::<Approval>();

    let task = api.ended(&id).await;
    assert_task(&task, "partial", &["succeeded", "rejected"]);
    assert_eq!((world.bank().effects(), parsed(&task.calls[0].arguments)), (vec![invoice("A", 77)], invoice("A", 77)));
    assert_has(&world.told("pay")[0].text, "77");
}

#[tokio::test]
async fn an_edit_gets_past_neither_allow_nor_a_key_that_was_used() {
    let cluster = billing(&[AUTO, "tools.send_payment.allow = 'args.amount <= 1000'"]).await;
    let Cluster { api, world, .. } = &cluster;
    cluster.play("billing", "paid", [pay("paid", 5)]).await;
    let edit = async |input: &str, arguments: Value| {
        let id = cluster.play("billing", input, [pay(input, 500)]).await.id;
        api.decide(&api.approval(&id).await.id, "approve", json!({"arguments": arguments})).await.ok::<Approval>();
        id
    };
    assert_task(&api.ended(&edit("A", invoice("A", 1001)).await).await, "failed", &["denied"]);
    assert_task(&api.ended(&edit("B", invoice("paid", 5)).await).await, "completed", &["deduplicated"]);
    assert!(api.approval(&edit("C", invoice("paid", 6)).await).await.earlier.is_some());
    assert_eq!(world.bank().count(), 1);
}

#[tokio::test]
async fn a_rejected_call_is_rejected_again_without_asking() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    let id = cluster.play("billing", "pay", [pay("A", 5), pay("A", 5)]).await.id;
    api.decide(&api.approval(&id).await.id, "reject", json!({"comment": "잘못된 청구서"})).await.ok::<Approval>();

    assert_task(&api.ended(&id).await, "failed", &["rejected"; 2]);
    assert_eq!((times_audited(api, &id, "approval_requested").await, world.bank().requests().len()), (1, 0));
    assert_has(&world.told("pay")[0].text, "잘못된 청구서");
    assert_task(&api.run("billing", "pay").await, "waiting", &["awaiting_approval"]);
}

#[tokio::test]
async fn a_request_that_expires_is_rejected() {
    let cluster = billing(&["tools.send_payment.approval_timeout = '200ms'"]).await;
    let Cluster { api, world, .. } = &cluster;
    let task = api.ended(&cluster.play("billing", "pay", [pay("A", 5)]).await.id).await;
    assert_task(&task, "failed", &["rejected"]);
    assert_eq!(call_codes(&task), ["approval_expired"]);
    api.decide(task.calls[0].approval_id.as_ref().unwrap(), "approve", json!({})).await.refused(409);
    assert_eq!((api.approvals(&task.id).await.len(), world.bank().count()), (0, 0));
}

#[tokio::test]
async fn of_racing_decisions_the_first_wins() {
    let mut cluster = billing(&[]).await;
    cluster.add_orchestrator(Launch::new()).await;
    let Cluster { api, world, orchestrators, .. } = &cluster;
    let decisions = ["approve", "reject", "reject", "approve"];
    for round in 0..6 {
        let (input, paid) = (round.to_string(), world.bank().count());
        let id = cluster.play("billing", &input, [pay(&input, 5)]).await.id;
        let approval = api.approval(&id).await.id;
        let decide = |n: usize| orchestrators[n % 2].api.decide(&approval, decisions[(n + round) % 4], json!({}));
        let (won, lost): (Vec<_>, _) = join_all((0..4).map(decide)).await.into_iter().partition(|a| a.status == 200);

        assert_eq!(won.len(), 1, "{won:#?}");
        lost.iter().for_each(|answer| drop(answer.refused(409)));
        api.ended(&id).await;
        assert_eq!(world.bank().count() - paid, usize::from(won[0].ok::<Approval>().status == "approved"));
    }
}

#[tokio::test]
async fn the_writes_of_a_turn_are_asked_together_and_run_once_each_in_order() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    let id = cluster.play("billing", "pay", [calls([pay("A", 1), pay("B", 2), pay("C", 3)])]).await.id;
    let mut asked = api.approvals(&id).await;
    asked.sort_by_key(|approval| parsed(&approval.arguments)["amount"].as_u64());
    assert_eq!(asked.len(), 3);

    api.decide(&asked[0].id, "approve", json!({})).await.ok::<Approval>();
    world.bank().requested(1).await;
    for approval in [&asked[2], &asked[1]] {
        api.decide(&approval.id, "approve", json!({})).await.ok::<Approval>();
    }
    assert_task(&api.ended(&id).await, "completed", &["succeeded"; 3]);
    assert_eq!(world.bank().effects(), [invoice("A", 1), invoice("B", 2), invoice("C", 3)]);
}

#[tokio::test]
async fn a_tool_of_any_risk_can_need_two_different_people() {
    let cluster = billing(&["tools.search_db = { approval = 'always', approvers = 2 }"]).await;
    let Cluster { api, world, .. } = &cluster;
    let id = cluster.play("billing", "look", [search("salaries")]).await.id;
    let approver = api.as_token("approver");
    let approval = approver.approve(&id).await;
    approver.decide(&approval.id, "approve", json!({})).await.refused(409);
    assert_eq!((approval.status.as_str(), world.tool("search_db").count()), ("pending", 0));

    api.as_token("second_approver").approve(&id).await;
    assert_task(&api.ended(&id).await, "completed", &["succeeded"]);
}
