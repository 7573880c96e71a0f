use crate::{outside::*, support::*};
use interlock_tests::*;

#[tokio::test]
async fn an_approval_and_the_end_of_its_root_task_arrive_signed() {
    let outside = Outside::start().await;
    let more = "agents.desk.delegates = ['billing'] \n tools.send_payment.redact = ['card']";
    let mut cluster = outside.cluster(&[WEBHOOK, more]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("settle", [delegate("billing", "pay"), say("paid with 4242424242424242")]);
    world.script("pay", [call("send_payment", json!({"invoice_id": "A", "card": "4242424242424242"}))]);
    let root = api.submit("desk", "settle").await;
    let asked = api.approval(&root).await;

    let data = outside.hook("approval.requested", &asked.id).await;
    assert_eq!(data["arguments"], json!({"card": "[redacted]", "invoice_id": "A"}));
    assert_eq!([&data["status"], &data["root_id"], &data["task_id"]], ["pending", &root, &asked.task_id]);
    assert_eq!(data["url"], format!("{CONSOLE}/approvals/{}", asked.id));
    api.as_token("approver").approve(&root).await;
    assert_eq!(outside.hook("approval.granted", &asked.id).await["decided_by"], "approver");
    assert_eq!(outside.hook("task.completed", &root).await["status"], "completed");

    delivered(&mut cluster).await;
    assert_eq!(outside.hook_types(), ["approval.granted", "approval.requested", "task.completed"]);
    assert!(!outside.transcript().contains("4242424242424242"));
}

#[tokio::test]
async fn only_the_listed_events_are_sent_and_a_retry_keeps_its_id() {
    let outside = Outside::start().await;
    outside.next("/hook", [Trouble::Status(500), Trouble::Status(307)]);
    let events = "notify.webhooks.ledger.events = ['Task.Partial', 'doubt.*']";
    let mut cluster = outside.cluster(&[WEBHOOK, AUTOMATIC, events]).await;
    let id = stop_halfway(&cluster, "A").await;
    assert_eq!(outside.hook("task.partial", &id).await["code"], "incomplete");
    let ids: Vec<_> = outside.seen().requests.iter().map(|request| request.headers["webhook-id"].clone()).collect();
    assert_eq!(ids, vec![ids[0].clone(); 3]);

    cluster.world.bank().next([Act::hang_up().with_effect()]);
    let doubt = cluster.api.doubt(&pay(&cluster, invoice("B")).await).await;
    assert_eq!(outside.hook("doubt.raised", &doubt.id).await["key"], cluster.world.bank().requests()[1].key);
    cluster.api.resolve(&doubt.id, json!({"happened": true})).await.ok::<Value>();
    cluster.api.ended(&doubt.task_id).await;
    delivered(&mut cluster).await;
    assert_eq!(outside.hook_types(), ["doubt.raised", "doubt.resolved", "task.partial"]);
}

#[tokio::test]
async fn the_outbox_of_a_dead_receiver_does_not_grow_for_ever() {
    let outside = Outside::start().await;
    outside.break_down("/hook", Trouble::Status(503));
    let mut cluster = outside.cluster(&[WEBHOOK, "notify.give_up_after = '300ms'"]).await;
    let task = cluster.api.run("billing", "nothing").await;
    let dropped = audited(&cluster.api, "notification_dropped", 1).await.remove(0);
    assert!(dropped.task_id == task.id && dropped.reason.unwrap().contains("notify.give_up_after"));
    delivered(&mut cluster).await;
}

#[tokio::test]
async fn a_tasks_end_is_delivered_even_if_the_task_has_expired_by_then() {
    let outside = Outside::start().await;
    outside.break_down("/hook", Trouble::Status(503));
    let cluster = outside.cluster(&[WEBHOOK, "retention.tasks = '100ms'"]).await;
    let id = cluster.api.submit("billing", "nothing").await;
    eventually("the task to expire", async || cluster.api.get(&format!("/v1/tasks/{id}")).await.status == 404).await;
    outside.mend();
    outside.hook("task.completed", &id).await;
}

#[tokio::test]
async fn a_providers_error_is_not_passed_on_since_it_can_quote_the_conversation() {
    let outside = Outside::start().await;
    let cluster = outside.cluster(&[WEBHOOK, AUTOMATIC]).await;
    let task = cluster.play("billing", "pay", [call("send_payment", invoice("A")), Reply::error(400)]).await;
    assert_eq!(outside.hook("task.partial", &task.id).await["code"], "model_error");
    assert!(task.error.unwrap().message.contains("models.") && !outside.transcript().contains("models."));
}
