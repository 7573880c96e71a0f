//! Where people meet Interlock: approvals, the audit log, Slack, PagerDuty and webhooks; and what is kept for how long.

mod approvals;
mod audit;
mod format;
mod outbox;
mod outside;
mod pagerduty;
mod retention;
mod settings;
mod slack;
mod support;
mod webhooks;
