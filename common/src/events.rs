//! What processes tell one another through the store: timers, which are durable, and signals, which are hints.

use std::fmt;

/// Work for an orchestrator, due at a time. Doing one twice is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer<'a> {
    /// Wake the tasks that are parked on this subject.
    Wake(&'a str),
    /// This task's wait is over.
    Resume(&'a str),
    /// Remind of, escalate or expire this approval.
    Approval(&'a str),
    /// Pass this task's cancel on to its approvals and children.
    Cancel(&'a str),
}

impl<'a> Timer<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        match text.split_once(' ')? {
            ("wake", subject) => Some(Self::Wake(subject)),
            ("resume", task) => Some(Self::Resume(task)),
            ("approval", id) => Some(Self::Approval(id)),
            ("cancel", task) => Some(Self::Cancel(task)),
            _ => None,
        }
    }
}

impl fmt::Display for Timer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wake(subject) => write!(f, "wake {subject}"),
            Self::Resume(task) => write!(f, "resume {task}"),
            Self::Approval(id) => write!(f, "approval {id}"),
            Self::Cancel(task) => write!(f, "cancel {task}"),
        }
    }
}

/// Saves an orchestrator from waiting for its next poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal<'a> {
    /// A task of this agent waits for a slot.
    Ready(&'a str),
    /// A timer was set for this time.
    Timer(u64),
    /// Something happened in this root's tree.
    Progress(&'a str),
    /// The task has parked or ended. The orchestrator `told`, if any, hears so from the subagent itself.
    Rested { task: &'a str, root: &'a str, told: &'a str },
    /// This task's record changed under its holder.
    Changed(&'a str),
    /// There is something new to deliver.
    Outbox,
}

impl<'a> Signal<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        match text.split_once(' ')? {
            ("q", agent) => Some(Self::Ready(agent)),
            ("t", due) => due.parse().ok().map(Self::Timer),
            ("p", root) => Some(Self::Progress(root)),
            ("c", task) => Some(Self::Changed(task)),
            ("o", _) => Some(Self::Outbox),
            ("r", rest) => {
                let mut parts = rest.split(' ');
                Some(Self::Rested { task: parts.next()?, root: parts.next()?, told: parts.next()? })
            }
            _ => None,
        }
    }
}

impl fmt::Display for Signal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready(agent) => write!(f, "q {agent}"),
            Self::Timer(due) => write!(f, "t {due}"),
            Self::Progress(root) => write!(f, "p {root}"),
            Self::Rested { task, root, told } => write!(f, "r {task} {root} {told}"),
            Self::Changed(task) => write!(f, "c {task}"),
            Self::Outbox => f.write_str("o "),
        }
    }
}
