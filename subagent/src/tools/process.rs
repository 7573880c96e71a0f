//! Programs that tools and MCP servers run as: no shell, a cleared environment, and a process group of their own.

use crate::SetupError;
use interlock_common::config::CommandConfig;
use rustix::process::{Pid, Signal, kill_process_group};
use std::{
    path::{Path, PathBuf},
    process::Stdio,
};
use tokio::process::{Child, Command};

/// What programs need in order to run at all. None of it is a credential.
const INHERITED: [&str; 6] = ["PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR"];

pub struct Program {
    /// As written, for messages.
    name: String,
    path: PathBuf,
    env: Vec<(String, String)>,
    folder: PathBuf,
}

impl Program {
    pub fn new(config: &CommandConfig, folder: &Path, section: &str) -> Result<Self, SetupError> {
        let setting = format!("{section}.command");
        let program = config.argv.first().ok_or_else(|| SetupError::invalid(&setting, "name the program"))?;
        let folder = std::path::absolute(Path::new(".").join(folder)).unwrap_or_else(|_| folder.into());
        let path = program.resolve(&setting)?;
        let path = if path.contains('/') { folder.join(path) } else { path.into() };
        let mut env: Vec<_> =
            INHERITED.iter().filter_map(|&name| Some((name.into(), std::env::var(name).ok()?))).collect();
        for (name, value) in &config.env {
            env.push((name.clone(), value.resolve(&format!("{section}.env.{name}"))?));
        }
        Ok(Self { name: program.source().into(), path, env, folder })
    }

    /// All three of its standard streams are pipes.
    pub fn start(&self, arguments: &[String], more_env: &[(&str, &str)]) -> Result<Group, std::io::Error> {
        let mut command = Command::new(&self.path);
        command.args(arguments).current_dir(&self.folder).process_group(0);
        command.env_clear().envs(self.env.iter().map(|(name, value)| (name, value))).envs(more_env.iter().copied());
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let leader = spawned.map_err(|error| {
            std::io::Error::new(error.kind(), format!("`{}` could not be started: {error}; check `command`", self.name))
        })?;
        Ok(Group { id: leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)), leader })
    }
}

/// A program and all that it starts. Dropping it kills them.
pub struct Group {
    pub leader: Child,
    id: Option<Pid>,
}

impl Group {
    /// Leaves what a program that has ended left running.
    pub fn release(&mut self) {
        self.id = None;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            _ = kill_process_group(id, Signal::KILL);
        }
    }
}
