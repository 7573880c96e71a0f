//! Tools set up from a few lines of configuration, and called as the policy stack calls them.

use interlock_common::{
    clock::{Clock, Deadline},
    config::{Config, Risk},
    tool::{Failure, Outcome, Request, Tool, Toolbox},
};
use interlock_subagent::tools::Catalog;
use interlock_tests::{PATIENCE, Value, json};
use std::{fs, path::PathBuf, sync::Arc, time::Duration};
use tempfile::TempDir;

pub const TRACEPARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
/// The start of a PNG file, in Base64.
pub const PNG: &str = "iVBORw0KGgoAAAAN";

pub fn fixture(name: &str) -> String {
    format!("{}/tests/edges/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub fn venv(program: &str) -> PathBuf {
    PathBuf::from(std::env::var("INTERLOCK_TEST_VENV").expect("run scripts/test")).join("bin").join(program)
}

/// Text that tries to be more than text.
pub fn awkward(random: &mut fastrand::Rng) -> String {
    let parts = [
        "a", "7", ".", "..", "/", "\\", "?", "#", "&", "=", "%2e", "+", " ", "-", "{b}", "$(x)", "'", "\"", "\n",
        "송장", "💸",
    ];
    (0..random.usize(1..6)).map(|_| random.choice(parts).unwrap()).collect()
}

pub struct Tools {
    pub catalog: Catalog,
    pub folder: TempDir,
}

impl Tools {
    pub fn new(config: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let config = Config::parse(config, folder.path()).unwrap_or_else(|error| panic!("{error}"));
        Self { catalog: Catalog::new(Arc::new(config), &["*".into()]).unwrap(), folder }
    }

    /// The tool `t`, which takes any object.
    pub fn one(settings: &str) -> Self {
        Self::new(&format!("[tools.t]\nschema = {{ type = 'object' }}\n{settings}"))
    }

    pub async fn get(&self, name: &str) -> Arc<Tool> {
        self.catalog.get(name).await.unwrap()
    }

    pub async fn names(&self) -> Vec<String> {
        self.catalog.list(&["*".into()]).await.iter().map(|tool| tool.name.clone()).collect()
    }

    pub async fn call(&self, name: &str, arguments: Value) -> Outcome {
        send(&*self.get(name).await, arguments, PATIENCE, None).await
    }

    /// A call must run out of time with this verdict after the tool was `reached`. On a loaded machine a short
    /// timeout may end it sooner, so the timeout doubles.
    pub async fn time_out(&self, name: &str, expected: &str, reached: impl Fn() -> bool) {
        let mut timeout = Duration::from_millis(300);
        loop {
            let outcome = send(&*self.get(name).await, json!({}), timeout, None).await;
            if reached() && verdict(&outcome) == expected {
                return;
            }
            timeout *= 2;
            assert!(timeout < PATIENCE / 2, "not {expected}: {outcome:?}");
        }
    }

    pub async fn call_too_late(&self, name: &str) -> Outcome {
        send(&*self.get(name).await, json!({}), PATIENCE, Some(Deadline::after(Clock::System, Duration::ZERO))).await
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path().join(file)).unwrap_or_default()
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.folder.path().join(file), text).unwrap();
    }
}

pub async fn send(tool: &Tool, arguments: Value, timeout: Duration, send_by: Option<Deadline>) -> Outcome {
    let request = Request {
        arguments: &arguments,
        context: &json!({"account": "acct_7"}),
        key: "key-1",
        once: tool.policy.risk() == Risk::NonIdempotent,
        send_by,
        timeout,
        traceparent: Some(TRACEPARENT.into()),
    };
    tool.transport.as_ref().unwrap().send(request).await
}

/// Such as `refused for now`.
pub fn verdict(outcome: &Outcome) -> String {
    let (kind, failure) = match outcome {
        Outcome::Done(_) => return "done".into(),
        Outcome::Withheld => return "withheld".into(),
        Outcome::NeverSent(failure) => ("never sent", failure),
        Outcome::Refused(failure) => ("refused", failure),
        Outcome::Unknown(failure) => ("unknown", failure),
    };
    format!("{kind}{}", if failure.transient { " for now" } else { "" })
}

#[track_caller]
pub fn done(outcome: Outcome) -> String {
    let Outcome::Done(output) = outcome else { panic!("not done: {outcome:?}") };
    output.text
}

#[track_caller]
pub fn failed(outcome: Outcome, expected: &str) -> Failure {
    assert_eq!(verdict(&outcome), expected, "{outcome:?}");
    let (Outcome::NeverSent(failure) | Outcome::Refused(failure) | Outcome::Unknown(failure)) = outcome else {
        panic!()
    };
    failure
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// A zombie has ended too.
pub fn is_running(pid: &str) -> bool {
    assert!(pid.trim().parse::<u32>().is_ok(), "{pid:?} is no process id");
    fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z"))
}
