//! Takes up a call that was begun before: by an earlier holder, in another task, or in the caller's process.

use super::{
    call::{Ending, Proposed},
    delegate, doubt,
    layer::Next,
    retry,
};
use crate::{arguments::result_value, journal::call_step, run::Halt};
use interlock_proto::{AttemptFailure, OutcomeKind, Risk, call_event::Event};

pub async fn resume(call: Proposed, next: Next<Proposed, Ending>) -> Result<Ending, Halt> {
    let (child, attempt) = call.look(|call| (call.child.clone(), call.open_attempt().map(|open| open.start.clone())));
    if let Some(child) = child
        && let Some(ending) = Box::pin(delegate::join(&call, &child)).await?
    {
        return Ok(ending);
    }
    let Some(attempt) = attempt else { return next.run(call).await };

    if attempt.risk() != Risk::NonIdempotent && !attempt.by_caller {
        let (outcome, reason) = (OutcomeKind::Unknown.into(), doubt::HOLDER_LOST.into());
        let failure = AttemptFailure { outcome, reason, retry_at: call.run.now() };
        call.run.note(retry::failure_note(&call, failure));
        return next.run(call).await;
    }
    let (name, arguments) = call.look(|call| (call.tool.clone(), result_value(call.sent_arguments())));
    let tool = call.stack.toolbox.get(&name).await.ok();
    match Box::pin(doubt::settle(&call, &attempt, tool.as_deref(), &arguments)).await? {
        Some(mut ending) => {
            ending.finished.risk = attempt.risk;
            Ok(ending.of_sent(&name, tool, &arguments))
        }
        // Its holder says that it sent nothing, so the call starts afresh.
        None => {
            let withheld = AttemptFailure { outcome: OutcomeKind::Withheld.into(), ..AttemptFailure::default() };
            call.run.step(call_step(call.index, Event::AttemptFailed(withheld)));
            Err(Halt::Again)
        }
    }
}
