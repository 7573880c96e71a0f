//! Everything that the store holds, by name. These are part of the store format.
//!
//! Agent, token and tool names hold no `:`, and ids are UUIDs, so names never run together.

use interlock_proto::{EndStatus, TaskRecord};

// Records.

pub fn task(id: &str) -> String {
    ["t:", id].concat()
}

pub fn key(key: &str) -> String {
    ["k:", key].concat()
}

pub fn approval(request: &str) -> String {
    ["a:", request].concat()
}

pub fn doubt(token: &str) -> String {
    ["d:", token].concat()
}

pub fn brief(id: &str) -> String {
    ["brief:", id].concat()
}

/// Exists once the tree has taken in untrusted content, and names the source.
pub fn taint(tree: &str) -> String {
    ["u:", tree].concat()
}

pub fn thread(tree: &str) -> String {
    ["thread:", tree].concat()
}

pub fn worker(id: &str) -> String {
    ["worker:", id].concat()
}

/// An external call whose answer its caller has not had yet.
pub fn open_call(request: &str) -> String {
    ["open:", request].concat()
}

/// The last write that an agent which runs elsewhere asked for.
pub fn last_write(tree: &str) -> String {
    ["last:", tree].concat()
}

pub fn notice(destination: &str, item: &str) -> String {
    ["notice:", destination, ":", item].concat()
}

pub fn delivery(destination: &str, item: &str) -> String {
    ["delivery:", destination, ":", item].concat()
}

pub fn episode(alert: &str) -> String {
    ["episode:", alert].concat()
}

/// A browser that is signed in to the console, by the digest of its cookie.
pub fn session(digest: &str) -> String {
    ["session:", digest].concat()
}

pub fn sign_in_link(digest: &str) -> String {
    ["sign-in:", digest].concat()
}

// Logs.

pub fn journal(task: &str) -> String {
    ["j:", task].concat()
}

pub fn children(task: &str) -> String {
    ["children:", task].concat()
}

/// The root tasks of a thread, in order.
pub fn history(tree: &str) -> String {
    ["history:", tree].concat()
}

/// Names of records that last as long as their tree.
pub fn leftovers(tree: &str) -> String {
    ["leftovers:", tree].concat()
}

// Queues.

/// Members are [`crate::events::Timer`]s.
pub const TIMERS: &str = "timers";
/// Subagents, by when their lease ends.
pub const LEASES: &str = "leases";
/// Every [`lane`] that has held a task.
pub const LANES: &str = "lanes";
/// Root tasks, by when they were made.
pub const TASKS: &str = "tasks";
pub const WAITING_TASKS: &str = "tasks:waiting";
/// Partial root tasks that an operator has dealt with, by when.
pub const SETTLED_TASKS: &str = "tasks:settled";
/// Partial and stalled tasks that wait for an operator.
pub const ATTENTION: &str = "attention";
/// Pending approvals, by when they expire.
pub const APPROVALS: &str = "approvals";
pub const DOUBTS: &str = "doubts";
/// Tasks whose parent has expired, and which are next.
pub const ORPHANS: &str = "orphans";

/// The items that have a [`notice`], by when the next attempt is due.
pub fn outbox(destination: &str) -> String {
    ["outbox:", destination].concat()
}

/// One submitter's tasks that wait for a slot of one agent.
pub fn lane(agent: &str, submitter: &str) -> String {
    ["ready:", agent, ":", submitter].concat()
}

pub fn agent_of_lane(lane: &str) -> &str {
    lane.split(':').nth(1).unwrap_or_default()
}

pub fn held_by(worker: &str) -> String {
    ["held:", worker].concat()
}

pub fn waiters(subject: &str) -> String {
    ["waiters:", subject].concat()
}

pub fn tasks_of(submitter: &str) -> String {
    ["by:", submitter].concat()
}

/// Root tasks, by when they ended so.
pub fn ended_tasks(status: EndStatus) -> String {
    ["tasks:", crate::view::end_status(status)].concat()
}

/// Tasks below the root that wait for a person.
pub fn needs_person(root: &str) -> String {
    ["needs:", root].concat()
}

pub fn approvals_of(root: &str) -> String {
    ["approvals:", root].concat()
}

pub fn doubts_of(root: &str) -> String {
    ["doubts:", root].concat()
}

// Counters.

pub fn tree_amount(tree: &str, tool: &str) -> String {
    ["sum:", tree, ":", tool].concat()
}

pub fn tree_calls(tree: &str, tool: &str) -> String {
    ["calls:", tree, ":", tool].concat()
}

pub fn cluster_total(window: &str, tool: &str, per: &str) -> String {
    [window, ":", tool, ":", per].concat()
}

pub fn tokens_spent(root: &str) -> String {
    ["spent-tokens:", root].concat()
}

pub fn calls_spent(root: &str) -> String {
    ["spent-calls:", root].concat()
}

/// Tasks below the root.
pub fn descendants(root: &str) -> String {
    ["descendants:", root].concat()
}

pub fn alert_calls(alert: &str) -> String {
    ["alert-calls:", alert].concat()
}

// Subjects: what a parked task can wait for. Each happens once.

/// An order to undo makes a task run, and end, again.
pub fn task_ended(task: &TaskRecord) -> String {
    format!("ended:{}.{}", task.id, task.undo_orders)
}

pub fn approval_decided(id: &str) -> String {
    ["decided:", id].concat()
}

/// The claim is settled, or has become a doubt.
pub fn claim_over(token: &str) -> String {
    ["claim:", token].concat()
}

pub fn verdict_given(token: &str) -> String {
    ["verdict:", token].concat()
}
