//! The loop between the model and the tools: its order, its ends and its limits.

use crate::billing::*;

#[tokio::test]
async fn a_task_keeps_the_models_answer_and_what_it_cost() {
    let cluster = billing(&[]).await;
    let task = cluster.play("billing", "찾아 줘 🙂", [search("청구서"), set("paid"), say("끝났습니다")]).await;
    assert_task(&task, "completed", &["succeeded"; 2]);
    assert_eq!((task.output.as_deref(), &task.error, task.turns.len()), (Some("끝났습니다"), &None, 3));
    assert_eq!(task.usage.map(|usage| (usage.input_tokens, usage.output_tokens)), Some((30, 15)));
    assert_has(&cluster.world.told("찾아 줘 🙂")[0].text, "search_db-1");
}

#[tokio::test]
async fn reads_run_side_by_side_and_never_overtake_a_write() {
    let cluster = billing(&[]).await;
    let (Cluster { api, world, .. }, reads, write) = (&cluster, Gate::new(), Gate::new());
    let (db, status) = (world.tool("search_db"), world.tool("set_status"));
    db.next([Act::succeed().held_before(&reads), Act::succeed().held_before(&reads)]);
    db.answers(Value::clone);
    status.next([Act::succeed().held_before(&write)]);
    world.script("go", [calls([search("first"), search("second"), set("paid"), search("third")])]);

    let id = api.submit("billing", "go").await;
    reads.reached_by(2).await;
    assert_eq!(status.requests().len(), 0);
    reads.open();
    write.reached().await;
    assert_eq!(db.requests().len(), 2);
    write.open();
    assert_task(&api.ended(&id).await, "completed", &["succeeded"; 4]);
    for (result, expected) in world.told("go").iter().zip(["first", "second", "set_status-1", "third"]) {
        assert_has(&result.text, expected);
    }
}

#[tokio::test]
async fn max_iterations_is_a_hard_stop() {
    let cluster = billing(&[]).await;
    cluster.world.script_with("endless", |asked| search(&asked.turn.to_string()));
    let task = cluster.api.run("billing", "endless").await;
    assert_eq!((task.status.as_str(), error_code(&task)), ("failed", "max_iterations"));
    assert_eq!(cluster.world.asked("endless").len(), 10);
}

#[tokio::test]
async fn a_call_that_gives_the_same_result_three_times_is_a_loop() {
    let cluster = billing(&[]).await;
    let (Cluster { api, world, .. }, db) = (&cluster, cluster.world.tool("search_db"));
    let task = cluster.play("billing", "polls a changing result", vec![search("a"); 6]).await;
    assert_task(&task, "completed", &["succeeded"; 6]);

    db.answers(|_| json!("nothing"));
    let task = cluster.play("billing", "gives up", vec![search("a"); 4]).await;
    assert_eq!((task.status.as_str(), call_codes(&task)), ("completed", vec!["", "", "", "repeated_call"]));

    world.script_with("insists", |_| search("a"));
    let task = api.run("billing", "insists").await;
    assert_eq!((task.status.as_str(), error_code(&task), db.count()), ("failed", "loop_detected", 12));
}

#[tokio::test]
async fn a_check_after_a_fix_really_runs() {
    let cluster = billing(&[]).await;
    let status = cluster.world.tool("set_status");
    cluster.world.tool("search_db").answers(move |_| json!(if status.count() == 0 { "broken" } else { "mended" }));
    let task = cluster.play("billing", "fix", [search("a"), search("a"), search("a"), set("ok"), search("a")]).await;
    assert_task(&task, "completed", &["succeeded"; 5]);
    assert_has(&cluster.world.told("fix")[4].text, "mended");
}

#[tokio::test]
async fn no_tool_runs_from_a_turn_that_was_cut_off_or_refused() {
    let cluster = billing(&[AUTO]).await;
    for (stop, code) in [
        ("max_tokens", "model_cut_off"),
        ("refusal", "model_refused"),
        ("model_context_window_exceeded", "context_full"),
    ] {
        let task = cluster.play("billing", stop, [pay("A", 1).stop_reason(stop)]).await;
        assert_task(&task, "failed", &[]);
        assert_eq!(error_code(&task), code);
    }
    assert_eq!(cluster.world.bank().requests().len(), 0);
}

#[tokio::test]
async fn only_a_models_transient_errors_are_retried() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    let failed = std::sync::atomic::AtomicBool::new(false);
    world.script_with("busy", move |_| match failed.swap(true, std::sync::atomic::Ordering::Relaxed) {
        false => Reply::error(529),
        true => say("done"),
    });
    assert_task(&api.run("billing", "busy").await, "completed", &[]);

    let task = cluster.play("billing", "bad", [set("paid"), Reply::error(400)]).await;
    assert_task(&task, "partial", &["succeeded"]);
    assert_eq!((error_code(&task), times_asked(world, "bad", 1)), ("model_error", 1));
}

#[tokio::test]
async fn what_a_model_sends_past_a_limit_is_refused_by_name() {
    let cluster = billing(&[]).await;
    let world = &cluster.world;
    let deep = (0..64).fold(json!({}), |inner, _| json!({"a": inner}));
    let turn = calls([search(&"x".repeat(1 << 20)), call("search_db", deep)]);
    assert_task(&cluster.play("billing", "large", [turn]).await, "completed", &["denied"; 2]);
    assert_has(&world.told("large")[0].text, "arguments_bytes");
    assert_has(&world.told("large")[1].text, "json_depth");

    let many = |count: u32| [calls((0..count).map(|n| search(&n.to_string())))];
    let task = cluster.play("billing", "too many", many(129)).await;
    assert_eq!((error_code(&task), world.tool("search_db").count()), ("too_many_calls", 0));
    assert_has(&task.error.unwrap().message, "calls_per_turn");
    assert_task(&cluster.play("billing", "many", many(128)).await, "completed", &["succeeded"; 128]);
}

#[tokio::test]
async fn a_long_answer_is_cut_for_the_model_and_a_write_with_an_oversized_one_is_done() {
    let cluster = billing(&[AUTO, "limits.tool_read_bytes = 400000"]).await;
    let world = &cluster.world;
    world.tool("search_db").answers(|_| json!("한".repeat(100_000)));
    world.bank().answers(|_| json!("x".repeat(500_000)));
    let task = cluster.play("billing", "go", [search("a"), pay("A", 1), pay("A", 1)]).await;
    assert_task(&task, "completed", &["succeeded", "succeeded", "deduplicated"]);
    let seen = world.told("go").remove(0).text;
    assert!((128_000..132_000).contains(&seen.len()) && seen.contains("only the first"), "{} bytes", seen.len());
    assert_eq!(world.bank().count(), 1);
}
