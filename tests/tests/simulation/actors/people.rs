//! Approvers and operators. They race one another and decide at random, but say only what the tools' own books show.

use crate::{
    cluster::{caller, is_unsure, request},
    edges::tools::receipt,
    judge::Promise,
    setup::{INVOICES, pick},
    world::{World, one_in, pause},
};
use interlock_common::{config::Role, names, namespace};
use interlock_orchestrator::Caller;
use interlock_proto::{DecideRequest, ListRequest, ResolveDoubtRequest};
use parking_lot::Mutex;
use serde_json::Value;
use std::{collections::BTreeSet, sync::Arc};

/// An answer to an approval request that took effect, or may have.
#[derive(Clone, Debug)]
pub struct Decision {
    pub id: String,
    pub root_id: String,
    pub by: Arc<str>,
    pub tool: String,
    pub asked: Value,
    /// What may run. None: it was rejected.
    pub approved: Option<Value>,
    /// The person was shown an earlier call with the same key.
    pub saw_earlier: bool,
    pub sent_at: u64,
    pub acknowledged_at: Option<u64>,
}

/// A verdict on a doubt that took effect, or may have.
#[derive(Clone, Debug)]
pub struct Ruling {
    pub id: String,
    pub key: String,
    pub is_acknowledged: bool,
    /// The person looked too early, and said "no" in a request that was delayed until it could not be refused.
    pub is_guess: bool,
}

#[derive(Clone, Copy)]
enum Matter {
    Approval,
    Doubt,
    Attention,
}

pub struct People {
    world: Arc<World>,
    in_hand: Mutex<BTreeSet<String>>,
    /// Operators retry and undo only so often, and then accept.
    orders_left: Mutex<u32>,
}

impl People {
    pub fn new(world: Arc<World>) -> Arc<Self> {
        Arc::new(Self { world, in_hand: Mutex::default(), orders_left: Mutex::new(2) })
    }

    /// Takes up what waits for a person. True if nothing does.
    pub fn look(self: &Arc<Self>) -> bool {
        let queues = [
            (names::APPROVALS, Matter::Approval),
            (names::DOUBTS, Matter::Doubt),
            (names::ATTENTION, Matter::Attention),
        ];
        let mut is_clear = true;
        for (queue, matter) in queues {
            for waiting in self.world.peek(namespace::due(queue, namespace::EVER, 100)).queue().unwrap() {
                is_clear = false;
                if self.in_hand.lock().insert(waiting.member.clone()) {
                    self.world.actors.spawn(self.clone().take_up(matter, waiting.member));
                }
            }
        }
        is_clear
    }

    async fn take_up(self: Arc<Self>, matter: Matter, id: String) {
        // Now and then until about when an approval expires.
        pause(if one_in(12) { 4500..5200 } else { 0..100 }).await;
        let (people, id) = (&*self, id.as_str());
        let act = move |name| async move {
            let person = caller(name, &[Role::Approve, Role::Operate]);
            pause(0..4).await;
            match matter {
                Matter::Approval => people.decide(&person, id).await,
                Matter::Doubt => people.rule(&person, id).await,
                Matter::Attention => people.operate(&person, id).await,
            }
        };
        futures::future::join_all(
            ["finance", "treasury"][..pick(&[1, 1, 2])].iter().copied().map(act).collect::<Vec<_>>(),
        )
        .await;
        self.in_hand.lock().remove(id);
    }

    async fn decide(&self, person: &Caller, id: &str) -> Option<()> {
        let world = &self.world;
        let shown = request(world, async |service| service.get_approval(person, id).await).await.ok()?;
        let asked: Value = serde_json::from_str(&shown.arguments).unwrap();
        let mut approved = Some(asked.clone());
        match (fastrand::u8(..12), approved.as_mut()?) {
            (0 | 1, _) => approved = None,
            (2, edit) if shown.tool == "pay" => edit["amount"] = pick(&[30, 45, 600]).into(),
            (3, edit) if shown.tool != "refund" && shown.tool != "unmark" => edit["invoice"] = pick(&INVOICES).into(),
            (4, edit) if shown.tool == "pay" && one_in(3) => edit["account"] = "thief".into(),
            _ => {}
        }
        let edit = approved.as_ref().filter(|approved| **approved != asked).map(Value::to_string);
        let decide = DecideRequest { id: id.into(), arguments: edit.unwrap_or_default(), comment: String::new() };
        let (sent_at, approves) = (world.now(), approved.is_some());
        let answer = request(world, async |service| {
            if approves { service.approve(person, decide).await } else { service.reject(person, decide).await }
        })
        .await;
        let told = answer.as_ref().map(|approval| &approval.status).map_err(|error| error.code);
        let words = || approved.as_ref().map_or("rejects".into(), |approved| format!("approves {approved}"));
        world.log(|| format!("PERSON {} {} of {} {asked} ({id}): {told:?}", person.name, words(), shown.tool));
        if told == Err("already_decided") {
            world.reach("decision_lost_race");
        }
        if answer.is_ok() || is_unsure(&answer) {
            let decision = Decision {
                id: id.into(),
                root_id: shown.root_id,
                by: person.name.clone(),
                tool: shown.tool,
                asked,
                approved,
                saw_earlier: shown.earlier.is_some(),
                sent_at,
                acknowledged_at: answer.is_ok().then(|| world.now()),
            };
            world.state.lock().decisions.push(decision);
        }
        Some(())
    }

    async fn rule(&self, person: &Caller, id: &str) -> Option<()> {
        let world = &self.world;
        // Probes and late results get their chance.
        pause(0..pick(&[1, 1500])).await;
        let page =
            request(world, async |service| service.list_doubts(person, ListRequest::default()).await).await.ok()?;
        let doubt = page.items.into_iter().find(|doubt| doubt.id == id)?;
        let looked_at = world.now();
        let happened =
            world.state.lock().arrivals.iter().any(|sent| sent.key == doubt.key && sent.has_taken_effect(looked_at));
        let is_hasty = !happened && looked_at <= doubt.deniable_at;
        let result = if happened { receipt(&doubt.key).to_string() } else { String::new() };
        let resolve = ResolveDoubtRequest { id: id.into(), happened: Some(happened), result };
        let answer = request(world, async |service| service.resolve_doubt(person, resolve).await).await;
        let told = answer.as_ref().map(|doubt| &doubt.status).map_err(|error| error.code);
        world
            .log(|| format!("PERSON {} says of key {} that it happened: {happened}: {told:?}", person.name, doubt.key));
        if told == Err("too_early") {
            world.reach("too_early");
        } else if answer.is_ok() && is_hasty && world.now() <= doubt.deniable_at {
            world.breach(Promise::NeverAGuess, format!("key {} was denied while it could be on its way", doubt.key));
        }
        if answer.is_ok() || is_unsure(&answer) {
            let is_guess = is_hasty && world.now() > doubt.deniable_at;
            world.state.lock().rulings.push(Ruling {
                id: id.into(),
                key: doubt.key,
                is_acknowledged: answer.is_ok(),
                is_guess,
            });
        }
        Some(())
    }

    async fn operate(&self, person: &Caller, id: &str) -> Option<()> {
        let world = &self.world;
        let mut order = pick(&["retry", "undo", "undo", "accept", "cancel"]);
        let is_stalled = self.is_live(id);
        if !is_stalled {
            let mut left = self.orders_left.lock();
            order = if *left == 0 || order == "cancel" { "accept" } else { order };
            *left = left.saturating_sub(1);
        }
        let answer = request(world, async |service| match order {
            "retry" => service.retry(person, id).await,
            "undo" => service.undo(person, id).await,
            "cancel" => service.cancel(person, id).await,
            _ => service.accept(person, id).await,
        })
        .await;
        let told = answer.as_ref().map(|task| &task.status).map_err(|error| error.code);
        world.log(|| format!("PERSON {} orders {order} of {id:.4}: {told:?}", person.name));
        let id = answer.ok()?.id;
        world.state.lock().acknowledged.insert(id);
        Some(())
    }

    fn is_live(&self, id: &str) -> bool {
        use interlock_common::{rules::task::TaskExt, store::Read};
        let task = self.world.peek(Read::Record(names::task(id))).record::<interlock_proto::TaskRecord>().unwrap();
        task.is_some_and(|task| task.ended().is_none())
    }
}
