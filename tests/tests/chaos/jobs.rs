//! The work: jobs of one or two tasks. No two jobs share an invoice.

use fastrand::Rng;
use interlock_tests::{Reply, Value, World, call, calls, delegate, json, say};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// One task pays one invoice.
    Single,
    /// Two tasks, sent to different orchestrators at once, pay the same invoice.
    Twins,
    /// Three children pay two invoices.
    Tree,
    /// A message pays one invoice. The next, sent while that runs, pays another and the first again.
    Thread,
}

#[derive(Debug)]
pub struct Job {
    pub shape: Shape,
    pub cancel_after: Option<Duration>,
    name: String,
}

/// A root task.
pub struct Order {
    pub submission: Value,
    /// What it must have paid if it is `completed`.
    pub invoices: Vec<String>,
}

/// Jobs with this many root tasks in all.
pub fn plan(tasks: usize, random: &mut Rng) -> Vec<Job> {
    let (mut jobs, mut left) = (Vec::new(), tasks);
    while left > 0 {
        let shape = match random.u8(..100) {
            0..8 => Shape::Tree,
            8..14 if left > 1 => Shape::Twins,
            14..20 if left > 1 => Shape::Thread,
            _ => Shape::Single,
        };
        let is_cancelled = matches!(shape, Shape::Single | Shape::Tree) && random.u8(..100) < 8;
        let cancel_after = is_cancelled.then(|| Duration::from_millis(random.u64(..16).pow(2)));
        let job = Job { cancel_after, ..Job::new(shape, &format!("INV-{}", jobs.len())) };
        left -= job.orders().len();
        jobs.push(job);
    }
    jobs
}

impl Job {
    pub fn new(shape: Shape, name: &str) -> Self {
        Self { shape, cancel_after: None, name: name.into() }
    }

    pub fn invoices(&self) -> [String; 2] {
        ["a", "b"].map(|part| format!("{}{part}", self.name))
    }

    pub fn orders(&self) -> Vec<Order> {
        let [a, b] = &self.invoices();
        let order = |agent: &str, invoices: &[&String]| {
            let mut submission = json!({"agent": agent, "input": input(agent, invoices)});
            if self.shape == Shape::Thread {
                submission["thread"] = self.name.as_str().into();
            }
            Order { submission, invoices: invoices.iter().map(|&invoice| invoice.clone()).collect() }
        };
        match self.shape {
            Shape::Single => vec![order("billing", &[a])],
            Shape::Twins => vec![order("billing", &[a]), order("billing", &[a])],
            Shape::Tree => vec![order("lead", &[a, b])],
            Shape::Thread => vec![order("billing", &[a]), order("billing", &[b, a])],
        }
    }

    pub fn script(&self, world: &World) {
        let [a, b] = &self.invoices();
        let billing = |invoices: &[&String]| world.script(&input("billing", invoices), pay_all(invoices));
        billing(&[a]);
        match self.shape {
            Shape::Single | Shape::Twins => {}
            Shape::Tree => {
                billing(&[b]);
                let children = [a, b, a].map(|invoice| delegate("billing", &input("billing", &[invoice])));
                world.script(&input("lead", &[a, b]), [calls(children), say("all paid")]);
            }
            Shape::Thread => billing(&[b, a]),
        }
    }
}

fn input(agent: &str, invoices: &[&String]) -> String {
    format!("{agent}: pay {invoices:?}")
}

/// The model asks for every payment twice, and says that all is paid whatever it was told.
fn pay_all(invoices: &[&String]) -> [Reply; 3] {
    let each = |tool| invoices.iter().map(move |invoice| call(tool, json!({"invoice_id": invoice, "amount": 5})));
    [calls(each("send_payment")), calls(each("send_payment").chain(each("send_receipt"))), say("all paid")]
}
