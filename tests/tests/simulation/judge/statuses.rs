//! Never silently half done: each task's status, against the effects that the tools really had.

use super::{Case, Promise, arguments_of, code, is_write, job_of, runs_once, sent, subtree};
use crate::edges::tools::Arrival;
use interlock_proto::{Call, Task};

impl Case<'_> {
    pub(super) fn never_half_done(&self) {
        for (place, root) in self.roots.iter().enumerate() {
            // A retry answers for the work that it continues.
            let continued = self.roots[..place].iter().filter(|earlier| job_of(earlier) == job_of(root));
            self.status_is_true(root, continued.chain([root]).flat_map(subtree).collect());
            subtree(root).into_iter().skip(1).for_each(|child| self.status_is_true(child, subtree(child)));
        }
    }

    fn status_is_true(&self, task: &Task, answered_for: Vec<&Task>) {
        if !task.has_ended() {
            return;
        }
        let require = |holds, what: &dyn Fn() -> String| {
            self.require(Promise::NeverHalfDone, holds, || {
                format!("{:.4} is {}, but {}", task.id, task.status, what())
            });
        };
        let calls: Vec<&Call> = answered_for.iter().flat_map(|task| &task.calls).collect();
        let is_own = |arrival: &&Arrival| calls.iter().any(|call| sent(call, arrival) && !self.is_guessed(call));
        let own: Vec<&Arrival> = self.effects().filter(is_own).collect();
        let is_undone = |effect: &Arrival| {
            own.iter().any(|undo| match (effect.tool.as_str(), undo.tool.as_str()) {
                ("pay", "refund") => undo.arguments["payment"] == effect.key,
                ("mark", "unmark") => undo.arguments["invoice"] == effect.arguments["invoice"],
                _ => false,
            })
        };

        require(answered_for.iter().all(|task| task.has_ended()), &|| "a task below it is live".into());
        for call in &calls {
            let is_open = matches!(call.status.as_str(), "awaiting_approval" | "running" | "in_doubt");
            require(!is_open, &|| format!("call {} is {}", call.id, call.status));
        }
        for effect in own.iter().filter(|effect| runs_once(&effect.tool)) {
            require(effect.has_taken_effect(task.ended_at), &|| format!("{effect:?} came after its end"));
        }
        match task.status.as_str() {
            "failed" | "cancelled" => require(own.is_empty(), &|| format!("it had effects: {own:?}")),
            "rolled_back" => {
                for effect in own.iter().filter(|effect| !matches!(effect.tool.as_str(), "refund" | "unmark")) {
                    require(is_undone(effect), &|| format!("{effect:?} stands"));
                }
            }
            "completed" => {
                let job = &self.world.jobs[job_of(task)];
                let is_done = |tool: &str, call: &Call| {
                    let invoice = &arguments_of(call)["invoice"];
                    self.effects().filter(|effect| effect.tool == tool).any(|effect| match tool {
                        "pay" if effect.arguments["account"] != job.account || is_undone(effect) => false,
                        // Without a key, nothing says which call takes the place of one that was never to run.
                        "mail" if !self.world.setup.mail_has_key && call.status != "failed" => {
                            self.tree(effect) == job.tree
                        }
                        _ => !invoice.is_string() || effect.arguments["invoice"] == *invoice,
                    })
                };
                let is_asked =
                    |call: &&&Call| call.origin == "model" && is_write(&call.tool) && code(call) != "not_whitelisted";
                for call in calls.iter().filter(is_asked) {
                    require(is_done(&call.tool, call), &|| format!("{} {} never happened", call.tool, call.arguments));
                    let owes = call.tool == "pay" && call.status == "succeeded" && task.parent_id.is_none();
                    require(!owes || is_done("mail", call), &|| format!("no mail followed pay {}", call.arguments));
                }
            }
            _ => require(task.parent_id.is_some() || task.settled.is_some(), &|| "no operator has seen it".into()),
        }
    }

    fn effects(&self) -> impl Iterator<Item = &Arrival> {
        self.arrivals.iter().filter(|arrival| is_write(&arrival.tool) && arrival.effect_at.is_some())
    }

    /// A status can be no truer than a person's word.
    fn is_guessed(&self, call: &Call) -> bool {
        code(call) == "did_not_happen"
            && self.rulings.iter().any(|ruling| ruling.is_guess && Some(&ruling.key) == call.key.as_ref())
    }
}
