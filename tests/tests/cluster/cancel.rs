//! Cancel starts nothing more, and ends no task with an unsettled call or a live child.

use crate::billing::*;

async fn cancel(api: &Api, id: &str) {
    api.order(id, "cancel").await.ok::<Task>();
}

#[tokio::test]
async fn a_task_is_cancelled_while_queued_thinking_or_awaiting_approval() {
    let mut cluster = deployment(&[]).subagents(0).start().await;
    let queued = cluster.api.submit("billing", "queued").await;
    cancel(&cluster.api, &queued).await;
    assert_task(&cluster.api.ended(&queued).await, "cancelled", &[]);
    cluster.add_subagent(Launch::new()).await;

    let (Cluster { api, world, .. }, never) = (&cluster, Gate::new());
    world.script("thinking", [set("paid").held(&never)]);
    let thinking = api.submit("billing", "thinking").await;
    never.reached().await;
    cancel(api, &thinking).await;
    assert_task(&api.ended(&thinking).await, "cancelled", &[]);

    let waiting = cluster.play("billing", "waiting", [pay("A", 5)]).await.id;
    let approval = api.approval(&waiting).await;
    cancel(api, &waiting).await;
    assert_eq!(api.ended(&waiting).await.status, "cancelled");
    api.decide(&approval.id, "approve", json!({})).await.refused(409);
    assert_eq!((world.asked("queued").len(), world.bank().count(), api.approvals(&waiting).await.len()), (0, 0, 0));
}

#[tokio::test]
async fn a_call_in_flight_finishes_and_the_next_does_not_start() {
    let cluster = billing(&[AUTO]).await;
    let (Cluster { api, world, .. }, gate) = (&cluster, Gate::new());
    world.bank().next([Act::succeed().held_before(&gate)]);
    world.script("pay", [calls([pay("A", 5), pay("B", 5)])]);
    let id = api.submit("billing", "pay").await;
    gate.reached().await;
    cancel(api, &id).await;
    assert!(!api.task(&id).await.has_ended());
    gate.open();

    let task = api.ended(&id).await;
    assert_task(&task, "partial", &["succeeded", "denied"]);
    assert_eq!((error_code(&task), world.bank().count()), ("cancelled", 1));
}

#[tokio::test]
async fn a_cancelled_task_waits_for_its_doubt() {
    let cluster = billing(&[AUTO]).await;
    let Cluster { api, world, .. } = &cluster;
    world.bank().next([Act::hang_up().with_effect()]);
    world.script("child", [pay("A", 5)]);
    let id = cluster.play("lead", "lead", [delegate("billing", "child")]).await.id;
    cancel(api, &id).await;
    let task = api.wait(&id).await;
    assert!(!task.has_ended() && !task.children[0].has_ended(), "{task:#?}");

    api.resolve(&api.doubt(&id).await.id, json!({"happened": true})).await.ok::<Value>();
    assert_eq!(api.ended(&id).await.status, "partial");
}

#[tokio::test]
async fn cancel_reaches_the_whole_subtree_and_withdraws_its_approvals() {
    let cluster = billing(&[]).await;
    let (Cluster { api, world, .. }, never) = (&cluster, Gate::new());
    world.script("root", [calls([delegate("lead", "middle"), delegate("billing", "thinks")])]);
    world.script("middle", [delegate("billing", "pays")]);
    world.script("pays", [pay("A", 5)]);
    world.script("thinks", [set("paid").held(&never)]);
    let id = api.submit("lead", "root").await;
    let approval = api.approval(&id).await;
    never.reached().await;

    cancel(api, &id).await;
    let root = api.ended(&id).await;
    let below = root.children.iter().flat_map(|child| child.children.iter().chain([child]));
    assert_eq!(below.chain([&root]).map(|task| &task.status).collect::<Vec<_>>(), ["cancelled"; 4]);
    api.decide(&approval.id, "approve", json!({})).await.refused(409);
}

#[tokio::test]
async fn nothing_approved_after_a_cancel_was_answered_runs() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("middle", [delegate("billing", "mails")]);
    world.script("mails", [mail("a")]);
    for _ in 0..5 {
        let id = cluster.play("lead", "root", [delegate("lead", "middle")]).await.id;
        let approval = api.approval(&id).await;
        cancel(api, &id).await;
        api.decide(&approval.id, "approve", json!({})).await.refused(409);
        assert_eq!(api.ended(&id).await.status, "cancelled");
    }
    assert_eq!(world.tool("send_email").count(), 0);
}

#[tokio::test]
async fn a_sibling_that_shared_a_cancelled_tasks_request_asks_again() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("pays", [pay("A", 5)]);
    let id = cluster.play("lead", "root", [calls([delegate("billing", "pays"), delegate("billing", "pays")])]).await.id;
    api.task_when(&id, "both to wait", |task| task.children.iter().filter(|child| child.needs_person).count() == 2)
        .await;
    let asker = api.approval(&id).await.task_id;
    cancel(api, &asker).await;
    api.ended(&asker).await;
    api.approve(&id).await;
    api.ended(&id).await;
    assert_eq!(world.bank().count(), 1);
}

#[tokio::test]
async fn a_cancelled_task_undoes_what_its_children_did() {
    let cluster = billing(&[AUTO, UNDO, "agents.lead.on_partial = 'undo'"]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("child", [pay("A", 5), mail("a")]);
    let id = cluster.play("lead", "root", [delegate("billing", "child")]).await.id;
    cancel(api, &id).await;
    assert_eq!(api.ended(&id).await.status, "rolled_back");
    assert_eq!(world.tool("refund_payment").effects(), [json!({"payment_id": "send_payment-1"})]);
}

#[tokio::test]
async fn a_task_that_waits_for_anothers_key_can_be_cancelled() {
    let cluster = billing(&[AUTO]).await;
    let Cluster { api, world, .. } = &cluster;
    world.bank().next([Act::hang_up()]);
    let holder = cluster.play("billing", "pay", [pay("A", 5)]).await.id;
    let id = api.run("billing", "pay").await.id;
    cancel(api, &id).await;
    assert_eq!(api.ended(&id).await.status, "cancelled");
    assert_eq!((api.doubts(&holder).await.len(), world.bank().requests().len()), (1, 1));
}
