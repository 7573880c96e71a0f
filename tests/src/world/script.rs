//! The turns that a script is made of.

use crate::wait::Gate;
use serde_json::{Value, json};

/// One turn of the model. It costs 10 input and 5 output tokens.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub(super) text: Option<String>,
    pub(super) calls: Vec<(String, Value)>,
    pub(super) stop_reason: Option<String>,
    pub(super) error: Option<u16>,
    pub(super) gate: Option<Gate>,
}

/// A turn that ends the task with these words.
pub fn say(text: &str) -> Reply {
    Reply { text: Some(text.into()), ..Reply::default() }
}

/// A turn with one call. Each time that it is given, the call has a new id.
pub fn call(tool: &str, arguments: Value) -> Reply {
    Reply { calls: vec![(tool.into(), arguments)], ..Reply::default() }
}

pub fn delegate(agent: &str, input: &str) -> Reply {
    call("delegate", json!({"agent": agent, "input": input}))
}

/// One turn with the calls of all these.
pub fn calls(each: impl IntoIterator<Item = Reply>) -> Reply {
    Reply { calls: each.into_iter().flat_map(|reply| reply.calls).collect(), ..Reply::default() }
}

impl Reply {
    /// An API error in place of a turn.
    pub fn error(status: u16) -> Self {
        Self { error: Some(status), ..Self::default() }
    }

    /// Not given until the gate is open.
    pub fn held(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    /// In place of `tool_use` or `end_turn`.
    pub fn stop_reason(self, reason: &str) -> Self {
        Self { stop_reason: Some(reason.into()), ..self }
    }
}
