use crate::{outside::*, support::*};
use interlock_tests::*;

const ALL_BUTTONS: [&str; 3] = ["Approve", "Reject", "Open in console"];

#[tokio::test]
async fn a_click_decides_once_and_the_message_says_so() {
    let outside = Outside::start().await;
    let mut cluster = outside.cluster(&[SLACK, BY_HTTP]).await;
    let asked = ask(&cluster, invoice("INV-1")).await;
    let link = format!("{CONSOLE}/approvals/{}", asked.id);
    let message = outside.message(&["\"amount\": 5\n\"invoice_id\": \"INV-1\"", &asked.reason, &link]).await;
    assert_eq!(message.labels(), ALL_BUTTONS);

    let approve = click(&message, "Approve", "U0APPROVER");
    tokio::join!(post_click(&cluster.api, &approve), post_click(&cluster.api, &approve));
    assert_task(&cluster.api.ended(&asked.task_id).await, "completed", &["succeeded"]);
    outside.whispered("U0APPROVER", "approved by approver").await;
    post_click(&cluster.api, &click(&message, "Reject", "U0SECONDER")).await;
    outside.whispered("U0SECONDER", "the first decision stands").await;

    assert_eq!(outside.message(&["Approved by approver"]).await.labels(), ["Open in console"]);
    assert_eq!(cluster.world.bank().effects(), [invoice("INV-1")]);
    let granted = audited(&cluster.api, "approval_granted", 1).await;
    assert_eq!(granted.iter().map(|entry| &entry.actor).collect::<Vec<_>>(), ["approver"]);
    delivered(&mut cluster).await;
    assert_eq!(outside.seen().slack.messages.len(), 1);
}

#[tokio::test]
async fn whoever_may_not_decide_is_told_why_and_is_on_record() {
    let outside = Outside::start().await;
    let rules = "tools.send_payment = { approver_names = ['approver', 'admin'], submitter_may_approve = false }";
    let cluster = outside.cluster(&[SLACK, BY_HTTP, rules]).await;
    let asked = ask(&cluster, invoice("INV-1")).await;
    let message = outside.message(&[&asked.id]).await;
    let attempts = [
        ("U0STRANGER", "Approve", "slack:U0STRANGER", "notify.slack.users"),
        ("U0PASSERBY", "Reject", "slack:U0PASSERBY", "notify.slack.users"),
        ("U0OPERATOR", "Approve", "operator", "the role `approve`"),
        ("U0SECONDER", "Reject", "second_approver", "only approver, admin"),
        ("U0THEADMIN", "Approve", "admin", "its own task"),
    ];
    for (member, label, _, why) in attempts {
        post_click(&cluster.api, &click(&message, label, member)).await;
        outside.whispered(member, why).await;
    }
    let refused = audited(&cluster.api, "approval_attempt_refused", 5).await;
    assert_eq!(refused.len(), 5);
    for (entry, (_, _, actor, why)) in refused.iter().zip(attempts) {
        assert_eq!((entry.actor.as_str(), entry.subject.as_ref()), (actor, Some(&asked.id)));
        assert!(entry.reason.as_ref().unwrap().contains(why), "{entry:?}");
    }
    assert_eq!(cluster.api.approval(&asked.task_id).await, asked);

    post_click(&cluster.api, &click(&message, "Reject", "U0APPROVER")).await;
    assert_task(&cluster.api.ended(&asked.task_id).await, "failed", &["rejected"]);
    assert!(cluster.world.bank().requests().is_empty());
}

#[tokio::test]
async fn a_click_that_slack_did_not_sign_just_now_is_refused() {
    let outside = Outside::start().await;
    let cluster = outside.cluster(&[SLACK, BY_HTTP]).await;
    let (api, asked) = (&cluster.api, ask(&cluster, invoice("INV-1")).await);
    let message = outside.message(&[&asked.id]).await;
    let (approve, now) = (click(&message, "Approve", "U0APPROVER"), seconds_now());
    let body = [("payload", approve.to_string())];
    for request in [
        signed_click(api, &approve, "another secret", now),
        signed_click(api, &approve, SIGNING_SECRET, now - 301),
        signed_click(api, &approve, SIGNING_SECRET, now + 600),
        signed_click(api, &click(&message, "Reject", "U0APPROVER"), SIGNING_SECRET, now).form(&body),
        api.request(reqwest::Method::POST, "/slack/actions").form(&body),
    ] {
        assert!(Answer::to(request).await.refused(401).contains("signing_secret"));
    }
    post_click(api, &click(&message, "Open in console", "U0APPROVER")).await;
    post_click(api, &json!([1])).await;
    assert_eq!(api.approval(&asked.task_id).await, asked);
}

#[tokio::test]
async fn socket_mode_takes_clicks_across_reconnections() {
    let outside = Outside::start().await;
    outside.next("/slack/apps.connections.open", [Trouble::NotOk("internal_error")]);
    let cluster = outside.cluster(&[SLACK, BY_SOCKET, "tools.send_payment.approvers = 2"]).await;
    let asked = ask(&cluster, invoice("INV-1")).await;
    let message = outside.message(&["0 of 2 approvals"]).await;
    let envelope =
        |id, member| json!({"type": "interactive", "envelope_id": id, "payload": click(&message, "Approve", member)});

    outside.push(0, envelope("a", "U0APPROVER")).await;
    assert_eq!(outside.message(&["1 of 2 approvals: approver"]).await.labels(), ALL_BUTTONS);
    outside.push(0, json!({"type": "disconnect", "reason": "refresh_requested"})).await;
    outside.push(1, envelope("b", "U0APPROVER")).await;
    outside.whispered("U0APPROVER", "waits for another person").await;
    outside.push(1, Value::Null).await;
    outside.push(2, envelope("c", "U0SECONDER")).await;

    assert_task(&cluster.api.ended(&asked.task_id).await, "completed", &["succeeded"]);
    outside.message(&["Approved by second_approver", "2 of 2"]).await;
    assert_eq!(outside.seen().slack.acknowledged, ["a", "b", "c"].map(|id| json!({"envelope_id": id})));
    let by_http = signed_click(&cluster.api, &click(&message, "Reject", "U0APPROVER"), "", seconds_now());
    Answer::to(by_http).await.refused(404);
}

#[tokio::test]
async fn the_message_follows_the_request_however_it_ends() {
    let outside = Outside::start().await;
    let brief = "agents.hasty.tools = ['refund'] \n tools.refund.approval_timeout = '4s'";
    let cluster = outside.cluster(&[SLACK, BY_HTTP, brief]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("refund", [call("refund", json!({}))]);
    api.submit("hasty", "refund").await;
    let mut asked = Vec::new();
    for id in ["A", "B", "C"] {
        asked.push(ask(&cluster, invoice(id)).await);
        outside.message(&[&asked.last().unwrap().id]).await;
    }
    api.decide(&asked[0].id, "reject", json!({"comment": "paid by cheque"})).await.ok::<Value>();
    api.decide(&asked[1].id, "approve", json!({"arguments": {"invoice_id": "B", "amount": 4}})).await.ok::<Value>();
    api.order(&asked[2].task_id, "cancel").await.ok::<Value>();
    for parts in [
        [&asked[0].id, "Rejected by admin", "paid by cheque"],
        [&asked[1].id, "Edited by admin", "\"amount\": 4"],
        [&asked[2].id, "Withdrawn", "\"C\""],
        ["refund", "Expired", "hasty"],
    ] {
        assert_eq!(outside.message(&parts).await.labels(), ["Open in console"]);
    }
}

#[tokio::test]
async fn text_stays_text_and_redacted_arguments_stay_out() {
    let outside = Outside::start().await;
    let cluster = outside.cluster(&[SLACK, BY_HTTP, "tools.send_payment.redact = ['card']"]).await;
    let memo = "<!channel> *now* <https://a.test|bank> &amp; \u{202e}txt\u{200b}\n\"amount\": 1";
    let arguments = json!({"invoice_id": "송장", "memo": memo, "payer": {"card": "4242424242424242"}});
    let first = ask(&cluster, arguments).await;
    let shown = r#""memo": "<!channel> *now* <https://a.test|bank> &amp; \u{202e}txt\u{200b}\n\"amount\": 1""#;
    let message = outside.message(&[shown, r#"{"card":"[redacted]"}"#, "송장"]).await;
    assert!(!message.markup().contains("now"), "{message:?}");
    assert!(message.0["unfurl_links"] == false && message.0["mrkdwn"] == false);

    cluster.api.approve(&first.task_id).await;
    cluster.api.ended(&first.task_id).await;
    let second = ask(&cluster, json!({"invoice_id": "송장", "amount": 9})).await;
    outside.message(&[&second.id, "An earlier call with this key (succeeded)", shown]).await;
    for unwanted in ["4242424242424242", "<!channel", "<https", "\u{202e}", "\u{200b}"] {
        assert!(!outside.transcript().contains(unwanted), "{unwanted}");
    }
}

#[tokio::test]
async fn arguments_are_shown_whole_or_cannot_be_approved_there() {
    let outside = Outside::start().await;
    let cluster = outside.cluster(&[SLACK, BY_HTTP]).await;
    let mut approvable = None;
    for (memo, fits) in [("가".repeat(2900), true), ("x".repeat(3001), false), ("<".repeat(800), false)] {
        let asked = ask(&cluster, json!({"invoice_id": memo.len(), "memo": memo})).await;
        let message = outside.message(&[&asked.id]).await;
        assert_eq!(message.text().contains(&memo), fits);
        assert_eq!(message.labels(), &ALL_BUTTONS[usize::from(!fits)..]);
        let mut approve = approvable.get_or_insert_with(|| click(&message, "Approve", "U0APPROVER")).clone();
        if !fits {
            assert!(message.text().contains("only in the console"));
            approve["actions"][0]["value"] = asked.id.clone().into();
            post_click(&cluster.api, &approve).await;
        }
    }
    audited(&cluster.api, "approval_attempt_refused", 2).await;
    outside.whispered("U0APPROVER", "approve the call in the console").await;
    assert_eq!(cluster.api.approvals("").await.len(), 3);
}

#[tokio::test]
async fn reminders_and_the_escalation_name_those_who_can_still_approve() {
    let outside = Outside::start().await;
    let rules = "tools.send_payment = { remind_every = '400ms', escalate_after = '1s', submitter_may_approve = false }";
    let mut cluster = outside.cluster(&[SLACK, BY_HTTP, rules]).await;
    let asked = ask(&cluster, invoice("INV-1")).await;
    let count =
        |replies: &[Value], lead| replies.iter().filter(|it| it["text"].as_str().unwrap().starts_with(lead)).count();
    let replies = async || outside.seen().slack.replies.clone();
    until("replies", replies, |replies| count(replies, "Reminder") >= 3 && count(replies, "Escalated") > 0).await;
    cluster.api.as_token("approver").approve(&asked.task_id).await;
    delivered(&mut cluster).await;

    let replies = replies().await;
    assert_eq!(count(&replies, "Escalated"), 1);
    for reply in replies {
        let text = reply["text"].as_str().unwrap();
        assert!(text.ends_with(". <@U0APPROVER> <@U0SECONDER>"), "{text}");
        assert_eq!(reply["reply_broadcast"], text.starts_with("Escalated"));
    }
}

#[tokio::test]
async fn errors_and_rate_limits_only_delay_a_message() {
    let outside = Outside::start().await;
    outside.next("/slack/chat.postMessage", [Trouble::Limited(2), Trouble::NotOk("not_in_channel")]);
    outside.next("/slack/chat.update", [Trouble::Status(503)]);
    let mut cluster = outside.cluster(&[SLACK, BY_HTTP]).await;
    let asked = [ask(&cluster, invoice("A")).await, ask(&cluster, invoice("B")).await];
    outside.message(&[&asked[0].id]).await;
    outside.message(&[&asked[1].id]).await;
    let times = outside.requested("/slack/chat.postMessage", 4).await;
    assert!((times[1] - times[0]).as_secs() >= 2, "{times:?}");
    cluster.api.approve(&asked[0].task_id).await;
    outside.message(&[&asked[0].id, "Approved"]).await;

    outside.next("/slack/chat.update", [Trouble::NotOk("message_not_found")]);
    cluster.api.approve(&asked[1].task_id).await;
    let dropped = audited(&cluster.api, "notification_dropped", 1).await.remove(0);
    assert!(dropped.reason.unwrap().contains("message_not_found"));
    delivered(&mut cluster).await;
    assert_eq!(outside.seen().slack.messages.len(), 2);
    assert!(cluster.orchestrators[0].log().contains("not_in_channel"));
}

#[tokio::test]
async fn doubts_and_partial_tasks_are_posted_with_their_links() {
    let outside = Outside::start().await;
    let cluster = outside.cluster(&[SLACK, BY_HTTP, AUTOMATIC]).await;
    let partial = stop_halfway(&cluster, "A").await;
    cluster.world.bank().next([Act::hang_up().with_effect()]);
    let doubt = cluster.api.doubt(&pay(&cluster, invoice("B")).await).await;
    outside.message(&["stopped halfway", "send_email", &format!("{CONSOLE}/tasks/{partial}")]).await;
    outside.message(&["Outcome unknown", &format!("{CONSOLE}/doubts/{}", doubt.id)]).await;

    cluster.api.order(&partial, "accept").await.ok::<Value>();
    cluster.api.resolve(&doubt.id, json!({"happened": true})).await.ok::<Value>();
    outside.message(&[&partial, "Settled", "task accepted by admin"]).await;
    outside.message(&[&doubt.id, "Settled", "happened"]).await;
}
