//! One assignment of a task: its record and journal in memory, and the fenced commits that keep them.

mod commit;
mod pending;
mod wait;

pub use pending::Settlement;
pub use wait::{Awaited, Halt, Wait, earliest};

use crate::{
    clock::backoff,
    journal::Journal,
    namespace::Namespace,
    record::Stored,
    rules::{retries, task::TaskExt},
    store::StoreError,
};
use interlock_proto::{AuditEntry, JournalEntry, Problem, TaskRecord, journal_entry::Step};
use parking_lot::Mutex;
use pending::Pending;
use serde_json::Value;
use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

/// The task's record as it was when a decision began.
pub type Head = Arc<Stored<TaskRecord>>;

pub struct Run {
    pub namespace: Namespace,
    state: Mutex<State>,
    /// A task has one commit in flight.
    committing: tokio::sync::Mutex<()>,
    /// Rouses [`Self::flush_behind`].
    stirred: Notify,
    /// The assignment is lost, or the subagent is draining.
    leave: CancellationToken,
    /// The same, or the task is cancelled.
    stop: CancellationToken,
    context: OnceLock<Value>,
}

struct State {
    head: Head,
    journal: Journal,
    pending: Pending,
    /// The record may have changed in the store.
    stale: bool,
    lost: bool,
    closed: bool,
}

/// Steps that are recorded as one.
#[derive(Default)]
pub struct Note {
    pub steps: Vec<Step>,
    pub audits: Vec<AuditEntry>,
    pub settlement: Option<Settlement>,
    pub taint: Option<String>,
    /// The steps follow something that happened at this time, by another machine's clock.
    pub after: u64,
}

/// Whether a cancel or the tree's deadline ends a wait. Neither ends Interlock's own probes and undoing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stoppable {
    Yes,
    No,
}

impl Run {
    pub fn new(namespace: Namespace, task: Stored<TaskRecord>, draining: &CancellationToken) -> Self {
        let leave = draining.child_token();
        let (journal, head, pending) = (task.empty_journal(), Arc::new(task), Pending::default());
        Self {
            namespace,
            state: Mutex::new(State { head, journal, pending, stale: false, lost: false, closed: false }),
            committing: tokio::sync::Mutex::default(),
            stirred: Notify::new(),
            stop: leave.child_token(),
            leave,
            context: OnceLock::new(),
        }
    }

    /// Takes up what earlier assignments recorded.
    pub async fn recover(&self) -> Result<(), Halt> {
        let head = self.head();
        if head.resumed {
            let journal = self.patiently(|| self.namespace.journal(&head)).await?;
            self.state.lock().journal = journal;
        }
        Ok(())
    }

    pub fn head(&self) -> Head {
        self.state.lock().head.clone()
    }

    /// `look` runs under the task's lock, so it must not call back into this.
    pub fn journal<T>(&self, look: impl FnOnce(&Journal) -> T) -> T {
        look(&self.state.lock().journal)
    }

    pub fn context(&self) -> &Value {
        self.context.get_or_init(|| {
            serde_json::from_str(&self.head().context).unwrap_or_else(|_| Value::Object(serde_json::Map::new()))
        })
    }

    pub fn now(&self) -> u64 {
        self.namespace.now()
    }

    /// Why the agent may start nothing more.
    pub fn must_stop(&self, head: &Head) -> Option<Problem> {
        self.journal(|journal| journal.stopped.clone().flatten()).or_else(|| head.must_stop(self.now()))
    }

    pub fn stay(&self) -> Result<(), Halt> {
        if self.leave.is_cancelled() { Err(Halt::Leave) } else { Ok(()) }
    }

    pub fn is_lost(&self) -> bool {
        self.state.lock().lost
    }

    /// Takes a step now. It joins the next commit.
    pub fn step(&self, step: Step) {
        self.note(Note { steps: vec![step], ..Note::default() });
    }

    pub fn note(&self, note: Note) {
        let now = self.now();
        let mut state = self.state.lock();
        let at = now.max(note.after).max(state.journal.at);
        let stir = state.pending.is_empty() || note.settlement.is_some();
        for step in note.steps {
            let entry = JournalEntry { at, step: Some(step) };
            state.pending.push(&entry);
            state.journal.apply(entry);
        }
        state.pending.audits.extend(note.audits.into_iter().map(|entry| AuditEntry { at: now, ..entry }));
        state.pending.settlements.extend(note.settlement);
        state.pending.taint = note.taint.or(state.pending.taint.take());
        if stir {
            self.stirred.notify_one();
        }
    }

    /// Has the task's record read again, as after a cancel.
    pub fn nudge(&self) {
        self.state.lock().stale = true;
        self.stirred.notify_one();
    }

    /// Waits for something that can be dropped without harm.
    pub async fn interruptible<T>(&self, stoppable: Stoppable, work: impl Future<Output = T>) -> Result<T, Halt> {
        let (interrupt, deadline_at) = match stoppable {
            Stoppable::Yes => (&self.stop, self.head().budget.map_or(0, |budget| budget.deadline_at)),
            Stoppable::No => (&self.leave, 0),
        };
        let deadline = async { tokio::time::sleep(self.namespace.store.clock().until(deadline_at)).await };
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = interrupt.cancelled() => self.stay().and(Err(Halt::Again)),
            () = deadline, if deadline_at > 0 => Err(Halt::Again),
        }
    }

    /// Waits for a time: in its slot if that is near, and otherwise parked.
    pub async fn wait_until(&self, stoppable: Stoppable, at: u64) -> Result<(), Halt> {
        match self.namespace.store.clock().until(at) {
            Duration::ZERO => Ok(()),
            wait if wait > retries::IN_SLOT_MAX => Err(Wait::until(at).into()),
            wait => self.interruptible(stoppable, tokio::time::sleep(wait)).await,
        }
    }

    /// Reads from the store, for as long as it takes to come back.
    pub async fn patiently<T, F>(&self, read: impl Fn() -> F) -> Result<T, Halt>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let mut failures = 0_u32;
        loop {
            match read().await {
                Ok(found) => return Ok(found),
                Err(error) => self.outlast(&error, &mut failures).await?,
            }
        }
    }

    async fn outlast(&self, error: &StoreError, failures: &mut u32) -> Result<(), Halt> {
        match error {
            StoreError::Unreadable(_) => {
                tracing::error!(task = self.head().id, %error, "giving the task up");
                Err(self.lose())
            }
            StoreError::Unavailable(_) | StoreError::Unconfirmed(_) | StoreError::Unsafe(_) => {
                *failures = failures.saturating_add(1);
                tokio::time::sleep(backoff(Duration::from_millis(50), Duration::from_secs(1), *failures)).await;
                Ok(())
            }
        }
    }

    fn lose(&self) -> Halt {
        self.state.lock().lost = true;
        self.leave.cancel();
        Halt::Leave
    }
}
