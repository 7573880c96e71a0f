//! Removes old audit entries, but for those of a tree that is not settled.

use super::{PAGE, Sweep, tree};
use futures::future::try_join_all;
use interlock_common::{
    namespace::{EVER, Namespace, tags},
    store::{Read, StoreError, TrailId, Write},
};
use interlock_proto::AuditRecord;
use std::collections::BTreeSet;

/// A task makes several records.
const RECORDS: u64 = PAGE * 4;

#[derive(Default)]
pub struct Audit {
    after: Option<TrailId>,
}

impl Sweep for Audit {
    async fn step(&mut self, namespace: &Namespace, cutoff: u64) -> Result<bool, StoreError> {
        // Mostly nothing is due, and one record shows that.
        if self.due(namespace, cutoff, 1).await?.is_empty() {
            return Ok(false);
        }
        let records = self.due(namespace, cutoff, RECORDS).await?;
        self.after = records.last().map(|(id, _)| *id).or(self.after);

        let ids: BTreeSet<_> = records.iter().map(|(_, record)| root_of(record).to_owned()).collect();
        let roots = namespace.tasks(&Vec::from_iter(ids)).await?;
        let if_open = roots.into_iter().map(|root| async move {
            let id = root.id.clone();
            Ok::<_, StoreError>(tree::settled(namespace, root, EVER).await?.is_none().then_some(id))
        });
        let open: BTreeSet<String> = try_join_all(if_open).await?.into_iter().flatten().collect();

        let mut change = namespace.change();
        let expired = records.iter().filter(|(_, record)| !open.contains(root_of(record)));
        change.commit.writes.extend(expired.map(|(id, record)| Write::Forget { id: *id, tags: tags(record) }));
        if !change.commit.writes.is_empty() {
            namespace.commit(change).await?;
        }
        Ok(records.len() as u64 == RECORDS)
    }
}

impl Audit {
    async fn due(
        &self,
        namespace: &Namespace,
        cutoff: u64,
        limit: u64,
    ) -> Result<Vec<(TrailId, AuditRecord)>, StoreError> {
        let [records] = namespace.read([Read::Trail { tag: None, after: self.after, limit, reverse: false }]).await?;
        Ok(records.trail()?.into_iter().take_while(|(id, _)| id.ms <= cutoff).collect())
    }
}

fn root_of(record: &AuditRecord) -> &str {
    if record.root_id.is_empty() { &record.task_id } else { &record.root_id }
}
