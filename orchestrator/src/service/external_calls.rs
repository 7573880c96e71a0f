//! Calls from agents that run elsewhere. Each is a task of one call, so it passes the same stack on a subagent.

use super::{
    Service,
    external_attendance::{Attendance, Patience},
    submit::check_name,
};
use crate::{ApiError, Caller, ErrorKind};
use interlock_common::{
    change::Change,
    config::TransportConfig,
    ids, names,
    record::Stored,
    rules::{
        task::{TaskExt, child_of},
        totals,
    },
};
use interlock_proto::{AuditEvent, Call, CallToolRequest, ExternalCall, TaskKind, TaskRecord};
use std::{sync::Arc, time::Duration};

/// No request is held longer. Its repeat joins the same call.
const HOLD_MAX: Duration = Duration::from_secs(300);

impl Service {
    pub async fn call_tool(self: &Arc<Self>, caller: &Caller, request: CallToolRequest) -> Result<Call, ApiError> {
        let parent = self.external_task(caller, &request.task_id).await?;
        let template = child_of(&parent, ids::random(), self.namespace.now());
        let patience = Patience::new(Duration::from_millis(request.wait_ms).min(HOLD_MAX), HOLD_MAX);
        self.attend(template, Some(parent), request.tool, request.arguments, patience).await
    }

    pub(super) fn runs_in_caller(&self, tool: &str) -> bool {
        self.namespace.config.tools.get(tool).is_some_and(|tool| matches!(tool.transport, TransportConfig::Caller))
    }

    pub(super) async fn attend(
        self: &Arc<Self>,
        mut template: TaskRecord,
        parent: Option<Stored<TaskRecord>>,
        tool: String,
        arguments: String,
        patience: Patience,
    ) -> Result<Call, ApiError> {
        check_name("`tool`", &tool)?;
        template.set_kind(TaskKind::Call);
        template.trace = interlock_common::telemetry::context::of_request(template.trace.take());
        template.input.clone_from(&tool);
        let call = ExternalCall { tool, arguments, ..ExternalCall::default() };
        Attendance::hold(self.clone(), template, parent, call, patience).await
    }

    /// Adds to the commit that creates a call's task. Its parent is read unless it is given.
    pub(super) async fn admit_call(
        &self,
        change: &mut Change,
        task: &TaskRecord,
        parent: Option<Stored<TaskRecord>>,
    ) -> Result<(), ApiError> {
        if task.is_root() {
            change.audit(&task.id, &task.id, AuditEvent::TaskSubmitted).actor.clone_from(&task.submitter);
            self.distrust_input(change, task);
            return Ok(());
        }
        let parent = if parent.is_some() { parent } else { self.namespace.task(&task.parent_id).await? };
        let parent = parent.filter(|parent| parent.final_output.is_none() && parent.cancelled_by.is_none());
        let parent = parent.ok_or_else(|| {
            ErrorKind::Conflict.error("task_ended", "the task is finished or cancelled; open another")
        })?;
        change.guard(names::task(&parent.id), parent.stamp);
        let budget = parent.budget.map(|budget| budget.calls).filter(|calls| *calls > 0).unwrap_or(u64::MAX);
        let most = budget.min(self.namespace.config.limits.external_calls.into());
        change.commit.additions.push(totals::count(names::descendants(&parent.id), 1, Some(most)));
        Ok(())
    }
}
