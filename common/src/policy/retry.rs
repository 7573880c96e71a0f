//! Tries a call again where its risk allows. The count and the waits are in the journal, so a crash resets neither.

use super::{
    approval::Approved,
    call::{Ending, Proposed},
    claim::Tried,
    layer::Next,
};
use crate::{
    clock::millis,
    codes,
    journal::call_step,
    rules::retries,
    run::{Halt, Note},
    tool::Outcome,
};
use interlock_proto::{AttemptFailure, AuditEntry, AuditEvent, OutcomeKind, Risk, call_event::Event};
use std::sync::Arc;

pub async fn retry(call: Arc<Approved>, next: Next<Arc<Approved>, Tried>) -> Result<Ending, Halt> {
    let (run, policy, limiter) = (&call.run, &call.tool.policy, call.stack.limiter(&call.tool));
    let (made, last) =
        call.look(|call| (call.attempts.len() as u32, call.attempts.last().and_then(|last| last.failure.clone())));
    match last {
        None => limiter.note_first_attempt(),
        Some(last) if made >= policy.attempts => return Ok(given_up(&call, &last, "")),
        Some(last) => run.wait_until(call.stoppable(), last.retry_at).await?,
    }

    let Tried { outcome, mut settlement } = next.run(call.clone()).await?;
    let (kind, failure) = match outcome {
        Outcome::Done(output) => {
            if let Some(settlement) = &mut settlement {
                (settlement.outcome, settlement.result) = (OutcomeKind::Done, output.text.clone());
            }
            let mut ending = Ending::succeeded(output.text);
            (ending.finished.images, ending.note.settlement) = (output.images, settlement);
            // Only an agent that runs elsewhere can use it.
            ending.finished.mcp_result = output.mcp_result.filter(|_| call.head.call.is_some());
            return Ok(ending);
        }
        Outcome::NeverSent(failure) => (OutcomeKind::NeverSent, failure),
        Outcome::Refused(failure) => (OutcomeKind::Refused, failure),
        Outcome::Unknown(failure) => (OutcomeKind::Unknown, failure),
        Outcome::Withheld => {
            (OutcomeKind::Withheld, crate::tool::Failure { reason: WITHHELD.into(), ..Default::default() })
        }
    };
    if let Some(settlement) = &mut settlement {
        (settlement.outcome, settlement.result) = (kind, failure.answer.clone());
    }
    let delay = retries::delay(policy, made + 1, &failure).filter(|_| limiter.may_retry());
    let retry_at = delay.map_or(0, |delay| run.now() + millis(delay));
    let stored = AttemptFailure { outcome: kind.into(), reason: failure.reason, retry_at };
    if delay.is_none() && kind != OutcomeKind::Withheld {
        let mut ending = last_failure(&call, stored, &failure.answer);
        ending.note.settlement = settlement;
        return Ok(ending);
    }
    // From the top, so that a cancel, or a policy that has been tightened, applies to the next attempt.
    run.note(Note { settlement, ..failure_note(&call, stored) });
    Err(Halt::Again)
}

const WITHHELD: &str = "its deadline passed before it could be sent";

pub fn failure_note(call: &Proposed, failure: AttemptFailure) -> Note {
    let (risk, attempt, key) =
        call.look(|stored| (stored.risk(), stored.attempts.len() as u32, stored.key(&call.head, call.index)));
    let (key, reason) = (key.unwrap_or_default(), failure.reason.clone());
    let audit = AuditEntry { attempt, key, reason, ..call.audit(AuditEvent::AttemptFailed, risk) };
    Note { steps: vec![call_step(call.index, Event::AttemptFailed(failure))], audits: vec![audit], ..Note::default() }
}

/// The ending of a call whose open attempt has failed and is its last.
pub fn last_failure(call: &Proposed, failure: AttemptFailure, answer: &str) -> Ending {
    let ending = given_up(call, &failure, answer);
    Ending { note: failure_note(call, failure), ..ending }
}

fn given_up(call: &Proposed, last: &AttemptFailure, answer: &str) -> Ending {
    let (risk, possibly_done) = call.look(|call| (call.risk(), call.possibly_done()));
    let (code, verdict) = match last.outcome() {
        OutcomeKind::Unknown if risk == Risk::ReadOnly => (codes::TOOL_FAILED, "The call failed"),
        // A later refusal never clears an unknown.
        _ if possibly_done => (codes::OUTCOME_UNKNOWN, "The outcome is unknown"),
        OutcomeKind::Unknown | OutcomeKind::Done => {
            (codes::OUTCOME_UNKNOWN, "The outcome is unknown, so it may have taken effect")
        }
        OutcomeKind::Refused => (codes::REFUSED, "The tool refused the call"),
        OutcomeKind::NeverSent | OutcomeKind::Withheld => (codes::NEVER_SENT, "The call was never sent"),
    };
    Ending::failed(code, format!("{verdict}: {}. {answer}", last.reason).trim_end())
}
