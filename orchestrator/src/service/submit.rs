//! Admits a root task: checks it, sets its ceiling and budget, and gives it its place in its thread.

use super::{Service, until_applied};
use crate::{ApiError, Caller, ErrorKind, dispatch::Launched, watchers::Interest};
use interlock_common::{
    arguments::{self, canonical},
    change::Change,
    config::{AgentConfig, Role, Span},
    ids, names,
    record::{Stored, stamp},
    rules::{grants, task::TaskExt, trust},
    store::ABSENT,
    view,
};
use interlock_proto::{AuditEvent, Budget, Pointer, SubmitTaskRequest, Task, TaskKind, TaskRecord, ThreadRecord};

const NAME_BYTES_MAX: usize = 255;
const TOOLS_MAX: usize = 1024;

impl Service {
    pub async fn submit(&self, caller: &Caller, request: SubmitTaskRequest) -> Result<Task, ApiError> {
        caller.require(&[Role::Submit])?;
        let (wait, is_repeatable) = (request.wait && !request.external, !request.idempotency_key.is_empty());
        let task = self.admit(caller, request)?;
        let watcher = wait.then(|| self.watchers.watch(&task.id, &task.id, Interest::Rest));

        let created = until_applied(|| async {
            let refusal = match self.create(task.clone()).await {
                Ok(Some(created)) => return Ok(Some(Some(created))),
                Ok(None) => None,
                Err(refusal) if refusal.kind == ErrorKind::Unavailable => return Err(refusal),
                Err(refusal) => Some(refusal),
            };
            let earlier = if is_repeatable { self.namespace.task(&task.id).await? } else { None };
            match earlier {
                Some(earlier) if earlier.request_hash == task.request_hash => {
                    Ok(self.confirm(&[earlier]).await?.map(|()| None))
                }
                Some(_) => Err(ErrorKind::Unprocessable.error(
                    "idempotency_key_reused",
                    "this Idempotency-Key was used with another body; send the same body, or a new key",
                )),
                None => refusal.map_or(Ok(None), Err),
            }
        });
        match (created.await?, watcher) {
            (created, Some(watcher)) => self.rest(&task.id, &task.id, watcher, created.is_none()).await,
            (Some(created), None) => self.explain_queue(view::summary(&created)).await,
            (None, None) => self.view(&task.id, false).await,
        }
    }

    pub(super) fn agent(&self, name: &str) -> Result<&AgentConfig, ApiError> {
        let agents = &self.namespace.config.agents;
        agents.get(name).ok_or_else(|| {
            let known = agents.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            ErrorKind::Unprocessable
                .error("unknown_agent", format!("no agent is named `{name:.64}`; use one of: {known}"))
        })
    }

    fn admit(&self, caller: &Caller, request: SubmitTaskRequest) -> Result<TaskRecord, ApiError> {
        let SubmitTaskRequest { agent, input, tools, context, thread, external, idempotency_key, .. } = request;
        let (config, settings) = (&self.namespace.config, self.agent(&agent)?);
        if !external && settings.model.is_none() {
            let message = format!("agents.{agent} has no model; give it one, or submit with `external`");
            return Err(ErrorKind::Unprocessable.error("no_model", message));
        }
        if !external && input.trim().is_empty() {
            return Err(ApiError::malformed("`input` is empty; say what the agent is to do"));
        }
        check_name("`thread`", &thread)?;
        check_name("the Idempotency-Key", &idempotency_key)?;
        let tools = tools.map(|tools| tools.names);
        if tools.as_ref().is_some_and(|tools| tools.len() > TOOLS_MAX) {
            return Err(ApiError::malformed(format!(
                "`tools` has more than {TOOLS_MAX} names; use patterns like git__*"
            )));
        }
        let grant = grants::within(grants::reach(config, &agent), tools.as_deref()).map_err(|outside| {
            let outside = interlock_common::text::clip(outside, NAME_BYTES_MAX);
            let message =
                format!("`{outside}` is not a tool of {agent} or of those it delegates to; `tools` can only narrow");
            ErrorKind::Unprocessable.error("outside_grant", message)
        })?;
        let context = self.read_context(&context)?;

        let (id, request_hash) = if idempotency_key.is_empty() {
            (ids::random(), 0)
        } else {
            let rest = format!("{tools:?} {external}");
            let id = ids::derive(&["task", &config.store.namespace, &caller.name, &idempotency_key]);
            (id, ids::hash(&[&agent, &input, &context, &thread, &rest]))
        };
        let created_at = self.namespace.now();
        Ok(TaskRecord {
            tree_id: if thread.is_empty() { String::new() } else { ids::derive(&["thread", &caller.name, &thread]) },
            submitter: caller.name.to_string(),
            kind: if external { TaskKind::External } else { TaskKind::Agent }.into(),
            budget: budget(settings, created_at),
            trace: interlock_common::telemetry::context::of_request(None),
            id,
            agent,
            input,
            context,
            thread,
            grant,
            created_at,
            request_hash,
            ..TaskRecord::default()
        })
    }

    pub(super) fn read_context(&self, text: &str) -> Result<String, ApiError> {
        if text.is_empty() {
            return Ok(String::new());
        }
        let limits = &self.namespace.config.limits;
        let context = arguments::parse(text, limits.arguments_bytes, limits.json_depth);
        Ok(canonical(&context.map_err(|error| ApiError::malformed(format!("`context`: {error}")))?))
    }

    async fn create(&self, mut task: TaskRecord) -> Result<Option<TaskRecord>, ApiError> {
        let mut change = self.namespace.change();
        change.audit(&task.id, &task.id, AuditEvent::TaskSubmitted).actor.clone_from(&task.submitter);
        if !task.thread.is_empty() {
            self.join_thread(&mut change, &mut task).await?;
        }
        self.distrust_input(&mut change, &task);
        match task.kind() {
            TaskKind::External => self.open_external(change, task).await,
            TaskKind::Agent | TaskKind::Call => self.launch_new(change, task).await,
        }
    }

    /// `None` if a guard did not hold.
    pub(super) async fn launch_new(&self, change: Change, task: TaskRecord) -> Result<Option<TaskRecord>, ApiError> {
        match self.launch(change, Stored { stamp: ABSENT, value: task }).await? {
            Launched::Applied(task) => Ok(Some(*task)),
            Launched::Conflict => Ok(None),
            Launched::OverCap => Err(ErrorKind::Unprocessable.error(
                "too_many_calls",
                "the task has made all the calls that limits.external_calls and budget.calls allow; finish it and open another",
            )),
            Launched::QueueFull => Err(ErrorKind::Busy.error(
                "queue_full",
                "too many of this token's tasks wait for a subagent (limits.queued_tasks); try again later, or add subagents",
            )),
        }
    }

    /// Puts a root task last in its tree's history. A retry of a task that had no thread begins one.
    pub(super) async fn join_thread(&self, change: &mut Change, task: &mut TaskRecord) -> Result<(), ApiError> {
        let tree = task.tree().to_owned();
        let thread = self.namespace.get::<ThreadRecord>(names::thread(&tree)).await?;
        task.position = thread.as_ref().map_or(0, |thread| thread.length);
        if task.position == 0 && !task.retry_of.is_empty() {
            change.append(names::history(&tree), &Pointer { to: task.retry_of.clone() });
            task.position = 1;
        }
        if task.position >= self.namespace.config.limits.thread_tasks {
            let message =
                format!("the thread has {} tasks already (limits.thread_tasks); begin another", task.position);
            return Err(ErrorKind::Unprocessable.error("thread_too_long", message));
        }
        change.replace(names::thread(&tree), stamp(&thread), &ThreadRecord { length: task.position + 1 }, 0);
        change.append(names::history(&tree), &Pointer { to: task.id.clone() });
        Ok(())
    }

    pub(super) fn distrust_input(&self, change: &mut Change, task: &TaskRecord) {
        if self.namespace.config.agents.get(&task.agent).is_some_and(|agent| agent.untrusted) {
            trust::taint(change, task, &format!("the input of the agent {}", task.agent));
        }
    }
}

pub(super) fn check_name(what: &str, name: &str) -> Result<(), ApiError> {
    if name.len() > NAME_BYTES_MAX {
        return Err(ApiError::malformed(format!("{what} is longer than {NAME_BYTES_MAX} bytes; shorten it")));
    }
    Ok(())
}

pub(super) fn budget(agent: &AgentConfig, now: u64) -> Option<Budget> {
    let deadline_at = agent.budget.deadline.map_or(0, |deadline| now + Span::ms(deadline));
    let budget = Budget {
        tokens: agent.budget.tokens.unwrap_or_default(),
        calls: agent.budget.calls.unwrap_or_default(),
        deadline_at,
    };
    (budget != Budget::default()).then_some(budget)
}
