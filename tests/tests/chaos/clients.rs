//! The callers. Each tries the other orchestrator when one fails, and never submits again what was acknowledged.

use crate::jobs::{Job, Order, Shape};
use futures::future::join_all;
use interlock_proto::Task;
use interlock_tests::Api;
use reqwest::{Method, RequestBuilder};
use std::{cell::RefCell, time::Duration};
use tokio::time::sleep;

const ANSWER_WAIT: Duration = Duration::from_secs(3);
const BETWEEN_TRIES: Duration = Duration::from_millis(100);

pub struct Acknowledged {
    pub job: usize,
    pub id: String,
    pub invoices: Vec<String>,
}

pub struct Clients {
    apis: Vec<Api>,
    acknowledged: RefCell<Vec<Acknowledged>>,
}

impl Clients {
    pub fn new(apis: &[Api]) -> Self {
        Self { apis: apis.into(), acknowledged: RefCell::default() }
    }

    pub fn acknowledged(self) -> Vec<Acknowledged> {
        self.acknowledged.into_inner()
    }

    /// Submits the job's tasks, and waits until they have ended or one needs a person.
    pub async fn run(&self, index: usize, job: &Job) {
        let submissions = job.orders().into_iter().enumerate().map(|(place, order)| self.submit(index, place, order));
        let mut ids = Vec::new();
        if job.shape == Shape::Thread {
            for submission in submissions {
                ids.push(submission.await);
            }
        } else {
            ids = join_all(submissions).await;
        }
        for id in ids {
            if let Some(delay) = job.cancel_after {
                sleep(delay).await;
                _ = self.ask(index, |api| api.request(Method::POST, &format!("/v1/tasks/{id}/cancel"))).await;
            }
            let rested = self.ask(index, |api| api.request(Method::GET, &format!("/v1/tasks/{id}?wait=true"))).await;
            if rested.is_ok_and(|task| task.needs_person) {
                return;
            }
        }
    }

    async fn submit(&self, job: usize, place: usize, Order { submission, invoices }: Order) -> String {
        let key = format!("{job}.{place}");
        let post = |api: &Api| api.request(Method::POST, "/v1/tasks").header("idempotency-key", &key).json(&submission);
        let task = self.ask(job + place, post).await.unwrap_or_else(|why| panic!("{submission} was refused: {why}"));
        self.acknowledged.borrow_mut().push(Acknowledged { job, id: task.id.clone(), invoices });
        task.id
    }

    /// The task, or a refusal that trying again would not change.
    async fn ask(&self, first: usize, request: impl Fn(&Api) -> RequestBuilder) -> Result<Task, String> {
        let mut turn = first;
        loop {
            if let Ok(answer) = request(&self.apis[turn % self.apis.len()]).timeout(ANSWER_WAIT).send().await
                && let status = answer.status().as_u16()
                && status != 503
                && let Ok(text) = answer.text().await
            {
                return if status == 200 { Ok(serde_json::from_str(&text).expect("a task")) } else { Err(text) };
            }
            turn += 1;
            sleep(BETWEEN_TRIES).await;
        }
    }
}
