//! A child task is made once, with a whitelist that can only narrow.

use crate::billing::*;

fn delegate_with(agent: &str, input: &str, tools: &[&str]) -> Reply {
    call("delegate", json!({"agent": agent, "input": input, "tools": tools}))
}

#[tokio::test]
async fn a_lead_with_no_tools_has_its_child_pay_and_cannot_itself() {
    let cluster = billing(&[AUTO]).await;
    let world = &cluster.world;
    world.script("child", [pay("A", 5), say("paid A")]);
    let task = cluster.play("lead", "root", [pay("B", 5), delegate("billing", "child")]).await;

    assert_task(&task, "completed", &["denied", "succeeded"]);
    let child = &task.children[0];
    assert_task(child, "completed", &["succeeded"]);
    assert_eq!((child.parent_id.as_ref(), task.calls[1].child_id.as_ref()), (Some(&task.id), Some(&child.id)));
    assert_eq!(
        (world.asked("root").remove(0).tools, world.bank().effects()),
        (vec!["delegate".into()], vec![invoice("A", 5)])
    );
    assert_has(&world.told("root")[1].text, "paid A");
}

#[tokio::test]
async fn a_task_limited_to_reads_cannot_delegate_a_payment() {
    let cluster = billing(&[AUTO]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("child", [search("a"), pay("A", 5)]);
    world.script("root", [delegate("billing", "child"), delegate_with("billing", "child", &["send_payment"])]);
    let task = api.run_with(json!({"agent": "lead", "input": "root", "tools": ["search_db"]})).await;
    assert_eq!((call_codes(&task), task.children.len()), (vec!["", "outside_grant"], 1));
    assert_task(&task.children[0], "completed", &["succeeded", "denied"]);

    // What was narrowed on the way down stays narrowed.
    world.script("middle", [delegate_with("billing", "child", &["*"])]);
    let task = cluster.play("lead", "narrows", [delegate_with("lead", "middle", &["search_db"])]).await;
    assert_task(&task.children[0].children[0], "completed", &["succeeded", "denied"]);
    assert_eq!(world.bank().requests().len(), 0);
}

#[tokio::test]
async fn only_the_listed_agents_can_be_delegated_to() {
    let cluster = billing(&["agents.treasury.tools = ['refund_payment']"]).await;
    let task = cluster.play("lead", "root", [calls([delegate("treasury", "go"), delegate("nobody", "go")])]).await;
    assert_task(&task, "completed", &["denied"; 2]);
    assert_eq!(task.children, []);
}

#[tokio::test]
async fn a_tree_is_refused_past_its_depth_and_size() {
    let cluster = billing(&["limits.tasks_per_tree = 8"]).await;
    let world = &cluster.world;
    let root = cluster.play("lead", "deeper", [delegate("lead", "deeper")]).await;
    let line: Vec<_> = std::iter::successors(Some(&root), |task| task.children.first()).collect();
    assert_eq!((line.len(), call_codes(line[4])), (5, vec!["delegation_too_deep"]));
    assert_has(&line[4].calls[0].error.as_ref().unwrap().message, "delegation_depth");

    let root = cluster.play("lead", "wider", [calls((0..10).map(|n| delegate("billing", &n.to_string())))]).await;
    assert_eq!(
        (root.children.len(), call_codes(&root).iter().filter(|code| **code == "tree_too_large").count()),
        (7, 3)
    );
    assert!(world.told("wider").iter().any(|result| result.text.contains("tasks_per_tree")));
}

#[tokio::test]
async fn the_children_of_one_turn_run_side_by_side() {
    let cluster = billing(&[]).await;
    let (Cluster { api, world, .. }, gate) = (&cluster, Gate::new());
    let names = ["a", "b", "c"];
    names.iter().for_each(|name| world.script(name, [say(&format!("{name} is done")).held(&gate)]));
    world.script("root", [calls(names.map(|name| delegate("billing", name)))]);
    let id = api.submit("lead", "root").await;
    gate.reached_by(3).await;
    api.waiting_for(&id, "children").await;
    gate.open();
    assert_task(&api.ended(&id).await, "completed", &["succeeded"; 3]);
    let told: Vec<_> = world.told("root").into_iter().map(|result| result.text).collect();
    assert_eq!(told, names.map(|name| format!("{name} is done")));
}

#[tokio::test]
async fn a_child_is_made_once_though_the_answer_is_lost_and_the_parent_killed() {
    let mut cluster = deployment(&[]).subagents(0).start().await;
    let link = Proxy::start(&cluster.orchestrators[0].address).await;
    cluster.add_subagent(Launch::new().orchestrator(link.address())).await;
    cluster.world.script("root", [delegate("billing", "the child's input")]);
    cluster.world.script("the child's input", [set("paid")]);
    link.stall_after("the child's input");
    let id = cluster.api.submit("lead", "root").await;
    cluster.api.task_when(&id, "the child", |task| task.children.len() == 1).await;
    cluster.subagents[0].kill();
    link.cut();
    cluster.add_subagent(Launch::new()).await;

    let task = cluster.api.ended(&id).await;
    assert_task(&task, "completed", &["succeeded"]);
    assert_eq!((task.children.len(), cluster.world.tool("set_status").count()), (1, 1));
    assert_eq!(times_asked(&cluster.world, "root", 0), 1);
}

async fn a_full_tree_finishes(builder: ClusterBuilder) {
    let cluster = builder.start().await;
    for branch in 0..15 {
        let leaves = (0..16).map(|leaf| delegate("billing", &format!("leaf {branch}.{leaf}")));
        cluster.world.script(&format!("branch {branch}"), [calls(leaves)]);
    }
    cluster.world.script_others(|asked| if asked.turn == 0 { set(&asked.input) } else { say("done") });
    cluster.world.script("root", [calls((0..15).map(|n| delegate("lead", &format!("branch {n}"))))]);
    let id = cluster.api.submit("lead", "root").await;
    // Leaf by leaf, since on a loaded machine the whole tree takes longer than one wait may.
    for leaves in 1..=240 {
        cluster.world.tool("set_status").requested(leaves).await;
    }
    let task = cluster.api.wait(&id).await;
    assert_task(&task, "completed", &["succeeded"; 15]);
    task.children.iter().for_each(|branch| assert_task(branch, "completed", &["succeeded"; 16]));
    assert_eq!(cluster.world.tool("set_status").count(), 240);
}

#[tokio::test]
async fn a_tree_of_256_finishes_on_one_slot() {
    a_full_tree_finishes(deployment(&[]).subagents(1).each_subagent(Launch::new().args(&["--slots", "1"]))).await;
}

#[tokio::test]
async fn a_tree_of_256_finishes_on_four_subagents() {
    a_full_tree_finishes(deployment(&[]).subagents(4)).await;
}

#[tokio::test]
async fn what_a_tree_reads_from_redis_grows_in_line_with_its_size() {
    let mut cluster = billing(&[]).await;
    let bytes_read = async |cluster: &mut Cluster, children: usize| {
        cluster.redis().command::<()>(&["CONFIG", "RESETSTAT"]).await;
        let turn = calls((0..children).map(|child| delegate("billing", &format!("child {child}"))));
        assert_eq!(cluster.play("lead", "root", [turn]).await.children.len(), children);
        let stats: ::redis::InfoDict = cluster.redis().command(&["INFO", "stats"]).await;
        stats.get::<usize>("total_net_output_bytes").unwrap() / children
    };
    let (small, large) = (bytes_read(&mut cluster, 12).await, bytes_read(&mut cluster, 96).await);
    assert!(large < 3 * small, "{large} bytes for each of 96 children, and {small} for each of 12");
}
