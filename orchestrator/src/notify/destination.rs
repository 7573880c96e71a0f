//! Where notices go. Each destination makes at most one request a step, so a step fits in a claim.

use super::{matter::Matter, pagerduty::PagerDuty, slack::Slack, web::Failure, webhook::Webhook};
use interlock_proto::Delivery;
use std::sync::Arc;

pub enum Destination {
    Slack(Arc<Slack>),
    PagerDuty(PagerDuty),
    Webhook(Webhook),
}

/// What a step achieved.
pub enum Step {
    /// Nothing had to be sent.
    Needless,
    /// The destination now knows all that it should.
    Done,
    /// It may have more to hear.
    Partway,
}

impl Destination {
    /// How many requests one orchestrator has under way.
    pub fn width(&self) -> usize {
        match self {
            Self::Slack(_) => 1,
            Self::PagerDuty(_) => 4,
            Self::Webhook(_) => 128,
        }
    }

    /// Whether it shows the state of a matter, where a webhook hears of events.
    pub fn mirrors(&self) -> bool {
        !matches!(self, Self::Webhook(_))
    }

    /// `was_tried`: an earlier request for this item may have arrived.
    pub async fn step(
        &self,
        item: &str,
        matter: &Matter,
        delivery: &mut Delivery,
        was_tried: bool,
    ) -> Result<Step, Failure> {
        match self {
            Self::Slack(slack) => slack.step(matter, delivery).await,
            Self::PagerDuty(pagerduty) => pagerduty.step(item, matter, delivery, was_tried).await,
            Self::Webhook(webhook) => webhook.step(item, matter).await,
        }
    }
}
