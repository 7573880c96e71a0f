//! A call on its way down the stack, each type knowing more than the one before, and its ending on the way up.

use super::Stack;
use crate::{
    arguments::{canonical, plain, redact},
    config::OwnCall,
    expr::{ExprError, Scope},
    ids,
    journal::{Call, Origin},
    rules::halfway,
    run::{Head, Note, Run, Stoppable},
    tool::Tool,
};
use interlock_proto::{AuditEntry, AuditEvent, CallEnd, Finished, Risk};
use serde_json::Value;
use std::{ops::Deref, sync::Arc};

const SUMMARY_BYTES: usize = 300;
/// A model can invent a tool name of any length.
const NAME_BYTES: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Run,
    /// An earlier call of its turn awaits approval. Ask for this one's too, if it needs any, and run nothing.
    AskOnly,
}

#[derive(Clone)]
pub struct Proposed {
    pub stack: Arc<Stack>,
    pub run: Arc<Run>,
    pub head: Head,
    pub index: u32,
    pub mode: Mode,
    /// A first pass assumes that the store knows nothing of the call, and its commit is guarded on that.
    pub first_pass: bool,
}

/// On the task's whitelist.
pub struct Granted {
    pub call: Proposed,
    pub tool: Arc<Tool>,
}

/// With arguments that are bound, fit the schema and are allowed.
pub struct Valid {
    pub call: Proposed,
    pub tool: Arc<Tool>,
    pub arguments: Value,
    pub canonical: String,
    pub identity: u64,
    /// Of a non-idempotent call.
    pub key: Option<String>,
}

pub struct Ending {
    pub finished: Finished,
    /// Recorded together with it.
    pub note: Note,
    pub tool: Option<Arc<Tool>>,
}

impl Proposed {
    pub fn new(stack: Arc<Stack>, run: Arc<Run>, index: u32, mode: Mode) -> Self {
        Self { stack, head: run.head(), run, index, mode, first_pass: true }
    }

    pub fn look<T>(&self, look: impl FnOnce(&Call) -> T) -> T {
        self.run.journal(|journal| look(&journal.calls[self.index as usize]))
    }

    pub fn is_the_agents(&self) -> bool {
        self.look(|call| call.origin == Origin::Agent)
    }

    pub fn stoppable(&self) -> Stoppable {
        if self.is_the_agents() { Stoppable::Yes } else { Stoppable::No }
    }

    pub fn audit(&self, event: AuditEvent, risk: Risk) -> AuditEntry {
        let tool = self.look(|call| crate::text::clip(&call.tool, NAME_BYTES).to_owned());
        AuditEntry { event: event.into(), tool, call: Some(self.index), risk: risk.into(), ..AuditEntry::default() }
    }
}

impl Deref for Valid {
    type Target = Proposed;

    fn deref(&self) -> &Proposed {
        &self.call
    }
}

impl Valid {
    pub fn scope(&self) -> Scope<'_> {
        let (args, context) = (Some(&self.arguments), Some(self.run.context()));
        Scope { args, context, key: self.key.as_deref(), result: None }
    }
}

impl Ending {
    pub fn new(end: CallEnd, code: &str, result: impl Into<String>) -> Self {
        let finished = Finished { end: end.into(), code: code.into(), result: result.into(), ..Finished::default() };
        Self { finished, note: Note::default(), tool: None }
    }

    pub fn succeeded(result: impl Into<String>) -> Self {
        Self::new(CallEnd::Succeeded, "", result)
    }

    pub fn denied(code: &str, why: impl Into<String>) -> Self {
        Self::new(CallEnd::Denied, code, why)
    }

    pub fn failed(code: &str, why: impl Into<String>) -> Self {
        Self::new(CallEnd::Failed, code, why)
    }

    /// Adds a sentence to what the model is told before the result.
    pub fn remark(&mut self, sentence: &str) {
        let note = &mut self.finished.note;
        note.extend([if note.is_empty() { "" } else { " " }, sentence]);
    }

    pub fn of_tool(mut self, tool: Arc<Tool>) -> Self {
        self.finished.set_risk(stored_risk(&tool));
        self.tool = Some(tool);
        self
    }

    /// For a call that ends without passing the layers that would have said what it is.
    pub fn of_sent(mut self, name: &str, tool: Option<Arc<Tool>>, arguments: &Value) -> Self {
        self.finished.identity = ids::hash(&[name, &canonical(arguments)]);
        self.finished.purpose = tool.as_ref().map_or(0, |tool| halfway::purpose(&tool.policy, arguments));
        self.tool = tool;
        self
    }
}

pub fn stored_risk(tool: &Tool) -> Risk {
    tool.policy.risk().into()
}

/// One line for a person. It goes into notifications, so it is made from the redacted arguments.
pub fn summary(tool: &Tool, arguments: &Value, context: &Value) -> String {
    let mut arguments = arguments.clone();
    redact(&mut arguments, &tool.policy.redact);
    let scope = Scope { args: Some(&arguments), context: Some(context), ..Scope::default() };
    let stated = tool.policy.summary.as_ref().and_then(|summary| summary.value(scope).ok());
    let mut line = stated.map_or_else(|| format!("{} {}", tool.name, canonical(&arguments)), |line| plain(&line));
    if line.len() > SUMMARY_BYTES {
        line.truncate(line.floor_char_boundary(SUMMARY_BYTES));
        line.push('…');
    }
    line
}

/// The arguments of a `verify` or `undo` call.
pub fn own_call(call: &OwnCall, scope: Scope<'_>) -> Result<String, ExprError> {
    let arguments = call.args.iter().map(|(name, expr)| Ok((name.clone(), expr.value(scope)?)));
    Ok(Value::Object(arguments.collect::<Result<_, ExprError>>()?).to_string())
}
