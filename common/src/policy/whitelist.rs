//! A task calls only its agent's tools, within its grant.

use super::{
    call::{Ending, Granted, Proposed},
    layer::Next,
};
use crate::{
    codes,
    rules::grants,
    run::Halt,
    tool::{DELEGATE, Tool},
};
use interlock_proto::{Problem, Risk, TaskKind};
use std::sync::Arc;

pub async fn whitelist(call: Proposed, next: Next<Granted, Ending>) -> Result<Ending, Halt> {
    match tool_of(&call).await {
        Ok(tool) => Ok(next.run(Granted { call, tool: tool.clone() }).await?.of_tool(tool)),
        Err(problem) => {
            let mut ending = Ending::denied(&problem.code, problem.message);
            // It is whitelisted and nothing says that it only reads, so it stays outstanding.
            if problem.code == codes::TOOL_UNAVAILABLE {
                ending.finished.set_risk(Risk::NonIdempotent);
            }
            Ok(ending)
        }
    }
}

pub async fn tool_of(call: &Proposed) -> Result<Arc<Tool>, Problem> {
    let (task, name) = (&call.head, call.look(|call| call.tool.clone()));
    let refusal = || {
        Problem::new(
            codes::NOT_WHITELISTED,
            "This task may not call that tool. Use only the tools that you were offered.",
        )
    };
    if name == DELEGATE {
        let tool = call.stack.delegate_tool(&task.agent).filter(|_| task.kind() == TaskKind::Agent);
        return tool.cloned().ok_or_else(refusal);
    }
    // A tool's `verify` and `undo` tools come with it.
    if call.is_the_agents() {
        let agent = call.run.namespace.config.agents.get(&task.agent).ok_or_else(refusal)?;
        if !grants::allows(&agent.tools, &name) || !grants::allows(&task.grant, &name) {
            return Err(refusal());
        }
    }
    let tool = call.stack.toolbox.get(&name).await.map_err(|why| Problem::new(codes::TOOL_UNAVAILABLE, why))?;
    let has_caller = task.kind() == TaskKind::Call && call.is_the_agents();
    if tool.transport.is_some() || has_caller { Ok(tool) } else { Err(refusal()) }
}
