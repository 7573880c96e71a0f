//! The promises as checks. What Interlock says, through its API, is held against what the world saw.

mod approvals;
mod effects;
mod grants;
mod order;
mod record;
mod statuses;

pub use record::{commit, leftovers, puts};

use crate::{
    actors::people::{Decision, Ruling},
    cluster::caller,
    edges::tools::{Arrival, normal},
    setup::Job,
    world::World,
};
use interlock_common::{
    config::Role,
    namespace::Namespace,
    store::{Memory, Store},
};
use interlock_orchestrator::Service;
use interlock_proto::{AuditItem, Call, GetTaskRequest, ListAuditRequest, ListTasksRequest, Task};
use serde_json::Value;
use std::{fmt, sync::Arc};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    NeverTwice,
    NeverAGuess,
    NeverHalfDone,
    NothingUnapproved,
    NothingOutsideTheGrant,
    NothingLost,
    EverythingOnRecord,
}

#[derive(Debug)]
pub struct Breach {
    pub promise: Promise,
    pub what: String,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.promise, self.what)
    }
}

struct Case<'a> {
    world: &'a World,
    arrivals: Vec<Arrival>,
    decisions: Vec<Decision>,
    rulings: Vec<Ruling>,
    /// Oldest first.
    roots: Vec<Task>,
    audit: Vec<AuditItem>,
}

pub async fn judge(world: &World) {
    // An orchestrator of its own on a copy of the store, which nothing can disturb.
    let memory = Memory::new(world.clock);
    memory.restore(world.memory.snapshot());
    let namespace = Namespace { config: world.setup.config.clone(), store: Store::new(Arc::new(memory), world.clock) };
    let (service, judge) =
        (Service::new(namespace, CancellationToken::new()).unwrap(), caller("judge", &[Role::Operate]));
    let mut roots = Vec::new();
    for root in service.list_tasks(&judge, ListTasksRequest::default()).await.unwrap().items.into_iter().rev() {
        roots.push(service.get_task(&judge, GetTaskRequest { id: root.id, wait: false, detail: true }).await.unwrap());
    }
    let audit = service.list_audit(&judge, ListAuditRequest { limit: 1000, ..Default::default() }).await.unwrap().items;
    let case = {
        let state = world.state.lock();
        let (arrivals, decisions, rulings) = (state.arrivals.clone(), state.decisions.clone(), state.rulings.clone());
        Case { world, arrivals, decisions, rulings, roots, audit }
    };
    case.never_twice();
    case.nothing_lost();
    case.never_a_guess();
    case.never_half_done();
    case.nothing_unapproved();
    case.nothing_outside_the_grant();
    case.nothing_out_of_turn();
    case.everything_on_record();
    case.note_states();
}

impl Case<'_> {
    fn require(&self, promise: Promise, holds: bool, otherwise: impl FnOnce() -> String) {
        if !holds {
            self.world.breach(promise, otherwise());
        }
    }

    fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.roots.iter().flat_map(subtree)
    }

    fn calls(&self) -> impl Iterator<Item = &Call> {
        self.tasks().flat_map(|task| &task.calls)
    }

    fn tree_of(&self, root_id: &str) -> Option<usize> {
        self.roots.iter().find(|root| root.id == root_id).map(|root| self.world.jobs[job_of(root)].tree)
    }

    fn tree(&self, arrival: &Arrival) -> usize {
        self.world.jobs[arrival.job].tree
    }

    /// What makes two writes the same effect, by the configuration's own terms.
    fn meaning(&self, tree: usize, tool: &str, arguments: &Value) -> String {
        match tool {
            "pay" => format!("pay {} {}", arguments["account"], arguments["invoice"]),
            "refund" => format!("refund {}", arguments["payment"]),
            "mail" if !self.world.setup.mail_has_key => {
                format!("mail in tree {tree} {}", interlock_common::arguments::canonical(arguments))
            }
            _ => format!("{tool} {}", arguments["invoice"]),
        }
    }

    fn meaning_of(&self, arrival: &Arrival) -> String {
        self.meaning(self.tree(arrival), &arrival.tool, &arrival.arguments)
    }

    fn note_states(&self) {
        let calls = self.calls().flat_map(|call| [Some(&call.status), call.error.as_ref().map(|error| &error.code)]);
        let of_calls = calls.flatten().filter(|state| !["failed", "cancelled"].contains(&state.as_str()));
        let states = self.roots.iter().map(|root| &root.status).chain(of_calls);
        states.chain(self.audit.iter().map(|item| &item.event)).for_each(|state| self.world.reach(state));
        for item in self.audit.iter().filter(|item| item.event == "doubt_resolved") {
            self.world.reach(match item.reason.as_deref().unwrap_or_default() {
                reason if reason.contains("probe") => "settled_by_probe",
                reason if reason.contains("person") => "settled_by_person",
                _ => "settled_by_late_result",
            });
        }
    }
}

fn subtree(task: &Task) -> Vec<&Task> {
    std::iter::once(task).chain(task.children.iter().flat_map(subtree)).collect()
}

fn job_of(task: &Task) -> usize {
    Job::named_by(&task.input).unwrap()
}

fn runs_once(tool: &str) -> bool {
    matches!(tool, "pay" | "refund" | "mail" | "print")
}

fn is_write(tool: &str) -> bool {
    !matches!(tool, "look" | "find" | "fetch" | "delegate")
}

fn code(call: &Call) -> &str {
    call.error.as_ref().map_or("", |error| &error.code)
}

/// Whether Interlock says that this call is the one that sent the request.
fn sent(call: &Call, arrival: &Arrival) -> bool {
    // A key from which nothing was sent is used again.
    let gave_key_back = runs_once(&call.tool) && code(call) == "never_sent";
    call.key.as_ref() == Some(&arrival.key) && call.attempt_count > 0 && !gave_key_back
}

fn arguments_of(call: &Call) -> Value {
    normal(&serde_json::from_str(&call.arguments).unwrap_or_default())
}
