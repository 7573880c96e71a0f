//! When a task may write: not after its cancel was answered, nor while another task of its thread does.

use super::{Case, Promise, is_write, job_of, sent, subtree};
use crate::edges::tools::Arrival;
use interlock_proto::Task;

impl Case<'_> {
    pub(super) fn nothing_out_of_turn(&self) {
        let cancelled_at = self.world.state.lock().cancelled_at.clone();
        for (task, at) in self.tasks().filter_map(|task| Some((task, *cancelled_at.get(&task.id)?))) {
            for write in self.writes_below(task) {
                self.require(Promise::NothingOutsideTheGrant, write.decided_at <= at, || {
                    format!("{write:?} was begun after {:.4} was cancelled", task.id)
                });
            }
        }

        let is_message = |root: &&Task| {
            let job = &self.world.jobs[job_of(root)];
            job.in_thread && !job.is_external()
        };
        let turns = self.roots.iter().filter(is_message).filter_map(|root| {
            let times: Vec<u64> = self.writes_below(root).iter().map(|write| write.decided_at).collect();
            Some((*times.iter().min()?, *times.iter().max()?))
        });
        let mut turns: Vec<_> = turns.collect();
        turns.sort_unstable();
        self.require(Promise::NothingOutsideTheGrant, turns.windows(2).all(|pair| pair[0].1 <= pair[1].0), || {
            format!("tasks of one thread wrote at the same time: {turns:?}")
        });
    }

    /// Those that an agent asked for. Undoing goes on after a cancel, and whenever an operator orders it.
    fn writes_below(&self, task: &Task) -> Vec<&Arrival> {
        let calls: Vec<_> = subtree(task).into_iter().flat_map(|task| &task.calls).collect();
        let is_asked = |arrival: &&Arrival| calls.iter().any(|call| call.origin == "model" && sent(call, arrival));
        self.arrivals.iter().filter(|arrival| is_write(&arrival.tool)).filter(is_asked).collect()
    }
}
