//! Lists root tasks, newest first, from the narrowest queue that holds them all.

use super::{Service, pages};
use crate::{ApiError, Caller};
use interlock_common::{config::Role, names, rules::task::TaskExt, view};
use interlock_proto::{EndStatus, ListTasksRequest, ParkReason, TaskPage, TaskRecord};

/// A filtered page looks at this many tasks at most, so it may be short and still have a `next`.
const SCAN_MAX: usize = 2000;
const SCAN_STEP: usize = 250;
/// A list shows the beginning of a long input or output.
const TEXT_BYTES: usize = 1000;
const ENDED: [EndStatus; 5] =
    [EndStatus::Completed, EndStatus::Failed, EndStatus::Cancelled, EndStatus::Partial, EndStatus::RolledBack];

impl Service {
    pub async fn list_tasks(&self, caller: &Caller, request: ListTasksRequest) -> Result<TaskPage, ApiError> {
        caller.require(&[Role::Submit, Role::Approve, Role::Operate])?;
        let (status, limit) = (request.status.trim().to_lowercase(), pages::limit(request.limit)?);
        let queue = match (status.as_str(), ENDED.into_iter().find(|ended| view::end_status(*ended) == status)) {
            (_, Some(ended)) => names::ended_tasks(ended),
            ("attention", None) => names::ATTENTION.into(),
            ("waiting", None) => names::WAITING_TASKS.into(),
            ("" | "queued" | "running", None) => names::TASKS.into(),
            (_, None) => {
                let known = "queued, running, waiting, completed, failed, cancelled, partial, rolled_back or attention";
                return Err(ApiError::malformed(format!("`status` is not known; use {known}")));
            }
        };
        let queue = if caller.sees_all_tasks() { queue } else { names::tasks_of(&caller.name) };
        let is_wanted = |task: &TaskRecord| {
            (request.agent.is_empty() || task.agent == request.agent)
                && (status.is_empty()
                    || status == view::status(task)
                    || (status == "attention" && needs_attention(task)))
        };

        let (mut items, mut next, mut scanned) = (Vec::new(), Some(request.cursor.clone()), 0);
        while let Some(cursor) = next.as_ref().filter(|_| items.len() < limit && scanned < SCAN_MAX) {
            let page = self.page(queue.clone(), cursor, if scanned == 0 { limit } else { SCAN_STEP }, true).await?;
            let tasks = self
                .namespace
                .get_all::<TaskRecord>(page.members.iter().map(|task| names::task(&task.member)).collect())
                .await?;
            (next, scanned) = (page.next, scanned + page.members.len());
            for (place, task) in tasks.iter().enumerate() {
                items.extend(task.as_deref().filter(|task| is_wanted(task)).map(listed));
                if items.len() == limit && place + 1 < tasks.len() {
                    next = Some(pages::cursor_after(&page.members[place]));
                    break;
                }
            }
        }
        Ok(TaskPage { items, next })
    }
}

fn needs_attention(task: &TaskRecord) -> bool {
    task.ended().is_some_and(|ended| ended.status() == EndStatus::Partial && ended.settled.is_empty())
        || task.parked().is_some_and(|parked| parked.reason() == ParkReason::Stalled)
}

pub(super) fn listed(task: &TaskRecord) -> interlock_proto::Task {
    let mut view = view::summary(task);
    for text in [Some(&mut view.input), view.output.as_mut()].into_iter().flatten() {
        *text = interlock_common::text::cut(text, TEXT_BYTES);
    }
    view
}
