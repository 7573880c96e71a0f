//! A task's prompt and tool list, frozen at its start. Tasks with the same share one record, named by its content.

use super::{Agent, Agents};
use interlock_common::{
    codes, ids, names,
    policy::stored_risk,
    rules::grants,
    run::{Halt, Run},
    tool::Tool,
};
use interlock_proto::{Brief, OfferedTool, Problem, journal_entry::Step};
use parking_lot::Mutex;
use serde_json::Value;
use std::{collections::VecDeque, sync::Arc};

const CACHED_MAX: usize = 256;

/// Those that are known to be in the store.
#[derive(Default)]
pub struct Briefs(Mutex<VecDeque<Cached>>);

struct Cached {
    id: String,
    brief: Arc<Brief>,
    agent: String,
    tools: Vec<Arc<Tool>>,
}

impl Briefs {
    fn find(&self, wanted: impl Fn(&Cached) -> bool) -> Option<(String, Arc<Brief>)> {
        self.0.lock().iter().find(|cached| wanted(cached)).map(|cached| (cached.id.clone(), cached.brief.clone()))
    }

    fn keep(&self, cached: Cached) {
        let mut all = self.0.lock();
        all.retain(|known| known.id != cached.id || known.agent != cached.agent);
        all.push_front(cached);
        all.truncate(CACHED_MAX);
    }
}

impl Agents {
    pub(super) async fn brief(&self, run: &Run, agent: &Agent) -> Result<Arc<Brief>, Halt> {
        if let Some(id) = run.journal(|journal| journal.brief.clone()) {
            if let Some((_, brief)) = self.briefs.find(|cached| cached.id == id) {
                return Ok(brief);
            }
            if let Some(stored) = run.patiently(|| run.namespace.get(names::brief(&id))).await? {
                return Ok(Arc::new(stored.value));
            }
        }
        let task = run.head();
        let mut tools = self.stack.toolbox.list(&grants::narrow(&agent.config.tools, &task.grant)).await;
        tools.retain(|tool| tool.transport.is_some());
        tools.extend(self.stack.delegate_tool(&task.agent).cloned());

        let is_same = |cached: &Cached| {
            cached.agent == task.agent && cached.tools.iter().map(Arc::as_ptr).eq(tools.iter().map(Arc::as_ptr))
        };
        if let Some((id, brief)) = self.briefs.find(is_same) {
            run.step(Step::Started(id));
            return Ok(brief);
        }
        let brief =
            Brief { instructions: agent.instructions.clone(), tools: tools.iter().map(|tool| offer(tool)).collect() };
        let parts = brief
            .tools
            .iter()
            .flat_map(|tool| [tool.name.as_str(), &tool.description, &tool.schema, tool.risk().as_str_name()]);
        let id = ids::derive(&parts.chain([brief.instructions.as_str()]).collect::<Vec<_>>());
        let mut change = run.namespace.change();
        change.put(names::brief(&id), &brief, 0);
        run.commit(&task, change, vec![Step::Started(id.clone())]).await?;
        let brief = Arc::new(brief);
        self.briefs.keep(Cached { id, brief: brief.clone(), agent: task.agent.clone(), tools });
        Ok(brief)
    }

    /// Records the brief for an agent that runs elsewhere. If it has no tools, gives the reason.
    pub(super) async fn list_tools(&self, run: &Run, agent: &Agent) -> Result<Option<Problem>, Halt> {
        if self.brief(run, agent).await?.tools.is_empty()
            && let Some(first) = run.head().grant.first()
            && let Err(why) = self.stack.toolbox.get(first).await
        {
            return Ok(Some(Problem::new(codes::TOOL_UNAVAILABLE, why)));
        }
        Ok(None)
    }
}

/// A tool as the model sees it: without the arguments that are bound.
fn offer(tool: &Tool) -> OfferedTool {
    let (mut schema, bound) = (tool.schema.value().clone(), &tool.policy.bind);
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|name, _| !bound.contains_key(name));
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| name.as_str().is_none_or(|name| !bound.contains_key(name)));
    }
    OfferedTool {
        name: tool.name.clone(),
        description: tool.description.clone(),
        schema: schema.to_string(),
        risk: stored_risk(tool).into(),
    }
}
