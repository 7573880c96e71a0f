//! Seeded random batches and reads over a few names, on a backend and on [`Memory`], which must agree.

use crate::support::*;
use fastrand::Rng;
use interlock_common::{clock::Clock, store::*};
use std::{collections::BTreeSet, sync::Arc};

const HOUR: u64 = 3_600_000;

pub async fn agrees_with_memory(store: &Subject) {
    let model = Subject::new(Arc::new(Memory::new(Clock::System)));
    let (mut random, mut seen) = (Rng::with_seed(1), BTreeSet::new());
    for round in 0..300 {
        let commits: Vec<_> = (0..random.usize(1..16)).map(|_| commit(&mut random)).collect();
        let (batch, expected) = (store.batch(commits.clone()), model.apply(commits).await);
        for _ in 0..random.usize(1..3) {
            assert_eq!(store.backend.apply(&batch).await.unwrap(), expected, "round {round}: {batch:#?}");
        }
        seen.extend(expected.iter().map(|outcome| format!("{outcome:?}")));

        let reads: Vec<_> = (0..12).map(|_| read(&mut random)).collect();
        let answers =
            store.backend.read(&reads).await.unwrap().into_iter().zip(model.backend.read(&reads).await.unwrap());
        for (read, (answer, expected)) in reads.iter().zip(answers) {
            assert_eq!(answer, expected, "round {round}: {read:?} after {batch:#?}");
        }
        agree_on_the_trail(store, &model, &mut random).await;
    }
    assert_eq!(Vec::from_iter(seen), ["Applied", "Conflict(0)", "Conflict(1)", "OverCap(0)", "OverCap(1)"]);
}

/// Each store has its own ids, so they are picked by position.
async fn agree_on_the_trail(store: &Subject, model: &Subject, random: &mut Rng) {
    let tag = random.bool().then(|| name(random, "tag"));
    let (position, limit, reverse, forgotten) = (random.usize(..12), random.u64(..5), random.bool(), random.usize(..6));
    let tags = vec![name(random, "tag")];
    let mut seen = Vec::new();
    for side in [store, model] {
        let (ids, entries) = side.trail(None, None, ALL, false).await;
        seen.push((entries, side.trail(tag.as_deref(), ids.get(position).copied(), limit, reverse).await.1));
        let forget = |id: &TrailId| Write::Forget { id: *id, tags: tags.clone() };
        side.write(ids.iter().skip(position / 4).take(forgotten).map(forget).collect::<Vec<_>>()).await;
    }
    assert_eq!(seen[0], seen[1], "{tag:?} after {position}, {limit} at most, reverse: {reverse}");
}

fn name(random: &mut Rng, kind: &str) -> String {
    format!("{kind}{}", random.u8(..2))
}

fn member(random: &mut Rng) -> &'static str {
    random.choice(["", "a", "B", "ab", "é", "z"]).unwrap()
}

/// Near the powers of ten where digits carry.
fn amount(random: &mut Rng) -> i128 {
    (random.choice([0, 0, 10_i128.pow(13), 10_i128.pow(26), Addition::MOST / 4]).unwrap()) + random.i128(-2..3)
}

fn commit(random: &mut Rng) -> Commit {
    let guard = |random: &mut Rng| match random.bool() {
        true => stamp(&name(random, "record"), random.u64(..3)),
        false => shorter(&name(random, "queue"), random.u64(..7)),
    };
    let addition = |random: &mut Rng, index: u64| Addition {
        counter: format!("counter{index}"),
        amount: amount(random) * random.choice([1, 1, -1]).unwrap(),
        cap: random.bool().then(|| amount(random) + amount(random)),
        bucket: random.u64(..4) * HOUR,
        window_ms: index * HOUR,
    };
    Commit {
        guards: (0..random.usize(..3)).map(|_| guard(random)).collect(),
        additions: (0..random.u64(..3)).map(|index| addition(random, index)).collect(),
        writes: (0..random.usize(..7)).map(|_| write(random)).collect(),
        signals: Vec::new(),
    }
}

fn write(random: &mut Rng) -> Write {
    let text = random.u32(..).to_string();
    match random.u8(..11) {
        0 | 1 => put(&name(random, "record"), random.u64(1..3), text, random.u64(..2) * HOUR),
        2 | 3 => append(&name(random, "log"), &text),
        4..=6 => enqueue(&name(random, "queue"), member(random), random.u64(..3)),
        7 | 8 => dequeue(&name(random, "queue"), member(random)),
        9 => trail(&text, &[&name(random, "tag"), &name(random, "tag")]),
        _ => {
            let kind = random.choice(["record", "log", "queue", "counter"]).unwrap();
            delete(&name(random, kind))
        }
    }
}

fn read(random: &mut Rng) -> Read {
    let limit = random.choice([0, 1, 2, ALL, ALL]).unwrap();
    match random.u8(..7) {
        0 => Read::Record(name(random, "record")),
        1 => Read::Log { log: name(random, "log"), from: random.u64(..4), limit },
        2 => Read::LogLength(name(random, "log")),
        3 => Read::QueueLength(name(random, "queue")),
        _ => Read::Queue {
            queue: name(random, "queue"),
            after: random.bool().then(|| Queued { due: random.u64(..4), member: member(random).into() }),
            until: random.choice([0, 1, ALL]).unwrap(),
            limit,
            reverse: random.bool(),
        },
    }
}
