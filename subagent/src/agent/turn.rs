//! Asks the model for one turn, within the tree's budget, and records what came of it.

use super::{LimitedModel, conversation::Conversation, stop};
use interlock_common::{
    clock::{backoff, millis},
    codes,
    model::{ModelError, ModelErrorKind},
    names,
    rules::{retries, task::TaskExt, totals},
    run::{Halt, Run, Stoppable},
    store::Addition,
};
use interlock_proto::{ModelFailure, ModelTurn, Problem, Usage, journal_entry::Step};
use std::time::Duration;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const BACKOFF_MAX: Duration = Duration::from_secs(60);
/// The least wait once the model's retry budget is spent.
const OUTAGE_BACKOFF: Duration = Duration::from_secs(10);
const CUT_OFFS_MAX: u32 = 2;

pub async fn take(run: &Run, model: &LimitedModel, conversation: &mut Conversation) -> Result<(), Halt> {
    let (failures, cut_offs, retry_at) =
        run.journal(|journal| (journal.model_failures, journal.cut_offs, journal.model_retry_at));
    run.wait_until(Stoppable::Yes, retry_at).await?;
    if !has_tokens_left(run).await? {
        stop(run, Some(Problem::new(codes::TOKEN_BUDGET, "the tree has used its model tokens; raise budget.tokens")));
        return Ok(());
    }
    if failures == 0 {
        model.limiter.note_first_attempt();
    }
    let chat = run.journal(|journal| conversation.catch_up(journal));
    let ask = async {
        let _turn = model.limiter.admit().await;
        let started_at = run.now();
        let answer = chat.complete(cut_offs).await;
        interlock_common::telemetry::observe_model(run, started_at, &answer);
        Ok(ModelTurn { took_ms: run.now().saturating_sub(started_at) as u32, ..answer? })
    };
    let most = run.namespace.config.limits.calls_per_turn;
    let (failure, problem) = match run.interruptible(Stoppable::Yes, ask).await? {
        Ok(turn) if turn.calls.len() <= most => return record_turn(run, turn).await,
        Ok(turn) => {
            let why =
                format!("the model asked for {} calls in one turn; limits.calls_per_turn is {most}", turn.calls.len());
            (
                ModelFailure { usage: turn.usage, ..ModelFailure::default() },
                Some(Problem::new(codes::TOO_MANY_CALLS, why)),
            )
        }
        Err(error) => judge(error, model, failures + 1, cut_offs, run.now()),
    };
    spend(run, failure.usage, 0, Step::ModelFailed(failure)).await?;
    if problem.is_some() {
        stop(run, problem);
    }
    Ok(())
}

/// The failure to record, and the reason to stop if no attempt follows.
fn judge(
    error: ModelError,
    model: &LimitedModel,
    failures: u32,
    cut_offs: u32,
    now: u64,
) -> (ModelFailure, Option<Problem>) {
    let next = match error.kind {
        ModelErrorKind::Transient { retry_after } => {
            let least = if model.limiter.may_retry() { Duration::ZERO } else { OUTAGE_BACKOFF };
            let wait = backoff(FIRST_BACKOFF.max(least), BACKOFF_MAX, failures).max(retry_after.unwrap_or_default());
            (failures < model.attempts && wait <= retries::RETRY_AFTER_MAX).then_some(wait).ok_or(codes::MODEL_ERROR)
        }
        ModelErrorKind::CutOff => (cut_offs < CUT_OFFS_MAX).then_some(Duration::ZERO).ok_or(codes::MODEL_CUT_OFF),
        ModelErrorKind::Refused => Err(codes::MODEL_REFUSED),
        ModelErrorKind::ContextFull => Err(codes::CONTEXT_FULL),
        ModelErrorKind::Permanent => Err(codes::MODEL_ERROR),
    };
    let problem = next.err().map(|code| Problem::new(code, &error.reason));
    let (retry_at, cut_off) = (next.map_or(0, |wait| now + millis(wait)), error.kind == ModelErrorKind::CutOff);
    (ModelFailure { reason: error.reason, retry_at, usage: Some(error.usage), cut_off }, problem)
}

async fn record_turn(run: &Run, turn: ModelTurn) -> Result<(), Halt> {
    let calls = turn.calls.len() as u64;
    if !spend(run, turn.usage, calls, Step::Turn(turn)).await? {
        stop(run, Some(Problem::new(codes::CALL_BUDGET, "the tree has used its tool calls; raise budget.calls")));
    }
    Ok(())
}

async fn has_tokens_left(run: &Run) -> Result<bool, Halt> {
    let task = run.head();
    let Some(tokens) = task.budget.map(|budget| budget.tokens).filter(|tokens| *tokens > 0) else { return Ok(true) };
    Box::pin(add(run, vec![totals::count(names::tokens_spent(task.root()), 0, Some(tokens - 1))], None)).await
}

/// Records a step with what it cost. False if its calls do not fit the budget.
async fn spend(run: &Run, usage: Option<Usage>, calls: u64, step: Step) -> Result<bool, Halt> {
    let task = run.head();
    let budget = task.budget.unwrap_or_default();
    let tokens = usage.map_or(0, |usage| usage.input_tokens.saturating_add(usage.output_tokens));
    let tokens = (budget.tokens > 0).then(|| totals::count(names::tokens_spent(task.root()), tokens, None));
    let calls = (budget.calls > 0 && calls > 0)
        .then(|| totals::count(names::calls_spent(task.root()), calls, Some(budget.calls)));
    if tokens.is_none() && calls.is_none() {
        run.step(step);
        return Ok(true);
    }
    if Box::pin(add(run, tokens.iter().cloned().chain(calls).collect(), Some(&step))).await? {
        return Ok(true);
    }
    // Not committed by itself: the caller's stop must be recorded with it, or a crash would let the calls run.
    Box::pin(add(run, tokens.into_iter().collect(), None)).await?;
    run.step(step);
    Ok(false)
}

async fn add(run: &Run, additions: Vec<Addition>, step: Option<&Step>) -> Result<bool, Halt> {
    loop {
        let mut change = run.namespace.change();
        change.commit.additions.clone_from(&additions);
        match run.commit(&run.head(), change, step.cloned().into_iter().collect()).await {
            Ok(()) => return Ok(true),
            Err(Halt::OverCap(_)) => return Ok(false),
            Err(Halt::Again) => {}
            Err(halt) => return Err(halt),
        }
    }
}
