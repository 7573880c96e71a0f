//! Fills free slots from the queues, taking from each submitter in turn so that no flood starves another.

use crate::service::Service;
use futures::future::try_join_all;
use interlock_common::{
    names,
    namespace::{EVER, due},
    store::{Answer, StoreError},
};
use interlock_proto::task_record::Phase;
use std::{collections::BTreeMap, convert::Infallible, time::Duration};

const ROUND_MAX: usize = 256;
const AFTER_FAILURE: Duration = Duration::from_millis(100);

impl Service {
    pub(crate) async fn pump(&self) -> Infallible {
        let mut last_lane = String::new();
        loop {
            let free = self.links.take_backlog().await;
            if let Err(error) = self.fill(&free, &mut last_lane).await {
                tracing::debug!(%error, "queued tasks were not dispatched");
                tokio::time::sleep(AFTER_FAILURE).await;
                free.keys().for_each(|agent| self.links.note_backlog(agent));
            }
        }
    }

    async fn fill(&self, free: &BTreeMap<String, usize>, last_lane: &mut String) -> Result<(), StoreError> {
        let lanes = self.namespace.due(names::LANES, EVER, EVER).await?.into_iter().map(|lane| lane.member);
        let mut lanes: Vec<String> = lanes.filter(|lane| free.contains_key(names::agent_of_lane(lane))).collect();
        let served = lanes.partition_point(|lane| lane <= last_lane);
        lanes.rotate_left(served);

        let room = |lane: &str| free[names::agent_of_lane(lane)].min(ROUND_MAX);
        let reads: Vec<_> = lanes.iter().map(|lane| due(lane, EVER, room(lane) as u64)).collect();
        let heads: Vec<_> =
            self.namespace.store.read(&reads).await?.into_iter().map(Answer::queue).collect::<Result<_, _>>()?;

        let (mut ids, mut slots) = (Vec::new(), Vec::new());
        for depth in 0..heads.iter().map(Vec::len).max().unwrap_or_default() {
            for (lane, head) in lanes.iter().zip(&heads) {
                let (Some(waiting), agent) = (head.get(depth), names::agent_of_lane(lane)) else { continue };
                let slot = self.links.reserve(agent);
                if slot.is_none() || depth + 1 == room(lane) {
                    self.links.note_backlog(agent);
                }
                if let Some(slot) = slot {
                    last_lane.clone_from(lane);
                    ids.push(names::task(&waiting.member));
                    slots.push(slot);
                }
            }
        }
        let tasks = self.namespace.get_all::<interlock_proto::TaskRecord>(ids).await?;
        let launches = tasks.into_iter().zip(slots).map(|(task, slot)| async move {
            let Some(task) = task.filter(|task| matches!(task.phase, Some(Phase::Queued(_)))) else { return Ok(()) };
            let agent = task.agent.clone();
            if !matches!(self.launch_in(Some(slot), self.namespace.change(), task).await?, super::Launched::Applied(_))
            {
                self.links.note_backlog(&agent);
            }
            Ok(())
        });
        try_join_all(launches).await.map(drop)
    }
}
