//! Assertions that many tests make.

use interlock_proto::Task;
use serde_json::Value;

/// Checks a task's status, and the status of each call that its model made. A failure shows the whole task.
#[track_caller]
pub fn assert_task(task: &Task, status: &str, calls: &[&str]) {
    let made = task.calls.iter().filter(|call| call.origin == "model");
    let made: Vec<_> = made.map(|call| call.status.as_str()).collect();
    assert_eq!((task.status.as_str(), &made[..]), (status, calls), "{task:#?}");
}

/// The code of the task's error, or nothing.
pub fn error_code(task: &Task) -> &str {
    task.error.as_ref().map_or("", |error| &error.code)
}

/// The value of a field that holds JSON text.
#[track_caller]
pub fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in {text:?}"))
}
