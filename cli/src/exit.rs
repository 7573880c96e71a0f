//! Exit codes, and how an error is told.

use crate::show::{self, Line, red};
use interlock_common::config::{ConfigError, MissingVariable};
use interlock_proto::{Problem, Task};
use serde_json::json;
use std::io;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Error = 1,
    Usage = 2,
    Unavailable = 3,
    TaskFailed = 10,
    TaskPartial = 11,
    TaskCancelled = 12,
    TaskRolledBack = 13,
    NeedsPerson = 14,
    Interrupted = 130,
    ClosedPipe = 141,
}

impl Exit {
    /// For a task that was followed to its end, or until it needed a person.
    pub fn of(task: &Task) -> Self {
        match task.status.as_str() {
            "completed" => Self::Done,
            "partial" => Self::TaskPartial,
            "cancelled" => Self::TaskCancelled,
            "rolled_back" => Self::TaskRolledBack,
            _ if task.has_ended() => Self::TaskFailed,
            _ => Self::NeedsPerson,
        }
    }
}

/// An error with a stable code.
#[derive(Debug, thiserror::Error)]
#[error("{}", problem.message)]
pub struct Failure {
    pub exit: Exit,
    pub problem: Problem,
}

impl Failure {
    pub fn new(exit: Exit, code: &str, message: impl Into<String>) -> Self {
        Self { exit, problem: Problem::new(code, message) }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Exit::Usage, "usage", message)
    }
}

pub fn report(error: &anyhow::Error, as_json: bool) -> Exit {
    let (exit, code) = match error.downcast_ref::<Failure>() {
        Some(failure) => (failure.exit, failure.problem.code.as_str()),
        None if error.is::<ConfigError>() || error.is::<MissingVariable>() => (Exit::Usage, "invalid_config"),
        None if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => {
            return Exit::ClosedPipe;
        }
        None => (Exit::Error, "error"),
    };
    let message = format!("{error:#}");
    _ = show::err(message.split('\n').map(|line| -> Line { red("error: ") + line }));
    if as_json {
        _ = show::json(&json!({ "error": Problem::new(code, message) }));
    }
    exit
}
