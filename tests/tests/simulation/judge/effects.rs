//! Never twice, and never a guess.

use super::{Case, Promise, runs_once, sent};
use crate::edges::tools::Arrival;
use std::collections::BTreeSet;

impl Case<'_> {
    pub(super) fn never_twice(&self) {
        for (index, arrival) in self.arrivals.iter().enumerate() {
            // A server that deduplicates would answer for the one, and skip the other.
            let is_other = |earlier: &&Arrival| earlier.tool != arrival.tool || earlier.arguments != arrival.arguments;
            let other = self.arrivals[..index].iter().filter(|earlier| earlier.key == arrival.key).find(is_other);
            self.require(Promise::NeverAGuess, other.is_none(), || format!("{arrival:?} has the key of {other:?}"));
        }
        let once: Vec<_> = self.arrivals.iter().filter(|arrival| runs_once(&arrival.tool)).collect();
        let meanings: Vec<_> = once.iter().map(|arrival| self.meaning_of(arrival)).collect();
        for (index, (arrival, meaning)) in once.iter().zip(&meanings).enumerate() {
            let is_new = once[..index].iter().all(|earlier| earlier.key != arrival.key);
            self.require(Promise::NeverTwice, is_new, || format!("key {} was sent twice: {meaning}", arrival.key));

            let repeats = meanings[..index].iter().filter(|earlier| *earlier == meaning).count();
            if repeats == 0 {
                continue;
            }
            let informed = self.decisions.iter().filter(|order| order.saw_earlier && order.sent_at <= arrival.sent_at);
            let orders = informed.filter(|order| {
                let tree = self.tree_of(&order.root_id).unwrap_or(usize::MAX);
                let is_about = |arguments| self.meaning(tree, &order.tool, arguments) == *meaning;
                is_about(&order.asked) && order.approved.as_ref().is_some_and(is_about)
            });
            let orders = orders.map(|order| &order.id).collect::<BTreeSet<_>>().len();
            self.world.reach("sent_again_on_order");
            self.require(Promise::NeverTwice, repeats <= orders, || {
                format!("{meaning} was sent {} times, and people ordered {orders} repeats", repeats + 1)
            });
        }
    }

    pub(super) fn never_a_guess(&self) {
        for call in self.calls().filter(|call| runs_once(&call.tool) && call.attempt_count > 0) {
            let has_effect = self.arrivals.iter().any(|arrival| sent(call, arrival) && arrival.effect_at.is_some());
            let person_guessed =
                self.rulings.iter().any(|ruling| ruling.is_guess && Some(&ruling.key) == call.key.as_ref());
            let is_true = match call.status.as_str() {
                "succeeded" | "undone" => has_effect,
                "running" | "in_doubt" => true,
                _ => !has_effect || person_guessed,
            };
            self.require(Promise::NeverAGuess, is_true, || {
                format!("call {} of {} is {}, and had an effect: {has_effect}", call.id, call.tool, call.status)
            });
        }
        for call in self.calls().filter(|call| call.status == "deduplicated") {
            let was_done = self
                .arrivals
                .iter()
                .any(|arrival| call.key.as_ref() == Some(&arrival.key) && arrival.has_taken_effect(call.ended_at));
            self.require(Promise::NeverAGuess, was_done, || {
                format!("call {} is told as done before, and was not", call.id)
            });
        }
    }
}
