//! External tasks, whose agent runs elsewhere: opening and finishing one, and the caller's reports.

use super::{Service, until_applied};
use crate::{ApiError, Caller, ErrorKind};
use interlock_common::{
    change::Change,
    config::Role,
    events::Timer,
    names,
    record::Stored,
    rules::{
        doubts,
        task::{self, TaskExt},
    },
    store::Read,
    view,
};
use interlock_proto::{
    Call, FinishTaskRequest, OutcomeKind, ParkReason, Parked, ReportCallRequest, Risk, Task, TaskKind, TaskRecord,
    Verdict, Witness, task_record::Phase,
};

/// A caller that has made no call for this long is taken to be gone, and its task is cancelled.
const ABANDONED_MS: u64 = 24 * 3_600_000;

fn awaiting_caller(since: u64, last_active: u64) -> Phase {
    Phase::Parked(Parked {
        reason: ParkReason::Caller.into(),
        since,
        until: last_active + ABANDONED_MS,
        ..Parked::default()
    })
}

impl Service {
    pub(super) async fn open_external(
        &self,
        mut change: Change,
        task: TaskRecord,
    ) -> Result<Option<TaskRecord>, ApiError> {
        let phase = awaiting_caller(change.now, change.now);
        let task = task::create(&mut change, task, phase);
        Ok(self.apply(change).await?.then_some(task.value))
    }

    pub(crate) async fn end_if_abandoned(&self, task: Stored<TaskRecord>) -> Result<(), ApiError> {
        let (log, mut change) = (names::children(&task.id), self.namespace.change());
        let [length] = self.namespace.read([Read::LogLength(log.clone())]).await?;
        let [last] =
            self.namespace.read([Read::Log { log, from: length.length()?.saturating_sub(1), limit: 1 }]).await?;
        let last = self.namespace.tasks(&last.pointers()?).await?.pop();
        let last_active = last.map_or(task.created_at, |call| call.ended().map_or(change.now, |ended| ended.at));
        if change.now >= last_active + ABANDONED_MS {
            return self.cancel_subtree(&task.id, "interlock, after a day without a call").await;
        }
        let phase = awaiting_caller(task.created_at, last_active);
        task::move_to(&mut change, task, phase);
        Ok(self.apply(change).await.map(drop)?)
    }

    pub(super) async fn external_task(&self, caller: &Caller, id: &str) -> Result<Stored<TaskRecord>, ApiError> {
        caller.require(&[Role::Submit])?;
        let task = self
            .namespace
            .task(id)
            .await?
            .filter(|task| caller.owns(task))
            .ok_or_else(|| ApiError::not_found("task"))?;
        if task.kind() != TaskKind::External {
            return Err(ErrorKind::Conflict
                .error("not_external", "the task has a model of its own; submit one with `external`"));
        }
        Ok(task)
    }

    /// Calls that still wait are cancelled. Answers once the task has ended or needs a person.
    pub async fn finish(&self, caller: &Caller, request: FinishTaskRequest) -> Result<Task, ApiError> {
        let task = until_applied(|| async {
            let mut task = self.external_task(caller, &request.id).await?;
            if task.final_output.is_some() || task.cancelled_by.is_some() {
                return Ok(Some(task.value));
            }
            let mut change = self.namespace.change();
            task.value.final_output = Some(request.output.clone());
            change.set_timer(Timer::Cancel(&task.id), 0);
            Ok(self.amend(change, task.clone(), false).await?.then_some(task.value))
        });
        let task = task.await?;
        self.pass_cancel_on(&task.id).await?;
        self.await_rest(&task).await
    }

    /// A late report settles the doubt that its absence had opened.
    pub async fn report(&self, caller: &Caller, request: ReportCallRequest) -> Result<Call, ApiError> {
        let parent = self.external_task(caller, &request.task_id).await?;
        let outcome = match request.outcome.trim().to_lowercase().as_str() {
            "done" => OutcomeKind::Done,
            "refused" => OutcomeKind::Refused,
            "never_sent" => OutcomeKind::NeverSent,
            "unknown" => OutcomeKind::Unknown,
            _ => return Err(ApiError::malformed("`outcome` is not known; use done, refused, never_sent or unknown")),
        };
        let id = request.call_id.split('.').next().unwrap_or_default();
        let task = self
            .namespace
            .task(id)
            .await?
            .filter(|task| task.parent_id == parent.id && view::call_id(id, 0) == request.call_id);
        let task = task.ok_or_else(|| ApiError::not_found("call"))?;
        self.rule_on_claim(&task, &request.token, outcome, &request.result).await?;
        self.await_rest(&task).await?.calls.into_iter().next().ok_or_else(|| ApiError::not_found("call"))
    }

    pub(super) async fn rule_on_claim(
        &self,
        task: &TaskRecord,
        token: &str,
        outcome: OutcomeKind,
        result: &str,
    ) -> Result<(), ApiError> {
        let journal = self.namespace.journal(task).await?;
        let claim = journal.calls.first().and_then(|call| Some((call, &call.attempts.last()?.start)));
        let (call, attempt) =
            claim.filter(|(_, attempt)| attempt.by_caller && attempt.token == token).ok_or_else(|| {
                ErrorKind::Conflict.error(
                    "wrong_claim",
                    "`token` is not that of this call's claim; send the one that it was granted with",
                )
            })?;
        let runs_once = attempt.risk() == Risk::NonIdempotent;
        if call.finished.is_some() && !runs_once {
            return Ok(());
        }
        let mut described = doubts::describe(task, 0, call, attempt);
        (described.reason, described.summary) = ("the caller does not know the outcome".into(), call.tool.clone());
        until_applied(|| async {
            let ((doubt, key), mut change) =
                (self.namespace.claim(token, &attempt.key).await?, self.namespace.change());
            if outcome != OutcomeKind::Unknown || !runs_once {
                let verdict = Verdict {
                    outcome: outcome.into(),
                    result: result.into(),
                    witness: Witness::Holder.into(),
                    by: task.submitter.clone(),
                };
                // Refused only if it has been reported before.
                _ = doubts::rule(&mut change, token, &doubt, &described, &key, verdict);
            } else if doubt.is_none() {
                doubts::open(&mut change, token, described.clone(), &key);
                change.set_timer(Timer::Resume(&task.id), 0);
            }
            Ok((change.commit.writes.is_empty() || self.apply(change).await?).then_some(()))
        })
        .await?;
        if outcome != OutcomeKind::Unknown {
            _ = self.wake(&names::verdict_given(token)).await;
        }
        Ok(())
    }
}
