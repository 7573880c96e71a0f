//! Commands in a real terminal, which util-linux's `script` provides.

use crate::project::{BINARY, Project};
use interlock_tests::{Answer, Api, Gate, call, in_time, json};
use std::process::Stdio;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
};

pub struct Terminal {
    script: Child,
    unread: Vec<u8>,
}

impl Terminal {
    fn open(project: &Project, args: &str) -> Self {
        let mut script = project.program("script", &["-qec", &format!("exec \"$BINARY\" {args}"), "/dev/null"]);
        script.env("BINARY", BINARY);
        Self::of(script)
    }

    pub fn of(script: std::process::Command) -> Self {
        let mut command = Command::from(script);
        command.env("NO_COLOR", "1").stdin(Stdio::piped()).stdout(Stdio::piped());
        Self { script: command.kill_on_drop(true).spawn().expect("`script`, from util-linux"), unread: Vec::new() }
    }

    /// Returns what came before it.
    pub async fn sees(&mut self, text: &str) -> String {
        loop {
            if let Some(at) = self.unread.windows(text.len()).position(|window| window == text.as_bytes()) {
                return String::from_utf8(self.unread.drain(..at + text.len()).take(at).collect()).unwrap();
            }
            let read = in_time(text, self.script.stdout.as_mut().unwrap().read_buf(&mut self.unread)).await.unwrap();
            assert!(read > 0, "no {text:?} in: {}", String::from_utf8_lossy(&self.unread));
        }
    }

    pub async fn answers(&mut self, question: &str, keys: &str) {
        self.sees(question).await;
        self.script.stdin.as_mut().unwrap().write_all(keys.as_bytes()).await.unwrap();
    }

    pub async fn exits(mut self, code: i32) {
        let _keyboard = self.script.stdin.take();
        let output = in_time("the command to end", self.script.wait_with_output()).await.unwrap();
        assert_eq!(output.status.code(), Some(code), "{}", String::from_utf8_lossy(&output.stdout));
    }
}

#[tokio::test]
async fn each_approval_is_asked_and_keys_typed_ahead_decide_nothing() {
    let ((project, world, _dev), gate) = (Project::billing().await, Gate::new());
    let pay = |amount| call("send_payment", json!({"amount": amount}));
    world.script("pay", [pay(1).held(&gate), pay(2), pay(3), pay(4)]);
    let mut terminal = Terminal::open(&project, "run billing pay");
    terminal.answers("task ", "y\n").await;
    terminal.sees("y\r\n").await;
    gate.open();
    terminal.answers("Approve?", "n\n").await;
    terminal.answers("Why?", "too small\n").await;
    terminal.answers("Approve?", "Y\n").await;
    terminal.answers("Approve?", "e\n").await;
    terminal.answers("NAME=VALUE", "amount=30\n").await;
    terminal.answers("Approve?", "y\n").await;
    terminal.sees("Approve?").await;
    project.json(&["approvals", "approve", &project.only("approvals").await]).await;
    terminal.sees("approved by dev").await;
    terminal.exits(0).await;
    assert_eq!(world.bank().effects(), [2, 30, 4].map(|amount| json!({"amount": amount})));
}

#[tokio::test]
async fn ctrl_c_cancels_the_task_that_run_started() {
    let (project, world, _dev) = Project::billing().await;
    world.script("pay", [call("send_payment", json!({"amount": 5}))]);
    let mut terminal = Terminal::open(&project, "run billing pay");
    terminal.answers("Approve?", "\u{3}").await;
    terminal.exits(12).await;
    assert_eq!(project.json(&["approvals"]).await["items"], json!([]));
}

#[tokio::test]
async fn the_demo_takes_no_for_an_answer() {
    let project = Project::empty();
    let mut terminal = Terminal::open(&project, "demo");
    terminal.answers("Approve?", "n\n").await;
    terminal.answers("Why?", "\n").await;
    terminal.sees("INV-1042  0 payments").await;
    terminal.exits(0).await;
}

#[tokio::test]
async fn the_demo_keeps_serving_for_someone_who_has_opened_its_console() {
    let project = Project::empty();
    let mut terminal = Terminal::open(&project, "demo");
    terminal.sees("in the console: ").await;
    let api = Api::new(&terminal.sees("/console/sign-in?code=").await, "");
    let code = terminal.sees("\r\n").await;
    Answer::to(api.anonymous(axum::http::Method::POST, "/console/sign-in").form(&[("code", code)])).await;
    terminal.answers("Approve?", "y\n").await;
    terminal.sees("until you press Enter").await;
    assert_eq!(api.get("/console/sign-in").await.status, 200);
    terminal.answers(".", "\n").await;
    terminal.exits(0).await;
}
