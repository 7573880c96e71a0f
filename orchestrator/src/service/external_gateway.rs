//! Calls that belong to no task, as over MCP, and the tools that are on offer for them.

use super::{Service, external_attendance::Patience, submit::check_name, until_applied};
use crate::{ApiError, Caller, ErrorKind};
use interlock_common::{config::Role, ids, names, rules::grants, tool::DELEGATE, view};
use interlock_proto::{Brief, Call, OfferedTool, TaskKind, TaskRecord};
use std::{sync::Arc, time::Duration};

/// How long a gateway's tree remembers.
pub(super) const WINDOW_MS: u64 = 24 * 3_600_000;
/// Under the 60 s after which most MCP clients give up.
const HOLD_MAX: Duration = Duration::from_secs(50);

pub struct GatewayCall {
    pub agent: String,
    /// Empty: the token and the agent are the tree.
    pub thread: String,
    /// JSON, or empty.
    pub context: String,
    pub tool: String,
    pub arguments: String,
}

impl Service {
    /// A call that waits for a person is answered at once, and its repeat joins it.
    pub async fn call_through_gateway(self: &Arc<Self>, caller: &Caller, call: GatewayCall) -> Result<Call, ApiError> {
        check_name("the thread", &call.thread)?;
        let mut task = self.gateway_task(caller, &call.agent)?;
        task.tree_id = ids::derive(&["gateway", &caller.name, &call.agent, &call.thread]);
        task.context = self.read_context(&call.context)?;
        // Only this call is in question, and a whitelist can be long.
        task.grant = grants::narrow(&task.grant, std::slice::from_ref(&call.tool));
        self.attend(task, None, call.tool, call.arguments, Patience::new(Duration::ZERO, HOLD_MAX)).await
    }

    /// Only subagents reach MCP servers, so one is asked, by a task that makes no call.
    pub async fn list_gateway_tools(&self, caller: &Caller, agent: &str) -> Result<Vec<OfferedTool>, ApiError> {
        let task = TaskRecord { input: "list the tools".into(), ..self.gateway_task(caller, agent)? };
        if let Some(nobody) = self.explain_queue(view::summary(&task)).await?.waiting_for {
            return Err(ErrorKind::Unavailable.error("no_subagent", nobody.message));
        }
        let task = until_applied(|| async {
            let mut change = self.namespace.change();
            self.admit_call(&mut change, &task, None).await?;
            self.launch_new(change, task.clone()).await
        });
        let task = task.await?;
        let rested = tokio::time::timeout(HOLD_MAX, self.await_rest(&task)).await.ok().transpose()?;
        let unavailable = |why: String| ErrorKind::Unavailable.error("tool_unavailable", why);
        if let Some(problem) = rested.and_then(|task| task.error) {
            return Err(unavailable(problem.message));
        }
        let id = self.namespace.journal(&task).await?.brief.unwrap_or_default();
        let brief = self.namespace.get::<Brief>(names::brief(&id)).await?;
        let brief = brief.ok_or_else(|| unavailable("no subagent listed the tools in time; try again".into()))?;
        Ok(brief.value.tools.into_iter().filter(|tool| tool.name != DELEGATE).collect())
    }

    pub(crate) fn check_gateway(&self, caller: &Caller, agent: &str) -> Result<(), ApiError> {
        caller.require(&[Role::Submit])?;
        self.agent(agent).map(drop)
    }

    fn gateway_task(&self, caller: &Caller, agent: &str) -> Result<TaskRecord, ApiError> {
        self.check_gateway(caller, agent)?;
        // Nobody is there to run a function of the caller's.
        let grant = self.agent(agent)?.tools.iter().filter(|tool| !self.runs_in_caller(tool)).cloned().collect();
        Ok(TaskRecord {
            id: ids::random(),
            kind: TaskKind::Call.into(),
            agent: agent.into(),
            submitter: caller.name.to_string(),
            grant,
            created_at: self.namespace.now(),
            window_ms: WINDOW_MS,
            ..TaskRecord::default()
        })
    }
}
