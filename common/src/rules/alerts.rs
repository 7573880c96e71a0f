//! Alerts on how many non-idempotent calls are made. Calls only add to a counter, and orchestrators watch it.

use super::totals;
use crate::{
    change::Change,
    config::{AlertConfig, NotifyConfig},
    ids, names,
    record::{Seen, Stored, stamp},
    store::Addition,
    tool::covers,
};
use interlock_proto::{AuditEvent, Episode, Risk};

/// Counts the change's calls. The additions come after its own and have no cap, so they never change its outcome.
pub fn count(change: &mut Change, config: &NotifyConfig) {
    for (name, alert) in &config.alerts {
        let entries = change.audits.iter().flat_map(|record| &record.entries);
        let calls = entries
            .filter(|entry| entry.event() == AuditEvent::CallAttempted && entry.risk() == Risk::NonIdempotent)
            .filter(|entry| covers(&alert.tool, &entry.tool))
            .count();
        if calls > 0 {
            change.commit.additions.push(addition(name, alert, change.now, calls as i128, None));
        }
    }
}

fn addition(name: &str, alert: &AlertConfig, now: u64, amount: i128, cap: Option<i128>) -> Addition {
    let window_ms = alert.window.ms();
    Addition { counter: names::alert_calls(name), amount, cap, bucket: totals::bucket(now, window_ms), window_ms }
}

/// Makes a change that is over its cap if the alert's count is. If it applies instead, it ends an episode that has
/// been quiet for a whole window, so that a count which hovers at the limit is one episode.
pub fn probe(change: &mut Change, name: &str, alert: &AlertConfig, episode: &Seen<Episode>) {
    change.commit.additions.push(addition(name, alert, change.now, 0, Some(alert.calls.into())));
    if let Some(episode) = episode.as_ref().filter(|episode| change.now >= episode.over_at + alert.window.ms()) {
        change.guard(names::episode(name), episode.stamp);
        change.delete(names::episode(name));
        audit(change, name, alert, &episode.id, AuditEvent::AlertCleared);
    }
}

/// For when the probe was over its cap: begins an episode, or prolongs the present one.
pub fn raise(change: &mut Change, name: &str, alert: &AlertConfig, episode: &Seen<Episode>) {
    let id = match episode {
        Some(Stored { value, .. }) => value.id.clone(),
        None => {
            let id = format!("{name}/{}", ids::random());
            audit(change, name, alert, &id, AuditEvent::AlertRaised);
            id
        }
    };
    change.replace(names::episode(name), stamp(episode), &Episode { id, over_at: change.now }, 0);
}

/// The name of the alert that an episode's id belongs to.
pub fn name_of(episode: &str) -> &str {
    episode.split('/').next().unwrap_or_default()
}

fn audit(change: &mut Change, name: &str, alert: &AlertConfig, episode: &str, event: AuditEvent) {
    let AlertConfig { calls, window, tool } = alert;
    let entry = change.audit("", "", event);
    let what = if tool == "*" {
        "non-idempotent calls".into()
    } else {
        entry.tool.clone_from(tool);
        format!("calls of {tool}")
    };
    (entry.subject, entry.reason) = (episode.into(), format!("{name}: more than {calls} {what} in {window}"));
}
