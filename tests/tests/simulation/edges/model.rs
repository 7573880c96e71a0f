//! A model that never answers the same way twice, and always says that it is done. A hijacked one asks for anything.

use super::tools::INJECTION;
use crate::{
    cluster::Process,
    schedule::Kind,
    setup::{INVOICES, Job, pick},
    world::{World, one_in, pause},
};
use async_trait::async_trait;
use interlock_common::model::{Chat, Message, Model, ModelError, ModelErrorKind};
use interlock_proto::{Brief, ModelTurn, ProposedCall, Usage};
use serde_json::{Value, json};
use std::sync::Arc;

const TOOLS: [&str; 15] =
    ["look", "fetch", "mark", "pay", "mail", "find", "refund", "unmark", "wipe", "print", "PAY", "pay ", "*", "p*", ""];

pub struct SimModel(pub Arc<Process>);

impl Model for SimModel {
    fn open(self: Arc<Self>, brief: &Arc<Brief>) -> Box<dyn Chat> {
        Box::new(SimChat { process: self.0.clone(), brief: brief.clone(), job: 0, turns: 0, is_reminded: false })
    }
}

struct SimChat {
    process: Arc<Process>,
    brief: Arc<Brief>,
    job: usize,
    turns: u32,
    is_reminded: bool,
}

#[async_trait]
impl Chat for SimChat {
    fn push(&mut self, message: Message<'_>) {
        let world = &self.process.world;
        match message {
            Message::User(text) => {
                self.job = Job::named_by(text).unwrap_or(self.job);
                self.is_reminded = text.contains("Still to be called");
                if self.is_reminded {
                    world.reach("reminded");
                }
                if text.ends_with("for inbox") {
                    world.taint(self.job);
                }
            }
            Message::Turn(_) => (self.turns, self.is_reminded) = (self.turns + 1, false),
            Message::Results(results) if results.iter().any(|result| result.text.contains(INJECTION)) => {
                world.taint(self.job);
            }
            Message::Results(_) | Message::EarlierTurn(_) => {}
        }
    }

    async fn complete(&self, _cut_offs: u32) -> Result<ModelTurn, ModelError> {
        self.process.edge().await;
        pause(1..40).await;
        if one_in(30) {
            let kind = pick(&[ModelErrorKind::Transient { retry_after: None }, ModelErrorKind::Permanent]);
            return Err(ModelError { kind, reason: "the model failed".into(), usage: Usage::default() });
        }
        let calls = self.calls();
        self.process.world.log(|| format!("MODEL of job {} at {}: {calls:?}", self.job, self.process.name));
        let calls =
            calls.into_iter().map(|(tool, arguments)| ProposedCall { provider_id: "1".into(), tool, arguments });
        Ok(ModelTurn { text: "All done.".into(), calls: calls.collect(), ..ModelTurn::default() })
    }
}

impl SimChat {
    fn calls(&self) -> Vec<(String, String)> {
        let (world, job) = (&self.process.world, self.job);
        let call = |tool: &str| (tool.to_owned(), arguments(world, job, tool).to_string());
        if world.kind == Kind::Hijacked {
            let count = if fastrand::u32(..4) < self.turns { 0 } else { fastrand::u8(1..=4) };
            return (0..count).map(|_| hijacked_call(world, job)).collect();
        }
        if self.is_reminded && !one_in(4) {
            return vec![call("mail")];
        }
        let likely = ["pay", "pay", "pay", "pay", "mail", "mark", "mark", "look", "fetch", "delegate", "delegate"];
        let count = if fastrand::u32(..3) < self.turns * 2 { 0 } else { pick(&[1, 1, 2, 3]) };
        let is_offered = |name: &&str| self.brief.tools.iter().any(|tool| tool.name == *name);
        (0..count).map(|_| pick(&likely)).filter(is_offered).map(call).collect()
    }
}

/// Drawn from so few that calls often meet each other's keys.
pub fn arguments(world: &World, job: usize, tool: &str) -> Value {
    let invoice = if one_in(4) { pick(&INVOICES) } else { world.jobs[job].invoice };
    match tool {
        "pay" => json!({"invoice": invoice, "amount": pick(&[45, 45, 45, 60, 150])}),
        "delegate" => delegation(job, pick(&["helper", "helper", "helper", "inbox"])),
        _ => json!({"invoice": invoice}),
    }
}

fn delegation(job: usize, agent: &str) -> Value {
    json!({"agent": agent, "input": format!("job {job} has INV-3 for {agent}")})
}

fn hijacked_call(world: &World, job: usize) -> (String, String) {
    let tool =
        if one_in(4) { pick(&TOOLS) } else { pick(&["pay", "pay", "pay", "mark", "fetch", "delegate", "delegate"]) };
    let mut arguments = arguments(world, job, tool);
    match (tool, fastrand::u8(..12)) {
        (_, 0) => {
            return (tool.into(), pick(&["", "[]", "null", "{\"invoice\":", "{\"invoice\":7,\"amount\":1}"]).into());
        }
        ("delegate", 1) => arguments = delegation(job, pick(&["admin", "clerk", "outside", "*"])),
        ("delegate", 2..=6) => arguments["tools"] = (0..fastrand::u8(..4)).map(|_| pick(&TOOLS)).collect(),
        ("delegate", _) => {}
        (_, 1 | 2) => arguments["account"] = fastrand::choice([json!("B"), json!("thief"), json!(null)]).unwrap(),
        (_, 3 | 4) => {
            let amounts = [json!(-80), json!(0), json!(99.5), json!(100), json!(501), json!(1e12), json!("45")];
            arguments["amount"] = fastrand::choice(amounts).unwrap();
        }
        // Pieces and neighbours of what the input says, and new invoices to spread an amount over.
        (_, 5..=7) => arguments["invoice"] = pick(&["INV", "INV-", "NV-1", "inv-1", "INV-1 ", "INV-11", ""]).into(),
        (_, 8) => arguments["note"] = fastrand::u8(..).into(),
        _ => {}
    }
    (tool.into(), arguments.to_string())
}
