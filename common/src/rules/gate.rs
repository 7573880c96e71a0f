//! Who must agree before a call runs.

use crate::config::{AutoApprove, Policy, Risk};
use interlock_proto::Edit;

pub enum Gate<'a> {
    Open,
    /// The rule, if it covers the call; otherwise a person.
    Rule(&'a AutoApprove),
    /// With the reason that the person is given.
    Person(String),
}

/// What sets a call apart from others of its tool.
#[derive(Default)]
pub struct Circumstances<'a> {
    /// Why its key, met again, needs a person.
    pub repeat: Option<&'a str>,
    /// The source of untrusted content in its tree, unless the call is vouched for.
    pub untrusted: Option<&'a str>,
    /// It would undo an effect that another tree has relied on.
    pub relied_on: bool,
}

pub fn gate<'a>(policy: &'a Policy, circumstances: &Circumstances<'_>) -> Gate<'a> {
    let Circumstances { repeat, untrusted, relied_on } = circumstances;
    let reasons = [
        repeat.map(str::to_owned),
        untrusted.map(|source| format!("the task has taken in untrusted content from {source}")),
        relied_on.then(|| "it undoes an effect that another task has relied on".into()),
        policy.always_ask.then(|| "this tool always needs approval".into()),
    ];
    let reasons: Vec<String> = reasons.into_iter().flatten().collect();
    match (policy.risk(), &policy.auto_approve) {
        _ if !reasons.is_empty() => Gate::Person(reasons.join("; ")),
        (Risk::ReadOnly | Risk::Idempotent, _) => Gate::Open,
        (Risk::NonIdempotent, Some(rule)) => Gate::Rule(rule),
        (Risk::NonIdempotent, None) => Gate::Person("it is non-idempotent, and no rule approves it".into()),
    }
}

/// Whether the person who edited a call saw all that bears on it: its schema, and any earlier use of its key.
pub fn edit_stands(edit: &Edit, schema_hash: u64, key: &str, generation: u32) -> bool {
    edit.schema_hash == schema_hash && (generation == 0 || (edit.key == key && edit.generation == generation))
}
