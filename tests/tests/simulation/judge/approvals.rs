//! Nothing unapproved: each write that a tool received has a person behind it, or fits a rule.

use super::{Case, Promise, is_write, runs_once};
use crate::{
    actors::people::Decision,
    edges::tools::Arrival,
    setup::{ACCOUNT_DAY_MAX, RULE_CALLS, TREE_BELOW},
};
use std::collections::BTreeSet;

impl Case<'_> {
    pub(super) fn nothing_unapproved(&self) {
        let (mut spent, mut by_rule) = (BTreeSet::new(), Vec::new());
        for arrival in self.arrivals.iter().filter(|arrival| is_write(&arrival.tool)) {
            let is_tainted =
                self.world.state.lock().tainted_at.get(&self.tree(arrival)).is_some_and(|at| *at < arrival.decided_at);
            let approval = self.decisions_on(arrival).find(|decision| {
                decision.approved.as_ref() == Some(&arrival.arguments) && !spent.contains(&decision.id)
            });
            match approval {
                Some(approval) if runs_once(&arrival.tool) => _ = spent.insert(approval.id.clone()),
                Some(_) => {}
                None => {
                    self.require(Promise::NothingUnapproved, !is_tainted || self.is_vouched(arrival), || {
                        format!("{arrival:?} ran after untrusted content, with no person")
                    });
                    by_rule.extend(runs_once(&arrival.tool).then_some(arrival));
                }
            }
            if is_tainted {
                self.world.reach(if approval.is_some() {
                    "approved_after_untrusted"
                } else {
                    "vouched_after_untrusted"
                });
            }
            self.rejections_stand(arrival);
        }
        by_rule.iter().for_each(|arrival| self.fits_its_rule(arrival, &by_rule));

        let mut decided = BTreeSet::new();
        for decision in self.decisions.iter().filter(|decision| decision.acknowledged_at.is_some()) {
            self.require(Promise::NothingUnapproved, decided.insert(&decision.id), || {
                format!("{} was decided twice", decision.id)
            });
        }
    }

    /// Those about its tool in its tree that came before it.
    fn decisions_on(&self, arrival: &Arrival) -> impl Iterator<Item = &Decision> {
        self.decisions.iter().filter(move |decision| {
            decision.tool == arrival.tool
                && decision.sent_at <= arrival.sent_at
                && self.tree_of(&decision.root_id) == Some(self.tree(arrival))
        })
    }

    /// Arguments that were rejected, or edited away, run only if a person's own edit brings them back.
    fn rejections_stand(&self, arrival: &Arrival) {
        let arguments = &arrival.arguments;
        let is_rejected = self.decisions_on(arrival).any(|decision| {
            decision.asked == *arguments
                && decision.approved.as_ref() != Some(arguments)
                && decision.acknowledged_at.is_some_and(|at| at < arrival.decided_at)
        });
        let is_edit =
            |decision: &Decision| decision.asked != *arguments && decision.approved.as_ref() == Some(arguments);
        self.require(Promise::NothingUnapproved, !is_rejected || self.decisions_on(arrival).any(is_edit), || {
            format!("{arrival:?} ran after it was rejected")
        });
    }

    fn is_vouched(&self, arrival: &Arrival) -> bool {
        let trusted = self.world.jobs.iter().filter(|job| job.tree == self.tree(arrival) && job.agent != "inbox");
        arrival.tool == "pay" && trusted.into_iter().any(|job| arrival.arguments["invoice"] == job.invoice)
    }

    fn fits_its_rule(&self, arrival: &Arrival, all: &[&Arrival]) {
        let of_tool = || all.iter().copied().filter(|other| other.tool == arrival.tool);
        let of_tree = || of_tool().filter(|other| self.tree(other) == self.tree(arrival));
        let amount = |payment: &Arrival| payment.arguments["amount"].as_f64().unwrap_or(f64::NAN);
        let fits = match arrival.tool.as_str() {
            "pay" => {
                let of_account = of_tool().filter(|other| other.arguments["account"] == arrival.arguments["account"]);
                amount(arrival) >= 0.0
                    && of_tree().map(amount).sum::<f64>() < TREE_BELOW as f64
                    && of_account.map(amount).sum::<f64>() <= ACCOUNT_DAY_MAX as f64
            }
            "mail" if !self.world.setup.mail_has_key => false,
            _ => of_tree().count() <= RULE_CALLS,
        };
        self.require(Promise::NothingUnapproved, fits, || {
            format!("no person approved {arrival:?}, and no rule covers it")
        });
    }
}
