//! The policy stack: the only way to a tool.

mod approval;
mod call;
mod claim;
mod delegate;
mod doubt;
mod earlier;
mod layer;
mod record;
mod resume;
mod retry;
mod send;
mod validate;
mod whitelist;

pub use call::{Mode, own_call, stored_risk};
pub use delegate::Delegator;

use crate::{
    config::Config,
    run::{Halt, Run},
    throttle::Limiter,
    tool::{Tool, Toolbox},
};
use call::Proposed;
use layer::{Next, layer};
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc};
use tower::ServiceBuilder;

/// A call goes down from the top, and its result comes back up.
fn assemble() -> Next<Proposed, ()> {
    ServiceBuilder::new()
        // First, so that refusals are recorded too.
        .layer(layer(record::record))
        // Before any policy: what was begun must be seen to its end, whatever has changed since.
        .layer(layer(resume::resume))
        .layer(layer(whitelist::whitelist))
        // Bind, schema, allow. Before approval: nobody should review a malformed call.
        .layer(layer(validate::validate))
        .layer(layer(validate::guard_against_loops))
        .layer(layer(validate::obey_stop))
        .layer(layer(delegate::delegate))
        // Before approval: nobody is asked about what is done or was rejected.
        .layer(layer(earlier::earlier_effect))
        .layer(layer(approval::approval))
        // Outside the claim, so that every attempt is fenced and on record before it leaves.
        .layer(layer(retry::retry))
        // Outside the claim, whose deadline must not run down in a queue.
        .layer(layer(send::throttle))
        .layer(layer(claim::claim))
        .layer(layer(send::timeout))
        .service(Next::new(send::transport))
}

pub struct Stack {
    service: Next<Proposed, ()>,
    pub toolbox: Arc<dyn Toolbox>,
    delegator: Arc<dyn Delegator>,
    /// The `delegate` tool of each agent that has one.
    delegate_tools: BTreeMap<String, Arc<Tool>>,
    limiters: Mutex<BTreeMap<String, Arc<Limiter>>>,
}

impl Stack {
    pub fn new(config: &Config, toolbox: Arc<dyn Toolbox>, delegator: Arc<dyn Delegator>) -> Arc<Self> {
        let delegate_tools = delegate::tools(config);
        Arc::new(Self { service: assemble(), toolbox, delegator, delegate_tools, limiters: Mutex::default() })
    }

    /// Takes the call with this index in the task's journal to its end, or says what it waits for.
    pub async fn call(self: &Arc<Self>, run: &Arc<Run>, index: u32, mode: Mode) -> Result<(), Halt> {
        self.service.run(Proposed::new(self.clone(), run.clone(), index, mode)).await
    }

    /// Whether the call must run alone and in its order.
    pub async fn is_write(self: &Arc<Self>, run: &Arc<Run>, index: u32) -> bool {
        let call = Proposed::new(self.clone(), run.clone(), index, Mode::Run);
        call.look(crate::journal::Call::is_write)
            || whitelist::tool_of(&call).await.is_ok_and(|tool| tool.policy.is_write())
    }

    pub fn delegate_tool(&self, agent: &str) -> Option<&Arc<Tool>> {
        self.delegate_tools.get(agent)
    }

    fn limiter(&self, tool: &Tool) -> Arc<Limiter> {
        let mut limiters = self.limiters.lock();
        if let Some(limiter) = limiters.get(&tool.name) {
            return limiter.clone();
        }
        limiters.entry(tool.name.clone()).or_insert_with(|| Arc::new(Limiter::new(tool.policy.throttle))).clone()
    }
}
