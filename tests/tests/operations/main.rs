//! Running Interlock as services: traces, metrics, logs, TLS, restarts, backups and the files in `deploy/`.

#[allow(dead_code, unused_imports, reason = "the cluster's tests use the rest")]
#[path = "../cluster/billing.rs"]
mod billing;
mod collector;
mod scene;
mod support;

mod backup;
mod compose;
mod export;
mod kubernetes;
mod metrics;
mod privacy;
mod prometheus;
mod restarts;
mod tls;
mod traces;
