//! A task's status comes from its effects, and what an operator can do about a partial one.

use crate::billing::*;

const RECEIPT: &str = r#"
[tools]
send_payment.then = ["send_email"]
send_email = { key = ["to"], key_scope = "tree", auto_approve = { calls = 9 } }
"#;
const UNDO_PARTIAL: &str = "agents.billing.on_partial = 'undo'";

async fn attention(api: &Api) -> Vec<String> {
    api.list::<Task>("/v1/tasks?status=attention").await.into_iter().map(|task| task.id).collect()
}

#[tokio::test]
async fn the_update_succeeds_the_notice_fails_and_the_model_says_done() {
    let cluster = billing(&[RECEIPT]).await;
    let Cluster { api, world, .. } = &cluster;
    world.tool("send_email").always(Act::fail(422));
    let task = cluster.play("billing", "close", [set("closed"), mail("a"), say("done")]).await;
    assert_task(&task, "partial", &["succeeded", "failed"]);
    assert_eq!((task.output.as_deref(), error_code(&task)), (Some("done"), "incomplete"));
    assert_has(&task.error.as_ref().unwrap().message, "send_email");
    assert_eq!(attention(api).await, [task.id.as_str()]);

    let accepted: Task = api.order(&task.id, "accept").await.ok();
    assert!(accepted.status == "partial" && accepted.settled.is_some() && attention(api).await.is_empty());
    assert_task(&cluster.play("billing", "nothing done", [mail("a")]).await, "failed", &["failed"]);
}

#[tokio::test]
async fn a_notice_that_fails_once_and_then_succeeds_completes_the_task() {
    let cluster = billing(&[AUTO, UNDO, UNDO_PARTIAL]).await;
    cluster.world.tool("set_status").next([Act::fail(400)]);
    let task = cluster.play("billing", "pay", [pay("A", 5), set("paid"), set("paid")]).await;
    assert_task(&task, "completed", &["succeeded", "failed", "succeeded"]);
    assert_eq!(cluster.world.tool("refund_payment").count(), 0);
}

#[tokio::test]
async fn paying_another_invoice_does_not_make_a_failed_one_good() {
    let cluster = billing(&[AUTO]).await;
    cluster.world.bank().next([Act::fail(422)]);
    assert_task(&cluster.play("billing", "pay", [pay("A", 5), pay("B", 5)]).await, "partial", &["failed", "succeeded"]);
}

#[tokio::test]
async fn the_model_is_reminded_once_of_what_it_owes() {
    let cluster = billing(&[AUTO, RECEIPT]).await;
    let world = &cluster.world;
    let task = cluster.play("billing", "heeds", [pay("A", 5), say("done"), mail("a")]).await;
    assert_task(&task, "completed", &["succeeded"; 2]);
    assert_has(&world.asked("heeds")[2].user_texts[1], "send_email");

    assert_task(&cluster.play("billing", "ignores", [pay("B", 5)]).await, "partial", &["succeeded"]);
    assert_eq!(world.asked("ignores").len(), 3);
    let task = cluster.play("billing", "mails too soon", [mail("a"), pay("C", 5)]).await;
    assert_task(&task, "partial", &["succeeded"; 2]);
}

#[tokio::test]
async fn effects_are_undone_in_reverse_and_rolled_back_means_all_of_them() {
    let cluster = billing(&[AUTO, UNDO, UNDO_PARTIAL, RECEIPT]).await;
    let (api, refunds) = (&cluster.api, cluster.world.tool("refund_payment"));
    let task = cluster.play("billing", "all", [pay("A", 5), pay("B", 5), pay("A", 5)]).await;
    assert_task(&task, "rolled_back", &["undone", "undone", "deduplicated"]);
    assert_eq!(refunds.effects(), [json!({"payment_id": "send_payment-2"}), json!({"payment_id": "send_payment-1"})]);

    let task = cluster.play("billing", "one has no undo", [set("open"), pay("C", 5)]).await;
    assert_task(&task, "partial", &["succeeded", "undone"]);
    refunds.next([Act::fail(422)]);
    let task = cluster.play("billing", "the undo fails", [pay("D", 5)]).await;
    assert_task(&task, "partial", &["succeeded"]);
    assert_eq!((refunds.requests().len(), attention(api).await.len()), (4, 2));
}

#[tokio::test]
async fn an_undo_passes_the_same_policy_as_any_call() {
    let cluster = billing(&[AUTO, UNDO, RECEIPT, "tools.refund_payment.auto_approve.when = 'false'"]).await;
    let Cluster { api, world, .. } = &cluster;
    let id = cluster.play("billing", "pay", [pay("A", 5)]).await.id;
    api.order(&id, "undo").await.ok::<Task>();
    assert_eq!((api.approval(&id).await.tool.as_str(), world.tool("refund_payment").count()), ("refund_payment", 0));
    api.approve(&id).await;

    assert_task(&api.ended(&id).await, "rolled_back", &["undone"]);
    api.order(&id, "undo").await.refused(409);
    assert_eq!((world.tool("refund_payment").count(), attention(api).await.len()), (1, 0));
}

#[tokio::test]
async fn an_effect_that_another_tree_relied_on_is_undone_only_by_a_person() {
    let cluster = billing(&[AUTO, UNDO, UNDO_PARTIAL]).await;
    let (Cluster { api, world, .. }, gate) = (&cluster, Gate::new());
    world.script("first", [pay("A", 5), Reply::error(400).held(&gate)]);
    let id = api.submit("billing", "first").await;
    gate.reached().await;
    assert_task(&cluster.play("billing", "second", [pay("A", 5)]).await, "completed", &["deduplicated"]);
    gate.open();

    assert_has(&api.reject(&id).await.reason, "relied");
    assert_task(&api.ended(&id).await, "partial", &["succeeded"]);
    assert_eq!(world.tool("refund_payment").count(), 0);
}

#[tokio::test]
async fn a_retry_continues_the_conversation_and_repeats_nothing() {
    let cluster = billing(&[AUTO, RECEIPT]).await;
    let Cluster { api, world, .. } = &cluster;
    let first = cluster.play("billing", "pay", [pay("A", 5)]).await;
    assert_task(&first, "partial", &["succeeded"]);
    world.script("pay", [calls([pay("A", 5), mail("a")])]);

    let second: Task = api.order(&first.id, "retry").await.ok();
    assert_ne!(second.id, first.id);
    assert_task(&api.ended(&second.id).await, "completed", &["deduplicated", "succeeded"]);
    assert_eq!((world.bank().count(), world.tool("send_email").count(), attention(api).await.len()), (1, 1, 0));
    assert_has(&world.asked("pay").pop().unwrap().user_texts.concat(), "partial");
    for order in ["retry", "undo", "accept"] {
        api.order(&second.id, order).await.refused(409);
    }
}

#[tokio::test]
async fn a_retry_that_only_says_done_is_not_completed() {
    let cluster = billing(&[AUTO, RECEIPT]).await;
    let first = cluster.play("billing", "pay", [pay("A", 5)]).await;
    cluster.world.script("pay", [say("done")]);
    let second: Task = cluster.api.order(&first.id, "retry").await.ok();
    assert_task(&cluster.api.ended(&second.id).await, "partial", &[]);
}

#[tokio::test]
async fn racing_orders_undo_or_retry_once_and_never_both() {
    let cluster = billing(&[AUTO, UNDO, RECEIPT]).await;
    let Cluster { api, world, .. } = &cluster;
    let id = cluster.play("billing", "pay", [pay("A", 5)]).await.id;
    let orders = ["undo", "retry", "undo", "retry"].map(|order| api.order(&id, order));
    let answers = futures::future::join_all(orders).await;
    let mut tasks: Vec<_> = answers.iter().filter(|answer| answer.status != 409).map(|a| a.ok::<Task>().id).collect();
    tasks.dedup();
    assert_eq!(tasks.len(), 1, "{answers:#?}");
    api.ended(&tasks[0]).await;
    assert_eq!((world.bank().count(), world.tool("refund_payment").count()), (1, usize::from(tasks[0] == id)));
}

#[tokio::test]
async fn an_undo_that_failed_can_be_ordered_again_and_a_person_approves_it() {
    let cluster = billing(&[AUTO, UNDO, UNDO_PARTIAL, RECEIPT]).await;
    let (api, refunds) = (&cluster.api, cluster.world.tool("refund_payment"));
    refunds.next([Act::fail(422)]);
    let id = cluster.play("billing", "pay", [pay("A", 5), pay("B", 5)]).await.id;
    api.order(&id, "undo").await.ok::<Task>();
    api.approve(&id).await;
    assert_task(&api.ended(&id).await, "rolled_back", &["undone"; 2]);
    assert_eq!(refunds.effects(), [json!({"payment_id": "send_payment-1"}), json!({"payment_id": "send_payment-2"})]);
}

#[tokio::test]
async fn a_payment_that_is_being_undone_is_not_reported_as_done() {
    let cluster = billing(&[AUTO, UNDO, UNDO_PARTIAL]).await;
    let (Cluster { api, world, .. }, gate) = (&cluster, Gate::new());
    world.tool("refund_payment").next([Act::succeed().held_after(&gate)]);
    world.script("first", [pay("A", 5), Reply::error(400)]);
    world.script("second", [pay("A", 5)]);
    let first = api.submit("billing", "first").await;
    gate.reached().await;
    let second = api.submit("billing", "second").await;
    assert_has(&api.approval(&second).await.reason, "its undo has not finished");
    gate.open();
    assert_task(&api.ended(&first).await, "rolled_back", &["undone"]);
    api.approve(&second).await;
    assert_task(&api.ended(&second).await, "completed", &["succeeded"]);
    assert_eq!(world.bank().count(), 2);
}

#[tokio::test]
async fn undoing_a_retry_undoes_the_task_that_it_continued() {
    let cluster = billing(&[AUTO, UNDO, RECEIPT]).await;
    let Cluster { api, world, .. } = &cluster;
    let first = cluster.play("billing", "pay", [pay("A", 5)]).await;
    let second = api.order(&first.id, "retry").await.ok::<Task>().id;
    api.ended(&second).await;
    api.order(&second, "undo").await.ok::<Task>();
    assert_eq!((api.ended(&second).await.status.as_str(), world.tool("refund_payment").count()), ("rolled_back", 1));
}

#[tokio::test]
async fn without_a_key_a_write_to_someone_else_makes_no_failure_good() {
    let cluster = billing(&[]).await;
    let tool = cluster.world.tool("set_status");
    tool.next([Act::fail(400)]);
    assert_task(&cluster.play("billing", "other", [set("a"), set("b")]).await, "partial", &["failed", "succeeded"]);

    let gate = Gate::new();
    tool.next([Act::fail(400)]);
    cluster.world.script("fails", [set("a")]);
    cluster.world.script("succeeds", [set("b").held(&gate)]);
    cluster.world.script("siblings", [calls([delegate("billing", "fails"), delegate("billing", "succeeds")])]);
    let id = cluster.api.submit("lead", "siblings").await;
    cluster.api.task_when(&id, "one to fail", |task| task.children.iter().any(|child| child.status == "failed")).await;
    gate.open();
    assert_eq!(cluster.api.ended(&id).await.status, "partial");
}

#[tokio::test]
async fn a_payment_that_the_model_keeps_asking_for_is_not_undone() {
    let cluster = billing(&[AUTO, UNDO, UNDO_PARTIAL]).await;
    let task = cluster.play("billing", "pay", [(); 4].map(|()| pay("A", 5))).await;
    assert_task(&task, "completed", &["succeeded", "deduplicated", "deduplicated", "denied"]);
    assert_eq!((cluster.world.bank().count(), cluster.world.tool("refund_payment").count()), (1, 0));
}

#[tokio::test]
async fn a_read_can_be_owed() {
    let cluster = billing(&[AUTO, "tools.send_payment.then = ['search_db']"]).await;
    assert_task(&cluster.play("billing", "looks", [pay("A", 5), search("A")]).await, "completed", &["succeeded"; 2]);
    assert_task(&cluster.play("billing", "does not", [pay("B", 5)]).await, "partial", &["succeeded"]);
}

#[tokio::test]
async fn an_earlier_undo_with_the_same_key_does_not_stand_for_this_one() {
    let undo = "tools.send_payment.undo = { tool = 'refund_payment', args = { payment_id = 'args.invoice_id' } }";
    let cluster = billing(&[AUTO, undo, UNDO_PARTIAL, RECEIPT]).await;
    let Cluster { api, world, .. } = &cluster;
    assert_task(&cluster.play("billing", "first", [pay("A", 5)]).await, "rolled_back", &["undone"]);
    let id = cluster.play("billing", "second", [pay("A", 5)]).await.id;
    api.approve(&id).await;
    assert_has(&api.approve(&id).await.reason, "the same undo");
    assert_task(&api.ended(&id).await, "rolled_back", &["undone"]);
    assert_eq!((world.bank().count(), world.tool("refund_payment").count()), (2, 2));
}

#[tokio::test]
async fn an_undo_whose_approval_expired_can_be_ordered_again() {
    let asks = "[tools.refund_payment]\nauto_approve.when = 'false'\napproval_timeout = '2s'";
    let cluster = billing(&[AUTO, UNDO, UNDO_PARTIAL, RECEIPT, asks]).await;
    let Cluster { api, world, .. } = &cluster;
    let id = cluster.play("billing", "pay", [pay("A", 5)]).await.id;
    assert_task(&api.ended(&id).await, "partial", &["succeeded"]);
    api.order(&id, "undo").await.ok::<Task>();
    api.approve(&id).await;
    assert_task(&api.ended(&id).await, "rolled_back", &["undone"]);
    assert_eq!(world.tool("refund_payment").count(), 1);
}

#[tokio::test]
async fn a_pinned_lead_undoes_its_childs_effect_and_misses_a_child_that_never_ran() {
    let only = |agent| Launch::new().args(&["--agents", agent]);
    let settings = [AUTO, UNDO, "agents.lead.on_partial = 'undo'"];
    let mut cluster = deployment(&settings).subagents(1).each_subagent(only("lead")).start().await;
    cluster.world.script("lead", [delegate("billing", "pay")]);
    cluster.world.script("pay", [pay("A", 5), Reply::error(400)]);
    let id = cluster.api.submit("lead", "lead").await;
    let task = cluster.api.task_when(&id, "a child", |task| !task.children.is_empty()).await;
    cluster.api.order(&task.children[0].id, "cancel").await.ok::<Task>();
    assert_eq!(cluster.api.ended(&id).await.status, "failed");

    cluster.add_subagent(only("billing")).await;
    assert_eq!(cluster.api.run("lead", "lead").await.status, "rolled_back");
    assert_eq!((cluster.world.bank().count(), cluster.world.tool("refund_payment").count()), (1, 1));
}
