//! The promises, seen from outside: real orchestrators and subagents on real Redis, with effects counted at the tools.

mod billing;

mod access;
mod agent_loop;
mod approvals;
mod audit;
mod auto_approval;
mod budgets;
mod cancel;
mod crashes;
mod delegation;
mod doubts;
mod grants;
mod grpc;
mod halfway;
mod harness;
mod http;
mod keys;
mod outages;
mod retries;
mod scheduling;
mod threads;
mod trees;
mod untrusted;
