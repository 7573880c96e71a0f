//! The subagents of the whole cluster, from their leases.

use super::Service;
use crate::{ApiError, Caller};
use interlock_common::{
    config::Role,
    names,
    namespace::EVER,
    store::{Read, StoreError},
};
use interlock_proto::{Subagent, SubagentPage, WorkerRecord};

const SUBAGENTS_MAX: u64 = 10_000;

impl Service {
    pub async fn list_subagents(&self, caller: &Caller) -> Result<SubagentPage, ApiError> {
        caller.require(&[Role::Operate])?;
        Ok(SubagentPage { items: self.subagents().await? })
    }

    pub(crate) async fn subagents(&self) -> Result<Vec<Subagent>, StoreError> {
        let mut leases = self.namespace.due(names::LEASES, EVER, SUBAGENTS_MAX).await?;
        leases.retain(|lease| lease.due > self.namespace.now());
        let reads = leases.iter().flat_map(|lease| {
            [Read::Record(names::worker(&lease.member)), Read::QueueLength(names::held_by(&lease.member))]
        });
        let mut answers = self.namespace.store.read(&reads.collect::<Vec<_>>()).await?.into_iter();
        let mut subagents = Vec::new();
        for lease in leases {
            let (Some(record), Some(held)) = (answers.next(), answers.next()) else { break };
            if let Some(WorkerRecord { name, slots, agents, started_at }) = record.record()?.map(|record| record.value)
            {
                subagents.push(Subagent { id: lease.member, name, slots, running: held.length()?, agents, started_at });
            }
        }
        subagents.sort_by(|a, b| (a.started_at, &a.id).cmp(&(b.started_at, &b.id)));
        Ok(subagents)
    }
}
