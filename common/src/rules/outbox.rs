//! The outbox: the notices that a change's audit entries call for. They go into the same commit, with no guard of
//! their own, so they can neither be lost nor hold the change up.

use crate::{change::Change, config::NotifyConfig, events::Signal, ids, names, tool::covers};
use interlock_proto::{AuditEntry, AuditEvent, Notice};

pub const SLACK: &str = "slack";
pub const PAGERDUTY: &str = "pagerduty";

pub fn webhook(name: &str) -> String {
    ["webhook.", name].concat()
}

/// What a notice is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Approval,
    Doubt,
    Contradiction,
    Task,
    Alert,
}

impl Topic {
    /// Names one approval, doubt, task or episode among all.
    pub fn name(self, notice: &Notice) -> String {
        let subject = notice.cause.as_ref().map_or("", |cause| &cause.subject);
        match self {
            Self::Approval => ["approval/", subject].concat(),
            Self::Doubt => ["doubt/", subject].concat(),
            Self::Contradiction => ["contradiction/", subject].concat(),
            Self::Task => ["task/", &notice.task_id].concat(),
            Self::Alert => ["alert/", subject].concat(),
        }
    }
}

/// Who hears of an event.
#[derive(Clone, Copy)]
struct Audience {
    slack: bool,
    pagerduty: bool,
    webhooks: bool,
}

fn route(event: AuditEvent, is_root: bool) -> Option<(Topic, Audience)> {
    use AuditEvent::*;
    let all = Audience { slack: true, pagerduty: true, webhooks: true };
    match event {
        ApprovalRequested | ApprovalSigned | ApprovalReminded => {
            Some((Topic::Approval, Audience { pagerduty: false, ..all }))
        }
        ApprovalEscalated | ApprovalGranted | ApprovalEdited | ApprovalRejected | ApprovalExpired
        | ApprovalWithdrawn => Some((Topic::Approval, all)),
        DoubtRaised | DoubtResolved => Some((Topic::Doubt, all)),
        DoubtContradicted => Some((Topic::Contradiction, all)),
        AlertRaised | AlertCleared => Some((Topic::Alert, all)),
        // A stalled task holds its root up, however far below it is.
        TaskStalled | TaskRetried | TaskUndoOrdered | TaskAccepted => Some((Topic::Task, all)),
        TaskCancelRequested => Some((Topic::Task, Audience { webhooks: false, ..all })),
        TaskPartial => is_root.then_some((Topic::Task, all)),
        TaskCompleted | TaskFailed | TaskCancelled | TaskRolledBack => {
            is_root.then_some((Topic::Task, Audience { slack: false, pagerduty: false, ..all }))
        }
        TaskSubmitted
        | TaskDelegated
        | TaskReassigned
        | CallAttempted
        | AttemptFailed
        | CallSucceeded
        | CallFailed
        | CallDenied
        | CallRejected
        | CallDeduplicated
        | ApprovalAttemptRefused
        | AutoApproved
        | DoubtOpened
        | UntrustedContent
        | NotificationDropped => None,
    }
}

pub fn topic(event: AuditEvent) -> Option<Topic> {
    route(event, true).map(|(topic, _)| topic)
}

/// Like `task.rolled_back`.
pub fn webhook_type(event: AuditEvent) -> String {
    event.name().replacen('_', ".", 1)
}

pub fn webhook_types() -> Vec<String> {
    let events = (0..=i32::from(u8::MAX)).filter_map(|number| AuditEvent::try_from(number).ok());
    events.filter(|event| route(*event, true).is_some_and(|(_, to)| to.webhooks)).map(webhook_type).collect()
}

/// Adds the notices to the change. Slack and PagerDuty have one item for each topic, and a webhook one for each event.
pub fn post(change: &mut Change, config: &NotifyConfig) {
    if !config.has_destination() {
        return;
    }
    let mut posted = Change::at(change.now);
    for record in &change.audits {
        for entry in &record.entries {
            let Some((topic, to)) = route(entry.event(), record.root_id.is_empty()) else { continue };
            let cause = AuditEntry { arguments: String::new(), ..entry.clone() };
            let root_id = if record.root_id.is_empty() { &record.task_id } else { &record.root_id }.clone();
            let notice = Notice { task_id: record.task_id.clone(), root_id, cause: Some(cause) };
            if to.slack && config.slack.is_some() {
                put(&mut posted, SLACK, &topic.name(&notice), &notice);
            }
            if to.pagerduty && config.pagerduty.is_some() {
                put(&mut posted, PAGERDUTY, &topic.name(&notice), &notice);
            }
            for (name, settings) in config.webhooks.iter().filter(|_| to.webhooks) {
                let kind = webhook_type(entry.event());
                if settings.events.iter().any(|pattern| covers(pattern, &kind)) {
                    put(&mut posted, &webhook(name), &ids::random(), &notice);
                }
            }
        }
    }
    if !posted.commit.writes.is_empty() {
        posted.signal(Signal::Outbox);
        change.extend(posted);
    }
}

pub fn put(change: &mut Change, destination: &str, item: &str, notice: &Notice) {
    change.put(names::notice(destination, item), notice, 0);
    change.enqueue(names::outbox(destination), item, change.now);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{PagerDutyConfig, Template};

    fn writes(config: &NotifyConfig, root: &str, event: AuditEvent) -> usize {
        let mut change = Change::at(1);
        change.audit("task", root, event);
        post(&mut change, config);
        assert!(change.commit.guards.is_empty());
        change.commit.writes.len()
    }

    #[test]
    fn only_what_someone_will_hear_of_costs_a_write() {
        let pagerduty = PagerDutyConfig { routing_key: Template::default(), url: Template::default() };
        let paging = NotifyConfig { pagerduty: Some(pagerduty), ..NotifyConfig::default() };
        assert_eq!(writes(&NotifyConfig::default(), "task", AuditEvent::TaskPartial), 0);
        assert_eq!(writes(&paging, "task", AuditEvent::TaskCompleted), 0);
        assert_eq!(writes(&paging, "root", AuditEvent::TaskPartial), 0);
        assert_eq!(writes(&paging, "task", AuditEvent::TaskPartial), 2);
    }
}
