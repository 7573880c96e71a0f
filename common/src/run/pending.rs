//! Steps that a task has taken and not yet committed.

use crate::{
    change::Change,
    names,
    record::{FORMAT, Stored},
    rules::{keys, task::TaskExt, trust},
    store::Write,
};
use interlock_proto::{AuditEntry, AuditRecord, JournalEntry, KeyRecord, OutcomeKind, TaskRecord};

/// What became of a claim. It is committed with the end of its call, or as a late result if the task is lost first.
#[derive(Clone, Debug)]
pub struct Settlement {
    pub index: u32,
    pub key: String,
    pub held: Stored<KeyRecord>,
    pub outcome: OutcomeKind,
    pub result: String,
}

#[derive(Default)]
pub struct Pending {
    /// The fields of a `JournalPage`, encoded at once so that the entries themselves can move into the journal.
    page: Vec<u8>,
    pub audits: Vec<AuditEntry>,
    pub settlements: Vec<Settlement>,
    /// The source of untrusted content that these steps take in.
    pub taint: Option<String>,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.page.is_empty()
    }

    pub fn push(&mut self, entry: &JournalEntry) {
        add_to_page(entry, &mut self.page);
    }

    /// Puts back steps whose commit did not apply, before those taken since.
    pub fn restore(&mut self, mut earlier: Self) {
        earlier.page.append(&mut self.page);
        earlier.audits.append(&mut self.audits);
        earlier.settlements.append(&mut self.settlements);
        earlier.taint = earlier.taint.or(self.taint.take());
        *self = earlier;
    }

    /// Adds these steps to a change, and then `more`.
    pub fn write(&self, change: &mut Change, task: &TaskRecord, more: &[JournalEntry]) {
        if !self.is_empty() || !more.is_empty() {
            let mut entry = [&[FORMAT], self.page.as_slice()].concat();
            more.iter().for_each(|more| add_to_page(more, &mut entry));
            change.commit.writes.push(Write::Append { log: names::journal(&task.id), entry });
        }
        if !self.audits.is_empty() {
            let root_id = if task.is_root() { String::new() } else { task.root().into() };
            change.audits.push(AuditRecord { task_id: task.id.clone(), root_id, entries: self.audits.clone() });
        }
        for Settlement { key, held, outcome, result, .. } in &self.settlements {
            keys::settle(change, key, held, *outcome, result);
        }
        if let Some(source) = &self.taint {
            trust::taint(change, task, source);
        }
    }
}

fn add_to_page(entry: &JournalEntry, page: &mut Vec<u8>) {
    const ENTRIES_FIELD: u32 = 1;
    prost::encoding::message::encode(ENTRIES_FIELD, entry, page);
}
