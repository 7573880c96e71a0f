//! An attempt whose outcome the task does not know: it waits for a verdict, and looks for evidence meanwhile.

use super::{
    call::{Ending, Mode, Proposed, own_call, summary},
    retry,
};
use crate::{
    arguments::{plain, result_value},
    codes,
    config::Verify,
    expr::Scope,
    journal::{Call, Origin, call_step},
    names,
    record::{Seen, Stored},
    rules::{doubts, keys},
    run::{Halt, Wait},
    store::ABSENT,
    tool::Tool,
};
use interlock_proto::{
    AttemptFailure, Attempted, CallEnd, DoubtRecord, KeyRecord, OutcomeKind, OwnCall, ParkReason, Risk, Verdict,
    Witness, call_event::Event, journal_entry::Step, own_call::Purpose,
};
use serde_json::Value;

pub const HOLDER_LOST: &str = "its subagent was lost before the outcome was recorded";
const NOT_REPORTED: &str = "the caller did not report the outcome in time";

/// The waits between probes double from this.
const FIRST_GAP_MS: u64 = 500;
const PROBES_BEFORE_A_PERSON: u32 = 4;
/// The last is about an hour after the first.
const PROBES_MAX: u32 = 14;

/// The call's ending once there is a verdict; none if the verdict is that nothing was tried.
pub async fn settle(
    call: &Proposed,
    attempt: &Attempted,
    tool: Option<&Tool>,
    arguments: &Value,
) -> Result<Option<Ending>, Halt> {
    let (run, token) = (&call.run, &attempt.token);
    let (doubt, key) = run.patiently(|| run.namespace.claim(token, &attempt.key)).await?;
    let Some(doubt) = doubt else {
        let report_by = attempt.send_by + attempt.timeout_ms;
        if attempt.by_caller && run.now() < report_by {
            let wait = Wait::on(ParkReason::Caller, names::verdict_given(token), names::doubt(token), ABSENT);
            return Err(Wait { until: report_by, ..wait }.into());
        }
        if attempt.risk() != Risk::NonIdempotent {
            return Ok(Some(failed(call, OutcomeKind::Unknown, NOT_REPORTED, "")));
        }
        let reason = if attempt.by_caller { NOT_REPORTED } else { HOLDER_LOST };
        open(call, attempt, tool, arguments, &key, reason).await?;
        return Err(Halt::Again);
    };
    if let Some(verdict) = &doubt.verdict {
        run.confirm(&call.head, vec![(names::doubt(token), doubt.stamp)]).await?;
        return Ok(ending(call, verdict));
    }
    if !call.look(|call| call.doubted) {
        run.step(call_step(call.index, Event::Doubted(token.clone())));
    }
    let inquiry = Inquiry { call, attempt, arguments, doubt: &doubt, key: &key };
    match tool.and_then(|tool| tool.policy.verify.as_ref()) {
        Some(verify) => inquiry.probe(verify).await,
        None => inquiry.wait(doubt.probe.clone(), true, 0).await,
    }
}

pub async fn open(
    call: &Proposed,
    attempt: &Attempted,
    tool: Option<&Tool>,
    arguments: &Value,
    key: &Seen<KeyRecord>,
    reason: &str,
) -> Result<(), Halt> {
    let mut doubt = call.look(|stored| doubts::describe(&call.head, call.index, stored, attempt));
    doubt.reason = reason.into();
    doubt.summary = tool.map_or_else(|| doubt.tool.clone(), |tool| summary(tool, arguments, call.run.context()));
    let mut change = call.run.namespace.change();
    doubts::open(&mut change, &attempt.token, doubt, key);
    call.run.commit(&call.head, change, vec![call_step(call.index, Event::Doubted(attempt.token.clone()))]).await
}

fn ending(call: &Proposed, verdict: &Verdict) -> Option<Ending> {
    match (verdict.outcome(), verdict.witness()) {
        (OutcomeKind::Withheld, _) => None,
        (OutcomeKind::Done, witness) => {
            let mut ending = Ending::succeeded(&verdict.result);
            match witness {
                Witness::Holder => {}
                Witness::Probe => ending.remark("The answer was lost, but a check found that the call took effect."),
                Witness::Person => {
                    ending.remark("The answer was lost, but a person confirmed that the call took effect.")
                }
            }
            Some(ending)
        }
        (outcome, Witness::Holder | Witness::Probe) => {
            Some(failed(call, outcome, "it did not succeed", &verdict.result))
        }
        (_, Witness::Person) => Some(Ending::failed(
            codes::DID_NOT_HAPPEN,
            "The answer was lost, and a person found that the call had no effect.",
        )),
    }
}

fn failed(call: &Proposed, outcome: OutcomeKind, reason: &str, answer: &str) -> Ending {
    retry::last_failure(call, AttemptFailure { outcome: outcome.into(), reason: reason.into(), retry_at: 0 }, answer)
}

/// An open doubt. Each method ends in a [`Halt`], since only a stored verdict ends the call.
struct Inquiry<'a> {
    call: &'a Proposed,
    attempt: &'a Attempted,
    arguments: &'a Value,
    doubt: &'a Stored<DoubtRecord>,
    key: &'a Seen<KeyRecord>,
}

impl Inquiry<'_> {
    async fn probe<T>(&self, verify: &Verify) -> Result<T, Halt> {
        let Proposed { run, stack, index, .. } = self.call;
        let (count, last) = run.journal(|journal| {
            let mut probes = (0..).zip(&journal.calls).filter(|(_, call)| call.origin == Origin::Probe(*index));
            (probes.clone().count() as u32, probes.by_ref().last().map(|(index, call): (u32, _)| (index, call.clone())))
        });
        let header = keys::header(&self.attempt.key, self.attempt.generation);
        let scope =
            Scope { args: Some(self.arguments), context: Some(run.context()), key: Some(&header), result: None };

        if let Some((index, probe)) = last {
            if probe.finished.is_none() {
                stack.call(run, index, Mode::Run).await?;
                return Err(Halt::Again);
            }
            let seen = match self.weigh(verify, &probe, scope) {
                Ok(result) => return self.rule(result).await,
                Err(seen) => seen,
            };
            let next_at = if count < PROBES_MAX { probe.finished_at + (FIRST_GAP_MS << (count - 1)) } else { 0 };
            if next_at == 0 || run.now() < next_at {
                return self.wait(Some(seen), count >= PROBES_BEFORE_A_PERSON, next_at).await;
            }
        }
        match own_call(&verify.call, scope) {
            Ok(arguments) => {
                let purpose = Some(Purpose::Probe(*index));
                run.step(Step::OwnCall(OwnCall { tool: verify.call.tool.clone(), arguments, purpose }));
                Err(Halt::Again)
            }
            Err(error) => self.wait(Some(format!("no probe could be made: {error}")), true, 0).await,
        }
    }

    /// The result for the model if the probe proves the effect, and otherwise what it saw.
    fn weigh(&self, verify: &Verify, probe: &Call, scope: Scope<'_>) -> Result<String, String> {
        let tool = &probe.tool;
        let finished = probe.finished.as_ref().filter(|finished| finished.end() == CallEnd::Succeeded);
        let text = &finished.ok_or_else(|| format!("{tool} gave no answer"))?.result;
        let result = result_value(text);
        let scope = Scope { result: Some(&result), ..scope };
        if !verify.happened.holds(scope).map_err(|error| format!("{tool} answered, but {error}"))? {
            return Err(format!("{tool} found nothing, which is no proof: the request may still be on its way"));
        }
        let by_key = verify.call.args.values().chain([&verify.happened]).any(|expr| expr.reads("call"));
        if self.attempt.generation > 1 && !by_key {
            return Err(format!("{tool} found an effect, but it may be that of an earlier call with this key"));
        }
        Ok(verify
            .result
            .as_ref()
            .and_then(|expr| expr.value(scope).ok())
            .map_or_else(|| text.clone(), |value| plain(&value)))
    }

    async fn rule<T>(&self, result: String) -> Result<T, Halt> {
        let verdict =
            Verdict { outcome: OutcomeKind::Done.into(), result, witness: Witness::Probe.into(), by: String::new() };
        let (mut change, seen) = (self.call.run.namespace.change(), Some(self.doubt.clone()));
        if doubts::rule(&mut change, &self.attempt.token, &seen, self.doubt, self.key, verdict).is_ok() {
            self.call.run.commit(&self.call.head, change, Vec::new()).await?;
        }
        Err(Halt::Again)
    }

    async fn wait<T>(&self, probe: Option<String>, raise: bool, until: u64) -> Result<T, Halt> {
        let (token, raised, mut stamp) = (&self.attempt.token, raise || self.doubt.raised, self.doubt.stamp);
        if (&probe, raised) != (&self.doubt.probe, self.doubt.raised) {
            let mut change = self.call.run.namespace.change();
            stamp = doubts::annotate(&mut change, token, self.doubt, probe, raised).stamp;
            self.call.run.commit(&self.call.head, change, Vec::new()).await?;
        }
        let wait = Wait::on(ParkReason::Doubt, names::verdict_given(token), names::doubt(token), stamp);
        Err(Wait { until, needs_person: raised, ..wait }.into())
    }
}
