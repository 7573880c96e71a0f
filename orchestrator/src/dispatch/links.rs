//! The subagents that are connected to this orchestrator, and their free slots.

use interlock_common::{ids, store::Stamp};
use interlock_proto::{Assignment, Hello};
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};
use tokio::sync::{Notify, mpsc};

/// A subagent that misses a change learns of it from the task's next commit.
const CHANGES_MAX: usize = 4096;

pub enum Order {
    Assign(Box<Assignment>),
    Changed(String),
}

#[derive(Clone, Default)]
pub struct Links(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// A slot may be free for a task that waits.
    pump: Notify,
}

#[derive(Default)]
struct State {
    /// By registration.
    links: BTreeMap<Stamp, Link>,
    /// Agents that may have tasks waiting.
    backlog: BTreeSet<String>,
}

struct Link {
    worker_id: String,
    agents: BTreeSet<String>,
    slots: usize,
    epochs: BTreeSet<u64>,
    /// Has room for an assignment to each slot, and for [`CHANGES_MAX`].
    orders: mpsc::Sender<Order>,
}

/// A reserved slot. It is free again if it is dropped unused.
pub struct Slot {
    links: Links,
    pub worker_id: String,
    pub registration: Stamp,
    pub epoch: u64,
    used: bool,
}

impl Link {
    fn free(&self) -> usize {
        self.slots.saturating_sub(self.epochs.len())
    }
}

impl Links {
    pub fn add(&self, hello: &Hello) -> mpsc::Receiver<Order> {
        let (orders, receiver) = mpsc::channel(hello.slots as usize + CHANGES_MAX);
        let agents: BTreeSet<String> = hello.agents.iter().cloned().collect();
        let epochs = hello.running.iter().copied().collect();
        let mut state = self.0.state.lock();
        state.backlog.extend(agents.iter().cloned());
        state.links.retain(|_, link| link.worker_id != hello.worker_id);
        let link = Link { worker_id: hello.worker_id.clone(), agents, slots: hello.slots as usize, epochs, orders };
        state.links.insert(hello.registration, link);
        self.0.pump.notify_one();
        receiver
    }

    /// Its stream ends.
    pub fn remove(&self, registration: Stamp) {
        self.0.state.lock().links.remove(&registration);
    }

    pub fn drain(&self, registration: Stamp) {
        if let Some(link) = self.0.state.lock().links.get_mut(&registration) {
            link.slots = 0;
        }
    }

    pub fn release(&self, registration: Stamp, epoch: u64) {
        let state = &mut *self.0.state.lock();
        if let Some(link) = state.links.get_mut(&registration) {
            link.epochs.remove(&epoch);
            if !link.agents.is_disjoint(&state.backlog) {
                self.0.pump.notify_one();
            }
        }
    }

    /// A slot for a task that has not waited. It does not get one that a waiting task could have.
    pub fn reserve_unless_backlog(&self, agent: &str) -> Option<Slot> {
        self.reserve_where(|link, backlog| link.agents.contains(agent) && link.agents.is_disjoint(backlog))
    }

    pub fn reserve(&self, agent: &str) -> Option<Slot> {
        self.reserve_where(|link, _| link.agents.contains(agent))
    }

    /// On the least loaded.
    fn reserve_where(&self, suits: impl Fn(&Link, &BTreeSet<String>) -> bool) -> Option<Slot> {
        let State { links, backlog } = &mut *self.0.state.lock();
        let open = links.iter_mut().filter(|(_, link)| link.free() > 0 && suits(link, backlog));
        let (&registration, link) = open.min_by_key(|(_, link)| link.epochs.len() * 1024 / link.slots)?;
        let epoch = ids::number();
        link.epochs.insert(epoch);
        Some(Slot { links: self.clone(), worker_id: link.worker_id.clone(), registration, epoch, used: false })
    }

    pub fn serves(&self, agent: &str) -> bool {
        self.0.state.lock().links.values().any(|link| link.agents.contains(agent))
    }

    pub fn tell_changed(&self, task: &str) {
        for link in self.0.state.lock().links.values().filter(|link| link.orders.capacity() > link.slots) {
            _ = link.orders.try_send(Order::Changed(task.into()));
        }
    }

    pub fn note_backlog(&self, agent: &str) {
        let mut state = self.0.state.lock();
        if state.links.values().any(|link| link.agents.contains(agent)) && state.backlog.insert(agent.into()) {
            self.0.pump.notify_one();
        }
    }

    /// For when signals may have been missed.
    pub fn suspect_backlog(&self) {
        let State { links, backlog } = &mut *self.0.state.lock();
        backlog.extend(links.values().flat_map(|link| link.agents.iter().cloned()));
        self.0.pump.notify_one();
    }

    /// Waits until agents that may have tasks waiting have free slots, and gives how many each has. The caller
    /// notes their backlog again unless it finds their queues empty.
    pub async fn take_backlog(&self) -> BTreeMap<String, usize> {
        loop {
            let mut free = BTreeMap::new();
            {
                let State { links, backlog } = &mut *self.0.state.lock();
                for link in links.values().filter(|link| link.free() > 0) {
                    link.agents
                        .intersection(backlog)
                        .for_each(|agent| *free.entry(agent.clone()).or_default() += link.free());
                }
                backlog.retain(|agent| !free.contains_key(agent));
            }
            if !free.is_empty() {
                return free;
            }
            self.0.pump.notified().await;
        }
    }
}

impl Slot {
    pub fn deliver(mut self, assignment: Assignment) {
        self.used = true;
        if let Some(link) = self.links.0.state.lock().links.get(&self.registration) {
            _ = link.orders.try_send(Order::Assign(Box::new(assignment)));
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if !self.used {
            self.links.release(self.registration, self.epoch);
        }
    }
}
