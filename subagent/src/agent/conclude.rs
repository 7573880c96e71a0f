//! How a task ends: by the recorded effects of its whole subtree, whatever the model said.

use super::{Agent, Agents, undo};
use interlock_common::{
    config::{OnPartial, Policy},
    journal::{Journal, Origin},
    names,
    rules::{
        approvals, grants,
        halfway::{self, DebtKind, Ledger, Policies},
        task::TaskExt,
    },
    run::{Halt, Run, Wait},
    tree::{self, Subtree},
};
use interlock_proto::{EndStatus, Ended, ParkReason, TaskKind, TaskRecord};
use serde_json::Value;
use std::{collections::BTreeSet, sync::Arc};

pub struct Conclusion {
    pub ended: Ended,
    pub children: Vec<Subtree>,
}

/// All besides the task's own journal that its status depends on.
struct Evidence {
    /// The tasks whose work it continues, oldest first.
    retried: Vec<Subtree>,
    children: Vec<Subtree>,
    policies: Policies,
}

impl Agents {
    /// What the model is told, once, if it answers while it owes a call that it could make.
    pub(super) async fn reminder(&self, run: &Run) -> Result<Option<String>, Halt> {
        if run.journal(|journal| journal.turns.iter().any(|turn| turn.reminder.is_some())) {
            return Ok(None);
        }
        let (task, evidence) = (run.head(), self.evidence(run).await?);
        let owed = run.journal(|journal| {
            let deeds = halfway::deeds(&evidence.retried, &task, journal, &evidence.children);
            let ledger = halfway::ledger(&deeds, &evidence.policies);
            halfway::describe(
                ledger
                    .debts
                    .iter()
                    .filter(|debt| debt.kind == DebtKind::Owed && grants::allows(&task.grant, debt.name)),
            )
        });
        Ok((!owed.is_empty()).then(|| {
            format!("[The work is not finished. Still to be called: {owed}. Do that now, or say why you cannot.]")
        }))
    }

    pub(super) async fn conclude(&self, run: &Arc<Run>, agent: &Agent) -> Result<Conclusion, Halt> {
        withdraw_approvals(run).await?;
        undo::release_last_key(run).await?;
        let (task, evidence) = (run.head(), self.evidence(run).await?);
        if let Some(live) = evidence.children.iter().rfind(|child| child.task.ended().is_none()) {
            return Err(Wait::on_task(ParkReason::Children, &live.task).into());
        }
        let (context, now) = (run.context(), run.now());
        let (mut ended, next_undo) =
            run.journal(|journal| judge(&task, journal, &evidence, agent.config.on_partial, context, now));
        if let Some(next) = next_undo {
            undo::begin(run, &task, next).await?;
            return Err(Halt::Again);
        }
        if !task.is_root() && run.journal(|journal| matches!(journal.stopped, Some(Some(_)))) {
            ended.broke_off = grants::could_write(&run.namespace.config, &task.grant);
        }
        Ok(Conclusion { ended, children: evidence.children })
    }

    async fn evidence(&self, run: &Run) -> Result<Evidence, Halt> {
        let (task, namespace) = (run.head(), &run.namespace);
        let has_children = task.kind() == TaskKind::External
            || run.journal(|journal| journal.calls.iter().any(|call| call.child.is_some()));
        let mut children = Vec::new();
        if has_children {
            children = run
                .patiently(|| async {
                    tree::load(namespace, namespace.pointers(names::children(&task.id)).await?).await
                })
                .await?;
        }
        let (mut retried, mut next) = (Vec::new(), task.retry_of.clone());
        while !next.is_empty()
            && let Some(tree) = run.patiently(|| tree::load_one(namespace, &next)).await?
        {
            next.clone_from(&tree.task.retry_of);
            retried.push(tree);
        }
        retried.reverse();

        let written: BTreeSet<String> = run.journal(|journal| {
            let below = retried.iter().chain(&children).flat_map(Subtree::all).flat_map(|tree| &tree.journal.calls);
            journal.calls.iter().chain(below).filter(|call| call.is_write()).map(|call| call.tool.clone()).collect()
        });
        let mut policies = Policies::new();
        for name in written {
            let Some(policy) = self.policy_of(run, &name).await else { continue };
            for owed in &policy.then {
                policies.extend(self.policy_of(run, owed).await.map(|policy| (owed.clone(), policy)));
            }
            policies.insert(name, policy);
        }
        Ok(Evidence { retried, children, policies })
    }

    /// From the configuration where it can be, since a child's tools may be out of this subagent's reach.
    async fn policy_of(&self, run: &Run, tool: &str) -> Option<Arc<Policy>> {
        match run.namespace.config.policy(tool) {
            Some(policy) => Some(policy.clone()),
            None => self.stack.toolbox.get(tool).await.ok().map(|tool| tool.policy.clone()),
        }
    }
}

/// How the task would end now, and the effect to undo first if it is not to end yet.
fn judge(
    task: &TaskRecord,
    journal: &Journal,
    evidence: &Evidence,
    on_partial: OnPartial,
    context: &Value,
    now: u64,
) -> (Ended, Option<undo::Undo>) {
    let deeds = halfway::deeds(&evidence.retried, task, journal, &evidence.children);
    let mut ledger: Ledger<'_> = halfway::ledger(&deeds, &evidence.policies);
    // What a task could not have called is for the task above it to answer for.
    let answers_for = |tool| task.kind() != TaskKind::Call && (task.is_root() || grants::allows(&task.grant, tool));
    ledger.debts.retain(|debt| debt.kind != DebtKind::Owed || answers_for(debt.name));

    let has_begun = task.undo_orders > 0 || journal.calls.iter().any(|call| matches!(call.origin, Origin::Undo(_)));
    let (status, error) = ledger.status(journal.stopped.as_ref().and_then(Option::as_ref), has_begun);
    let by_itself = on_partial == OnPartial::Undo && task.kind() != TaskKind::Call;
    let undoes = status == EndStatus::Partial && (has_begun || by_itself);
    let next = undoes.then(|| undo::next(task, &deeds, &ledger, &evidence.policies, context)).flatten();

    let output = task.final_output.as_deref().or(journal.output()).map(str::to_owned);
    (Ended { status: status.into(), output, error, at: now.max(journal.at), ..Ended::default() }, next)
}

/// Takes back the requests that the task made and no longer waits for.
async fn withdraw_approvals(run: &Run) -> Result<(), Halt> {
    let (task, requests) = (run.head(), run.journal(|journal| approvals::requests_of(&journal.calls)));
    let change = run.patiently(|| run.namespace.withdrawal(&task.id, &requests)).await?;
    if change.commit.writes.is_empty() { Ok(()) } else { run.commit(&task, change, Vec::new()).await }
}
