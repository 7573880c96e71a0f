//! The store's answers as typed values.

use crate::{
    journal::Journal,
    record::{Seen, Stored, decode},
    rules::task::TaskExt,
    store::{Answer, Queued, StoreError},
};
use interlock_proto::{AuditRecord, JournalPage, Pointer, TaskRecord};
use prost::Message;

impl Answer {
    pub fn record<T: Message + Default>(self) -> Result<Seen<T>, StoreError> {
        let Self::Record(found) = self else { return Err(mismatch()) };
        found.map(|(stamp, bytes)| Ok(Stored { stamp, value: decode(&bytes)? })).transpose()
    }

    pub fn log<T: Message + Default>(self) -> Result<Vec<T>, StoreError> {
        let Self::Log(entries) = self else { return Err(mismatch()) };
        entries.iter().map(|bytes| decode(bytes)).collect()
    }

    pub fn pointers(self) -> Result<Vec<String>, StoreError> {
        Ok(self.log::<Pointer>()?.into_iter().map(|pointer| pointer.to).collect())
    }

    pub fn journal(self, task: &TaskRecord) -> Result<Journal, StoreError> {
        let mut journal = task.empty_journal();
        self.log::<JournalPage>()?.into_iter().flat_map(|page| page.entries).for_each(|entry| journal.apply(entry));
        Ok(journal)
    }

    pub fn length(self) -> Result<u64, StoreError> {
        let Self::Length(length) = self else { return Err(mismatch()) };
        Ok(length)
    }

    pub fn queue(self) -> Result<Vec<Queued>, StoreError> {
        let Self::Queue(members) = self else { return Err(mismatch()) };
        Ok(members)
    }

    pub fn trail(self) -> Result<Vec<(crate::store::TrailId, AuditRecord)>, StoreError> {
        let Self::Trail(entries) = self else { return Err(mismatch()) };
        entries.into_iter().map(|(id, bytes)| Ok((id, decode(&bytes)?))).collect()
    }
}

pub(crate) fn mismatch() -> StoreError {
    StoreError::Unreadable("an answer of another kind than the read".into())
}
