//! Approvals, keys, rejections, totals, status and undo span a tree.

use crate::billing::*;

fn five(input: impl Fn(u32) -> String) -> [Reply; 1] {
    [calls((0..5).map(|n| delegate("billing", &input(n))))]
}

#[tokio::test]
async fn a_grandchilds_approval_and_doubt_show_under_the_root() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("middle", [delegate("billing", "leaf")]);
    world.script("leaf", [pay("A", 5)]);
    world.bank().next([Act::hang_up().with_effect()]);
    let root = cluster.play("lead", "root", [delegate("lead", "middle")]).await;
    let (middle, leaf) = (&root.children[0].id, &root.children[0].children[0].id);
    assert!(root.needs_person);
    assert_eq!(api.approval(middle).await, api.approval(leaf).await);

    let approval = api.approve(&root.id).await;
    let doubt = api.doubt(&root.id).await;
    assert_eq!(
        [&approval.task_id, &doubt.task_id, &approval.root_id, &doubt.root_id],
        [leaf, leaf, &root.id, &root.id]
    );
    api.resolve(&doubt.id, json!({"happened": true})).await.ok::<Value>();
    assert_task(&api.ended(&root.id).await, "completed", &["succeeded"]);
    assert_eq!(world.bank().requests().len(), 1);
}

#[tokio::test]
async fn five_siblings_with_the_same_idea_ask_once_and_send_once() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("mail", [mail("a")]);
    for (decision, status) in [("reject", "failed"), ("approve", "completed")] {
        let id = cluster.play("lead", decision, five(|_| "mail".into())).await.id;
        api.decide(&api.approval(&id).await.id, decision, json!({})).await.ok::<Value>();
        assert_eq!(api.ended(&id).await.status, status);
        assert_eq!(times_audited(api, &id, "approval_requested").await, 1);
    }
    assert_eq!(world.tool("send_email").requests().len(), 1);
}

#[tokio::test]
async fn siblings_cannot_split_a_threshold() {
    let cluster = billing(&[AUTO]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script_others(|asked| if asked.turn == 0 { pay(&asked.input, 40) } else { say("done") });
    let id = cluster.play("lead", "root", five(|n| n.to_string())).await.id;
    pending(api, &id, 3).await;
    api.task_when(&id, "two to end", |task| task.children.iter().filter(|child| child.has_ended()).count() == 2).await;
    assert_eq!(world.bank().count(), 2);
}

#[tokio::test]
async fn a_root_is_partial_for_what_its_children_left_and_undo_covers_them() {
    let cluster = billing(&[AUTO, UNDO]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("first", [pay("A", 5)]);
    world.script("second", [pay("B", 5), set("paid")]);
    world.tool("set_status").always(Act::fail(400));
    let turns = [delegate("billing", "first"), delegate("billing", "second"), say("all is well")];
    let root = cluster.play("lead", "root", turns).await;
    assert_task(&root, "partial", &["succeeded", "failed"]);
    assert!(world.told("root")[1].is_error);

    api.order(&root.id, "undo").await.ok::<Task>();
    let root = api.ended(&root.id).await;
    assert_eq!(root.status, "rolled_back");
    assert!(root.children.iter().all(|child| child.calls[0].status == "undone"), "{root:#?}");
    let refunded = [json!({"payment_id": "send_payment-2"}), json!({"payment_id": "send_payment-1"})];
    assert_eq!(world.tool("refund_payment").effects(), refunded);
}

#[tokio::test]
async fn a_second_child_can_make_good_what_the_first_could_not() {
    let cluster = billing(&[]).await;
    cluster.world.script("set", [set("paid")]);
    cluster.world.tool("set_status").next([Act::fail(400)]);
    let root = cluster.play("lead", "root", [delegate("billing", "set"), delegate("billing", "set")]).await;
    assert_task(&root, "completed", &["failed", "succeeded"]);
}
