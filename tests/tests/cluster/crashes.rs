//! Processes are killed, paused and cut off, and nothing happens twice or is lost.

use crate::billing::*;

/// One subagent, which reaches Redis through a proxy, and a payment that needs a person. Only the commits that ask
/// for the payment and claim it hold [`INVOICE`], and only the one that records its outcome holds [`RECEIPT`].
struct Scene {
    cluster: Cluster,
    store: Proxy,
    id: String,
}

const INVOICE: &str = "INV-1";
const RECEIPT: &str = "send_payment-1";

impl Scene {
    async fn start(settings: &[&str], prepare: impl FnOnce(&Proxy, Tool)) -> Self {
        let mut cluster = deployment(settings).subagents(0).start().await;
        let store = cluster.store_proxy().await;
        cluster.add_subagent(Launch::new().store(&store)).await;
        cluster.world.script("pay", [pay(INVOICE, 5), pay(INVOICE, 5)]);
        prepare(&store, cluster.world.bank());
        let id = cluster.api.submit("billing", "pay").await;
        Self { cluster, store, id }
    }

    async fn approve(&self, prepare: impl FnOnce(&Proxy)) {
        self.cluster.api.waiting_for(&self.id, "approval").await;
        prepare(&self.store);
        self.cluster.api.approve(&self.id).await;
    }

    async fn replace_subagent(&mut self) {
        self.cluster.subagents[0].kill();
        self.cluster.add_subagent(Launch::new()).await;
    }

    /// The model asks for the payment a second time, under a new call id.
    async fn assert_paid_once(&self, doubts: usize) {
        let Cluster { api, world, .. } = &self.cluster;
        assert_task(&api.ended(&self.id).await, "completed", &["succeeded", "deduplicated"]);
        assert_eq!((world.bank().requests().len(), world.bank().count()), (1, 1));
        assert_eq!(times_audited(api, &self.id, "approval_requested").await, 1);
        assert_eq!(times_audited(api, &self.id, "doubt_opened").await, doubts);
    }

    fn assert_model_not_asked_again(&self) {
        assert_eq!(times_asked(&self.cluster.world, "pay", 0), 1);
    }
}

#[tokio::test]
async fn killed_before_the_approval_is_asked_for() {
    let mut scene = Scene::start(&[], |store, _| store.stall_before(INVOICE)).await;
    scene.store.stalled().await;
    scene.replace_subagent().await;
    scene.approve(|_| ()).await;
    scene.assert_paid_once(0).await;
}

#[tokio::test]
async fn killed_after_the_approval_is_asked_for() {
    let mut scene = Scene::start(&[], |store, _| store.stall_after(INVOICE)).await;
    scene.store.stalled().await;
    scene.replace_subagent().await;
    scene.approve(|_| ()).await;
    scene.assert_paid_once(0).await;
    scene.assert_model_not_asked_again();
}

#[tokio::test]
async fn killed_between_the_approval_and_the_claim() {
    let mut scene = Scene::start(&[], |_, _| ()).await;
    scene.approve(|store| store.stall_before(INVOICE)).await;
    scene.store.stalled().await;
    assert_eq!(scene.cluster.world.bank().requests().len(), 0);
    scene.replace_subagent().await;
    scene.assert_paid_once(0).await;
    scene.assert_model_not_asked_again();
}

#[tokio::test]
async fn killed_between_the_claim_and_the_send() {
    let mut scene = Scene::start(&[SHORT_LEASE, SHORT_TIMEOUT], |_, _| ()).await;
    scene.approve(|store| store.stall_after(INVOICE)).await;
    scene.store.stalled().await;
    scene.replace_subagent().await;

    let Cluster { api, world, .. } = &scene.cluster;
    api.deny(&api.doubt(&scene.id).await.id).await;
    api.approval(&scene.id).await;
    assert_eq!(world.bank().requests().len(), 0);
    api.approve(&scene.id).await;
    assert_task(&api.ended(&scene.id).await, "completed", &["failed", "succeeded"]);
    assert_eq!(world.bank().count(), 1);
}

#[tokio::test]
async fn killed_between_the_send_and_the_effect() {
    let gate = Gate::new();
    let mut scene = Scene::start(&[VERIFY], |_, bank| bank.next([Act::succeed().held_before(&gate)])).await;
    scene.approve(|_| ()).await;
    gate.reached().await;
    scene.replace_subagent().await;
    let probe = scene.cluster.world.tool("find_payment");
    eventually("a probe to find nothing", async || probe.count() > 0).await;
    gate.open();
    scene.assert_paid_once(1).await;
    scene.assert_model_not_asked_again();
}

#[tokio::test]
async fn killed_between_the_effect_and_the_reply() {
    let gate = Gate::new();
    let mut scene = Scene::start(&[VERIFY], |_, bank| bank.next([Act::succeed().held_after(&gate)])).await;
    scene.approve(|_| ()).await;
    gate.reached().await;
    scene.replace_subagent().await;
    scene.assert_paid_once(1).await;
    scene.assert_model_not_asked_again();
}

#[tokio::test]
async fn killed_between_the_reply_and_the_record() {
    let mut scene = Scene::start(&[VERIFY], |store, _| store.stall_before(RECEIPT)).await;
    scene.approve(|_| ()).await;
    scene.store.stalled().await;
    scene.replace_subagent().await;
    scene.assert_paid_once(1).await;
    scene.assert_model_not_asked_again();
}

#[tokio::test]
async fn killed_after_the_record() {
    let mut scene = Scene::start(&[], |store, _| store.stall_after(RECEIPT)).await;
    scene.approve(|_| ()).await;
    scene.store.stalled().await;
    scene.replace_subagent().await;
    scene.assert_paid_once(0).await;
    scene.assert_model_not_asked_again();
}

#[tokio::test]
async fn a_claim_whose_reply_is_lost_is_sent_once() {
    let scene = Scene::start(&[], |_, _| ()).await;
    scene.approve(|store| store.stall_after(INVOICE)).await;
    audited(&scene.cluster.api, &scene.id, "call_attempted").await;
    scene.store.cut();
    scene.store.heal();
    scene.assert_paid_once(0).await;
}

#[tokio::test]
async fn a_claim_that_arrives_after_the_lease_changes_nothing() {
    let mut scene = Scene::start(&[SHORT_LEASE], |_, _| ()).await;
    scene.approve(|store| store.stall_before(INVOICE)).await;
    scene.store.stalled().await;
    let heir = scene.cluster.add_subagent(Launch::new()).await;
    scene.assert_paid_once(0).await;

    scene.store.heal();
    scene.cluster.subagents[heir].kill();
    assert_task(&scene.cluster.api.run("billing", "back in service").await, "completed", &[]);
    scene.assert_paid_once(0).await;
}

#[tokio::test]
async fn a_subagent_that_wakes_past_its_claims_deadline_does_not_send() {
    let mut scene = Scene::start(&[SHORT_LEASE, SHORT_TIMEOUT], |_, _| ()).await;
    scene.approve(|store| store.stall_after(INVOICE)).await;
    scene.store.stalled().await;
    scene.cluster.subagents[0].pause();
    scene.store.heal();
    let heir = scene.cluster.add_subagent(Launch::new()).await;
    let api = scene.cluster.api.clone();
    api.deny(&api.doubt(&scene.id).await.id).await;
    api.approve(&scene.id).await;
    assert_task(&api.ended(&scene.id).await, "completed", &["failed", "succeeded"]);

    scene.cluster.subagents[0].resume();
    scene.cluster.subagents[heir].kill();
    assert_task(&api.run("billing", "back in service").await, "completed", &[]);
    assert_eq!(scene.cluster.world.bank().requests().len(), 1);
}

#[tokio::test]
async fn a_subagent_that_wakes_after_its_task_has_moved_neither_commits_nor_sends() {
    let mut cluster = deployment(&[AUTO, SHORT_LEASE]).subagents(1).start().await;
    let gate = Gate::new();
    cluster.world.script("pay", [calls([set("stale"), pay("stale", 5)]).held(&gate)]);
    let id = cluster.api.submit("billing", "pay").await;
    gate.reached().await;
    cluster.subagents[0].pause();
    gate.open();
    cluster.world.script("pay", [pay("A", 5)]);
    let heir = cluster.add_subagent(Launch::new()).await;
    let task = cluster.api.ended(&id).await;

    cluster.subagents[0].resume();
    cluster.subagents[heir].kill();
    assert_task(&cluster.api.run("billing", "back in service").await, "completed", &[]);
    assert_eq!(cluster.api.task(&id).await, task);
    assert_eq!((cluster.world.bank().effects(), cluster.world.tool("set_status").count()), (vec![invoice("A", 5)], 0));
}

#[tokio::test]
async fn after_a_kill_in_the_middle_of_a_turn_each_call_has_a_result() {
    let mut cluster = deployment(&[AUTO, "store.lease = '10m'"]).subagents(1).start().await;
    let (gate, status) = (Gate::new(), cluster.world.tool("set_status"));
    status.next([Act::succeed().held_before(&gate)]);
    cluster.world.script("go", [calls([pay("A", 5), set("paid"), search("a")])]);
    let id = cluster.api.submit("billing", "go").await;
    gate.reached().await;
    cluster.add_subagent(Launch::new()).await;
    // It must move at once: the lease outlasts the test's patience.
    cluster.subagents[0].kill();

    let Cluster { api, world, .. } = &cluster;
    assert_task(&api.ended(&id).await, "completed", &["succeeded"; 3]);
    assert_eq!((world.told("go").len(), times_asked(world, "go", 0), world.bank().count()), (3, 1, 1));
    assert_eq!(status.requests()[0].key, status.requests()[1].key);
}

#[tokio::test]
async fn a_crash_does_not_reset_the_count_of_attempts() {
    let mut cluster = deployment(&[]).subagents(1).start().await;
    let (gate, status) = (Gate::new(), cluster.world.tool("set_status"));
    status.next([Act::fail(503), Act::fail(503).held_before(&gate)]);
    status.always(Act::fail(503));
    cluster.world.script("set", [set("paid")]);
    let id = cluster.api.submit("billing", "set").await;
    gate.reached().await;
    cluster.subagents[0].restart().await;
    assert_task(&cluster.api.ended(&id).await, "partial", &["failed"]);
    assert_eq!(status.requests().len(), 3);
}

#[tokio::test]
async fn killed_during_an_undo_each_effect_is_undone_once() {
    let settings = [AUTO, UNDO, "agents.billing.on_partial = 'undo'"];
    let mut cluster = deployment(&settings).subagents(1).start().await;
    let (gate, refunds) = (Gate::new(), cluster.world.tool("refund_payment"));
    refunds.next([Act::succeed().held_after(&gate)]);
    cluster.world.script("pay", [pay("A", 5), pay("B", 5), Reply::error(400)]);
    let id = cluster.api.submit("billing", "pay").await;
    gate.reached().await;
    cluster.subagents[0].restart().await;

    let api = &cluster.api;
    api.resolve(&api.doubt(&id).await.id, json!({"happened": true})).await.ok::<Value>();
    assert_task(&api.ended(&id).await, "rolled_back", &["undone"; 2]);
    assert_eq!(refunds.effects(), [json!({"payment_id": "send_payment-2"}), json!({"payment_id": "send_payment-1"})]);
}

#[tokio::test]
async fn five_lost_assignments_without_progress_go_to_an_operator() {
    let mut cluster = deployment(&[]).subagents(1).start().await;
    let (api, gate) = (cluster.api.clone(), Gate::new());
    cluster.world.script("poison", [say("survived").held(&gate)]);
    let id = api.submit("billing", "poison").await;
    for lost in 1..=5 {
        gate.reached_by(lost).await;
        cluster.subagents[0].restart().await;
    }
    assert!(api.waiting_for(&id, "stalled").await.needs_person);
    assert_eq!(api.list::<Task>("/v1/tasks?status=attention").await[0].id, id);

    gate.open();
    assert_eq!(api.order(&id, "retry").await.ok::<Task>().id, id);
    assert_eq!(api.ended(&id).await.output.as_deref(), Some("survived"));
}
