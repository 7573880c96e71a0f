//! Loop detection: a call that keeps giving the same result while nothing new is written.

use crate::{
    codes,
    journal::{Call, Origin},
};
use interlock_proto::CallEnd;
use std::collections::BTreeMap;

const SAME_RESULTS_MAX: u32 = 3;

/// By the hash of a tool and its arguments.
#[derive(Clone, Debug, Default)]
pub struct Repeats {
    streaks: BTreeMap<u64, Streak>,
    /// How many different writes have succeeded. A streak from before the latest is over: check, fix, check again.
    writes: u32,
    /// The model asked again after it was told to stop.
    pub insisted: bool,
}

#[derive(Clone, Debug)]
struct Streak {
    last: usize,
    length: u32,
    writes: u32,
    has_succeeded: bool,
    refused_in_turn: Option<u32>,
}

impl Repeats {
    pub fn is_looping(&self, identity: u64) -> bool {
        self.streaks
            .get(&identity)
            .is_some_and(|streak| streak.length >= SAME_RESULTS_MAX && streak.writes == self.writes)
    }

    /// Takes in a call that has just finished.
    pub fn note(&mut self, calls: &[Call], index: usize) {
        let call = &calls[index];
        let Some(finished) = call.finished.as_ref().filter(|f| f.identity != 0 && call.origin == Origin::Agent) else {
            return;
        };
        let fresh = Streak { last: index, length: 0, writes: self.writes, has_succeeded: false, refused_in_turn: None };
        let streak = self.streaks.entry(finished.identity).or_insert(fresh);
        if finished.code == codes::REPEATED_CALL {
            self.insisted |= *streak.refused_in_turn.get_or_insert(call.turn) < call.turn;
            return;
        }
        let same = calls[streak.last]
            .finished
            .as_ref()
            .is_some_and(|last| last.result == finished.result && last.images == finished.images);
        streak.length = if same && streak.writes == self.writes { streak.length + 1 } else { 1 };
        if call.is_write()
            && finished.end() == CallEnd::Succeeded
            && !std::mem::replace(&mut streak.has_succeeded, true)
        {
            self.writes += 1;
        }
        (streak.last, streak.writes, streak.refused_in_turn) = (index, self.writes, None);
    }
}
