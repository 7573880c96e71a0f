use crate::{outside::*, support::*};
use interlock_tests::*;

#[tokio::test]
async fn only_an_approval_that_escalates_pages() {
    let outside = Outside::start().await;
    let rules =
        "tools.send_payment = { escalate_after = '200ms', redact = ['card'] } \n tools.send_email.approval = 'always'";
    let mut cluster = outside.cluster(&[PAGERDUTY, rules]).await;
    cluster.world.script("mail", [call("send_email", json!({}))]);
    cluster.api.approve(&cluster.api.submit("billing", "mail").await).await;
    delivered(&mut cluster).await;
    assert_eq!(outside.transcript(), "");

    let arguments =
        json!({"card": "4242424242424242", "invoice_id": "\u{202e}".repeat(900), "memo": "x".repeat(600_000)});
    let asked = ask(&cluster, arguments).await;
    let page = outside.pages(&[true]).await.remove(0);
    assert!(page.summary().starts_with("Approval needed: send_payment"), "{page:?}");
    assert_eq!(page.link(), format!("{CONSOLE}/approvals/{}", asked.id));
    cluster.api.reject(&asked.task_id).await;
    outside.pages(&[false]).await;
    assert!(!outside.transcript().contains("4242424242424242") && !outside.transcript().contains('\u{202e}'));
}

#[tokio::test]
async fn doubts_and_partial_tasks_page_until_they_are_settled() {
    let outside = Outside::start().await;
    outside.next("/pagerduty", [Trouble::Limited(1), Trouble::Status(500)]);
    let cluster = outside.cluster(&[PAGERDUTY, AUTOMATIC]).await;
    let Cluster { api, world, .. } = &cluster;
    world.bank().next([Act::hang_up().with_effect()]);
    let doubt = api.doubt(&pay(&cluster, invoice("A")).await).await;
    assert_eq!(outside.pages(&[true]).await[0].link(), format!("{CONSOLE}/doubts/{}", doubt.id));
    api.resolve(&doubt.id, json!({"happened": true})).await.ok::<Value>();
    outside.pages(&[false]).await;

    let accepted = stop_halfway(&cluster, "B").await;
    assert_eq!(outside.pages(&[false, true]).await[1].link(), format!("{CONSOLE}/tasks/{accepted}"));
    let retried = stop_halfway(&cluster, "C").await;
    outside.pages(&[false, true, true]).await;
    api.order(&retried, "retry").await.ok::<Value>();
    outside.pages(&[false, true, false]).await;
    api.order(&accepted, "accept").await.ok::<Value>();
    outside.pages(&[false, false, false]).await;
}

#[tokio::test]
async fn a_contradicted_verdict_pages_and_stays_open() {
    let outside = Outside::start().await;
    let in_caller = "agents.local.tools = ['wire'] \n store.lease = '2s' \n \
        tools.wire = { caller = true, key = ['id'], timeout = '100ms', auto_approve = {} }";
    let mut cluster = outside.cluster(&[PAGERDUTY, in_caller]).await;
    let api = &cluster.api;
    let task = api.submit_with(json!({"agent": "local", "external": true})).await;
    let made: Value =
        api.post(&format!("/v1/tasks/{task}/calls"), json!({"tool": "wire", "arguments": {"id": 1}})).await.ok();
    let doubt = api.doubt(&task).await;
    outside.pages(&[true]).await;
    api.deny(&doubt.id).await;
    outside.pages(&[false]).await;

    let report = format!("/v1/tasks/{task}/calls/{}/report", made["id"].as_str().unwrap());
    api.post(&report, json!({"token": made["claim"]["token"], "outcome": "done"})).await.ok::<Value>();
    outside.pages(&[false, true]).await;
    delivered(&mut cluster).await;
    let page = outside.pages(&[false, true]).await.remove(1);
    assert!(page.summary().starts_with("A verdict was wrong") && page.trigger["payload"]["severity"] == "critical");
}

#[tokio::test]
async fn a_stalled_task_pages_until_it_is_cancelled() {
    let outside = Outside::start().await;
    let mut cluster = outside.cluster(&[PAGERDUTY, "store.lease = '600ms'"]).await;
    let (api, never) = (cluster.api.clone(), Gate::new());
    cluster.world.script("hang", [say("late").held(&never)]);
    let id = api.submit("billing", "hang").await;
    let is_stalled = async || api.task(&id).await.waiting_for.is_some_and(|reason| reason.code == "stalled");
    let mut lost = 0;
    while !is_stalled().await {
        lost = never.arrivals().max(lost);
        cluster.subagents[0].restart().await;
        eventually("another assignment", async || never.arrivals() > lost || is_stalled().await).await;
    }
    assert_eq!(outside.pages(&[true]).await[0].summary(), "A task of billing has stalled");
    api.order(&id, "cancel").await.ok::<Value>();
    outside.pages(&[false]).await;
}

#[tokio::test]
async fn a_request_that_can_never_work_is_dropped_on_record() {
    let outside = Outside::start().await;
    outside.next("/pagerduty", [Trouble::Status(400)]);
    let mut cluster = outside.cluster(&[PAGERDUTY, AUTOMATIC]).await;
    let id = stop_halfway(&cluster, "A").await;
    let dropped = audited(&cluster.api, "notification_dropped", 1).await.remove(0);
    assert_eq!(
        (dropped.task_id, dropped.reason.unwrap()),
        (id, "task_partial to pagerduty: it answered 400 Bad Request".into())
    );
    delivered(&mut cluster).await;
    assert_eq!(outside.requested("/pagerduty", 1).await.len(), 1);
}

#[tokio::test]
async fn alerts_count_across_the_cluster_and_by_tool_once_an_episode() {
    let outside = Outside::start().await;
    let alerts = r#"
        agents.billing.tools = ["send_payment", "send_email", "refund"]
        tools.refund = { key = ["id"], auto_approve = { calls = 9 } }
        notify.alerts.all = { calls = 3, window = "1h" }
        notify.alerts.refunds = { calls = 1, window = "1h", tool = "refund" }
        notify.alerts.payments = { calls = 2, window = "1h", tool = "send_payment" }
    "#;
    let mut cluster = outside.cluster(&[PAGERDUTY, AUTOMATIC, alerts]).await;
    cluster.add_orchestrator(outside.secrets()).await;
    let Cluster { api, world, .. } = &cluster;
    let (refund, mail) = (|id: u32| call("refund", json!({"id": id})), |id: u32| call("send_email", json!({"id": id})));
    let payment = |id: &str| call("send_payment", invoice(id));
    world.script("first", [calls([payment("A"), payment("A"), mail(1), mail(2), refund(1), refund(2)])]);
    world.script("second", [calls([payment("B"), refund(3), refund(4)])]);

    assert_eq!(api.run("billing", "first").await.status, "completed");
    assert_eq!(outside.pages(&[true]).await[0].summary(), "Alert refunds: more than 1 calls of refund in 1h");
    assert_eq!(api.run("billing", "second").await.status, "completed");
    assert_eq!(outside.pages(&[true, true]).await[1].summary(), "Alert all: more than 3 non-idempotent calls in 1h");
    // The alerts' counters do not disturb a rule's own caps.
    let asked = ask(&cluster, json!({"invoice_id": "C", "amount": 100})).await;
    assert!(asked.reason.contains("below 100"), "{asked:?}");
    delivered(&mut cluster).await;
    assert_eq!(audited(&cluster.api, "alert_raised", 2).await.len(), 2);
    assert_eq!(outside.requested("/pagerduty", 2).await.len(), 2);
}

#[tokio::test]
async fn an_episode_ends_after_a_quiet_window_and_is_told_even_after_an_outage() {
    let outside = Outside::start().await;
    outside.break_down("/pagerduty", Trouble::Status(503));
    let cluster = outside.cluster(&[PAGERDUTY, AUTOMATIC, "notify.alerts.burst = { calls = 1, window = '2s' }"]).await;
    let burst = async |name: &str| {
        let payments = (0..6).map(|number| call("send_payment", invoice(&format!("{name}{number}"))));
        cluster.world.script(name, [calls(payments)]);
        cluster.api.run("billing", name).await;
    };
    burst("A").await;
    audited(&cluster.api, "alert_cleared", 1).await;
    outside.mend();
    outside.pages(&[false]).await;
    burst("B").await;
    outside.pages(&[false, false]).await;
}
