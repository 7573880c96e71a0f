//! Delivers the outbox to Slack, PagerDuty and webhooks, takes Slack's clicks, and watches the alerts.

mod alerts;
mod claim;
mod courier;
mod destination;
mod matter;
mod pagerduty;
mod slack;
mod web;
mod webhook;

use crate::{Service, StartError};
use axum::Router;
use courier::Courier;
use destination::Destination;
use interlock_common::rules::outbox;
use slack::Slack;
use std::sync::Arc;
use tokio::task::JoinSet;

pub struct Notifier {
    service: Arc<Service>,
    slack: Option<Arc<Slack>>,
    couriers: Vec<Arc<Courier>>,
}

impl Notifier {
    /// Resolves the secrets, which no subagent needs.
    pub fn new(service: &Arc<Service>) -> Result<Self, StartError> {
        let config = &service.namespace.config;
        let mut notifier = Self { service: service.clone(), slack: None, couriers: Vec::new() };
        let Some(public_url) = config.server.public_url.as_ref().filter(|_| config.notify.has_destination()) else {
            return Ok(notifier);
        };
        let console = format!("{}/console", web::url(public_url, "server.public_url")?.as_str().trim_end_matches('/'));
        let client = web::client(config.notify.timeout)?;
        let mut add = |name: String, destination: Destination| {
            let (service, console) = (service.clone(), console.clone());
            notifier.couriers.push(Arc::new(Courier { service, name, destination, console }));
        };
        if let Some(settings) = &config.notify.slack {
            let slack = Arc::new(Slack::new(service, settings, &client)?);
            add(outbox::SLACK.into(), Destination::Slack(slack.clone()));
            notifier.slack = Some(slack);
        }
        if let Some(settings) = &config.notify.pagerduty {
            let pagerduty = pagerduty::PagerDuty::new(settings, &config.store.namespace, &client)?;
            add(outbox::PAGERDUTY.into(), Destination::PagerDuty(pagerduty));
        }
        for (name, settings) in &config.notify.webhooks {
            add(outbox::webhook(name), Destination::Webhook(webhook::Webhook::new(name, settings, &client)?));
        }
        Ok(notifier)
    }

    pub fn routes(&self) -> Router {
        self.slack.as_ref().map(slack::routes).unwrap_or_default()
    }

    /// Runs until shutdown, and then until the requests under way are on record.
    pub async fn run(self) {
        let (mut jobs, shutdown) = (JoinSet::new(), &self.service.shutdown);
        for courier in self.couriers {
            jobs.spawn(courier.run());
        }
        if let Some(slack) = self.slack {
            let listening = shutdown.clone().run_until_cancelled_owned(slack::listen(slack));
            jobs.spawn(async { _ = listening.await });
        }
        for name in self.service.namespace.config.notify.alerts.keys() {
            let watching = alerts::watch(self.service.namespace.clone(), name.clone());
            let watching = shutdown.clone().run_until_cancelled_owned(watching);
            jobs.spawn(async { _ = watching.await });
        }
        while let Some(ended) = jobs.join_next().await {
            // An orchestrator that tells nobody must not seem healthy.
            if let Err(error) = ended {
                tracing::error!(%error, "a notification job has ended; stopping");
                shutdown.cancel();
            }
        }
    }
}
