//! The audit log, as an operator queries it.

use crate::support::*;
use interlock_proto::{AuditItem, AuditPage, json::time};
use interlock_tests::*;

#[tokio::test]
async fn it_is_queried_by_task_tool_key_and_time_and_paged_both_ways() {
    let cluster = Cluster::builder(BILLING).config("agents.desk.delegates = ['billing']").subagents(1).start().await;
    let Cluster { api, world, .. } = &cluster;
    world.script("settle", [delegate("billing", "pay")]);
    world.script("pay", [call("send_email", json!({})), call("send_payment", invoice("A")), call("shell", json!({}))]);
    let root = api.submit("desk", "settle").await;
    let asked = api.approval(&root).await;
    api.as_token("approver").decide(&asked.id, "approve", json!({"comment": "checked"})).await.ok::<Value>();
    api.ended(&root).await;
    let repeat = pay(&cluster, invoice("A")).await;
    api.ended(&repeat).await;

    let query = async |query: &str| api.list::<AuditItem>(&format!("/v1/audit?{query}")).await;
    let all = query("").await;
    let those = |wanted: &dyn Fn(&AuditItem) -> bool| all.iter().filter(|it| wanted(it)).cloned().collect::<Vec<_>>();
    assert_eq!(query(&format!("task_id={root}")).await, those(&|it| it.root_id == root));
    assert_eq!(query(&format!("task_id={}", asked.task_id)).await, those(&|it| it.task_id == asked.task_id));
    assert_eq!(query("tool=shell").await.iter().map(|it| &it.event).collect::<Vec<_>>(), ["call_denied"]);

    let key = &world.bank().requests()[0].key;
    let of_key = query(&format!("key={key}")).await;
    assert_eq!(
        of_key.iter().map(|it| (it.event.as_str(), it.actor.as_str())).collect::<Vec<_>>(),
        [
            ("approval_requested", "interlock"),
            ("approval_granted", "approver"),
            ("call_attempted", "interlock"),
            ("call_succeeded", "interlock"),
            ("call_deduplicated", "interlock"),
        ]
    );
    assert_eq!(of_key[1].reason.as_deref(), Some("checked"));
    assert_eq!(query("tool=send_payment").await, of_key);
    assert_eq!(query(&format!("key={key}&task_id={repeat}")).await, of_key[4..]);

    let (since, until) = (of_key[1].at, of_key[3].at);
    let period = format!("since={}&until={}", time::format(since), time::format(until));
    for (filter, mut expected) in
        [("", all.clone()), (&period, those(&|it| (since..=until).contains(&it.at))), (&format!("key={key}"), of_key)]
    {
        for newest_first in [false, true] {
            for limit in [1, 3] {
                assert_eq!(query(&format!("{filter}&limit={limit}&newest_first={newest_first}")).await, expected);
            }
            expected.reverse();
        }
    }
    api.as_token("approver").get("/v1/audit").await.refused(403);
    assert!(api.get("/v1/audit?cursor=x").await.refused(400).contains("cursor"));
}

#[tokio::test]
async fn following_gives_each_new_entry_once() {
    let cluster = Cluster::builder(BILLING).config(AUTOMATIC).subagents(1).start().await;
    let api = &cluster.api;
    let follow = async {
        let (mut items, mut cursor) = (Vec::<AuditItem>::new(), String::new());
        while items.iter().filter(|item| item.event == "task_completed").count() < 3 {
            let page: AuditPage = api.get(&format!("/v1/audit?follow=true&cursor={cursor}")).await.ok();
            items.extend(page.items);
            cursor = page.next.unwrap();
        }
        items
    };
    let work = async {
        for id in ["A", "B", "C"] {
            api.ended(&pay(&cluster, invoice(id)).await).await;
        }
    };
    let (followed, ()) = tokio::join!(in_time("the entries", follow), work);
    assert_eq!(followed, api.audit("").await);
}

#[tokio::test]
async fn redacted_arguments_are_shown_to_the_approver_and_masked_in_every_entry() {
    const CARD: &str = "4242424242424242";
    let rules = r#"
        [tools.send_payment]
        redact = ["card"]
        allow = "args.amount < 100"
        schema = { type = "object", properties = { card = { type = "string" } } }
        auto_approve = { when = "int(args.card + 'x') > 0" }
    "#;
    let cluster = Cluster::builder(BILLING).config(rules).subagents(1).start().await;
    let Cluster { api, world, .. } = &cluster;
    let paying = |id: &str, amount: u32| json!({"invoice_id": id, "amount": amount, "card": CARD});
    let turns = [
        paying("denied", 100),
        json!({"invoice_id": "invalid", "amount": 1, "card": [CARD]}),
        paying("rejected", 1),
        paying("edited", 1),
        paying("lost", 1),
        paying("lost", 1),
    ];
    world.script("pay", turns.map(|arguments| call("send_payment", arguments)));
    world.bank().next([Act::succeed(), Act::hang_up().with_effect()]);
    let id = api.submit("billing", "pay").await;
    assert!(api.reject(&id).await.arguments.contains(CARD));
    api.decide(&api.approval(&id).await.id, "approve", json!({"arguments": paying("edited", 2)})).await.ok::<Value>();
    api.approve(&id).await;
    api.resolve(&api.doubt(&id).await.id, json!({"happened": true})).await.ok::<Value>();
    let calls = ["denied", "denied", "rejected", "succeeded", "succeeded", "deduplicated"];
    assert_task(&api.ended(&id).await, "partial", &calls);

    let log = api.get("/v1/audit").await.text;
    assert!(!log.contains(CARD), "{log}");
    assert_eq!(log.matches(r#""card":"[redacted]""#).count(), 10, "{log}");
    assert_eq!(world.bank().effects(), [paying("edited", 2), paying("lost", 1)]);
}

#[test]
fn the_manual_names_every_event() {
    let manual = include_str!("../../../docs/approvals.md");
    for event in (0..256).filter_map(|number| interlock_proto::AuditEvent::try_from(number).ok()) {
        assert!(manual.contains(&format!("`{}`", event.name())), "{event:?}");
    }
}
