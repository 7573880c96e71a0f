//! Seeded schedules of the real orchestrator and subagent, in virtual time, with the promises as invariants.

mod actors;
mod cluster;
mod edges;
mod faults;
mod judge;
mod runner;
mod schedule;
mod setup;
mod world;

use judge::Promise;
use schedule::{Flaw, Kind};

/// For the long run. Unoptimised, it is slower than the system's.
#[cfg(not(debug_assertions))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What the schedules must come to, or their passing says little. Audit events and statuses go by their own names.
const STATES: &str = "
    completed failed cancelled partial rolled_back deduplicated undone
    task_delegated task_reassigned task_retried task_undo_ordered task_accepted
    auto_approved approval_granted approval_edited approval_rejected approval_expired approval_withdrawn
    doubt_opened doubt_raised settled_by_probe settled_by_person settled_by_late_result too_early
    decision_lost_race sent_again_on_order withheld fenced waited_for_key waited_for_thread reminded
    caller_ran caller_vanished cancelled_child
    killed_subagent killed_orchestrator paused_subagent paused_orchestrator stopped_subagent stopped_orchestrator
    cut_stream outage partition lost_request lost_reply repeated_request lost_signal failover_lost_writes";

const HIJACKED_STATES: &str = "
    not_whitelisted invalid_arguments not_allowed outside_grant delegation_too_deep tree_too_large
    over_cap vouched_after_untrusted approved_after_untrusted";

#[test]
fn the_promises_hold_under_faults() {
    runner::check(Kind::Ordinary, 0..1000, STATES);
}

#[test]
fn a_hijacked_model_stays_within_its_grant() {
    runner::check(Kind::Hijacked, 0..200, HIJACKED_STATES);
}

#[test]
fn a_seed_replays_identically() {
    let trace = |seed| schedule::run(seed, Kind::Ordinary, true).trace;
    for seed in 0..20 {
        let (first, second) = (trace(seed), std::thread::spawn(move || trace(seed)).join().unwrap());
        assert!(first == second, "seed {seed}: {:?}", first.iter().zip(&second).find(|(a, b)| a != b));
    }
    assert_ne!(trace(0), trace(1));
}

#[test]
fn without_the_claim_an_effect_happens_twice() {
    runner::expect_breach(Flaw::NoClaim, &[Promise::NeverTwice]);
}

#[test]
fn without_the_fence_a_status_or_the_record_is_wrong() {
    runner::expect_breach(Flaw::NoFence, &[Promise::NeverHalfDone, Promise::NeverAGuess, Promise::EverythingOnRecord]);
}

#[test]
fn without_the_barrier_an_effect_happens_twice() {
    runner::expect_breach(Flaw::NoBarrier, &[Promise::NeverTwice]);
}
