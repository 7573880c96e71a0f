//! What every backend must do.

use crate::support::*;
use futures::StreamExt;
use interlock_common::{
    clock::Clock,
    store::{Outcome::*, *},
};
use interlock_tests::{eventually, in_time};

/// A test of each case. `$start` is an async function that gives a [`Subject`] and what must outlive it.
macro_rules! conformance {
    ($start:ident) => {
        $crate::conformance::conformance!(
            $start:
            a_record_is_replaced_only_under_its_stamp,
            a_refused_commit_changes_nothing,
            commits_of_a_batch_see_those_before_them,
            payloads_and_names_are_opaque,
            records_and_counters_expire,
            logs_are_read_in_pages,
            queues_are_ordered_by_due_time_then_name,
            a_queue_is_held_under_its_length,
            counters_are_exact,
            buckets_leave_the_window,
            the_trail_is_found_by_tag_and_forgotten,
            a_repeated_batch_changes_nothing,
            only_applied_commits_signal,
            a_very_large_commit_applies,
            one_of_many_racing_writers_wins
        );
    };
    ($start:ident: $($case:ident),*) => {$(
        #[tokio::test]
        async fn $case() {
            let (store, _kept) = $start().await;
            $crate::conformance::$case(&store).await;
        }
    )*};
}
pub(crate) use conformance;

fn adding(counter: &str, amount: i128, cap: Option<i128>, bucket: u64, window_ms: u64) -> Commit {
    Commit {
        additions: vec![Addition { counter: counter.into(), amount, cap, bucket, window_ms }],
        ..Commit::default()
    }
}

pub async fn a_record_is_replaced_only_under_its_stamp(store: &Subject) {
    let replace = |seen, new| [guarded([stamp("r", seen)], [put("r", new, "value", 0)])];
    assert_eq!(store.apply(replace(7, 8)).await, [Conflict(0)]);
    assert_eq!(store.apply(replace(ABSENT, u64::MAX)).await, [Applied]);
    assert_eq!(store.apply(replace(ABSENT, 8)).await, [Conflict(0)]);
    assert_eq!(store.apply(replace(u64::MAX - 1, 8)).await, [Conflict(0)]);
    assert_eq!(store.record("r").await, Some((u64::MAX, "value".into())));
    assert_eq!(store.apply(replace(u64::MAX, 8)).await, [Applied]);
    store.write([delete("r")]).await;
    assert_eq!(store.record("r").await, None);
    assert_eq!(store.apply(replace(8, 9)).await, [Conflict(0)]);
}

pub async fn a_refused_commit_changes_nothing(store: &Subject) {
    let all = [put("r", 1, "", 0), append("log", "x"), enqueue("queue", "x", 1), trail("x", &["tag"])];
    let additions =
        [adding("first", 5, Some(5), 0, 0).additions, adding("second", 6, Some(5), 0, 0).additions].concat();
    let over_cap = Commit { additions, ..writes(all) };
    let conflicting = Commit { guards: vec![stamp("r", ABSENT), stamp("r", 2), stamp("r", 3)], ..over_cap.clone() };
    assert_eq!(store.apply([conflicting, over_cap]).await, [Conflict(1), OverCap(1)]);

    assert_eq!(store.record("r").await, None);
    assert!(store.log("log", 0, ALL).await.is_empty() && store.queue(None, ALL, ALL, false).await.is_empty());
    assert!(store.trail(None, None, ALL, false).await.0.is_empty());
    assert_eq!(store.apply([adding("first", 5, Some(5), 0, 0)]).await, [Applied]);
}

pub async fn commits_of_a_batch_see_those_before_them(store: &Subject) {
    let outcomes = store.apply([claim("a"), claim("a"), writes([delete("a")]), claim("b"), claim("a")]).await;
    assert_eq!(outcomes, [Applied, Conflict(0), Applied, Applied, Applied]);
    assert_eq!(store.log("claims", 0, ALL).await, ["a", "b", "a"]);

    let moves = [dequeue("queue", "z"), enqueue("queue", "a", 1), dequeue("queue", "a"), enqueue("queue", "a", 2)];
    store.apply(moves.map(|write| writes([write]))).await;
    assert_eq!(store.queue(None, ALL, ALL, false).await, ["a@2"]);
}

pub async fn payloads_and_names_are_opaque(store: &Subject) {
    let names = ["", "trail", "/trail", "/format", "{other}", "a b\r\n\0\"\\", "Ünï 名", "ünï 名", "1e3", "1000"];
    let value = |index: usize| (0..=255).cycle().take(index * 100_000).collect::<Vec<u8>>();
    for (index, name) in names.into_iter().enumerate() {
        let commit = guarded([stamp(name, ABSENT)], [put(name, 1, value(index), 0), enqueue("queue", name, 0)]);
        assert_eq!(store.apply([commit, guarded([shorter("queue", 99)], [])]).await, [Applied; 2], "{name}");
    }
    for (index, name) in names.into_iter().enumerate() {
        assert!(store.record(name).await == Some((1, value(index))), "{name}");
    }
    let mut members = names;
    members.sort_unstable();
    assert_eq!(store.queue(None, 0, ALL, false).await, members.map(|name| format!("{name}@0")));
}

pub async fn records_and_counters_expire(store: &Subject) {
    store.apply([adding("brief", 1, None, 0, 10), adding("lasting", 1, None, 0, 0)]).await;
    store.write([put("kept", 1, "", 20), put("kept", 2, "", 0), put("long", 1, "", ALL), put("gone", 1, "", 40)]).await;
    eventually("the record to expire", async || store.record("gone").await.is_none()).await;

    assert!(store.record("kept").await.is_some() && store.record("long").await.is_some());
    let after = [claim("gone"), adding("brief", 1, Some(1), 0, 10), adding("lasting", 1, Some(1), 0, 0)];
    assert_eq!(store.apply(after).await, [Applied, Applied, OverCap(0)]);
}

pub async fn logs_are_read_in_pages(store: &Subject) {
    store.write([append("log", "old"), delete("log"), append("log", "a"), append("log", ""), append("log", "c")]).await;
    assert_eq!(store.log("log", 0, ALL).await, ["a", "", "c"]);
    assert_eq!(store.log("log", 1, 1).await, [""]);
    assert_eq!(store.read(Read::LogLength("log".into())).await, Answer::Length(3));
    for (from, limit) in [(0, 0), (3, 1), (ALL, ALL)] {
        assert!(store.log("log", from, limit).await.is_empty());
    }
}

pub async fn queues_are_ordered_by_due_time_then_name(store: &Subject) {
    let last = (1 << 53) - 1;
    let members = [("z", 0), ("b", 9), ("b", 5), ("a", 5), ("B", 5), ("c", 6), ("far", last)];
    store.write(members.map(|(member, due)| enqueue("queue", member, due))).await;

    assert_eq!(store.queue(None, 5, ALL, false).await, ["z@0", "B@5", "a@5", "b@5"]);
    assert_eq!(store.queue(None, 5, 2, true).await, ["b@5", "a@5"]);
    assert_eq!(store.queue(Some((5, "B")), ALL, 3, false).await, ["a@5", "b@5", "c@6"]);
    assert_eq!(store.queue(Some((5, "ab")), ALL, ALL, true).await, ["a@5", "B@5", "z@0"]);
    assert_eq!(store.queue(Some((6, "c")), ALL, ALL, false).await, [format!("far@{last}")]);
    assert_eq!(store.queue(None, last - 1, 1, true).await, ["c@6"]);
    assert_eq!(store.read(Read::QueueLength("queue".into())).await, Answer::Length(6));
}

pub async fn a_queue_is_held_under_its_length(store: &Subject) {
    let join = |member| guarded([shorter("queue", 2)], [enqueue("queue", member, 0)]);
    assert_eq!(store.apply([join("a")]).await, [Applied]);
    let batch = [join("a"), join("b"), join("c"), writes([dequeue("queue", "a")]), join("d"), join("e")];
    assert_eq!(store.apply(batch).await, [Applied, Applied, Conflict(0), Applied, Applied, Conflict(0)]);
    assert_eq!(store.queue(None, ALL, ALL, false).await, ["b@0", "d@0"]);
}

pub async fn counters_are_exact(store: &Subject) {
    let add = |amount| adding("sum", amount, Some(Addition::MOST), 0, 0);
    assert_eq!(store.apply([add(Addition::MOST - 1), add(2)]).await, [Applied, OverCap(0)]);
    assert_eq!(store.apply([add(1), add(1)]).await, [Applied, OverCap(0)]);
    assert_eq!(
        store.apply([add(-(1 << 53) - 1), add((1 << 53) + 2), add((1 << 53) + 1)]).await,
        [Applied, OverCap(0), Applied]
    );
    // Giving back more than was added earns no credit.
    let capped = adding("sum", 2, Some(1), 0, 0);
    assert_eq!(store.apply([add(-Addition::MOST), add(-5), capped]).await, [Applied, Applied, OverCap(0)]);
}

pub async fn buckets_leave_the_window(store: &Subject) {
    const DAY: u64 = 86_400_000;
    let add = |amount, bucket| adding("day", amount, Some(100), 20_000 * DAY + bucket, DAY);
    assert_eq!(store.apply([add(60, 0), add(40, 10), add(1, DAY)]).await, [Applied, Applied, OverCap(0)]);
    assert_eq!(store.apply([add(61, DAY + 1), add(60, DAY + 1)]).await, [OverCap(0), Applied]);
    // What is given back to a dropped bucket is not taken from the others.
    assert_eq!(store.apply([add(-60, 0), add(1, DAY + 1)]).await, [Applied, OverCap(0)]);
    assert_eq!(store.apply([writes([delete("day")]), add(100, DAY + 1)]).await, [Applied, Applied]);
}

pub async fn the_trail_is_found_by_tag_and_forgotten(store: &Subject) {
    let (started, names) = (Clock::System.now(), (0..40).map(|index| index.to_string()).collect::<Vec<_>>());
    let tagged = |(index, name): (usize, &String)| trail(name, &["all", ["even", "odd"][index % 2]]);
    store.write(names.iter().enumerate().map(tagged).collect::<Vec<_>>()).await;

    let (ids, entries) = store.trail(None, None, ALL, false).await;
    assert!(ids.is_sorted_by(|a, b| a < b) && (started..=Clock::System.now()).contains(&ids[0].ms), "{ids:?}");
    assert_eq!(entries, names);
    assert_eq!(store.trail(Some("all"), None, ALL, false).await, (ids.clone(), names));
    assert_eq!(store.trail(Some("odd"), Some(ids[9]), 2, false).await.1, ["11", "13"]);
    assert_eq!(store.trail(None, Some(ids[9]), 2, true).await.1, ["8", "7"]);
    let end = TrailId { ms: ALL, count: ALL };
    assert_eq!(store.trail(Some("even"), Some(end), 1, true).await.1, ["38"]);
    assert!(store.trail(None, Some(end), ALL, false).await.0.is_empty());
    assert!(store.trail(None, Some(TrailId::default()), ALL, true).await.0.is_empty());

    let forget = |id: &TrailId| Write::Forget { id: *id, tags: vec!["all".into()] };
    store.write([forget(&ids[0]), forget(&ids[2])]).await;
    assert_eq!(store.trail(Some("all"), None, 2, false).await.1, ["1", "3"]);
    assert_eq!(store.trail(Some("even"), None, 2, false).await.1, ["4", "6"]);
    store.write(ids.iter().map(forget).chain([trail("new", &[])]).collect::<Vec<_>>()).await;
    let (later, entries) = store.trail(None, None, ALL, false).await;
    assert!(entries == ["new"] && later[0] > ids[39]);
}

pub async fn a_repeated_batch_changes_nothing(store: &Subject) {
    let earlier = store.batch([writes([append("claims", "late")])]);
    let batch = store.batch([claim("a"), claim("a"), adding("n", 1, Some(1), 0, 0), adding("n", 1, Some(1), 0, 0)]);
    for _ in 0..3 {
        assert_eq!(store.backend.apply(&batch).await.unwrap(), [Applied, Conflict(0), Applied, OverCap(0)]);
    }
    assert_names(&store.backend.apply(&earlier).await.unwrap_err(), &["later batch"]);
    assert_eq!(store.log("claims", 0, ALL).await, ["a"]);
    let of_another = Batch { writer: "another".into(), ..earlier };
    assert_eq!(store.backend.apply(&of_another).await.unwrap(), [Applied]);
}

pub async fn only_applied_commits_signal(store: &Subject) {
    let listeners = [store.backend.listen().await.unwrap(), store.backend.listen().await.unwrap()];
    let saying =
        |name, signals: &[&str]| Commit { signals: signals.iter().map(|&s| s.into()).collect(), ..claim(name) };
    let batch = store.batch([saying("a", &["one", "twö 2"]), saying("a", &["refused"]), saying("b", &[])]);
    store.backend.apply(&batch).await.unwrap();
    store.backend.apply(&batch).await.unwrap();
    store.apply([saying("c", &["last"])]).await;
    for listener in listeners {
        assert_eq!(in_time("the signals", listener.take(3).collect::<Vec<_>>()).await, ["one", "twö 2", "last"]);
    }
}

pub async fn a_very_large_commit_applies(store: &Subject) {
    let names: Vec<_> = (0..9_000).map(|index| index.to_string()).collect();
    let all: Vec<_> = names.iter().flat_map(|name| [append("log", name), enqueue("queue", name, 1)]).collect();
    let refused = guarded([stamp("r", 1)], [append("log", "refused")]);
    assert_eq!(store.apply([refused, writes(all)]).await, [Conflict(0), Applied]);
    assert_eq!(store.log("log", 0, ALL).await, names);
    assert_eq!(store.queue(Some((1, "998")), ALL, ALL, false).await, ["999@1"]);
}

pub async fn one_of_many_racing_writers_wins(store: &Subject) {
    let handles: Vec<_> = (0..4).map(|_| Store::new(store.backend.clone(), Clock::System)).collect();
    let claims = handles.iter().flat_map(|handle| (0..25).map(|index| handle.commit(claim(&index.to_string()))));
    let outcomes = futures::future::try_join_all(claims).await.unwrap();
    assert_eq!(outcomes.iter().filter(|outcome| **outcome == Applied).count(), 25);
    assert_eq!(store.log("claims", 0, ALL).await.len(), 25);
}
