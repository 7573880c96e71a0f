//! Processes come and go while work goes on.

use crate::{billing::*, support::*};
use reqwest::Method;
use std::{cell::Cell, collections::BTreeSet};

const CALLERS: usize = 8;

/// Two orchestrators, and subagents that know both.
async fn redundant(settings: &[&str], subagents: usize) -> Cluster {
    let mut cluster = deployment(settings).subagents(0).start().await;
    cluster.add_orchestrator(Launch::new()).await;
    for _ in 0..subagents {
        cluster.add_subagent(Launch::new().args(&["--orchestrator", cluster.orchestrators[1].api.url()])).await;
    }
    cluster
}

/// Like a caller behind a load balancer: it repeats its request, with the same key, until the task is over.
async fn run_anywhere(apis: &[Api], input: &str) -> Task {
    let mut apis = apis.iter().cycle();
    let attempt = async || {
        let request = apis.next()?.request(Method::POST, "/v1/tasks?wait=true").header("idempotency-key", input);
        let answer = request.json(&json!({"agent": "lead", "input": input})).send().await.ok()?;
        assert!([200, 503].contains(&answer.status().as_u16()), "{answer:?}");
        answer.error_for_status().ok()?.json::<Task>().await.ok()
    };
    let is_over = |task: &Option<Task>| task.as_ref().is_some_and(|task| task.has_ended() || task.needs_person);
    until(input, attempt, is_over).await.unwrap()
}

/// Holds a payment of every caller between its effect and its answer.
async fn hold_payments(bank: &Tool) -> Gate {
    let gate = Gate::new();
    bank.always(Act::succeed().held_after(&gate));
    gate.reached_by(CALLERS).await;
    gate
}

#[tokio::test]
async fn a_rolling_restart_of_everything_under_load_leaves_no_doubt_and_fails_no_task() {
    let mut cluster = redundant(&[AUTO], 2).await;
    cluster.world.script_others(|request| match (request.turn, request.input.strip_prefix("pay ")) {
        (0, None) => delegate("billing", &format!("pay {}", request.input)),
        (0, Some(invoice)) => search(invoice),
        (1, Some(invoice)) => pay(invoice, 5),
        _ => say("done"),
    });
    let apis: Vec<_> = cluster.orchestrators.iter().map(|it| it.api.clone()).collect();
    let (bank, started, is_done) = (cluster.world.bank(), Cell::new(0), Cell::new(false));
    let caller = async || {
        while !is_done.get() {
            let invoice = started.replace(started.get() + 1);
            assert_task(&run_anywhere(&apis, &invoice.to_string()).await, "completed", &["succeeded"]);
        }
    };
    let restarts = async {
        for index in 0..2 {
            // Once in the midst of whatever goes on, and once with payments in flight for certain.
            for holds in [false, true] {
                for is_subagent in [false, true] {
                    bank.requested(bank.count() + CALLERS / 2).await;
                    let gate = if holds { hold_payments(&bank).await } else { Gate::new() };
                    let Cluster { subagents, orchestrators, .. } = &mut cluster;
                    let process: &mut Process =
                        if is_subagent { &mut subagents[index] } else { &mut orchestrators[index] };
                    process.terminate();
                    process.logged("stopping").await;
                    gate.open();
                    assert!(process.exited().await.success());
                    if is_subagent { subagents[index].restart().await } else { orchestrators[index].restart().await }
                }
            }
        }
        let gate = hold_payments(&bank).await;
        cluster.redis().kill();
        gate.open();
        cluster.redis().restart().await;
        bank.requested(bank.count() + CALLERS).await;
        is_done.set(true);
    };
    tokio::join!(futures::future::join_all((0..CALLERS).map(|_| caller())), restarts);

    let paid: BTreeSet<_> = bank.effects().iter().map(|payment| payment["invoice_id"].to_string()).collect();
    assert_eq!((paid.len(), bank.requests().len()), (started.get(), started.get()));
    let audit: Vec<interlock_proto::AuditItem> = cluster.api.list("/v1/audit").await;
    let count = |event| audit.iter().filter(|item| item.event == event).count();
    assert_eq!(["task_completed", "task_failed", "doubt_opened"].map(count), [started.get() * 2, 0, 0]);
}

#[tokio::test]
async fn a_subagent_turns_to_its_next_orchestrator_when_one_dies_or_goes_silent() {
    let loses = async |fail: fn(&mut Process), lease: &str| {
        let mut cluster = redundant(&[AUTO, lease], 1).await;
        let log = cluster.subagents[0].log();
        let used = cluster.orchestrators.iter().position(|it| log.contains(&format!("connected to {}", it.api.url())));
        let (used, gate) = (used.unwrap(), Gate::new());
        let api = cluster.orchestrators[1 - used].api.clone();
        cluster.world.script("root", [delegate("billing", "child").held(&gate)]);
        cluster.world.script("child", [pay("A", 5)]);
        let id = api.submit("lead", "root").await;
        gate.reached().await;

        fail(&mut cluster.orchestrators[used]);
        gate.open();
        cluster.subagents[0].logged(&format!("connected to {}", api.url())).await;
        assert_task(&api.ended(&id).await, "completed", &["succeeded"]);
        assert_eq!(cluster.world.bank().requests().len(), 1);
    };
    tokio::join!(loses(Process::kill, ""), loses(Process::pause, SHORT_LEASE));
}

#[tokio::test]
async fn a_subagent_added_under_load_takes_the_queue_before_any_slot_is_freed() {
    let slots = |count| Launch::new().args(&["--slots", count]);
    let mut cluster = deployment(&[]).subagents(1).each_subagent(slots("2")).start().await;
    let (api, gate) = (cluster.api.clone(), Gate::new());
    cluster.world.script("slow", [say("done").held(&gate)]);
    let ids = futures::future::join_all((0..8).map(|_| api.submit("billing", "slow"))).await;
    gate.reached_by(2).await;

    cluster.add_subagent(slots("4")).await;
    gate.reached_by(6).await;
    let loads: BTreeSet<_> = api.subagents().await.iter().map(|it| (it.slots, it.running)).collect();
    assert_eq!(loads, [(2, 2), (4, 4)].into());
    gate.open();
    for id in ids {
        assert_task(&api.ended(&id).await, "completed", &[]);
    }
}

#[tokio::test]
async fn readiness_follows_the_store_and_the_orchestrator_and_liveness_does_not() {
    let probes = Port::reserve();
    let mut cluster = deployment(&[]).subagents(1).each_subagent(probed(&probes)).start().await;
    let (api, subagent) = (cluster.api.clone(), client(&probes));
    let both = async |path, status| tokio::join!(answers(&api, path, status), answers(&subagent, path, status));
    both("/readyz", 200).await;

    cluster.redis().kill();
    both("/readyz", 503).await;
    both("/healthz", 200).await;
    assert_eq!(sample(&api.get("/metrics").await.text, "store_up"), Some(0.0));
    cluster.redis().restart().await;
    both("/readyz", 200).await;

    cluster.orchestrators[0].kill();
    answers(&subagent, "/readyz", 503).await;
    cluster.orchestrators[0].restart().await;
    both("/readyz", 200).await;
}

#[tokio::test]
async fn a_draining_subagent_is_not_ready_takes_no_task_and_ends_at_a_second_signal() {
    let probes = Port::reserve();
    let mut cluster = deployment(&[AUTO]).subagents(1).each_subagent(probed(&probes)).start().await;
    let (api, gate) = (cluster.api.clone(), Gate::new());
    cluster.world.bank().next([Act::succeed().held_after(&gate)]);
    cluster.world.script("pay", [pay("A", 5)]);
    let paying = api.submit("billing", "pay").await;
    gate.reached().await;
    cluster.subagents[0].terminate();
    answers(&client(&probes), "/readyz", 503).await;

    let later = api.submit("billing", "later").await;
    cluster.subagents[0].terminate();
    assert_eq!(cluster.subagents[0].exited().await.code(), Some(130));
    assert_eq!(cluster.world.asked("later").len(), 0);
    cluster.add_subagent(Launch::new()).await;
    assert_task(&api.ended(&later).await, "completed", &[]);
    assert_eq!(api.doubt(&paying).await.tool, "send_payment");
}
