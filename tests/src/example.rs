//! Follows the README of a folder in `examples/`, in a copy of that folder.

use crate::{Process, World, binary, in_time};
use std::{
    collections::VecDeque,
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};
use tempfile::TempDir;

/// Each `sh` block is a step. A test must take them all, in order.
pub struct Example {
    folder: TempDir,
    steps: VecDeque<Step>,
    /// The `export` lines of the steps so far.
    exports: String,
    path: Vec<PathBuf>,
}

pub struct Step {
    pub script: String,
    /// What the `text` block after it shows of its output: each line, split where `…` leaves something out.
    pub shown: Vec<String>,
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("a workspace member")
}

/// The language and the text of each fenced block.
pub fn code_blocks(markdown: &str) -> impl Iterator<Item = (&str, &str)> {
    markdown.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

impl Example {
    /// `programs` are folders to put on the `PATH`.
    pub fn open(name: &str, programs: &[PathBuf]) -> Self {
        let folder = TempDir::new().expect("a folder");
        let source = repository().join("examples").join(name).join(".");
        assert!(Command::new("cp").arg("-R").arg(&source).arg(folder.path()).status().expect("cp").success());

        let mut steps = VecDeque::<Step>::new();
        for (language, text) in code_blocks(&fs::read_to_string(source.join("README.md")).expect("a README")) {
            match language {
                "sh" => steps.push_back(Step { script: text.into(), shown: Vec::new() }),
                "text" => {
                    let shown = text.split(['\n', '…']).map(str::trim).filter(|part| !part.is_empty());
                    steps.back_mut().expect("a step before its output").shown.extend(shown.map(String::from));
                }
                other => panic!("a `{other}` block would go untested"),
            }
        }
        let mut path = vec![binary().parent().expect("the binary's folder").to_owned()];
        path.extend(programs.iter().cloned().chain(env::split_paths(&env::var_os("PATH").expect("a PATH"))));
        let mut example = Self { folder, steps, exports: String::new(), path };
        example.replace("interlock dev\n", "interlock dev --listen 127.0.0.1:0\n");
        example
    }

    /// In the steps that are left: a free port for a fixed one, or a value for a placeholder.
    pub fn replace(&mut self, from: &str, to: &str) {
        assert!(self.steps.iter().any(|step| step.script.contains(from)), "the README has no {from:?}");
        self.steps.iter_mut().for_each(|step| step.script = step.script.replace(from, to));
    }

    /// Puts the scripted model in Claude's place.
    pub fn use_model(&self, world: &World) {
        let (path, section) = (self.path("interlock.toml"), "[models.claude]\n");
        let config = fs::read_to_string(&path).expect("a configuration");
        assert!(config.contains(section), "{config}");
        let config = config.replace(section, &format!("{section}base_url = '{}'\n", world.url()));
        fs::write(path, config).expect("the copy is writable");
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The next step, which must mention `about`.
    pub fn step(&mut self, about: &str) -> Step {
        let step = self.steps.pop_front().unwrap_or_else(|| panic!("the README ends before {about:?}"));
        assert!(step.script.contains(about), "the README's next step is not about {about:?}:\n{}", step.script);
        self.exports.extend(step.script.split_inclusive('\n').filter(|line| line.starts_with("export ")));
        step
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", &format!("{}{script}", self.exports)]).current_dir(&self.folder);
        bash.env_clear().env("HOME", self.folder.path()).env("PATH", env::join_paths(&self.path).expect("a PATH"));
        bash
    }

    /// Runs a script to its end, and returns its standard output.
    pub async fn output(&self, script: &str, code: i32) -> String {
        self.finish(&Step { script: script.into(), shown: Vec::new() }, code).await
    }

    /// The same for the next step, which must print what the README shows.
    pub async fn run(&mut self, about: &str, code: i32) -> String {
        let step = self.step(about);
        self.finish(&step, code).await
    }

    /// Starts the next step, whose last command is a server.
    pub fn start(&mut self, about: &str) -> Process {
        let script = self.step(about).script.replace("\\\n", "");
        let (before, server) = script.trim_end().rsplit_once('\n').unwrap_or(("", &script));
        Process::spawn(about, self.shell(&format!("{before}\nexec {server}")))
    }

    async fn finish(&self, Step { script, shown }: &Step, code: i32) -> String {
        let mut command = tokio::process::Command::from(self.shell(script));
        let ran = in_time(script, command.stdin(Stdio::null()).kill_on_drop(true).output()).await.expect("bash");
        let [out, err] = [ran.stdout, ran.stderr].map(|bytes| String::from_utf8(bytes).expect("text"));
        assert_eq!(ran.status.code(), Some(code), "{script}\n{out}{err}");
        for part in shown {
            assert!(out.contains(part) || err.contains(part), "{script}did not print {part:?}:\n{out}{err}");
        }
        out
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        if let Some(step) = self.steps.front().filter(|_| !std::thread::panicking()) {
            panic!("the test never took this step of the README:\n{}", step.script);
        }
    }
}
