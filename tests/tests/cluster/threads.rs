//! Root tasks that share a thread are one conversation, and one tree.

use crate::billing::*;

fn message(input: &str) -> Value {
    json!({"agent": "billing", "input": input, "thread": "대화 1"})
}

#[tokio::test]
async fn messages_run_in_order_each_with_the_history() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("first", [pay("A", 5), say("first answer")]);
    world.script("second", [say("second answer")]);
    world.script("third", [say("third answer")]);
    let first = api.run_with(message("first")).await.id;
    let (second, third) = (api.submit_with(message("second")).await, api.submit_with(message("third")).await);
    assert_eq!(api.waiting_for(&second, "thread").await.status, "queued");
    assert_eq!(world.asked("second").len() + world.asked("third").len(), 0);

    api.approve(&first).await;
    assert_eq!(api.ended(&third).await.output.as_deref(), Some("third answer"));
    let asked = world.asked("third").remove(0);
    assert_eq!(asked.user_texts, ["first", "second", "third"]);
    for said in ["send_payment-1", "first answer", "second answer"] {
        assert_has(&asked.body.to_string(), said);
    }
}

#[tokio::test]
async fn try_again_neither_mails_twice_nor_asks_again_nor_starts_the_total_afresh() {
    let cluster = billing(&[AUTO]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("first", [pay("A", 60), mail("a"), pay("B", 500)]);
    world.script("try again", [mail("a"), pay("B", 500), pay("C", 60)]);
    let first = api.submit_with(message("first")).await;
    api.approve(&first).await;
    api.reject(&first).await;
    api.ended(&first).await;

    let again = api.run_with(message("try again")).await;
    assert_task(&again, "waiting", &["deduplicated", "rejected", "awaiting_approval"]);
    assert_eq!((world.tool("send_email").count(), world.bank().count()), (1, 1));
}

#[tokio::test]
async fn cancelling_a_queued_message_does_not_let_the_next_overtake() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("first", [calls([pay("A", 5), search("a")])]);
    world.script("third", [say("third answer")]);
    let first = api.run_with(message("first")).await.id;
    let (second, third) = (api.submit_with(message("second")).await, api.submit_with(message("third")).await);
    api.order(&second, "cancel").await.ok::<Task>();
    api.ended(&second).await;
    api.waiting_for(&third, "thread").await;
    assert_eq!(world.asked("third").len(), 0);

    // The history stays valid though the first ends in the middle of a turn.
    api.order(&first, "cancel").await.ok::<Task>();
    assert_task(&api.ended(&third).await, "completed", &[]);
    assert_eq!(world.asked("third")[0].user_texts[0], "first");
}

#[tokio::test]
async fn a_thread_belongs_to_its_submitter() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("shop's secret", [pay("A", 5)]);
    world.script("desk's", [say("hello")]);
    api.as_token("shop").run_with(message("shop's secret")).await;
    assert_task(&api.as_token("desk").run_with(message("desk's")).await, "completed", &[]);
    assert_eq!(world.asked("desk's")[0].user_texts, ["desk's"]);
}

#[tokio::test]
async fn a_thread_is_refused_past_its_length() {
    let cluster = billing(&["limits.thread_tasks = 2"]).await;
    cluster.api.run_with(message("first")).await;
    cluster.api.run_with(message("second")).await;
    assert_has(&cluster.api.post("/v1/tasks", message("third")).await.refused(422), "thread_tasks");
}

#[tokio::test]
async fn messages_sent_at_once_run_one_at_a_time_on_one_slot() {
    let cluster = deployment(&[]).subagents(1).each_subagent(Launch::new().args(&["--slots", "1"])).start().await;
    let Cluster { api, world, .. } = &cluster;
    let ids = futures::future::join_all((0..8).map(|_| api.submit_with(message("hello")))).await;
    futures::future::join_all(ids.iter().map(|id| api.ended(id))).await;
    let heard: Vec<_> = world.asked("hello").iter().map(|asked| asked.user_texts.len()).collect();
    assert_eq!(heard, [1, 2, 3, 4, 5, 6, 7, 8]);
}
