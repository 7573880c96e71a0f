//! Nothing runs that a person or a stated rule has not approved.

use super::{
    call::{Ending, Mode, summary},
    earlier::Fresh,
    layer::Next,
};
use crate::{
    config::Span,
    journal::{Origin, call_step},
    names,
    record::{Stored, stamp},
    rules::{
        approvals::{self, Standing},
        gate::{Circumstances, Gate, gate},
        keys,
        task::TaskExt,
        totals::{self, Total},
        trust,
    },
    run::{Halt, Wait},
    store::Addition,
};
use interlock_proto::{ApprovalRecord, Clearance, ParkReason, call_event::Event};
use std::{ops::Deref, sync::Arc};

/// A call that may run, on the terms of its permit.
pub struct Approved {
    pub call: Fresh,
    pub permit: Permit,
}

pub enum Permit {
    /// It needs none, or a person wrote its arguments.
    Free,
    /// The request among its facts.
    Person,
    /// It holds only if the claim can add to these totals.
    Rule(Vec<Total>),
}

impl Approved {
    pub fn clearance(&self) -> Clearance {
        match self.permit {
            Permit::Free if self.editor.is_none() => Clearance::Free,
            Permit::Free | Permit::Person => Clearance::Person,
            Permit::Rule(_) => Clearance::Rule,
        }
    }
}

impl Deref for Approved {
    type Target = Fresh;

    fn deref(&self) -> &Fresh {
        &self.call
    }
}

pub async fn approval(call: Fresh, next: Next<Arc<Approved>, Ending>) -> Result<Ending, Halt> {
    let policy = call.tool.policy.clone();
    let permit = match (&call.standing, &call.facts.request) {
        (Standing::Approved, _) => Permit::Person,
        _ if call.editor.is_some() && policy.approvers <= 1 => Permit::Free,
        (Standing::Pending, Some(request)) => return Err(join(&call, request)),
        _ if let Some(editor) = &call.editor => {
            return Err(Box::pin(ask(&call, format!("{editor} edited the call"))).await?);
        }
        (Standing::Edited | Standing::Rejected | Standing::Expired, _) => {
            return Err(Box::pin(ask(&call, "it was not approved before".into())).await?);
        }
        (Standing::Silent | Standing::Pending, _) => {
            let relied_on = call.look(|call| matches!(&call.origin, Origin::Undo(target) if target.needs_person));
            let untrusted = untrusted_source(&call).await?;
            match gate(&policy, &Circumstances { repeat: call.repeat, untrusted, relied_on }) {
                Gate::Open => Permit::Free,
                Gate::Person(reason) => return Err(Box::pin(ask(&call, reason)).await?),
                Gate::Rule(rule) => {
                    match totals::totals(rule, &call.tool.name, &call.head, call.scope(), call.run.now()) {
                        Ok(totals) => Permit::Rule(totals),
                        Err(reason) => return Err(Box::pin(ask(&call, reason)).await?),
                    }
                }
            }
        }
    };
    let call = Arc::new(Approved { call, permit });
    let result = match call.mode {
        Mode::Run => next.run(call.clone()).await,
        Mode::AskOnly => Box::pin(rehearse(&call)).await.and(Err(Wait::default().into())),
    };
    match (result, &call.permit) {
        (Err(Halt::OverCap(index)), Permit::Rule(totals)) => {
            Err(Box::pin(ask(&call, totals.get(index).map(|total| total.over.clone()).unwrap_or_default())).await?)
        }
        (result, _) => result,
    }
}

/// Learns whether the permit would hold, and takes nothing from its totals.
async fn rehearse(call: &Approved) -> Result<(), Halt> {
    let mut change = call.run.namespace.change();
    call.guard_trust(&mut change);
    if let Some(key) = &call.key {
        change.guard(names::key(key), stamp(&call.facts.key));
    }
    if let Permit::Rule(totals) = &call.permit {
        let room = |total: &Total| total.addition.cap.map(|cap| cap - total.addition.amount);
        change.commit.additions =
            totals.iter().map(|total| Addition { amount: 0, cap: room(total), ..total.addition.clone() }).collect();
        totals::keep_with_tree(&mut change, call.head.tree());
    }
    if change.commit.guards.is_empty() { Ok(()) } else { call.run.commit(&call.head, change, Vec::new()).await }
}

/// Where the tree's untrusted content came from, unless the call is vouched for.
async fn untrusted_source(call: &Fresh) -> Result<Option<&str>, Halt> {
    let Some(taint) = &call.facts.taint else { return Ok(None) };
    let (namespace, policy) = (&call.run.namespace, &call.tool.policy);
    if policy.vouched.is_empty() {
        return Ok(Some(&taint.to));
    }
    let roots = || async {
        let Some(root) = namespace.task(call.head.root()).await? else { return Ok(Vec::new()) };
        let mut roots = namespace.tasks(&namespace.earlier_roots(&root).await?).await?;
        roots.push(root);
        Ok(roots)
    };
    let is_trusted = |agent: &str| namespace.config.agents.get(agent).is_some_and(|agent| !agent.untrusted);
    let trusted = Box::pin(call.run.patiently(roots)).await?.into_iter().filter(|root| is_trusted(&root.agent));
    let inputs: Vec<String> = trusted.map(|root| root.value.input).collect();
    Ok((!trust::is_vouched(policy, &call.arguments, &inputs)).then_some(&taint.to))
}

fn join(call: &Fresh, request: &Stored<ApprovalRecord>) -> Halt {
    let id = approvals::id(&call.facts.request_name, request.round);
    if call.look(|call| call.asked.as_ref().is_none_or(|(asked, _)| *asked != id)) {
        call.run.step(call_step(call.index, Event::Asked(id.clone())));
    }
    let record = names::approval(&call.facts.request_name);
    Wait { needs_person: true, ..Wait::on(ParkReason::Approval, names::approval_decided(&id), record, request.stamp) }
        .into()
}

/// Opens a request, and gives the wait for it.
async fn ask(call: &Fresh, reason: String) -> Result<Halt, Halt> {
    let (task, tool, policy, facts) = (&call.head, &call.tool, &call.tool.policy, &call.facts);
    let mut change = call.run.namespace.change();
    let after = |span: Option<Span>| span.map_or(0, |span| change.now + span.ms());
    let record = ApprovalRecord {
        task_id: task.id.clone(),
        root_id: task.root().into(),
        tree_id: task.tree().into(),
        call: call.index,
        agent: task.agent.clone(),
        submitter: task.submitter.clone(),
        tool: tool.name.clone(),
        arguments: call.canonical.clone(),
        reason,
        summary: summary(tool, &call.arguments, call.run.context()),
        created_at: change.now,
        expires_at: after(Some(policy.approval_timeout)),
        key: call.key.clone().unwrap_or_default(),
        generation: keys::generation(&facts.key),
        earlier: facts.key.as_deref().map(keys::earlier_call),
        schema: tool.schema.text().into(),
        bound: policy.bind.keys().cloned().collect(),
        approvals_needed: policy.approvers,
        approved_by: call.editor.iter().cloned().collect(),
        approver_names: policy.approver_names.clone(),
        // Over MCP the submitter is the calling agent itself.
        bar_submitter: !policy.submitter_may_approve || (task.call.is_some() && task.is_root()),
        redact: policy.redact.clone(),
        window_ms: task.window_ms,
        remind_at: after(policy.remind_every),
        remind_every_ms: policy.remind_every.map_or(0, Span::ms),
        escalate_at: after(policy.escalate_after),
        ..ApprovalRecord::default()
    };
    call.guard_trust(&mut change);
    if let Some(key) = &call.key {
        change.guard(names::key(key), stamp(&facts.key));
    }
    let request = approvals::ask(&mut change, &facts.request_name, &facts.request, record);
    let asked = Event::Asked(approvals::id(&facts.request_name, request.round));
    call.run.commit(task, change, vec![call_step(call.index, asked)]).await?;
    Ok(join(call, &request))
}
