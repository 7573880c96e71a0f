//! Once a tree has taken in untrusted content, every write needs a person unless it is vouched for.

use crate::billing::*;

const UNTRUSTED: &str = "tools.search_db.untrusted = true";
const VOUCHED: &str = "tools.send_payment.vouched = ['invoice_id']";

#[tokio::test]
async fn after_untrusted_content_even_an_idempotent_write_needs_a_person() {
    let cluster = billing(&[AUTO, UNTRUSTED]).await;
    let turns = [pay("A", 1), set("open"), search("a"), search("b"), calls([set("paid"), pay("B", 1)])];
    let task = cluster.play("billing", "go", turns).await;
    let statuses = ["succeeded", "succeeded", "succeeded", "succeeded", "awaiting_approval", "awaiting_approval"];
    assert_task(&task, "waiting", &statuses);
    pending(&cluster.api, &task.id, 2).await.iter().for_each(|approval| assert_has(&approval.reason, "search_db"));
    assert_task(&cluster.play("billing", "another tree", [set("paid")]).await, "completed", &["succeeded"]);
}

#[tokio::test]
async fn an_error_from_an_untrusted_tool_is_untrusted_too() {
    let cluster = billing(&[UNTRUSTED]).await;
    cluster.world.tool("search_db").next([Act::fail(404)]);
    let task = cluster.play("billing", "go", [search("a"), set("paid")]).await;
    assert_task(&task, "waiting", &["failed", "awaiting_approval"]);
}

#[tokio::test]
async fn it_spreads_to_siblings_and_to_later_messages_of_the_thread() {
    let cluster = billing(&[UNTRUSTED]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("reads", [search("a")]);
    world.script("writes", [set("paid")]);
    let root = cluster.play("lead", "root", [delegate("billing", "reads"), delegate("billing", "writes")]).await;
    assert_task(&root.children[1], "waiting", &["awaiting_approval"]);

    api.run_with(json!({"agent": "billing", "input": "reads", "thread": "t"})).await;
    let later = api.run_with(json!({"agent": "billing", "input": "writes", "thread": "t"})).await;
    assert_task(&later, "waiting", &["awaiting_approval"]);
    assert_eq!(world.tool("set_status").count(), 0);
}

#[tokio::test]
async fn only_a_whole_word_of_the_roots_input_or_a_bound_value_is_vouched_for() {
    let bound = "tools.set_status = { vouched = ['account'], bind = { account = 'context.account' } }";
    let cluster = billing(&[AUTO, UNTRUSTED, VOUCHED, bound]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("Pay INV-12.", [search("a"), set("paid"), pay("INV-12", 5), pay("INV-1", 5)]);
    let task = api.run_with(json!({"agent": "billing", "input": "Pay INV-12.", "context": {"account": "mine"}})).await;
    assert_task(&task, "waiting", &["succeeded", "succeeded", "succeeded", "awaiting_approval"]);

    // A child's input was written by a model.
    world.script("Pay INV-666", [search("a"), pay("INV-666", 5)]);
    let root = cluster.play("lead", "root", [delegate("billing", "Pay INV-666")]).await;
    assert_task(&root.children[0], "waiting", &["succeeded", "awaiting_approval"]);
    assert_eq!(world.bank().effects(), [invoice("INV-12", 5)]);
}

#[tokio::test]
async fn an_untrusted_input_vouches_for_nothing() {
    let cluster = billing(&[AUTO, VOUCHED, "agents.billing.untrusted = true"]).await;
    let task = cluster.play("billing", "Pay INV-12", [pay("INV-12", 5)]).await;
    assert_task(&task, "waiting", &["awaiting_approval"]);
    assert_has(&cluster.api.approval(&task.id).await.reason, "billing");
}
