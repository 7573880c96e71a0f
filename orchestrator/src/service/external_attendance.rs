//! One request's attendance on a call: it creates or joins the call's task, waits, and leaves it for a repeat to join.

use super::{Service, external_gateway::WINDOW_MS, until_applied};
use crate::{
    ApiError, ErrorKind,
    watchers::{Interest, Watcher},
};
use interlock_common::{
    arguments::{canonical, result_value},
    clock::millis,
    ids, names,
    record::Stored,
    rules::task::TaskExt,
    store::ABSENT,
    tree::{self, Subtree},
    view,
};
use interlock_proto::{Call, Claim, ExternalCall, LastWrite, OutcomeKind, ParkReason, Pointer, TaskRecord};
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// Under the 5 s after which the least patient MCP clients give up.
const BRIEF_WAIT: Duration = Duration::from_secs(3);
/// How long the answer to a call that was only slow is kept for its repeat.
const SLOW_ANSWER_MS: u64 = 600_000;

/// How long a request is held, by what its call is doing.
pub struct Patience {
    for_a_person: Duration,
    /// Queued, or parked on something else.
    while_idle: Duration,
    while_running: Duration,
}

impl Patience {
    pub fn new(for_a_person: Duration, while_running: Duration) -> Self {
        Self { for_a_person, while_idle: for_a_person.max(BRIEF_WAIT), while_running }
    }

    fn with(&self, task: &TaskRecord) -> Duration {
        match task.parked() {
            Some(parked) if parked.needs_person => self.for_a_person,
            None if task.epoch().is_some() => self.while_running,
            Some(_) | None => self.while_idle,
        }
    }
}

pub struct Attendance {
    service: Arc<Service>,
    /// What the call's task is to be, unless an open one is joined.
    template: TaskRecord,
    /// As the request read it, which serves the first try.
    parent: Mutex<Option<Stored<TaskRecord>>>,
    /// Names the open call that a repeat joins.
    pointer: String,
    /// Offered for the claim of a `caller = true` tool.
    caller_token: Option<String>,
    started: Instant,
    patience: Patience,
    gone: CancellationToken,
}

impl Attendance {
    pub async fn hold(
        service: Arc<Service>,
        mut template: TaskRecord,
        parent: Option<Stored<TaskRecord>>,
        call: ExternalCall,
        patience: Patience,
    ) -> Result<Call, ApiError> {
        let scope = if template.is_root() { template.tree() } else { &template.parent_id };
        let arguments = canonical(&result_value(&call.arguments));
        let pointer = names::open_call(&ids::derive(&[scope, &template.context, &call.tool, &arguments]));
        let caller_token = (service.runs_in_caller(&call.tool) && !template.is_root()).then(ids::random);
        template.call = Some(call);
        let gone = CancellationToken::new();
        let _tells_when_dropped = gone.clone().drop_guard();
        let (parent, started) = (Mutex::new(parent), Instant::now());
        let attendance = Self { service, template, parent, pointer, caller_token, started, patience, gone };
        // On a task of its own, so that it can take its leave properly if the caller hangs up.
        let attended = tokio::spawn(attendance.run()).await;
        attended.map_err(|error| ErrorKind::Internal.error("internal", error.to_string()))?
    }

    async fn run(self) -> Result<Call, ApiError> {
        let (id, watcher, joined) = until_applied(|| self.create_or_join()).await?;
        if !joined && let Some(call) = self.news(&watcher, self.patience.while_idle).await {
            return Ok(call);
        }
        let tree = loop {
            let tree = self.load(&id).await?;
            let (patience, is_gone) = (self.patience.with(&tree.task), self.gone.is_cancelled());
            let has_claim = self.claim_in(&tree).is_some_and(|claim| awaits_the_report(&tree.task, &claim));
            if !is_gone && (tree.task.ended().is_some() || has_claim) {
                break tree;
            } else if is_gone || self.service.shutdown.is_cancelled() {
                break self.take_leave(&id).await?;
            } else if self.caller_token.is_some() && awaits_a_caller(&tree) {
                self.renew_offer(tree.task).await?;
            } else if self.started.elapsed() >= patience {
                break self.take_leave(&id).await?;
            } else {
                self.news(&watcher, patience).await;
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

    /// Returns when it is time to look again; with the call if it has ended and need not be read.
    async fn news(&self, watcher: &Watcher, patience: Duration) -> Option<Call> {
        let news = tokio::time::timeout_at(self.started + patience, self.gone.run_until_cancelled(watcher.news()));
        news.await.ok()???.calls.into_iter().next()
    }

    /// The call's task, and whether it was there already.
    async fn create_or_join(&self) -> Result<Option<(String, Watcher, bool)>, ApiError> {
        let (service, mut task) = (&self.service, self.template.clone());
        let mut change = service.namespace.change();
        self.offer(&mut task, change.now);
        change.guard(self.pointer.clone(), ABSENT);
        let parent = self.parent.lock().take();
        service.admit_call(&mut change, &task, parent).await?;
        let (id, watcher) = (task.id.clone(), service.watchers.watch(task.root(), &task.id, Interest::Rest));
        if service.launch_new(change, task).await?.is_some() {
            return Ok(Some((id, watcher, false)));
        }

        let Some(open) = service.namespace.get::<Pointer>(self.pointer.clone()).await? else { return Ok(None) };
        match tree::load_one(&service.namespace, &open.to).await? {
            Some(tree) if !self.is_outdated(&tree).await? => {
                let watcher = service.watchers.watch(tree.task.root(), &open.to, Interest::Rest);
                Ok(Some((open.value.to, watcher, true)))
            }
            Some(_) | None => self.close(&open.to).await.map(|()| None),
        }
    }

    /// Whether the caller has asked for another write since this ran. Set A, set B, set A means the last as a new call.
    async fn is_outdated(&self, Subtree { task, journal, .. }: &Subtree) -> Result<bool, ApiError> {
        let sent = journal.calls.first().and_then(|call| call.attempts.first()).filter(|_| task.ended().is_some());
        let Some(sent) = sent else { return Ok(false) };
        let last = self.service.namespace.get::<LastWrite>(names::last_write(task.tree())).await?;
        Ok(last.is_some_and(|last| last.asked_at > task.created_at && last.asked_at >= sent.started_at))
    }

    /// An offer is brief, so that one which outlives this orchestrator is not taken up with nobody there to run it.
    fn offer(&self, task: &mut TaskRecord, now: u64) {
        if let (Some(call), Some(token)) = (&mut task.call, &self.caller_token) {
            let until = now + self.service.namespace.config.store.lease.ms() / 2;
            (call.caller_token, call.caller_until) = (token.clone(), until);
        }
    }

    async fn renew_offer(&self, mut task: Stored<TaskRecord>) -> Result<(), ApiError> {
        let change = self.service.namespace.change();
        self.offer(&mut task.value, change.now);
        self.service.amend(change, task, false).await.map(drop)
    }

    fn claim_in(&self, tree: &Subtree) -> Option<Claim> {
        let attempt = &tree.journal.calls.first().filter(|call| !call.doubted)?.open_attempt()?.start;
        // From the request, since a caller cannot know how long an answer lay unread.
        let start_within_ms =
            (attempt.send_by + millis(self.started.elapsed())).saturating_sub(self.service.namespace.now());
        let claim = Claim { token: attempt.token.clone(), start_within_ms, timeout_ms: attempt.timeout_ms };
        (self.caller_token.as_ref() == Some(&claim.token)).then_some(claim)
    }

    /// Leaves the call for a repeat to join and withdraws the offer to run it, then gives the call as it is by then.
    async fn take_leave(&self, id: &str) -> Result<Subtree, ApiError> {
        until_applied(|| async {
            let (mut task, mut change) = (self.load(id).await?.task, self.service.namespace.change());
            let is_slow = task.epoch().is_some() || task.ended().is_some();
            let kept_ms = if is_slow { SLOW_ANSWER_MS } else { WINDOW_MS + SLOW_ANSWER_MS };
            change.put(self.pointer.clone(), &Pointer { to: id.into() }, kept_ms);
            if let Some(call) =
                task.value.call.as_mut().filter(|call| self.caller_token.as_ref() == Some(&call.caller_token))
            {
                call.caller_until = 0;
                call.caller_token.clear();
                change.replace(names::task(id), task.stamp, &task.value, 0);
            }
            Ok(self.service.apply(change).await?.then_some(()))
        })
        .await?;
        self.load(id).await
    }

    /// The same call again is a new one from now on.
    async fn close(&self, id: &str) -> Result<(), ApiError> {
        let open = self.service.namespace.get::<Pointer>(self.pointer.clone()).await?;
        if let Some(open) = open.filter(|open| open.to == id) {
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

/// It may run, and only lacks a request to give the claim to.
fn awaits_a_caller(tree: &Subtree) -> bool {
    tree.task.parked().is_some_and(|parked| parked.reason() == ParkReason::Caller)
        && tree.journal.calls.first().is_some_and(|call| call.open_attempt().is_none())
}

/// A claim can be read before it is durable, but its task parks only afterwards.
fn awaits_the_report(task: &TaskRecord, claim: &Claim) -> bool {
    task.parked().is_some_and(|parked| parked.subjects.contains(&names::verdict_given(&claim.token)))
}
