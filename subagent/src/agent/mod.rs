//! The agent loop. It keeps no place of its own: each step is decided from the journal, so any subagent can go on.

mod brief;
mod calls;
mod conclude;
mod conversation;
mod turn;
mod undo;

use brief::Briefs;
use conclude::Conclusion;
use conversation::Conversation;
use interlock_common::{
    codes,
    config::{AgentConfig, Config, MissingVariable},
    journal::Journal,
    model::Model,
    policy::Stack,
    run::{Halt, Run},
    throttle::Limiter,
};
use interlock_proto::{Problem, Stopped, TaskKind, journal_entry::Step};
use std::{collections::BTreeMap, sync::Arc};

/// The agents that one subagent runs.
pub struct Agents {
    stack: Arc<Stack>,
    briefs: Briefs,
    agents: BTreeMap<String, Agent>,
}

struct Agent {
    config: AgentConfig,
    instructions: String,
    model: Option<Arc<LimitedModel>>,
}

struct LimitedModel {
    model: Arc<dyn Model>,
    limiter: Limiter,
    attempts: u32,
}

/// What one assignment keeps between its steps.
#[derive(Default)]
pub struct Memory {
    conversation: Option<Conversation>,
}

impl Agents {
    pub fn new(
        config: &Config,
        names: &[String],
        stack: Arc<Stack>,
        models: BTreeMap<String, Arc<dyn Model>>,
    ) -> Result<Self, MissingVariable> {
        let limit = |(name, model)| {
            let config = config.models.get(&name)?;
            Some((
                name,
                Arc::new(LimitedModel { model, limiter: Limiter::new(config.throttle), attempts: config.attempts }),
            ))
        };
        let models: BTreeMap<String, _> = models.into_iter().filter_map(limit).collect();
        let mut agents = BTreeMap::new();
        for (name, config) in config.agents.iter().filter(|(name, _)| names.contains(name)) {
            let instructions = config.instructions.resolve(&format!("agents.{name}.instructions"))?;
            let model = config.model.as_ref().and_then(|model| models.get(model)).cloned();
            agents.insert(name.clone(), Agent { config: config.clone(), instructions, model });
        }
        Ok(Self { stack, briefs: Briefs::default(), agents })
    }

    /// Takes a task as far as it can go: to its conclusion, or to something that it must wait for.
    pub async fn advance(&self, run: &Arc<Run>, memory: &mut Memory) -> Result<Conclusion, Halt> {
        let Some(agent) = self.agents.get(&run.head().agent) else { return Err(Halt::Leave) };
        loop {
            run.stay()?;
            calls::finish_open(&self.stack, run).await?;
            if run.journal(|journal| journal.stopped.is_some()) {
                return Box::pin(self.conclude(run, agent)).await;
            }
            let head = run.head();
            let must_stop = run.must_stop(&head);
            match head.kind() {
                TaskKind::Agent => self.think(run, agent, must_stop, memory).await?,
                TaskKind::External => stop(run, must_stop.filter(|problem| problem.code == codes::CANCELLED)),
                TaskKind::Call if head.call.is_none() => stop(run, self.list_tools(run, agent).await?),
                TaskKind::Call => {
                    let code = run.journal(|journal| Some(journal.calls.first()?.finished.as_ref()?.code.clone()));
                    stop(run, must_stop.filter(|problem| Some(&problem.code) == code.as_ref()));
                }
            }
        }
    }

    /// One step of an agent none of whose calls is open.
    async fn think(
        &self,
        run: &Arc<Run>,
        agent: &Agent,
        must_stop: Option<Problem>,
        memory: &mut Memory,
    ) -> Result<(), Halt> {
        let problem = must_stop.or_else(|| run.journal(|journal| runaway(journal, agent.config.max_iterations)));
        if run.journal(has_answered) {
            let reminder = if problem.is_none() { Box::pin(self.reminder(run)).await? } else { None };
            reminder.map_or_else(|| stop(run, None), |text| run.step(Step::Reminder(text)));
        } else if problem.is_some() {
            stop(run, problem);
        } else if let Some(model) = &agent.model {
            let conversation = match &mut memory.conversation {
                Some(conversation) => conversation,
                none => none.insert(Box::pin(self.open_conversation(run, agent, model)).await?),
            };
            turn::take(run, model, conversation).await?;
        } else {
            stop(run, Some(Problem::new(codes::MODEL_ERROR, "the agent has no model; set its `model`")));
        }
        Ok(())
    }
}

fn stop(run: &Run, problem: Option<Problem>) {
    run.step(Step::Stopped(Stopped { problem }));
}

fn has_answered(journal: &Journal) -> bool {
    journal.turns.last().is_some_and(|turn| turn.calls.is_empty() && !turn.model.paused && turn.reminder.is_none())
}

fn runaway(journal: &Journal, max_iterations: u32) -> Option<Problem> {
    if journal.repeats.insisted {
        return Some(Problem::new(codes::LOOP_DETECTED, "the model kept repeating a call that gave the same result"));
    }
    (journal.turns.len() >= max_iterations as usize).then(|| {
        let why =
            format!("the model had not finished after {max_iterations} turns; raise max_iterations if it needs more");
        Problem::new(codes::MAX_ITERATIONS, why)
    })
}
