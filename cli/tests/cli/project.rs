//! A folder in which a user runs commands.

use interlock_tests::{Process, Value, World, in_time};
use std::{
    fs,
    path::PathBuf,
    process::{Command, Stdio},
};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_interlock");

const BILLING: &str = r#"
[models.scripted]
api = "anthropic"
model = "scripted"
api_key = "scripted-model-key"
base_url = "$WORLD"

[agents.lead]
model = "scripted"
delegates = ["billing"]

[agents.billing]
model = "scripted"
tools = ["search", "update", "notify", "send_payment"]

[tools.search]
risk = "read_only"
schema = {}
http.url = "$WORLD/tools/search"

[tools.update]
risk = "idempotent"
schema = {}
http.url = "$WORLD/tools/update"
bind.account = "has(context.account) ? context.account : 'none'"
undo.tool = "revert"

[tools.revert]
risk = "idempotent"
schema = {}
http.url = "$WORLD/tools/revert"

[tools.notify]
risk = "idempotent"
schema = {}
http.url = "$WORLD/tools/notify"

[tools.send_payment]
schema = {}
http.url = "$WORLD/tools/send_payment"
"#;

pub struct Project(TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Project {
    pub fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn with(config: &str) -> Self {
        let project = Self::empty();
        fs::write(project.path("interlock.toml"), config).unwrap();
        project
    }

    /// A billing agent under `interlock dev`.
    pub async fn billing() -> (Self, World, Process) {
        let world = World::start().await;
        let project = Self::with(&BILLING.replace("$WORLD", world.url()));
        let dev = project.dev("127.0.0.1:0").await;
        (project, world, dev)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn program(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.0.path()).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.program(BINARY, args)
    }

    pub async fn run(&self, args: &[&str]) -> Ran {
        Ran::of(self.command(args)).await
    }

    /// The output of a command that must succeed.
    pub async fn json(&self, args: &[&str]) -> Value {
        self.run(&[args, &["--json"]].concat()).await.exits(0).json()
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        Process::spawn(args[0], self.command(args))
    }

    pub async fn dev(&self, address: &str) -> Process {
        let mut dev = self.spawn(&["dev", "--listen", address]);
        dev.logged("is ready at").await;
        dev
    }

    /// Runs a task until it ends or needs a person, and returns its id.
    pub async fn task(&self, input: &str, code: i32) -> String {
        text(&self.run(&["run", "billing", input, "--json"]).await.exits(code).json()["id"])
    }

    /// The id of the only approval or doubt.
    pub async fn only(&self, kind: &str) -> String {
        let page = self.json(&[kind, "list"]).await;
        assert_eq!(page["items"].as_array().unwrap().len(), 1, "{page}");
        text(&page["items"][0]["id"])
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).into()
}

impl Ran {
    pub async fn of(command: Command) -> Self {
        let mut command = tokio::process::Command::from(command);
        let output = in_time("a command", command.stdin(Stdio::null()).kill_on_drop(true).output()).await.unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), out, err }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.out, self.err);
        self
    }

    /// Each of them, in this order, on standard output and then standard error.
    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        let all = format!("{}{}", self.out, self.err);
        let mut rest = all.as_str();
        for phrase in phrases {
            let Some((_, after)) = rest.split_once(phrase) else { panic!("no {phrase:?} in its place in:\n{all}") };
            rest = after;
        }
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
