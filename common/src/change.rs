//! What a rule decides: a commit in the making, with the audit entries that record it.

use crate::{
    events::{Signal, Timer},
    ids, names,
    record::encode,
    store::{Commit, Guard, Stamp, Write},
    telemetry::Report,
};
use interlock_proto::{AuditEntry, AuditEvent, AuditRecord, Pointer};
use prost::Message;

#[derive(Clone, Debug)]
pub struct Change {
    pub now: u64,
    pub commit: Commit,
    pub audits: Vec<AuditRecord>,
    pub report: Report,
}

impl Change {
    pub fn at(now: u64) -> Self {
        Self { now, commit: Commit::default(), audits: Vec::new(), report: Report::default() }
    }

    pub fn guard(&mut self, record: String, stamp: Stamp) {
        self.commit.guards.push(Guard::Stamp { record, stamp });
    }

    pub fn guard_empty(&mut self, queue: String) {
        self.commit.guards.push(Guard::Shorter { queue, length: 1 });
    }

    pub fn put(&mut self, record: String, value: &impl Message, ttl_ms: u64) -> Stamp {
        let stamp = ids::number();
        self.commit.writes.push(Write::Put { record, stamp, value: encode(value), ttl_ms });
        stamp
    }

    /// Puts a record if it is still as it was seen.
    pub fn replace(&mut self, record: String, seen: Stamp, value: &impl Message, ttl_ms: u64) -> Stamp {
        self.guard(record.clone(), seen);
        self.put(record, value, ttl_ms)
    }

    pub fn delete(&mut self, name: String) {
        self.commit.writes.push(Write::Delete { name });
    }

    pub fn append(&mut self, log: String, entry: &impl Message) {
        self.commit.writes.push(Write::Append { log, entry: encode(entry) });
    }

    pub fn enqueue(&mut self, queue: impl Into<String>, member: impl Into<String>, due: u64) {
        self.commit.writes.push(Write::Enqueue { queue: queue.into(), member: member.into(), due });
    }

    pub fn dequeue(&mut self, queue: impl Into<String>, member: impl Into<String>) {
        self.commit.writes.push(Write::Dequeue { queue: queue.into(), member: member.into() });
    }

    pub fn signal(&mut self, signal: Signal<'_>) {
        self.commit.signals.push(signal.to_string());
    }

    pub fn set_timer(&mut self, timer: Timer<'_>, due: u64) {
        self.enqueue(names::TIMERS, timer.to_string(), due);
        self.signal(Signal::Timer(due));
    }

    pub fn clear_timer(&mut self, timer: Timer<'_>) {
        self.dequeue(names::TIMERS, timer.to_string());
    }

    /// Wakes the tasks that are parked on the subject. It is due at zero, so that no clock can delay it.
    pub fn wake(&mut self, subject: &str) {
        self.set_timer(Timer::Wake(subject), 0);
    }

    /// Has a new record or counter removed together with its tree.
    pub fn keep_with_tree(&mut self, tree: &str, record: String) {
        self.append(names::leftovers(tree), &Pointer { to: record });
    }

    /// Adds an audit entry, for the caller to fill in.
    pub fn audit(&mut self, task_id: &str, root_id: &str, event: AuditEvent) -> &mut AuditEntry {
        let at = self.now;
        let entries = self.entries_of(task_id, if root_id == task_id { "" } else { root_id });
        entries.push_mut(AuditEntry { at, event: event.into(), ..AuditEntry::default() })
    }

    /// Adds all of another change after this one's own.
    pub fn extend(&mut self, other: Self) {
        self.commit.guards.extend(other.commit.guards);
        self.commit.additions.extend(other.commit.additions);
        self.commit.writes.extend(other.commit.writes);
        self.commit.signals.extend(other.commit.signals);
        self.report.extend(other.report);
        for record in other.audits {
            self.entries_of(&record.task_id, &record.root_id).extend(record.entries);
        }
    }

    fn entries_of(&mut self, task_id: &str, root_id: &str) -> &mut Vec<AuditEntry> {
        let index = self.audits.iter().position(|record| record.task_id == task_id).unwrap_or_else(|| {
            self.audits.push(AuditRecord { task_id: task_id.into(), root_id: root_id.into(), entries: Vec::new() });
            self.audits.len() - 1
        });
        &mut self.audits[index].entries
    }
}
