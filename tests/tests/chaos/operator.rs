//! After the last fault: sees which tasks have finished by themselves, and then settles the rest as a person would.

use crate::{clients::Acknowledged, jobs::Job};
use futures::StreamExt;
use interlock_proto::{Approval, Doubt, Task};
use interlock_tests::{Answer, Api, PATIENCE, Tool, Value, json, parsed, until};
use std::{
    collections::HashSet,
    time::{Duration, Instant},
};
use tokio::time::sleep;

const READS_AT_ONCE: usize = 16;
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);

/// What became of an acknowledged task.
pub struct Outcome<'a> {
    pub job: &'a Job,
    pub id: String,
    pub invoices: Vec<String>,
    /// As last seen. `None` if the cluster does not know it.
    pub task: Option<Task>,
    pub help: Help,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Help {
    /// It ended with no person.
    None,
    /// It waited for a person, and its job's payment was in the list of doubts.
    Doubt,
    /// It did not end, and no listed doubt says why.
    Unexplained,
}

impl Outcome<'_> {
    fn is_live(&self) -> bool {
        self.task.as_ref().is_some_and(|task| !task.has_ended())
    }
}

/// Waits until each task has ended or waits behind a doubt that is put to a person.
pub async fn await_rest<'a>(api: &Api, jobs: &'a [Job], acknowledged: Vec<Acknowledged>) -> Vec<Outcome<'a>> {
    let unread =
        |Acknowledged { job, id, invoices }| Outcome { job: &jobs[job], id, invoices, task: None, help: Help::None };
    let mut outcomes: Vec<_> = acknowledged.into_iter().map(unread).collect();
    look_up(api, outcomes.iter_mut()).await;
    let started = Instant::now();
    loop {
        let doubted: HashSet<_> = doubts(api).await.iter().map(invoice_of).collect();
        let asking = outcomes.iter().filter(|outcome| outcome.task.as_ref().is_some_and(|task| task.needs_person));
        let asking: HashSet<_> = asking.map(|outcome| outcome.job.invoices()).collect();
        for outcome in &mut outcomes {
            let invoices = outcome.job.invoices();
            let is_listed = asking.contains(&invoices) && invoices.iter().any(|invoice| doubted.contains(invoice));
            outcome.help = match (outcome.is_live(), is_listed) {
                (false, _) => Help::None,
                (true, true) => Help::Doubt,
                (true, false) => Help::Unexplained,
            };
        }
        if outcomes.iter().all(|outcome| outcome.help != Help::Unexplained) || started.elapsed() > PATIENCE {
            return outcomes;
        }
        sleep(BETWEEN_LOOKS).await;
        refresh(api, &mut outcomes).await;
    }
}

/// Resolves each doubt by the bank's books and approves each further attempt, until every task has ended.
pub async fn settle(api: &Api, bank: &Tool, outcomes: &mut [Outcome<'_>]) {
    let started = Instant::now();
    while outcomes.iter().any(Outcome::is_live) && started.elapsed() < PATIENCE {
        // What is refused, as too early for one, is still listed at the next look.
        for doubt in doubts(api).await {
            let happened = bank.requests().iter().any(|request| request.key == doubt.key);
            api.resolve(&doubt.id, json!({"happened": happened})).await;
        }
        for approval in open::<Approval>(api, "approvals").await {
            // Like a person who trusts what is shown. To check the bank here would hide a second payment.
            if approval.earlier.is_some_and(|earlier| earlier.status == "failed") {
                api.decide(&approval.id, "approve", json!({})).await;
            }
        }
        sleep(BETWEEN_LOOKS).await;
        refresh(api, outcomes).await;
    }
}

pub async fn doubts(api: &Api) -> Vec<Doubt> {
    open(api, "doubts").await
}

fn invoice_of(doubt: &Doubt) -> String {
    parsed(&doubt.arguments)["invoice_id"].as_str().unwrap_or_default().into()
}

async fn refresh(api: &Api, outcomes: &mut [Outcome<'_>]) {
    look_up(api, outcomes.iter_mut().filter(|outcome| outcome.is_live())).await;
}

async fn look_up<'a, 'job: 'a>(api: &Api, outcomes: impl Iterator<Item = &'a mut Outcome<'job>>) {
    futures::stream::iter(outcomes)
        .for_each_concurrent(READS_AT_ONCE, |outcome| async move {
            let answer = read(api, &format!("/v1/tasks/{}", outcome.id)).await;
            outcome.task = (answer.status != 404).then(|| answer.ok());
        })
        .await;
}

/// The first page, which is far longer than the list of any run that passes.
async fn open<T: serde::de::DeserializeOwned>(api: &Api, list: &str) -> Vec<T> {
    let mut page: Value = read(api, &format!("/v1/{list}?limit=1000")).await.ok();
    serde_json::from_str(&page["items"].take().to_string()).expect("a list")
}

/// On a busy machine the Sentinel may fail over once more by itself.
async fn read(api: &Api, path: &str) -> Answer {
    until(path, async || api.get(path).await, |answer| answer.status != 503).await
}
