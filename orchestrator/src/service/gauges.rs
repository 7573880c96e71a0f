//! The state of the whole cluster, read from the store for each scrape.

use super::Service;
use crate::{ApiError, Caller};
use interlock_common::{
    config::Role,
    names,
    namespace::{EVER, due},
    rules::approvals,
    store::{Read, StoreError},
    telemetry::metrics::{Scrape, seconds},
};
use interlock_proto::{ApprovalRecord, task_record::Phase};
use std::{collections::BTreeMap, time::Duration};

/// Queues are not quite in order of waiting time, so an age is the greatest among this many at the front.
const FRONT: u64 = 16;
/// Within the time that Prometheus allows a scrape.
const PATIENCE: Duration = Duration::from_secs(3);

impl Service {
    /// Without the store, it still has this process's own counts.
    pub async fn metrics(&self, caller: &Caller) -> Result<String, ApiError> {
        caller.require(&[Role::Monitor, Role::Operate])?;
        let gauges = tokio::time::timeout(PATIENCE, self.gauges()).await.ok().and_then(Result::ok);
        let is_up = gauges.is_some();
        let mut scrape = gauges.unwrap_or_default();
        scrape.gauge("store_up", "Whether the store answered this scrape", f64::from(is_up));
        Ok(scrape.text())
    }

    async fn gauges(&self) -> Result<Scrape, StoreError> {
        let mut scrape = Scrape::default();
        self.gauge_queues(&mut scrape).await?;
        self.gauge_waits(&mut scrape).await?;
        let subagents = self.subagents().await?;
        scrape.gauge("subagents", "Subagents that hold a lease", subagents.len() as f64);
        let (slots, busy) = subagents.iter().fold((0, 0), |all, it| (all.0 + u64::from(it.slots), all.1 + it.running));
        scrape.gauge("slots", "Slots of all subagents", slots as f64);
        scrape.gauge("slots_busy", "Tasks that subagents hold", busy as f64);
        Ok(scrape)
    }

    async fn gauge_queues(&self, scrape: &mut Scrape) -> Result<(), StoreError> {
        let lanes = self.namespace.due(names::LANES, EVER, EVER).await?;
        let reads =
            lanes.iter().flat_map(|lane| [Read::QueueLength(lane.member.clone()), due(&lane.member, EVER, FRONT)]);
        let mut answers = self.namespace.store.read(&reads.collect::<Vec<_>>()).await?.into_iter();
        let mut queues: BTreeMap<&str, (u64, u64)> =
            self.namespace.config.agents.keys().map(|agent| (agent.as_str(), (0, 0))).collect();
        for lane in &lanes {
            let (Some(length), Some(front)) = (answers.next(), answers.next()) else { break };
            let front: Vec<_> = front.queue()?.into_iter().map(|queued| queued.member).collect();
            let (tasks, age) = queues.entry(names::agent_of_lane(&lane.member)).or_default();
            let since = self.namespace.tasks(&front).await?.into_iter().filter_map(|task| match &task.phase {
                Some(Phase::Queued(queued)) => Some(queued.since),
                _ => None,
            });
            (*tasks, *age) = (*tasks + length.length()?, self.age(since).max(*age));
        }
        let depths = queues.iter().map(|(agent, (tasks, _))| (*agent, *tasks as f64));
        scrape.by_agent("queued_tasks", "Tasks that wait for a slot", depths);
        let ages = queues.iter().map(|(agent, (_, age))| (*agent, seconds(*age)));
        scrape.by_agent("queue_age_seconds", "The longest wait for a slot", ages);
        Ok(())
    }

    async fn gauge_waits(&self, scrape: &mut Scrape) -> Result<(), StoreError> {
        let length = |queue: &str| Read::QueueLength(queue.into());
        let (approvals, doubts) = (names::APPROVALS, names::DOUBTS);
        let reads = [
            length(approvals),
            due(approvals, EVER, FRONT),
            length(doubts),
            due(doubts, EVER, 1),
            length(names::ATTENTION),
        ];
        let [approvals, first_approvals, doubts, first_doubt, attention] = self.namespace.read(reads).await?;
        let first_approvals = first_approvals.queue()?;
        let requests =
            first_approvals.iter().filter_map(|id| Some(names::approval(approvals::parse_id(&id.member)?.0)));
        let requests = self.namespace.get_all::<ApprovalRecord>(requests.collect()).await?;
        let approval_age = self.age(requests.iter().flatten().map(|request| request.created_at));
        let doubt_age = self.age(first_doubt.queue()?.iter().map(|doubt| doubt.due));

        scrape.gauge("approvals_waiting", "Approvals that wait for a person", approvals.length()? as f64);
        scrape.gauge("approval_age_seconds", "The longest wait for an approval", seconds(approval_age));
        scrape.gauge("doubts_open", "Calls whose outcome is unknown", doubts.length()? as f64);
        scrape.gauge("doubt_age_seconds", "The age of the oldest open doubt", seconds(doubt_age));
        scrape.gauge("tasks_needing_operator", "Partial and stalled tasks", attention.length()? as f64);
        Ok(())
    }

    /// Of the earliest of these times, and zero if there is none.
    fn age(&self, times: impl Iterator<Item = u64>) -> u64 {
        times.min().map_or(0, |since| self.namespace.now().saturating_sub(since))
    }
}
