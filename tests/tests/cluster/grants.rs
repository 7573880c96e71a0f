//! Whatever the model says, a task calls only its whitelist, with valid arguments and its bound values.

use crate::billing::*;

const BOUND: &str = r#"
[tools]
search_db.bind = { account = "context.account" }
send_payment.bind = { account = "context.account" }
"#;

#[tokio::test]
async fn a_tool_that_was_not_offered_is_never_sent() {
    let cluster = billing(&[UNDO, VERIFY]).await;
    let world = &cluster.world;
    let names = ["refund_payment", "find_payment", "invented", "delegate"];
    let task = cluster.play("billing", "go", [calls(names.map(|name| call(name, json!({"payment_id": "p"}))))]).await;

    assert_task(&task, "completed", &["denied"; 4]);
    assert_eq!(call_codes(&task), ["not_whitelisted"; 4]);
    assert!(world.told("go").iter().all(|result| result.is_error));
    assert!(names.iter().all(|name| world.tool(name).requests().is_empty()));
    let mut offered = world.asked("go").remove(0).tools;
    offered.sort();
    assert_eq!(offered, ["search_db", "send_email", "send_payment", "set_status"]);
}

#[tokio::test]
async fn a_submission_narrows_the_whitelist_and_cannot_widen_it() {
    let cluster = billing(&[AUTO]).await;
    let Cluster { api, world, .. } = &cluster;
    let submission = |tools: Value| json!({"agent": "billing", "input": "go", "tools": tools});
    world.script("go", [search("a"), pay("A", 1)]);

    assert_task(&api.run_with(submission(json!(["search_db"]))).await, "completed", &["succeeded", "denied"]);
    assert_eq!(world.asked("go")[0].tools, ["search_db"]);
    assert_task(&api.run_with(submission(json!([]))).await, "completed", &["denied", "denied"]);
    assert_has(&api.post("/v1/tasks", submission(json!(["refund_payment"]))).await.refused(422), "refund_payment");
    assert_eq!(world.bank().count(), 0);
}

#[tokio::test]
async fn arguments_must_fit_the_schema_the_allow_rule_and_the_key() {
    let policy = r#"
        [tools.send_payment]
        schema = { type = "object", properties = { amount = { type = "number" } } }
        allow = "args.amount <= 50"
    "#;
    let cluster = billing(&[AUTO, policy]).await;
    let no_amount = call("send_payment", json!({"invoice_id": "A"}));
    let turns = [pay("A", "five"), pay("A", 51), no_amount, call("send_payment", json!({"amount": 1})), pay("A", 50)];
    let task = cluster.play("billing", "pay", turns).await;

    assert_task(&task, "completed", &["denied", "denied", "denied", "denied", "succeeded"]);
    assert_eq!(call_codes(&task), ["invalid_arguments", "not_allowed", "not_allowed", "missing_key", ""]);
    let told = cluster.world.told("pay");
    assert_has(&told[0].text, "amount");
    assert_has(&told[3].text, "invoice_id");
    assert_eq!(cluster.world.bank().effects(), [invoice("A", 50)]);
}

#[tokio::test]
async fn a_bound_argument_comes_from_the_context_in_every_task_of_the_tree() {
    let cluster = billing(&[BOUND]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("help", [delegate("billing", "look")]);
    world.script("look", [call("search_db", json!({"account": "another's"})), call("search_db", json!({}))]);

    let task = api.run_with(json!({"agent": "lead", "input": "help", "context": {"account": "mine"}})).await;
    assert_task(&task.children[0], "completed", &["succeeded"; 2]);
    assert_eq!(call_codes(&api.run("billing", "look").await), ["bind_failed"; 2]);
    assert_eq!(world.tool("search_db").effects(), [json!({"account": "mine"}), json!({"account": "mine"})]);
}

#[tokio::test]
async fn an_approver_cannot_change_a_bound_argument() {
    let cluster = billing(&[BOUND]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("pay", [pay("A", 5)]);
    let id = api.submit_with(json!({"agent": "billing", "input": "pay", "context": {"account": "mine"}})).await;
    let approval = api.approval(&id).await;
    assert_eq!(parsed(&approval.arguments)["account"], "mine");

    let edit = |account| json!({"arguments": {"invoice_id": "A", "amount": 4, "account": account}});
    assert_has(&api.decide(&approval.id, "approve", edit("another's")).await.refused(422), "account");
    api.decide(&approval.id, "approve", edit("mine")).await.ok::<Value>();
    assert_task(&api.ended(&id).await, "completed", &["succeeded"]);
    assert_eq!(world.bank().effects(), [edit("mine")["arguments"].take()]);
    assert_has(&world.told("pay")[0].text, r#"with these: {"amount":4,"invoice_id":"A"}"#);
}

#[tokio::test]
async fn a_body_made_from_the_context_is_not_taken_for_that_of_another_context() {
    let body = "tools.send_payment.http.body = \"{'id': args.invoice_id, 'account': context.account}\"";
    let cluster = billing(&[AUTO, body]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("pay", [pay("A", 5)]);
    let of = |account| json!({"agent": "billing", "input": "pay", "context": {"account": account}});
    assert_task(&api.run_with(of("one")).await, "completed", &["succeeded"]);
    assert_task(&api.run_with(of("one")).await, "completed", &["deduplicated"]);

    let id = api.submit_with(of("two")).await;
    assert_has(&api.approve(&id).await.reason, "another context");
    assert_task(&api.ended(&id).await, "completed", &["succeeded"]);
    assert_eq!(world.bank().effects(), ["one", "two"].map(|account| json!({"id": "A", "account": account})));
}

#[tokio::test]
async fn the_same_invoice_number_of_two_accounts_is_two_payments() {
    let cluster = billing(&[BOUND, AUTO]).await;
    cluster.world.script("pay", [pay("A", 5)]);
    for (account, status) in [("x", "succeeded"), ("y", "succeeded"), ("x", "deduplicated")] {
        let submission = json!({"agent": "billing", "input": "pay", "context": {"account": account}});
        assert_task(&cluster.api.run_with(submission).await, "completed", &[status]);
    }
    assert_eq!(cluster.world.bank().count(), 2);
}

#[tokio::test]
async fn a_task_keeps_its_prompt_but_obeys_a_policy_that_was_tightened() {
    let mut cluster = deployment(&[]).subagents(1).start().await;
    let id = cluster.play("billing", "pay", [pay("A", 50)]).await.id;
    cluster.reconfigure("tools.send_payment.allow = 'args.amount < 10' \n agents.billing.instructions = 'New words.'");
    cluster.subagents[0].restart().await;

    cluster.api.approve(&id).await;
    let task = cluster.api.ended(&id).await;
    assert_eq!((call_codes(&task), cluster.world.bank().count()), (vec!["not_allowed"], 0));
    let asked = cluster.world.asked("pay");
    assert_eq!((&asked[0].body["system"], &asked[0].tools), (&asked[1].body["system"], &asked[1].tools));
}
