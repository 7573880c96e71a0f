//! The `delegate` tool: it has the orchestrator make a child task, and ends when the child does.

use super::{
    call::{Ending, Mode, Proposed, Valid},
    layer::Next,
};
use crate::{
    arguments::{plain, result_value},
    clock::backoff,
    codes,
    config::{Config, Policy, Risk},
    journal::call_step,
    names,
    record::Stored,
    rules::task::{TaskExt, child_id},
    run::{Halt, Stoppable, Wait},
    schema::Schema,
    tool::{DELEGATE, Tool},
    view,
};
use async_trait::async_trait;
use interlock_proto::{
    DelegateRequest, EndStatus, ParkReason, Stopped, TaskRecord, ToolNames, call_event::Event, delegate_reply::Body,
    journal_entry::Step,
};
use serde_json::json;
use std::{collections::BTreeMap, sync::Arc, time::Duration};

#[async_trait]
pub trait Delegator: Send + Sync + 'static {
    /// `None` if no orchestrator answered. Asking again is harmless.
    async fn delegate(&self, request: DelegateRequest) -> Option<Body>;
}

pub fn tools(config: &Config) -> BTreeMap<String, Arc<Tool>> {
    let tool = |delegates: &[String]| {
        let mut description = "Hand a piece of work to another agent, and get its answer. The agents:".to_owned();
        for (name, agent) in delegates.iter().filter_map(|name| config.agents.get_key_value(name)) {
            description.extend([
                "\n- ",
                name,
                if agent.description.is_empty() { "" } else { ": " },
                &agent.description,
            ]);
        }
        let schema = json!({
            "type": "object",
            "properties": {
                "agent": {"type": "string", "enum": delegates},
                "input": {"type": "string", "minLength": 1, "description": "The whole task. The agent sees nothing else."},
                "tools": {"type": "array", "items": {"type": "string"}, "description": "Limits it to these tools."},
            },
            "required": ["agent", "input"],
            "additionalProperties": false,
        });
        // The child's own calls carry the risk.
        let policy = Arc::new(Policy { stated_risk: Some(Risk::ReadOnly), ..Policy::default() });
        let schema = Arc::new(Schema::compile(schema).ok()?);
        Some(Arc::new(Tool { name: DELEGATE.into(), description, schema, policy, transport: None }))
    };
    let delegators = config.agents.iter().filter(|(_, agent)| !agent.delegates.is_empty());
    delegators.filter_map(|(name, agent)| Some((name.clone(), tool(&agent.delegates)?))).collect()
}

pub async fn delegate(call: Valid, next: Next<Valid, Ending>) -> Result<Ending, Halt> {
    if call.tool.name == DELEGATE { Box::pin(hand_over(call)).await } else { next.run(call).await }
}

async fn hand_over(call: Valid) -> Result<Ending, Halt> {
    if call.mode == Mode::AskOnly {
        return Err(Wait::default().into());
    }
    // Durable first, so that no child exists that its parent's journal does not name.
    if call.look(|call| call.child.is_none()) {
        call.run.step(call_step(call.index, Event::Delegated(child_id(&call.head, call.index))));
    }
    call.run.flush().await?;

    let (task, arguments) = (&call.head, &call.arguments);
    let request = DelegateRequest {
        parent_id: task.id.clone(),
        epoch: task.epoch().unwrap_or_default(),
        call: call.index,
        agent: plain(&arguments["agent"]),
        input: plain(&arguments["input"]),
        tools: arguments["tools"].as_array().map(|names| ToolNames { names: names.iter().map(plain).collect() }),
        at: call.run.journal(|journal| journal.at),
    };
    // Not even a cancel ends this: an unanswered request may yet make the child.
    for failures in 1.. {
        match call.run.interruptible(Stoppable::No, call.stack.delegator.delegate(request.clone())).await? {
            Some(Body::ChildId(_)) => break,
            Some(Body::Refused(problem)) => return Ok(Ending::denied(&problem.code, problem.message)),
            None => call.run.nudge(),
        }
        let pause = tokio::time::sleep(backoff(Duration::from_millis(20), Duration::from_secs(1), failures));
        call.run.interruptible(Stoppable::No, pause).await?;
    }
    Err(Halt::Again)
}

/// The call's ending, once its child has ended. None if the child was never made.
pub async fn join(call: &Proposed, child: &str) -> Result<Option<Ending>, Halt> {
    let run = &call.run;
    let Some(child) = run.patiently(|| run.namespace.task(child)).await? else { return Ok(None) };
    let Some(ended) = child.ended() else { return Err(Wait::on_task(ParkReason::Children, &child).into()) };
    inherit_deadline(call, &child).await?;

    let output = ended.output.as_deref().unwrap_or_default();
    let mut ending = match ended.status() {
        EndStatus::Completed => Ending::succeeded(output),
        status @ (EndStatus::Failed | EndStatus::Cancelled | EndStatus::Partial | EndStatus::RolledBack) => {
            let (status, why) = (view::end_status(status), ended.error.as_ref().map_or("", |error| &error.message));
            Ending::failed(codes::CHILD_FAILED, format!("The task ended {status} ({why}). Its last words: {output}"))
        }
    };
    // The budget is the tree's, and unlike tokens or time the parent could answer without meeting it again.
    if let Some(spent) = ended.error.as_ref().filter(|error| error.code == codes::CALL_BUDGET) {
        ending.note.steps.push(Step::Stopped(Stopped { problem: Some(spent.clone()) }));
    }
    ending.note.after = ended.at;
    Ok(Some(ending.of_sent(DELEGATE, None, &call.look(|call| result_value(&call.arguments)))))
}

/// The time that a child spent waiting for a person is not counted against its parent either.
async fn inherit_deadline(call: &Proposed, child: &TaskRecord) -> Result<(), Halt> {
    let deadline = |task: &TaskRecord| task.budget.map_or(0, |budget| budget.deadline_at);
    if deadline(child) > deadline(&call.head) {
        let (mut change, value) =
            (call.run.namespace.change(), TaskRecord { budget: child.budget, ..call.head.value.clone() });
        let stamp = change.put(names::task(&value.id), &value, 0);
        call.run.rewrite(&call.head, change, Stored { stamp, value }).await?;
    }
    Ok(())
}
