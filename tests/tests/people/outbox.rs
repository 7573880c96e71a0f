//! Crashes and outages delay notifications, and neither lose nor reorder them.

use crate::{outside::*, support::*};
use interlock_tests::*;

/// A claim then lasts three seconds.
const SHORT_CLAIMS: &str = "store.lease = '2s' \n notify.timeout = '1s'";

#[tokio::test]
async fn dead_destinations_hold_up_neither_tasks_nor_other_destinations() {
    let (outside, silence) = (Outside::start().await, Gate::new());
    outside.break_down("/slack/chat.postMessage", Trouble::Held(silence.clone()));
    outside.break_down("/pagerduty", Trouble::Status(503));
    let mut cluster =
        outside.cluster(&[SLACK, BY_HTTP, PAGERDUTY, WEBHOOK, AUTOMATIC, "notify.timeout = '5min'"]).await;
    let ids = [stop_halfway(&cluster, "A").await, stop_halfway(&cluster, "B").await];
    for id in &ids {
        outside.hook("task.partial", id).await;
    }
    outside.requested("/pagerduty", 2).await;
    silence.reached().await;

    cluster.api.order(&ids[0], "accept").await.ok::<Value>();
    outside.hook("task.accepted", &ids[0]).await;
    outside.mend();
    silence.open();
    delivered(&mut cluster).await;
    let open: Vec<_> = outside.seen().pages.iter().filter(|page| page.is_open).map(|it| it.link().to_owned()).collect();
    assert_eq!(open, [format!("{CONSOLE}/tasks/{}", ids[1])]);
    outside.message(&[&ids[0], "Settled"]).await;
    outside.message(&[&ids[1], "stopped halfway"]).await;

    let (log, store) = (cluster.orchestrators[0].log(), stored(&mut cluster).await.concat());
    assert!(log.contains("503"), "{log}");
    assert!(SECRETS.iter().all(|(_, secret)| !log.contains(secret) && !store.contains(secret)));
}

#[tokio::test]
async fn three_orchestrators_send_each_notification_once() {
    let outside = Outside::start().await;
    let mut cluster = outside.cluster(&[SLACK, BY_HTTP, WEBHOOK]).await;
    for _ in 0..2 {
        cluster.add_orchestrator(outside.secrets()).await;
    }
    let asked = futures::future::join_all((0..12).map(|number| ask(&cluster, invoice(&number.to_string())))).await;
    delivered(&mut cluster).await;
    for (asked, orchestrator) in asked.iter().zip(cluster.orchestrators.iter().cycle()) {
        post_click(&orchestrator.api, &click(&outside.message(&[&asked.id]).await, "Approve", "U0APPROVER")).await;
        cluster.api.ended(&asked.task_id).await;
    }
    delivered(&mut cluster).await;
    assert_eq!(outside.requested("/slack/chat.postMessage", 12).await.len(), 12);
    assert_eq!(outside.requested("/slack/chat.update", 12).await.len(), 12);
    assert_eq!(outside.requested("/hook", 36).await.len(), 36);
    assert_eq!(cluster.world.bank().count(), 12);
    assert!(
        !stored(&mut cluster).await.iter().any(|name| name.starts_with(":delivery:") || name.starts_with(":notice:"))
    );
}

#[tokio::test]
async fn what_was_under_way_arrives_after_everything_is_killed() {
    let (outside, never) = (Outside::start().await, Gate::new());
    for path in ["/slack/chat.postMessage", "/pagerduty", "/hook"] {
        outside.break_down(path, Trouble::Held(never.clone()));
    }
    let escalates = "tools.send_payment.escalate_after = '1ms'";
    let mut cluster = outside.cluster(&[SLACK, BY_HTTP, PAGERDUTY, WEBHOOK, SHORT_CLAIMS, escalates]).await;
    let asked = ask(&cluster, invoice("A")).await;
    for path in ["/slack/chat.postMessage", "/pagerduty", "/hook"] {
        outside.requested(path, 1).await;
    }
    cluster.orchestrators[0].kill();
    cluster.redis().kill();
    outside.mend();
    cluster.redis().restart().await;
    cluster.add_orchestrator(outside.secrets()).await;

    assert_eq!(outside.message(&[&asked.id]).await.labels()[0], "Approve");
    outside.pages(&[true]).await;
    outside.hook("approval.requested", &asked.id).await;
    outside.hook("approval.escalated", &asked.id).await;
}

#[tokio::test]
async fn a_page_whose_sender_died_before_the_answer_is_still_resolved() {
    let (outside, slow) = (Outside::start().await, Gate::new());
    outside.next("/pagerduty", [Trouble::Held(slow.clone())]);
    let mut cluster = outside.cluster(&[PAGERDUTY, AUTOMATIC, SHORT_CLAIMS]).await;
    let id = stop_halfway(&cluster, "A").await;
    slow.reached().await;
    cluster.orchestrators[0].kill();
    slow.open();
    outside.pages(&[true]).await;
    cluster.orchestrators[0].restart().await;
    cluster.api.order(&id, "accept").await.ok::<Value>();
    outside.pages(&[false]).await;
}

#[tokio::test]
async fn a_trigger_that_arrives_after_its_resolve_is_resolved_again() {
    let (outside, slow) = (Outside::start().await, Gate::new());
    outside.next("/pagerduty", [Trouble::Held(slow.clone())]);
    let mut cluster = outside.cluster(&[PAGERDUTY, AUTOMATIC, SHORT_CLAIMS]).await;
    let id = stop_halfway(&cluster, "A").await;
    slow.reached().await;
    cluster.orchestrators[0].pause();
    let other = cluster.add_orchestrator(outside.secrets()).await;
    cluster.orchestrators[other].api.order(&id, "accept").await.ok::<Value>();
    delivered(&mut cluster).await;
    let before = outside.seen().pages.len();

    slow.open();
    outside.pages(&[vec![false; before], vec![true]].concat()).await;
    cluster.orchestrators[0].resume();
    outside.pages(&vec![false; before + 1]).await;
}
