//! A task's status from its effects: what took effect, what is outstanding, and what is left to undo.

use super::{keys, task::TaskExt};
use crate::{
    arguments::result_value,
    codes,
    config::Policy,
    ids,
    journal::{Call, Journal, Origin},
    tree::Subtree,
};
use interlock_proto::{CallEnd, EndStatus, Problem, TaskRecord};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

/// How many outstanding writes a task's error names.
const NAMED_MAX: usize = 10;

/// The policies of the tools that the calls name, and of those that these owe.
pub type Policies = BTreeMap<String, Arc<Policy>>;

/// A call, and where in the tree it was made.
#[derive(Clone, Copy)]
pub struct Deed<'a> {
    pub task: &'a TaskRecord,
    pub index: u32,
    pub call: &'a Call,
    /// The task that it delegated to.
    child: Option<&'a TaskRecord>,
}

/// Every call of these tasks and of those below them, in the order in which they finished.
pub fn deeds<'a>(
    earlier: &'a [Subtree],
    task: &'a TaskRecord,
    journal: &'a Journal,
    children: &'a [Subtree],
) -> Vec<Deed<'a>> {
    let mut deeds = Vec::new();
    earlier.iter().for_each(|tree| gather(&tree.task, &tree.journal, &tree.children, &mut deeds));
    gather(task, journal, children, &mut deeds);
    deeds.sort_by_key(|deed| deed.call.finished_at);
    deeds
}

fn gather<'a>(task: &'a TaskRecord, journal: &'a Journal, children: &'a [Subtree], deeds: &mut Vec<Deed<'a>>) {
    let by_id: BTreeMap<&str, &Subtree> = children.iter().map(|child| (child.task.id.as_str(), child)).collect();
    // The calls of an external task are its children, and its journal does not name them.
    for child in children.iter().filter(|child| child.task.call.is_some()) {
        gather(&child.task, &child.journal, &child.children, deeds);
    }
    for (index, call) in (0..).zip(&journal.calls) {
        let child = call.child.as_deref().and_then(|id| by_id.get(id));
        if let Some(child) = child {
            gather(&child.task, &child.journal, &child.children, deeds);
        }
        deeds.push(Deed { task, index, call, child: child.map(|child| &child.task.value) });
    }
}

/// The calls that have been undone, by task and index.
pub fn undone<'a>(calls: impl Iterator<Item = &'a Call>) -> BTreeSet<(&'a str, u32)> {
    let target = |call: &'a Call| match (&call.origin, call.end()?) {
        (Origin::Undo(target), CallEnd::Succeeded | CallEnd::Deduplicated) => {
            Some((target.task_id.as_str(), target.call))
        }
        (Origin::Undo(_), CallEnd::Failed | CallEnd::Denied | CallEnd::Rejected)
        | (Origin::Agent | Origin::Probe(_), _) => None,
    };
    calls.filter_map(target).collect()
}

/// A write that should have taken effect and has not.
pub struct Debt<'a> {
    /// The tool that would make it good, or the agent that would.
    pub name: &'a str,
    pub deed: Deed<'a>,
    pub kind: DebtKind,
    /// Zero: a call with any arguments makes it good.
    purpose: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DebtKind {
    /// The deed itself did not succeed.
    Failed,
    /// The deed succeeded, and its `then` names the tool.
    Owed,
    /// The deed's child stopped before its work was over.
    BrokeOff,
    /// The deed succeeded, and was taken back.
    Undone,
}

pub struct Ledger<'a> {
    /// In the order in which they took effect, but for those that were undone.
    pub effects: Vec<Deed<'a>>,
    pub undone: usize,
    pub debts: Vec<Debt<'a>>,
}

/// Hashes the values of a tool's `key` arguments. Zero where it has none, or they are not all there.
pub fn purpose(policy: &Policy, arguments: &serde_json::Value) -> u64 {
    let values = policy.key.as_deref().and_then(|names| keys::named_values(names, arguments).ok());
    values.map_or(0, |values| ids::hash(&values.iter().map(String::as_str).collect::<Vec<_>>()))
}

pub fn ledger<'a>(deeds: &[Deed<'a>], policies: &'a Policies) -> Ledger<'a> {
    let undone = undone(deeds.iter().map(|deed| deed.call));
    let mut ledger = Ledger { effects: Vec::new(), undone: undone.len(), debts: Vec::new() };
    for &deed in deeds.iter().filter(|deed| deed.call.origin == Origin::Agent) {
        let Some(finished) = &deed.call.finished else { continue };
        if let Some(child) = deed.child {
            ledger.supersede(deed, |debt| debt.kind == DebtKind::BrokeOff && debt.name == child.agent);
            if child.ended().is_some_and(|ended| ended.broke_off) {
                ledger.debts.push(Debt { name: &child.agent, deed, kind: DebtKind::BrokeOff, purpose: 0 });
            }
        }
        // The loop guard's refusal says nothing new of a call whose earlier results stand.
        if finished.code == codes::REPEATED_CALL {
            continue;
        }
        if !deed.call.is_write() {
            let is_paid = |debt: &Debt<'_>| debt.kind == DebtKind::Owed && debt.name == deed.call.tool;
            ledger.debts.retain(|debt| !(finished.end() == CallEnd::Succeeded && is_paid(debt)));
            continue;
        }
        let (tool, was_undone) = (deed.call.tool.as_str(), undone.contains(&(deed.task.id.as_str(), deed.index)));
        if deed.call.took_effect() && !was_undone {
            ledger.effects.push(deed);
        }
        let same_call =
            |debt: &Debt<'_>| debt.deed.call.finished.as_ref().is_some_and(|f| f.identity == finished.identity);
        let unkeyed_failure = |debt: &Debt<'_>| debt.kind == DebtKind::Failed && debt.name == tool && debt.purpose == 0;
        let before = ledger.debts.len();
        ledger.debts.retain(|debt| !(unkeyed_failure(debt) && finished.identity != 0 && same_call(debt)));
        if ledger.debts.len() == before && finished.end() != CallEnd::Deduplicated {
            ledger.supersede(deed, |debt| unkeyed_failure(debt) && wants_other_arguments(debt.deed.call));
        }
        match finished.end() {
            CallEnd::Succeeded | CallEnd::Deduplicated => {
                ledger.debts.retain(|debt| {
                    let made_good = match debt.kind {
                        DebtKind::Failed => debt.purpose != 0 && debt.purpose == finished.purpose,
                        DebtKind::Owed => debt.purpose == 0 || debt.purpose == finished.purpose,
                        DebtKind::Undone => finished.end() == CallEnd::Succeeded && debt.purpose == finished.purpose,
                        DebtKind::BrokeOff => false,
                    };
                    !(made_good && debt.name == tool)
                });
                if was_undone {
                    ledger.debts.push(Debt { name: tool, deed, kind: DebtKind::Undone, purpose: finished.purpose });
                } else if finished.end() == CallEnd::Succeeded {
                    ledger.owe(deed, policies);
                }
            }
            CallEnd::Failed | CallEnd::Denied | CallEnd::Rejected => {
                ledger.debts.push(Debt { name: tool, deed, kind: DebtKind::Failed, purpose: finished.purpose });
            }
        }
    }
    ledger
}

/// Whether the call was never to run as it stood. One that was, and failed, is made good only by the same call: a mail
/// to someone else is no remedy.
fn wants_other_arguments(call: &Call) -> bool {
    call.finished.as_ref().is_some_and(|finished| match finished.end() {
        CallEnd::Denied => true,
        CallEnd::Rejected => finished.code == codes::REJECTED,
        CallEnd::Succeeded | CallEnd::Deduplicated | CallEnd::Failed => false,
    })
}

impl<'a> Ledger<'a> {
    /// Where no key says which calls belong together, a call takes the place of one failure that the model had seen.
    fn supersede(&mut self, deed: Deed<'a>, concerns: impl Fn(&Debt<'a>) -> bool) {
        let seen = |Debt { deed: earlier, .. }: &Debt<'_>| {
            if earlier.task.id == deed.task.id {
                return earlier.call.turn < deed.call.turn;
            }
            earlier.task.depth > deed.task.depth || earlier.call.finished_at <= deed.task.created_at
        };
        if let Some(index) = self.debts.iter().rposition(|debt| concerns(debt) && seen(debt)) {
            self.debts.remove(index);
        }
    }

    fn owe(&mut self, deed: Deed<'a>, policies: &'a Policies) {
        for name in policies.get(&deed.call.tool).map_or(&[][..], |policy| &policy.then) {
            let arguments = result_value(deed.call.sent_arguments());
            let purpose = policies.get(name).map_or(0, |policy| purpose(policy, &arguments));
            self.debts.push(Debt { name, deed, kind: DebtKind::Owed, purpose });
        }
    }

    /// How a task ends whose agent loop stopped with this problem, or by itself.
    pub fn status(&self, stopped: Option<&Problem>, undoing: bool) -> (EndStatus, Option<Problem>) {
        let debts = describe(self.debts.iter().filter(|debt| !undoing || debt.kind != DebtKind::Undone));
        let outstanding = (!debts.is_empty()).then(|| format!("outstanding: {debts}"));
        let problem = match (stopped, outstanding) {
            (None, None) if !undoing => return (EndStatus::Completed, None),
            (None, None) => Problem::new(codes::INCOMPLETE, "the task did not finish its work"),
            (None, Some(outstanding)) => Problem::new(codes::INCOMPLETE, outstanding),
            (Some(problem), None) => problem.clone(),
            (Some(problem), Some(outstanding)) => {
                Problem::new(&problem.code, format!("{}; {outstanding}", problem.message))
            }
        };
        let status = if !self.effects.is_empty() {
            EndStatus::Partial
        } else if self.undone > 0 {
            EndStatus::RolledBack
        } else if problem.code == codes::CANCELLED {
            EndStatus::Cancelled
        } else {
            EndStatus::Failed
        };
        (status, Some(problem))
    }
}

pub fn describe<'a>(debts: impl Iterator<Item = &'a Debt<'a>>) -> String {
    let mut parts: Vec<String> = Vec::new();
    for debt in debts {
        let Debt { name, deed, kind, .. } = debt;
        let part = match kind {
            DebtKind::Failed => format!("{name} ({})", deed.call.finished.as_ref().map_or("", |f| &f.code)),
            DebtKind::Owed => format!("{name} (owed after {})", deed.call.tool),
            DebtKind::Undone => format!("{name} (undone)"),
            DebtKind::BrokeOff => format!("the work delegated to {name}"),
        };
        if parts.len() < NAMED_MAX && !parts.contains(&part) {
            parts.push(part);
        }
    }
    parts.join(", ")
}
