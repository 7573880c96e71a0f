//! What can be refused on sight: bad arguments, a call that loops, and any call once the task must stop.

use super::{
    call::{Ending, Granted, Valid},
    layer::Next,
};
use crate::{
    arguments::{self, canonical},
    codes,
    config::Risk,
    expr::Scope,
    ids,
    rules::{halfway, keys},
    run::Halt,
};
use interlock_proto::Problem;
use serde_json::Value;

pub async fn validate(Granted { call, tool }: Granted, next: Next<Valid, Ending>) -> Result<Ending, Halt> {
    let limits = &call.run.namespace.config.limits;
    let arguments = match call.look(|call| arguments::parse(&call.arguments, limits.arguments_bytes, limits.json_depth))
    {
        Ok(arguments) => arguments,
        Err(error) => {
            let mut ending = Ending::denied(codes::INVALID_ARGUMENTS, error.to_string());
            ending.finished.identity = call.look(|call| ids::hash(&[&tool.name, &call.arguments]));
            return Ok(ending);
        }
    };
    let mut call = Valid { call, tool, arguments, canonical: String::new(), identity: 0, key: None };
    let checked = bind(&mut call).and_then(|()| check(&mut call));
    call.canonical = canonical(&call.arguments);
    call.identity = ids::hash(&[&call.tool.name, &call.canonical]);
    let (identity, purpose) = (call.identity, halfway::purpose(&call.tool.policy, &call.arguments));
    let mut ending = match checked {
        Ok(()) => next.run(call).await?,
        Err(_) if is_looping(&call) => looping(),
        Err(problem) => Ending::denied(&problem.code, problem.message),
    };
    (ending.finished.identity, ending.finished.purpose) = (identity, purpose);
    Ok(ending)
}

fn bind(Valid { call, tool, arguments, .. }: &mut Valid) -> Result<(), Problem> {
    for (name, expr) in &tool.policy.bind {
        match expr.value(Scope { context: Some(call.run.context()), ..Scope::default() }) {
            Ok(Value::Null) | Err(_) => {
                let why = format!("`{name}` comes from `{}`, which the task's context does not give.", expr.source());
                return Err(Problem::new(codes::BIND_FAILED, why));
            }
            Ok(value) => arguments[name] = value,
        }
    }
    Ok(())
}

fn check(call: &mut Valid) -> Result<(), Problem> {
    let policy = &call.tool.policy;
    let misfit = |why| Problem::new(codes::INVALID_ARGUMENTS, format!("The arguments do not fit the schema: {why}"));
    call.tool.schema.check(&call.arguments).map_err(misfit)?;
    if policy.risk() == Risk::NonIdempotent {
        let namespace = &call.run.namespace.config.store.namespace;
        let missing = |name| {
            Problem::new(codes::MISSING_KEY, format!("The argument `{name}` is required: it identifies the call."))
        };
        call.key =
            Some(keys::derive(namespace, &call.head, &call.tool.name, policy, &call.arguments).map_err(missing)?);
    }
    let Some(allow) = &policy.allow else { return Ok(()) };
    match allow.holds(call.scope()) {
        Ok(true) => Ok(()),
        Ok(false) => {
            Err(Problem::new(codes::NOT_ALLOWED, format!("Policy allows this call only where `{}`.", allow.source())))
        }
        Err(error) => Err(Problem::new(codes::NOT_ALLOWED, format!("Policy could not allow this call: {error}"))),
    }
}

pub async fn guard_against_loops(call: Valid, next: Next<Valid, Ending>) -> Result<Ending, Halt> {
    if is_looping(&call) { Ok(looping()) } else { next.run(call).await }
}

fn is_looping(call: &Valid) -> bool {
    call.is_the_agents() && call.run.journal(|journal| journal.repeats.is_looping(call.identity))
}

fn looping() -> Ending {
    let why = "This call has given the same result three times, so it was not run. Do something else, or finish.";
    Ending::denied(codes::REPEATED_CALL, why)
}

pub async fn obey_stop(call: Valid, next: Next<Valid, Ending>) -> Result<Ending, Halt> {
    match call.run.must_stop(&call.head).filter(|_| call.is_the_agents()) {
        Some(problem) => Ok(Ending::denied(&problem.code, format!("Not run: {}.", problem.message))),
        None => next.run(call).await,
    }
}
