//! Each decision is on record.

use crate::billing::*;
use interlock_proto::AuditItem;

#[tokio::test]
async fn the_log_says_who_decided_what_and_in_which_order() {
    let cluster = billing(&[AUTO]).await;
    let Cluster { api, world, .. } = &cluster;
    world.tool("search_db").next([Act::fail(503)]);
    world.script("pay", [search("a"), pay("A", 5), pay("B", 500), pay("B", 500), call("invented", json!({}))]);
    let id = api.as_token("shop").submit("billing", "pay").await;
    api.as_token("approver").approve(&id).await;
    api.ended(&id).await;

    let log = api.audit(&id).await;
    let expected = [
        ("task_submitted", "shop"),
        ("call_attempted", "interlock"),
        ("attempt_failed", "interlock"),
        ("call_attempted", "interlock"),
        ("call_succeeded", "interlock"),
        ("auto_approved", "interlock"),
        ("call_attempted", "interlock"),
        ("call_succeeded", "interlock"),
        ("approval_requested", "interlock"),
        ("approval_granted", "approver"),
        ("call_attempted", "interlock"),
        ("call_succeeded", "interlock"),
        ("call_deduplicated", "interlock"),
        ("call_denied", "interlock"),
        ("task_completed", "interlock"),
    ];
    assert_eq!(log.iter().map(|item| (item.event.as_str(), item.actor.as_str())).collect::<Vec<_>>(), expected);
    let key = &world.bank().requests()[1].key;
    assert_eq!((log[10].key.as_ref(), parsed(log[10].arguments.as_ref().unwrap())), (Some(key), invoice("B", 500)));

    assert_eq!(api.list::<AuditItem>(&format!("/v1/audit?task_id={id}&limit=2")).await, log);
    assert_eq!(api.list::<AuditItem>(&format!("/v1/audit?key={key}")).await, log[8..13]);
    assert_eq!(api.list::<AuditItem>("/v1/audit?tool=search_db&limit=3").await, log[1..5]);
    let mut backwards = api.list::<AuditItem>("/v1/audit?newest_first=true&limit=2").await;
    backwards.reverse();
    assert_eq!(backwards, log);
}

#[tokio::test]
async fn a_roots_log_covers_its_tree_and_no_other() {
    let cluster = billing(&["tools.set_status.redact = ['card']"]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("child", [call("set_status", json!({"card": "4242-4242"}))]);
    let root = cluster.play("lead", "root", [delegate("billing", "child")]).await;
    api.run("billing", "child").await;

    let log = api.audit(&root.id).await;
    assert!(log.iter().all(|item| item.root_id == root.id));
    let attempts: Vec<_> = log.iter().filter(|item| item.event == "call_attempted").collect();
    assert!(attempts.len() == 1 && attempts[0].task_id == root.children[0].id, "{log:#?}");
    assert!(!format!("{log:?}").contains("4242-4242"));
    assert_eq!(world.tool("set_status").effects()[0]["card"], "4242-4242");
}

#[tokio::test]
async fn what_a_tool_masks_stays_masked_in_its_undo() {
    let undo = "[tools.send_payment]\nredact = ['iban']\n\
        undo = { tool = 'refund_payment', args = { payment_id = 'result.id', to = 'args.iban' } }";
    let cluster = billing(&[AUTO, undo, "agents.billing.on_partial = 'undo'"]).await;
    let payment = call("send_payment", json!({"invoice_id": "A", "amount": 5, "iban": "DE02120300"}));
    let task = cluster.play("billing", "pay", [payment, Reply::error(400)]).await;
    assert_eq!(cluster.world.tool("refund_payment").effects()[0]["to"], "DE02120300");
    let log = json!(cluster.api.list::<Value>(&format!("/v1/audit?task_id={}", task.id)).await).to_string();
    assert!(log.contains("refund_payment") && !log.contains("DE02120300"), "{log}");
}
