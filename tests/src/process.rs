//! A child process that can be killed, paused and restarted, and that dies with its test.

use crate::wait::{eventually, until};
use rustix::process::{Pid, Signal, kill_process};
use std::{
    env, fs,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
};
use tempfile::NamedTempFile;

/// How much of a log a failed test shows.
const SHOWN_LINES: usize = 60;

/// `INTERLOCK_BIN`, or the binary that Cargo built beside this test.
pub fn binary() -> PathBuf {
    if let Some(path) = env::var_os("INTERLOCK_BIN") {
        return std::path::absolute(path).expect("INTERLOCK_BIN is a path");
    }
    let test = env::current_exe().expect("the test has a path");
    let found = test.ancestors().skip(1).take(2).map(|folder| folder.join("interlock")).find(|path| path.is_file());
    found.expect("no interlock binary: run `cargo build --workspace --bin interlock`, or set INTERLOCK_BIN")
}

/// Its output goes to a log, which is shown if the test fails.
pub struct Process {
    name: String,
    command: Command,
    child: Child,
    log: NamedTempFile,
    /// Where the present run's part of the log starts.
    run_starts_at: usize,
}

impl Process {
    pub fn spawn(name: &str, mut command: Command) -> Self {
        let log = NamedTempFile::new().expect("a log file");
        let output = || fs::File::options().append(true).open(log.path()).expect("the log file");
        command.stdin(Stdio::null()).stdout(output()).stderr(output());
        let child = command.spawn().unwrap_or_else(|error| panic!("{name} did not start: {error}"));
        Self { name: name.into(), command, child, log, run_starts_at: 0 }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Standard output and error of all its runs.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).expect("the log file")).into()
    }

    /// Waits until the present run has logged `text`.
    pub async fn logged(&mut self, text: &str) {
        eventually(&format!("{} to log {text:?}", self.name), async || {
            let running = self.is_running();
            let found = self.log()[self.run_starts_at..].contains(text);
            assert!(found || running, "{} ended without logging {text:?}", self.name);
            found
        })
        .await;
    }

    pub fn is_running(&mut self) -> bool {
        self.status().is_none()
    }

    /// `kill -9`. It is gone when this returns.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().expect("our own child");
    }

    /// SIGSTOP.
    pub fn pause(&mut self) {
        self.signal(Signal::STOP);
    }

    /// SIGCONT.
    pub fn resume(&mut self) {
        self.signal(Signal::CONT);
    }

    /// SIGTERM. See [`Self::exited`].
    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
    }

    pub async fn exited(&mut self) -> ExitStatus {
        let what = format!("{} to exit", self.name);
        until(&what, async || self.status(), Option::is_some).await.expect("it has exited")
    }

    /// Kills it if it runs, and starts the same command again without waiting for it to be ready.
    pub fn respawn(&mut self) {
        self.kill();
        self.run_starts_at = self.log().len();
        self.child = self.command.spawn().unwrap_or_else(|error| panic!("{} did not restart: {error}", self.name));
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("our own child")
    }

    fn signal(&mut self, signal: Signal) {
        // Once it has been reaped, its id may be another process's.
        if self.is_running() {
            kill_process(Pid::from_child(&self.child), signal).expect("our own child");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("---- {} ----\n{}", self.name, lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n"));
        }
    }
}
