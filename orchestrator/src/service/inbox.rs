//! What a list of requests needs beside the requests: how many there are, and the tasks behind them.

use super::{Service, task_lists::listed};
use crate::{ApiError, Caller};
use interlock_common::{config::Role, names, store::Read};
use interlock_proto::Task;
use std::collections::BTreeMap;

/// How many wait for a person. `None` is for those that the caller may not deal with.
pub struct InboxCounts {
    pub approvals: Option<u64>,
    pub doubts: Option<u64>,
    /// Partial and stalled tasks.
    pub attention: Option<u64>,
}

impl InboxCounts {
    pub fn total(&self) -> u64 {
        [self.approvals, self.doubts, self.attention].into_iter().flatten().sum()
    }
}

impl Service {
    pub async fn count_inbox(&self, caller: &Caller) -> Result<InboxCounts, ApiError> {
        caller.require(&[Role::Approve, Role::Operate])?;
        let queues = [names::APPROVALS, names::DOUBTS, names::ATTENTION];
        let [approvals, doubts, attention] =
            self.namespace.read(queues.map(|queue| Read::QueueLength(queue.into()))).await?;
        let operates = caller.has(Role::Operate);
        Ok(InboxCounts {
            approvals: Some(approvals.length()?),
            doubts: operates.then_some(doubts.length()?),
            attention: operates.then_some(attention.length()?),
        })
    }

    /// Those of the tasks that exist, as a list shows them, by id.
    pub async fn summarize_tasks(&self, caller: &Caller, ids: Vec<String>) -> Result<BTreeMap<String, Task>, ApiError> {
        caller.require(&[Role::Approve, Role::Operate])?;
        Ok(self.namespace.tasks(&ids).await?.iter().map(|task| (task.id.clone(), listed(task))).collect())
    }
}
