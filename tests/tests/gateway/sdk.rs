//! The official Python MCP client, driven line by line.

use interlock_tests::*;
use std::{
    path::PathBuf,
    process::{Command, Stdio},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout},
};

pub fn venv(program: &str) -> PathBuf {
    PathBuf::from(std::env::var("INTERLOCK_TEST_VENV").expect("run scripts/test")).join("bin").join(program)
}

pub fn about<'a>(result: &'a Value, field: &str) -> &'a str {
    result["_meta"]["interlock/call"][field].as_str().unwrap_or_else(|| panic!("no {field} in {result}"))
}

pub fn text(result: &Value) -> String {
    result["content"].as_array().unwrap().iter().filter_map(|block| block["text"].as_str()).collect()
}

pub struct Sdk {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    pub revision: Value,
}

impl Sdk {
    /// `server` has `url` and `token`, or `command`, `args`, `env` and `cwd`. `mode` is `auto` or `legacy`.
    pub async fn connect(server: Value, mode: &str) -> Self {
        let mut command = Command::new(venv("python"));
        command.args(["-c", include_str!("fixtures/client.py"), &server.to_string(), mode]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut sdk = Self { child, lines, revision: Value::Null };
        sdk.revision = sdk.answer().await;
        sdk
    }

    pub async fn list(&mut self) -> Value {
        self.ask(json!([])).await
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask(json!([tool, arguments])).await
    }

    /// Returns once its server has ended too.
    pub async fn close(mut self) {
        assert!(in_time("the client to end", self.child.wait()).await.unwrap().success());
    }

    async fn ask(&mut self, request: Value) -> Value {
        self.child.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).await.unwrap();
        self.answer().await
    }

    async fn answer(&mut self) -> Value {
        in_time("the MCP client", self.lines.next_line()).await.unwrap().expect("the client has ended").parse().unwrap()
    }
}
