//! Around one attempt: the tool's limits, its timeout, and its transport.

use super::{
    approval::Approved,
    claim::{Claimed, Tried},
    layer::Next,
};
use crate::{
    run::Halt,
    tool::{Failure, Outcome, Request},
};
use std::{sync::Arc, time::Duration};

/// A transport keeps the timeout itself, since it knows whether anything was sent. This is for one that does not.
const TIMEOUT_GRACE: Duration = Duration::from_secs(2);

pub async fn throttle(call: Arc<Approved>, next: Next<Arc<Approved>, Tried>) -> Result<Tried, Halt> {
    let limiter = call.stack.limiter(&call.tool);
    let _turn = call.run.interruptible(call.stoppable(), limiter.admit()).await?;
    next.run(call).await
}

pub async fn timeout(call: Claimed, next: Next<Claimed, Outcome>) -> Result<Outcome, Halt> {
    let limit = call.tool.policy.timeout;
    tokio::time::timeout(limit.0 + TIMEOUT_GRACE, next.run(call)).await.unwrap_or_else(|_| {
        Ok(Outcome::Unknown(Failure {
            reason: format!("no answer within {limit}"),
            transient: true,
            ..Failure::default()
        }))
    })
}

pub async fn transport(call: Claimed) -> Result<Outcome, Halt> {
    let in_time = call.send_by().is_none_or(|deadline| !deadline.has_passed());
    let Some(transport) = call.tool.transport.as_ref().filter(|_| in_time) else { return Ok(Outcome::Withheld) };
    let request = Request {
        arguments: &call.arguments,
        context: call.run.context(),
        key: call.header(),
        once: call.call.key.is_some(),
        send_by: call.send_by(),
        timeout: call.tool.policy.timeout.0,
        traceparent: crate::telemetry::traceparent(&call.run, &call.head, call.index),
    };
    Ok(transport.send(request).await)
}
