//! Makes a child task, once, with a grant that can only narrow.

use super::{Service, until_applied};
use crate::{ApiError, Caller, ErrorKind, dispatch::Launched};
use interlock_common::{
    codes,
    config::Role,
    names,
    record::Stored,
    rules::{
        grants,
        task::{TaskExt, child_id, child_of},
        totals,
    },
    store::{ABSENT, Read},
};
use interlock_proto::{AuditEvent, DelegateReply, DelegateRequest, Problem, TaskRecord, delegate_reply::Body};

impl Service {
    pub async fn delegate(&self, caller: &Caller, request: DelegateRequest) -> Result<DelegateReply, ApiError> {
        caller.require(&[Role::Work])?;
        Ok(DelegateReply { body: Some(until_applied(|| self.make_child(&request)).await?) })
    }

    async fn make_child(&self, request: &DelegateRequest) -> Result<Option<Body>, ApiError> {
        let parent =
            self.namespace.task(&request.parent_id).await?.filter(|parent| parent.epoch() == Some(request.epoch));
        let parent =
            parent.ok_or_else(|| ErrorKind::Conflict.error("wrong_state", "the task has gone to another subagent"))?;
        let id = child_id(&parent, request.call);
        // After the parent is read: once that shows a cancel, no child can appear.
        let [child] = self.namespace.read([Read::Record(names::task(&id))]).await?;
        if child.record::<TaskRecord>()?.is_some() {
            return Ok(Some(Body::ChildId(id)));
        }
        let grant = match self.grant_for(&parent, request) {
            Ok(grant) => grant,
            Err(problem) => return Ok(Some(Body::Refused(problem))),
        };
        let mut change = self.namespace.change();
        let child = TaskRecord {
            agent: request.agent.clone(),
            input: request.input.clone(),
            grant,
            ..child_of(&parent, id.clone(), change.now.max(request.at))
        };
        let most = self.namespace.config.limits.tasks_per_tree;
        change.guard(names::task(&parent.id), parent.stamp);
        change.commit.additions.push(totals::count(
            names::descendants(parent.root()),
            1,
            Some(most.saturating_sub(1).into()),
        ));
        let entry = change.audit(&id, parent.root(), AuditEvent::TaskDelegated);
        (entry.subject, entry.reason) =
            (parent.id.clone(), format!("to {}, with: {}", child.agent, child.grant.join(", ")));
        self.distrust_input(&mut change, &child);
        Ok(match self.launch(change, Stored { stamp: ABSENT, value: child }).await? {
            Launched::Applied(_) => Some(Body::ChildId(id)),
            Launched::Conflict | Launched::QueueFull => None,
            Launched::OverCap => {
                let why = format!(
                    "The tree has {most} tasks already (limits.tasks_per_tree), so nothing more can be delegated."
                );
                Some(Body::Refused(Problem::new(codes::TREE_TOO_LARGE, why)))
            }
        })
    }

    fn grant_for(&self, parent: &TaskRecord, request: &DelegateRequest) -> Result<Vec<String>, Problem> {
        let config = &self.namespace.config;
        if let Some(cancelled) = parent.must_stop(0) {
            return Err(cancelled);
        }
        if !config.agents.get(&parent.agent).is_some_and(|agent| agent.delegates.contains(&request.agent)) {
            return Err(Problem::new(codes::NOT_WHITELISTED, "This agent may not delegate to that one."));
        }
        if parent.depth >= config.limits.delegation_depth {
            let why =
                format!("Delegation is {} deep already (limits.delegation_depth). Do the work yourself.", parent.depth);
            return Err(Problem::new(codes::DELEGATION_TOO_DEEP, why));
        }
        let most = grants::narrow(&parent.grant, &grants::reach(config, &request.agent));
        grants::within(most, request.tools.as_ref().map(|tools| tools.names.as_slice())).map_err(|outside| {
            Problem::new(
                codes::OUTSIDE_GRANT,
                format!("`{outside}` cannot be passed on: this task or that agent does not have it."),
            )
        })
    }
}
