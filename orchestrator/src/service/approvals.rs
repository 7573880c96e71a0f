//! The approval queue: listing, approving, editing and rejecting.

use super::{Service, pages, until_applied};
use crate::{ApiError, Caller, ErrorKind};
use interlock_common::{
    arguments::{self, canonical, result_value},
    config::Role,
    names,
    record::Stored,
    rules::{
        approvals::{self, Decision, Refusal},
        task::TaskExt,
    },
    schema::Schema,
    tree,
};
use interlock_proto::{Approval, ApprovalPage, ApprovalRecord, ApprovalState, DecideRequest, ListRequest};

const COMMENT_BYTES_MAX: usize = 4096;

/// Which records a list covers.
pub(super) struct Scope {
    pub root: Option<String>,
    /// Where that is not the whole tree.
    tasks: Option<Vec<String>>,
}

impl Scope {
    pub fn covers(&self, task_id: &String) -> bool {
        self.tasks.as_ref().is_none_or(|tasks| tasks.contains(task_id))
    }
}

impl Service {
    pub async fn list_approvals(&self, caller: &Caller, request: ListRequest) -> Result<ApprovalPage, ApiError> {
        caller.require(&[Role::Approve, Role::Operate])?;
        let scope = self.scope(caller, &request.task_id).await?;
        let queue = scope.root.as_deref().map_or(names::APPROVALS.into(), names::approvals_of);
        let page = self.page(queue, &request.cursor, pages::limit(request.limit)?, false).await?;
        let requests: Vec<_> = page.members.iter().filter_map(|id| Some(approvals::parse_id(&id.member)?.0)).collect();
        let records = self
            .namespace
            .get_all::<ApprovalRecord>(requests.iter().map(|name| names::approval(name)).collect())
            .await?;
        let found = requests.into_iter().zip(records).filter_map(|(request, record)| Some((request, record?.value)));
        let pending =
            found.filter(|(_, record)| record.state() == ApprovalState::Pending && scope.covers(&record.task_id));
        Ok(ApprovalPage { items: pending.map(|(request, record)| shown(request, record)).collect(), next: page.next })
    }

    pub(super) async fn scope(&self, caller: &Caller, task_id: &str) -> Result<Scope, ApiError> {
        if task_id.is_empty() {
            return Ok(Scope { root: None, tasks: None });
        }
        let task = self.visible_task(caller, task_id).await?;
        let below = if task.is_root() { None } else { tree::load_one(&self.namespace, task_id).await? };
        let tasks = below.map(|tree| tree.all().into_iter().map(|tree| tree.task.id.clone()).collect());
        Ok(Scope { root: Some(task.root().into()), tasks })
    }

    pub async fn get_approval(&self, caller: &Caller, id: &str) -> Result<Approval, ApiError> {
        caller.require(&[Role::Approve, Role::Operate])?;
        let (request, record) = self.approval(id).await?;
        Ok(shown(request, record.value))
    }

    /// With `arguments`, those run instead.
    pub async fn approve(&self, caller: &Caller, request: DecideRequest) -> Result<Approval, ApiError> {
        self.decide(caller, &request, |pending| self.approval_or_edit(pending, &request.arguments)).await
    }

    pub async fn reject(&self, caller: &Caller, request: DecideRequest) -> Result<Approval, ApiError> {
        self.decide(caller, &request, |_| Ok(Decision::Reject)).await
    }

    /// Puts on record that someone who may not decide an approval tried to.
    pub async fn note_refused_decision(&self, id: &str, by: &str, why: &str) -> Result<(), ApiError> {
        let ((_, record), mut change) = (self.approval(id).await?, self.namespace.change());
        approvals::note_refusal(&mut change, id, &record, by, why);
        Ok(self.apply(change).await.map(drop)?)
    }

    async fn decide(
        &self,
        caller: &Caller,
        DecideRequest { id, comment, .. }: &DecideRequest,
        decision: impl Fn(&ApprovalRecord) -> Result<Decision, ApiError>,
    ) -> Result<Approval, ApiError> {
        caller.require(&[Role::Approve])?;
        if comment.len() > COMMENT_BYTES_MAX {
            return Err(ApiError::malformed(format!("`comment` is longer than {COMMENT_BYTES_MAX} bytes; shorten it")));
        }
        let decided = until_applied(|| async {
            let ((request, pending), mut change) = (self.approval(id).await?, self.namespace.change());
            match approvals::decide(&mut change, request, &pending, decision(&pending)?, &caller.name, comment) {
                Ok(decided) => Ok(self.apply(change).await?.then(|| shown(request, decided))),
                Err(refusal) => {
                    let error = refused(&refusal, &pending);
                    if error.kind == ErrorKind::Forbidden {
                        self.note_refused_decision(id, &caller.name, &error.message).await?;
                    }
                    Err(error)
                }
            }
        });
        let decided = decided.await?;
        // Here and not only by the timer, so that the task no longer reads as waiting for this once it is answered.
        if decided.decided_by.is_some() {
            _ = self.wake(&names::approval_decided(id)).await;
        }
        Ok(decided)
    }

    pub(crate) async fn approval<'a>(&self, id: &'a str) -> Result<(&'a str, Stored<ApprovalRecord>), ApiError> {
        let (request, round) =
            approvals::parse_id(id).filter(|(request, round)| approvals::id(request, *round) == id).unwrap_or_default();
        match self.namespace.get::<ApprovalRecord>(names::approval(request)).await? {
            Some(record) if record.round == round => Ok((request, record)),
            Some(record) if (1..record.round).contains(&round) => {
                let message = format!(
                    "this request is closed, and the same call has been asked about again as {}",
                    approvals::id(request, record.round)
                );
                Err(ErrorKind::Conflict.error("already_decided", message))
            }
            Some(_) | None => Err(ApiError::not_found("approval")),
        }
    }

    fn approval_or_edit(&self, pending: &ApprovalRecord, edited: &str) -> Result<Decision, ApiError> {
        // A closed request is refused as that, whatever the edit.
        if edited.is_empty() || pending.state() != ApprovalState::Pending {
            return Ok(Decision::Approve);
        }
        let invalid = |why: String| ErrorKind::Unprocessable.error("invalid_arguments", format!("`arguments`: {why}"));
        let (limits, asked) = (&self.namespace.config.limits, result_value(&pending.arguments));
        let mut edited = arguments::parse(edited, limits.arguments_bytes, limits.json_depth)
            .map_err(|error| invalid(error.to_string()))?;
        for name in &pending.bound {
            if edited.get(name).is_some_and(|value| canonical(value) != canonical(&asked[name])) {
                return Err(invalid(format!(
                    "`{name}` is bound to the task's context; leave it as it is, or reject the call"
                )));
            }
            edited[name] = asked[name].clone();
        }
        Schema::compile(result_value(&pending.schema)).and_then(|schema| schema.check(&edited)).map_err(invalid)?;
        let edited = canonical(&edited);
        Ok(if edited == pending.arguments { Decision::Approve } else { Decision::Edit(edited) })
    }
}

fn refused(refusal: &Refusal, request: &ApprovalRecord) -> ApiError {
    match refusal {
        Refusal::Closed => {
            let state =
                if request.state() == ApprovalState::Pending { ApprovalState::Expired } else { request.state() };
            let by = if request.decided_by.is_empty() { String::new() } else { format!(" by {}", request.decided_by) };
            ErrorKind::Conflict
                .error("already_decided", format!("the request is {}{by}; the first decision stands", status(state)))
        }
        Refusal::SignedAlready => {
            ErrorKind::Conflict.error("already_signed", "you have approved it; it waits for another person")
        }
        Refusal::NotAnApprover => ErrorKind::Forbidden.error(
            "not_an_approver",
            format!("only {} may decide calls of this tool", request.approver_names.join(", ")),
        ),
        Refusal::OwnTask => ErrorKind::Forbidden
            .error("own_task", "a submitter may not approve this call of its own task; ask another approver"),
    }
}

fn status(state: ApprovalState) -> &'static str {
    match state {
        ApprovalState::Pending => "pending",
        ApprovalState::Approved => "approved",
        ApprovalState::Edited => "edited",
        ApprovalState::Rejected => "rejected",
        ApprovalState::Expired => "expired",
        ApprovalState::Withdrawn => "withdrawn",
    }
}

fn shown(request: &str, record: ApprovalRecord) -> Approval {
    let text = |text: String| Some(text).filter(|text| !text.is_empty());
    Approval {
        id: approvals::id(request, record.round),
        status: status(record.state()).into(),
        arguments: text(record.edited_arguments).unwrap_or(record.arguments),
        task_id: record.task_id,
        tool: record.tool,
        reason: record.reason,
        root_id: record.root_id,
        agent: record.agent,
        submitter: record.submitter,
        summary: record.summary,
        created_at: record.created_at,
        expires_at: record.expires_at,
        earlier: record.earlier,
        approvals_needed: record.approvals_needed,
        approved_by: record.approved_by,
        decided_by: text(record.decided_by),
        comment: text(record.comment),
    }
}
