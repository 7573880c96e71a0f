//! Stored records that are damaged, or that hold steps in an order that no run would write.

use crate::random::{self, cases};
use fastrand::Rng;
use interlock_common::{
    journal::{Journal, call_step},
    record::{decode, encode},
    store::StoreError,
    view,
};
use interlock_proto::{call_event::Event, journal_entry::Step, own_call::Purpose, task_record::Phase, *};
use interlock_tests::Value;

/// Small, or at the very edge.
fn number(random: &mut Rng) -> u64 {
    if random.u8(..8) == 0 { u64::MAX } else { random.u64(..4) }
}

fn event(random: &mut Rng) -> Event {
    let (text, kind, number) = (random::text(random), random.i32(-1..6), number(random));
    match random.u8(..8) {
        0 => Event::Asked(text),
        1 => Event::Edited(Edit { arguments: text, ..Edit::default() }),
        2 => Event::Attempted(Attempted { risk: kind, key: text, generation: number as u32, ..Attempted::default() }),
        3 => Event::AttemptFailed(AttemptFailure { outcome: kind, reason: text, retry_at: number }),
        4 => Event::Doubted(text),
        5 => Event::Delegated(text),
        _ => Event::Finished(Finished { end: kind, result: text, identity: number, ..Finished::default() }),
    }
}

fn entry(random: &mut Rng) -> JournalEntry {
    let (text, index) = (random::text(random), number(random) as u32);
    let usage = Some(Usage { input_tokens: number(random), ..Usage::default() });
    let step = match random.u8(..12) {
        0 | 1 => {
            let arguments = [text.clone(), random::object(random, 1).to_string()];
            let calls = arguments.map(|arguments| ProposedCall { arguments, ..ProposedCall::default() }).into();
            Step::Turn(ModelTurn { text, calls, usage, took_ms: index, ..ModelTurn::default() })
        }
        2 => Step::ModelFailed(ModelFailure { usage, ..ModelFailure::default() }),
        3 => Step::Reminder(text),
        4 => {
            let undo = Purpose::Undo(UndoTarget { call: index, ..UndoTarget::default() });
            let purpose = random.choice([Purpose::Probe(index), undo]);
            Step::OwnCall(OwnCall { tool: "t".into(), arguments: text, purpose })
        }
        _ => call_step(index, event(random)),
    };
    JournalEntry { at: number(random), step: Some(step) }
}

fn task(random: &mut Rng) -> TaskRecord {
    let parked = Parked { reason: random.i32(-1..9), ..Parked::default() };
    let ended = Ended { status: random.i32(-1..6), at: number(random), ..Ended::default() };
    TaskRecord {
        id: random::text(random),
        input: random::text(random),
        kind: random.i32(..4),
        created_at: number(random),
        phase: random.choice([Phase::Parked(parked), Phase::Ended(ended), Phase::Assigned(Assigned::default())]),
        ..TaskRecord::default()
    }
}

/// Folds the journal, and gives the task as the API would.
fn shown(task: &TaskRecord, page: JournalPage) -> Value {
    let mut journal = Journal::default();
    page.entries.into_iter().for_each(|entry| journal.apply(entry));
    let unfinished = (0..).zip(&journal.calls).filter(|(_, call)| call.finished.is_none());
    assert!(journal.open_calls().map(|(index, _)| index).eq(unfinished.map(|(index, _)| index)));
    let shown: Value = serde_json::to_string(&view::task(task, &journal, &[], true)).unwrap().parse().unwrap();
    assert_eq!(shown["calls"].as_array().unwrap().len(), journal.calls.len());
    shown
}

#[test]
fn a_record_reads_back_as_written_and_a_damaged_one_is_unreadable_or_can_be_shown() {
    let (mut read, mut refused) = (0, 0);
    for mut case in cases(400) {
        let random = &mut case.random;
        let (task, page) = (task(random), JournalPage { entries: (0..12).map(|_| entry(random)).collect() });
        let mut stored = [encode(&task), encode(&page)];
        assert_eq!((&decode(&stored[0]).unwrap(), &decode(&stored[1]).unwrap()), (&task, &page));
        assert_eq!(shown(&task, page)["input"], task.input);

        let which = random.usize(..2);
        random::damage(random, &mut stored[which]);
        match decode(&stored[0]).and_then(|task| Ok(shown(&task, decode(&stored[1])?))) {
            Ok(_) => read += 1,
            Err(StoreError::Unreadable(_)) => refused += 1,
            Err(other) => panic!("{other}"),
        }
    }
    assert!(read > 30 && refused > 30, "{read} {refused}");
}

#[test]
fn a_record_of_another_format_is_named_and_not_read() {
    let mut stored = encode(&KeyRecord::default());
    stored[0] += 1;
    assert!(decode::<KeyRecord>(&stored).unwrap_err().to_string().contains("format 2; upgrade"));
    assert!(decode::<KeyRecord>(&[]).is_err());
}
