//! PagerDuty's Events API v2: one alert for each matter, resolved when that is settled.

use super::{
    destination::Step,
    matter::Matter,
    web::{self, Failure},
};
use crate::StartError;
use interlock_common::{config::PagerDutyConfig, ids, rules::outbox::Topic, text::visible_line};
use interlock_proto::Delivery;
use reqwest::{Client, StatusCode};
use serde_json::{Value, json};
use url::Url;

const KEY_LENGTH: usize = 32;
const SUMMARY_BYTES: usize = 1024;

pub struct PagerDuty {
    client: Client,
    url: Url,
    routing_key: String,
    namespace: String,
}

impl PagerDuty {
    pub fn new(config: &PagerDutyConfig, namespace: &str, client: &Client) -> Result<Self, StartError> {
        let setting = "notify.pagerduty.routing_key";
        let routing_key = config.routing_key.resolve(setting)?;
        if routing_key.len() != KEY_LENGTH {
            return Err(web::wrong(setting, "use the 32-character key of an Events API v2 integration"));
        }
        let url = web::url(&config.url, "notify.pagerduty.url")?;
        Ok(Self { client: client.clone(), url, routing_key, namespace: namespace.into() })
    }

    pub async fn step(
        &self,
        item: &str,
        matter: &Matter,
        delivery: &mut Delivery,
        was_tried: bool,
    ) -> Result<Step, Failure> {
        if matter.is_open || (matter.is_news() && !delivery.told) {
            self.send(item, self.trigger(matter)).await?;
            delivery.told = true;
            return Ok(if matter.is_open { Step::Done } else { Step::Partway });
        }
        // Nothing in Interlock settles a contradiction, so whoever looks into it resolves the page.
        if !was_tried || matter.topic == Topic::Contradiction {
            return Ok(Step::Needless);
        }
        self.send(item, json!({"event_action": "resolve"})).await.map(|()| Step::Done)
    }

    fn trigger(&self, matter: &Matter) -> Value {
        let severity = match matter.topic {
            Topic::Approval => "warning",
            Topic::Doubt | Topic::Task | Topic::Alert => "error",
            Topic::Contradiction => "critical",
        };
        json!({
            "event_action": "trigger",
            "payload": {
                "summary": interlock_common::text::cut(&visible_line(&matter.title), SUMMARY_BYTES),
                "source": self.namespace,
                "severity": severity,
                "custom_details": legible(matter.details.clone()),
            },
            "links": [{"href": matter.link, "text": "Open in Interlock"}],
        })
    }

    async fn send(&self, item: &str, mut event: Value) -> Result<(), Failure> {
        event["routing_key"] = self.routing_key.as_str().into();
        event["dedup_key"] = ids::derive(&["page", &self.namespace, item]).into();
        web::send(self.client.post(self.url.clone()).json(&event), Some(StatusCode::BAD_REQUEST)).await.map(drop)
    }
}

/// People read the details, so hidden characters are spelled out.
fn legible(value: Value) -> Value {
    match value {
        Value::String(text) => visible_line(&text).into(),
        Value::Array(items) => items.into_iter().map(legible).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(name, it)| (visible_line(&name).into_owned(), legible(it))).collect()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value,
    }
}
