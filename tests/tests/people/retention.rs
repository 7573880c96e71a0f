use crate::support::*;
use interlock_proto::Task;
use interlock_tests::*;

const SHORT: &str = "retention = { tasks = '200ms', audit = '200ms' }";

async fn start(layers: &[&str]) -> Cluster {
    let builder = Cluster::builder(BILLING).config(AUTOMATIC).subagents(1);
    layers.iter().fold(builder, |builder, layer| builder.config(layer)).start().await
}

async fn exists(api: &Api, id: &str) -> bool {
    api.get(&format!("/v1/tasks/{id}")).await.status != 404
}

async fn expired(api: &Api, id: &str) {
    eventually("the task to expire", async || !exists(api, id).await).await;
}

async fn forgotten(api: &Api, id: &str) {
    until("its audit entries to expire", async || api.events(id).await, Vec::is_empty).await;
}

/// Returns once all that is old enough now has had its turn.
async fn swept(api: &Api) {
    let id = api.submit("billing", "nothing").await;
    expired(api, &id).await;
    forgotten(api, &id).await;
}

#[tokio::test]
async fn after_every_kind_of_work_the_namespace_returns_to_a_few_keys() {
    let more = r#"
        agents.desk = { delegates = ["clerk"], budget = { tokens = 9999, calls = 99 } }
        agents.clerk.delegates = ["billing"]
        agents.reader = { tools = ["send_email"], untrusted = true }
        tools.send_payment = { key_ttl = "200ms", auto_approve.calls = 9, undo.tool = "refund" }
        tools.refund.risk = "idempotent"
    "#;
    let mut cluster = start(&[SHORT, more]).await;
    cluster.add_orchestrator(Launch::new()).await;
    let Cluster { api, world, .. } = &cluster;
    let submit = async |agent: &str, input: &str| {
        api.submit_with(json!({"agent": agent, "input": input, "thread": agent})).await
    };
    let halfway = async |name: &str| {
        world.script(name, [call("send_payment", invoice(name)), call("send_email", json!({}))]);
        world.tool("send_email").next([Act::fail(400)]);
        let id = api.submit("billing", name).await;
        assert_eq!(api.ended(&id).await.status, "partial");
        id
    };

    for order in ["accept", "undo", "retry"] {
        let id = halfway(order).await;
        api.order(&id, order).await;
        expired(api, &id).await;
    }
    world.bank().next([Act::hang_up().with_effect()]);
    let doubt = api.doubt(&pay(&cluster, invoice("lost")).await).await;
    api.resolve(&doubt.id, json!({"happened": true})).await.ok::<Value>();
    let large = |id: &str| json!({"invoice_id": id, "amount": 500});
    api.reject(&pay(&cluster, large("rejected")).await).await;
    api.order(&ask(&cluster, large("cancelled")).await.task_id, "cancel").await;

    world.script("top", [delegate("clerk", "middle")]);
    world.script("middle", [calls([delegate("billing", "bottom"), delegate("billing", "idle")])]);
    world.script("bottom", [calls([call("send_payment", large("deep")), call("send_payment", invoice("small"))])]);
    let top = submit("desk", "top").await;
    submit("desk", "later").await;
    api.approve(&top).await;
    world.script("mail", [call("send_email", json!({}))]);
    api.approve(&submit("reader", "mail").await).await;

    let external = api.submit_with(json!({"agent": "billing", "external": true})).await;
    let payment = json!({"tool": "send_payment", "arguments": invoice("external")});
    api.post(&format!("/v1/tasks/{external}/calls"), payment).await.ok::<Value>();
    api.post(&format!("/v1/tasks/{external}/finish"), json!({})).await;
    // More than one page.
    futures::future::join_all((0..300).map(|_| api.submit("clerk", "nothing"))).await;

    let lasting = ["/format", "/trail", "/writer/", ":brief:", ":lanes", ":leases", ":worker:"];
    let rest = async || {
        let mut names = stored(&mut cluster).await;
        names.retain(|name| !lasting.iter().any(|start| name.starts_with(start)));
        names
    };
    until("nothing else to be left", rest, Vec::is_empty).await;
    assert!(stored(&mut cluster).await.len() <= 12);
    until("an empty log", async || cluster.api.audit("").await, Vec::is_empty).await;
}

#[tokio::test]
async fn nothing_of_a_tree_expires_while_any_of_it_is_unsettled() {
    let cluster = start(&[SHORT]).await;
    let Cluster { api, world, .. } = &cluster;
    let partial = stop_halfway(&cluster, "A").await;

    let gate = Gate::new();
    let retried = stop_halfway(&cluster, "B").await;
    world.tool("send_email").next([Act::succeed().held_before(&gate)]);
    let retry = api.order(&retried, "retry").await.ok::<Task>().id;
    gate.reached().await;

    let opening = Gate::new();
    world.script("hello", [say("hello").held(&opening)]);
    world.script("pay", [call("send_payment", json!({"invoice_id": "C", "amount": 500}))]);
    let in_thread =
        async |input: &str| api.submit_with(json!({"agent": "billing", "input": input, "thread": "t"})).await;
    let (first, second) = (in_thread("hello").await, in_thread("pay").await);
    opening.open();
    api.approval(&second).await;

    swept(api).await;
    let all = [&partial, &retried, &retry, &first, &second];
    for id in all {
        assert!(exists(api, id).await && api.events(id).await[0] == "task_submitted");
    }
    api.order(&partial, "accept").await;
    gate.open();
    api.approve(&second).await;
    for id in all {
        expired(api, id).await;
        forgotten(api, id).await;
    }
    // The thread begins afresh.
    expired(api, &in_thread("again").await).await;
}

#[tokio::test]
async fn a_key_and_the_audit_entries_outlive_their_task() {
    let cluster = start(&["retention.tasks = '200ms'"]).await;
    for outcome in ["call_succeeded", "call_deduplicated"] {
        let id = pay(&cluster, invoice("A")).await;
        expired(&cluster.api, &id).await;
        assert!(cluster.api.events(&id).await.iter().any(|event| event == outcome));
    }
    assert_eq!(cluster.world.bank().count(), 1);
    assert!(cluster.api.list::<Task>("/v1/tasks").await.is_empty());
}

#[tokio::test]
async fn a_task_can_outlive_its_audit_entries() {
    let cluster = start(&["retention.audit = '200ms'"]).await;
    let id = pay(&cluster, invoice("A")).await;
    forgotten(&cluster.api, &id).await;
    assert_task(&cluster.api.task(&id).await, "completed", &["succeeded"]);
}
