//! Calls from agents that run elsewhere. Each is a task of one call, so it passes the same stack on a subagent.

use super::{Service, submit::check_name, until_applied};
use crate::{
    ApiError, Caller, ErrorKind,
    watchers::{Interest, Watcher},
};
use interlock_common::{
    arguments::{canonical, result_value},
    change::Change,
    clock::millis,
    config::{Role, TransportConfig},
    ids, names,
    rules::{
        grants,
        task::{TaskExt, child_of},
        totals,
    },
    store::ABSENT,
    tree::{self, Subtree},
    view,
};
use interlock_proto::{
    AuditEvent, Call, CallToolRequest, Claim, ExternalCall, OutcomeKind, Pointer, TaskKind, TaskRecord,
};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// No request is held longer. Its repeat joins the same call.
const HOLD_MAX: Duration = Duration::from_secs(300);
/// How long a gateway's tree remembers, and how long the answer to a call that waited is kept for its repeat.
const WINDOW_MS: u64 = 24 * 3_600_000;
/// The same for a call that was only slow.
const SLOW_ANSWER_MS: u64 = 600_000;

/// A call that belongs to no task, as over MCP.
pub struct GatewayCall {
    pub agent: String,
    /// Empty: the token and the agent are the tree.
    pub thread: String,
    /// JSON, or empty.
    pub context: String,
    pub tool: String,
    pub arguments: String,
    /// A call that has not ended by then is answered as it is.
    pub answer_within: Duration,
}

/// One request's attendance on a call.
struct Attendance {
    service: Arc<Service>,
    /// What the call's task is to be, unless an open one is joined.
    template: TaskRecord,
    /// Names the open call that a repeat joins.
    pointer: String,
    /// Offered for the claim of a `caller = true` tool.
    caller_token: Option<String>,
    started: Instant,
    for_a_person: Duration,
    in_all: Duration,
    gone: CancellationToken,
}

impl Service {
    pub async fn call_tool(self: &Arc<Self>, caller: &Caller, request: CallToolRequest) -> Result<Call, ApiError> {
        let parent = self.external_task(caller, &request.task_id).await?;
        let template = child_of(&parent, ids::random(), self.namespace.now());
        let for_a_person = Duration::from_millis(request.wait_ms).min(HOLD_MAX);
        self.attend(template, request.tool, request.arguments, for_a_person, HOLD_MAX).await
    }

    pub async fn call_through_gateway(self: &Arc<Self>, caller: &Caller, call: GatewayCall) -> Result<Call, ApiError> {
        caller.require(&[Role::Submit])?;
        check_name("the thread", &call.thread)?;
        let mut grant = self.agent(&call.agent)?.tools.clone();
        // Nobody is there to run these.
        grant.retain(|tool| !self.runs_in_caller(tool));
        let template = TaskRecord {
            id: ids::random(),
            tree_id: ids::derive(&["gateway", &caller.name, &call.agent, &call.thread]),
            submitter: caller.name.to_string(),
            context: self.read_context(&call.context)?,
            // Only this call is in question, and a whitelist can be long.
            grant: grants::narrow(&grant, std::slice::from_ref(&call.tool)),
            agent: call.agent,
            created_at: self.namespace.now(),
            window_ms: WINDOW_MS,
            ..TaskRecord::default()
        };
        self.attend(template, call.tool, call.arguments, call.answer_within, call.answer_within).await
    }

    fn runs_in_caller(&self, tool: &str) -> bool {
        self.namespace.config.tools.get(tool).is_some_and(|tool| matches!(tool.transport, TransportConfig::Caller))
    }

    async fn attend(
        self: &Arc<Self>,
        mut template: TaskRecord,
        tool: String,
        arguments: String,
        for_a_person: Duration,
        in_all: Duration,
    ) -> Result<Call, ApiError> {
        check_name("`tool`", &tool)?;
        let scope = if template.is_root() { template.tree() } else { &template.parent_id };
        let pointer =
            names::open_call(&ids::derive(&[scope, &template.context, &tool, &canonical(&result_value(&arguments))]));
        let caller_token = (self.runs_in_caller(&tool) && !template.is_root()).then(ids::random);
        template.set_kind(TaskKind::Call);
        template.trace = interlock_common::telemetry::context::of_request(template.trace.take());
        template.input.clone_from(&tool);
        template.call = Some(ExternalCall { tool, arguments, ..ExternalCall::default() });
        let gone = CancellationToken::new();
        let _tells_when_dropped = gone.clone().drop_guard();
        let attendance = Attendance {
            service: self.clone(),
            template,
            pointer,
            caller_token,
            started: Instant::now(),
            for_a_person,
            in_all,
            gone,
        };
        // On a task of its own, so that it can take its leave properly if the caller hangs up.
        tokio::spawn(attendance.run())
            .await
            .map_err(|error| ErrorKind::Internal.error("internal", error.to_string()))?
    }
}

impl Attendance {
    async fn run(self) -> Result<Call, ApiError> {
        let (id, watcher, joined) = until_applied(|| self.create_or_join()).await?;
        let mut look = joined;
        let tree = loop {
            let tree = if look { Some(self.load(&id).await?) } else { None };
            let needs_person =
                tree.as_ref().is_some_and(|tree| tree.task.parked().is_some_and(|parked| parked.needs_person));
            let until = self.started + if needs_person { self.for_a_person } else { self.in_all };
            let is_over = self.gone.is_cancelled() || self.service.shutdown.is_cancelled() || Instant::now() >= until;
            match tree {
                Some(tree)
                    if tree.task.ended().is_some() || (self.claim_in(&tree).is_some() && !self.gone.is_cancelled()) =>
                {
                    break tree;
                }
                Some(_) if is_over => break self.take_leave(&id, needs_person).await?,
                Some(_) | None => look = true,
            }
            let news = tokio::time::timeout_at(until, self.gone.run_until_cancelled(watcher.news())).await;
            if let Some(call) =
                news.ok().flatten().flatten().and_then(|task| task.calls.into_iter().next()).filter(|_| !joined)
            {
                return Ok(call);
            }
        };
        let claim = self.claim_in(&tree);
        if let Some(claim) = claim.as_ref().filter(|_| self.gone.is_cancelled()) {
            self.service.rule_on_claim(&tree.task, &claim.token, OutcomeKind::Withheld, "").await?;
        } else if (claim.is_some() || tree.task.ended().is_some()) && !self.gone.is_cancelled() {
            self.close(&id).await?;
        }
        let view = self.service.explain_queue(view::subtree(&tree, false)).await?;
        let mut call = view.calls.into_iter().next().ok_or_else(|| ApiError::not_found("call"))?;
        call.note = call.note.or(view.waiting_for.filter(|_| claim.is_none()).map(|waiting| waiting.message));
        Ok(Call { claim, ..call })
    }

    /// The call's task, and whether it was there already.
    async fn create_or_join(&self) -> Result<Option<(String, Watcher, bool)>, ApiError> {
        let (service, mut task) = (&self.service, self.template.clone());
        let mut change = service.namespace.change();
        self.offer(&mut task, change.now);
        change.guard(self.pointer.clone(), ABSENT);
        self.admit(&mut change, &task).await?;
        let (id, watcher) = (task.id.clone(), service.watchers.watch(task.root(), &task.id, Interest::Rest));
        if service.launch_new(change, task).await?.is_some() {
            return Ok(Some((id, watcher, false)));
        }

        let Some(open) = service.namespace.get::<Pointer>(self.pointer.clone()).await? else { return Ok(None) };
        let Some(mut task) = service.namespace.task(&open.to).await? else {
            return self.close(&open.to).await.map(|()| None);
        };
        let watcher = service.watchers.watch(task.root(), &task.id, Interest::Rest);
        if self.caller_token.is_some() && task.ended().is_none() {
            let change = service.namespace.change();
            self.offer(&mut task.value, change.now);
            if !service.amend(change, task, false).await? {
                return Ok(None);
            }
        }
        Ok(Some((open.value.to, watcher, true)))
    }

    async fn admit(&self, change: &mut Change, task: &TaskRecord) -> Result<(), ApiError> {
        let namespace = &self.service.namespace;
        if task.is_root() {
            change.audit(&task.id, &task.id, AuditEvent::TaskSubmitted).actor.clone_from(&task.submitter);
            self.service.distrust_input(change, task);
            return Ok(());
        }
        let parent = namespace
            .task(&task.parent_id)
            .await?
            .filter(|parent| parent.final_output.is_none() && parent.cancelled_by.is_none());
        let parent = parent.ok_or_else(|| {
            ErrorKind::Conflict.error("task_ended", "the task is finished or cancelled; open another")
        })?;
        change.guard(names::task(&parent.id), parent.stamp);
        let budget = parent.budget.map(|budget| budget.calls).filter(|calls| *calls > 0).unwrap_or(u64::MAX);
        let most = budget.min(namespace.config.limits.external_calls.into());
        change.commit.additions.push(totals::count(names::descendants(&parent.id), 1, Some(most)));
        Ok(())
    }

    fn offer(&self, task: &mut TaskRecord, now: u64) {
        if let (Some(call), Some(token)) = (&mut task.call, &self.caller_token) {
            (call.caller_token, call.caller_until) = (token.clone(), now + millis(self.in_all));
        }
    }

    fn claim_in(&self, tree: &Subtree) -> Option<Claim> {
        let attempt = &tree.journal.calls.first().filter(|call| !call.doubted)?.open_attempt()?.start;
        let start_within_ms = attempt.send_by.saturating_sub(self.service.namespace.now());
        let claim = Claim { token: attempt.token.clone(), start_within_ms, timeout_ms: attempt.timeout_ms };
        (self.caller_token.as_ref() == Some(&claim.token)).then_some(claim)
    }

    /// Leaves the call for a repeat to join and withdraws the offer to run it, then gives the call as it is by then.
    async fn take_leave(&self, id: &str, needs_person: bool) -> Result<Subtree, ApiError> {
        until_applied(|| async {
            let (mut task, mut change) = (self.load(id).await?.task, self.service.namespace.change());
            change.put(
                self.pointer.clone(),
                &Pointer { to: id.into() },
                if needs_person { WINDOW_MS + SLOW_ANSWER_MS } else { SLOW_ANSWER_MS },
            );
            if let Some(call) =
                task.value.call.as_mut().filter(|call| self.caller_token.as_ref() == Some(&call.caller_token))
            {
                call.caller_until = change.now;
                call.caller_token.clear();
                change.replace(names::task(id), task.stamp, &task.value, 0);
            }
            Ok(self.service.apply(change).await?.then_some(()))
        })
        .await?;
        self.load(id).await
    }

    /// The caller has its answer, so the same call again is a new one.
    async fn close(&self, id: &str) -> Result<(), ApiError> {
        if let Some(open) =
            self.service.namespace.get::<Pointer>(self.pointer.clone()).await?.filter(|open| open.to == id)
        {
            let mut change = self.service.namespace.change();
            change.guard(self.pointer.clone(), open.stamp);
            change.delete(self.pointer.clone());
            self.service.apply(change).await?;
        }
        Ok(())
    }

    async fn load(&self, id: &str) -> Result<Subtree, ApiError> {
        tree::load_one(&self.service.namespace, id).await?.ok_or_else(|| ApiError::not_found("call"))
    }
}
