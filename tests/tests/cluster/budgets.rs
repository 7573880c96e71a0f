//! A tree's budgets of tokens, calls and time.

use crate::billing::*;

/// A root that delegates twice in turn, each child making three searches in three turns.
async fn searching_tree(budget: &str) -> (Cluster, Task) {
    let cluster = billing(&[budget]).await;
    cluster.world.script("child", ["a", "b", "c"].map(search));
    let task = cluster.play("lead", "root", [delegate("billing", "child"), delegate("billing", "child")]).await;
    (cluster, task)
}

#[tokio::test]
async fn tokens_are_counted_over_the_tree() {
    // Each turn costs 15, so no one task reaches this.
    let (cluster, task) = searching_tree("agents.lead.budget.tokens = 100").await;
    assert_eq!((task.status.as_str(), error_code(&task)), ("failed", "token_budget"));
    assert_eq!(cluster.world.asked("root").len() + cluster.world.asked("child").len(), 7);
}

#[tokio::test]
async fn calls_are_counted_over_the_tree() {
    let (cluster, task) = searching_tree("agents.lead.budget.calls = 5").await;
    assert_eq!((task.status.as_str(), error_code(&task)), ("failed", "call_budget"));
    assert!((3..=5).contains(&cluster.world.tool("search_db").count()));
}

#[tokio::test]
async fn a_tree_within_its_budgets_completes() {
    let (_cluster, task) = searching_tree("agents.lead.budget = { tokens = 165, calls = 8, deadline = '1h' }").await;
    assert_task(&task, "completed", &["succeeded"; 2]);
}

#[tokio::test]
async fn the_deadline_ends_a_tree_that_thinks_or_backs_off() {
    let cluster = billing(&["agents.lead.budget.deadline = '1s'"]).await;
    let world = &cluster.world;
    world.script("thinks", [say("too late").held(&Gate::new())]);
    world.script("backs off", [search("a")]);
    world.tool("search_db").always(Act::fail(429).retry_after(3600));
    let children = calls([delegate("billing", "thinks"), delegate("billing", "backs off")]);
    let task = cluster.play("lead", "root", [children]).await;
    assert_eq!((task.status.as_str(), error_code(&task)), ("failed", "deadline"));
    assert!(task.children.iter().all(|child| error_code(child) == "deadline"), "{task:#?}");
}

#[tokio::test]
async fn time_spent_waiting_for_a_person_is_not_counted_anywhere_in_the_tree() {
    let cluster = billing(&["agents.lead.budget.deadline = '8s'"]).await;
    let world = &cluster.world;
    world.script("pays", [pay("A", 5)]);
    world.script("middle", [delegate("billing", "pays"), delegate("billing", "afterwards")]);
    let turns = [calls([delegate("lead", "middle"), delegate("billing", "quick")]), delegate("billing", "afterwards")];
    let id = cluster.play("lead", "root", turns).await.id;
    tokio::time::sleep(Duration::from_millis(8200)).await;
    cluster.api.approve(&id).await;
    assert_task(&cluster.api.ended(&id).await, "completed", &["succeeded"; 3]);
}
