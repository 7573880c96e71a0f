//! What `interlock dev` and `interlock mcp` leave in `.interlock/`, so that the other commands find them.

use crate::servers::local::Local;
use anyhow::{Context, Result};
use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::Write,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

pub struct DevFolder(PathBuf);

/// While it lives, no other deployment starts in the folder.
pub struct Tenancy {
    folder: DevFolder,
    _lock: File,
}

impl DevFolder {
    pub fn within(folder: &Path) -> Self {
        Self(folder.join(".interlock"))
    }

    pub fn url(&self) -> Option<String> {
        self.read("url")
    }

    pub fn token(&self) -> Option<String> {
        self.read("token")
    }

    pub fn mcp_token(&self) -> Option<String> {
        self.read("mcp-token")
    }

    /// A process that was killed leaves its files behind, but not its lock.
    pub fn is_occupied(&self) -> bool {
        File::open(self.0.join("dev.lock")).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    pub fn occupy(self) -> Result<Tenancy> {
        self.occupy_if_free()?
            .context("`interlock dev` or `interlock mcp` already runs in this folder; use it, or stop it")
    }

    pub fn occupy_if_free(self) -> Result<Option<Tenancy>> {
        let unwritable = || format!("cannot write to {}", self.0.display());
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).with_context(unwritable)?;
        let lock = File::create(self.0.join("dev.lock")).with_context(unwritable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error).with_context(unwritable),
        }
        self.write(".gitignore", "*")?;
        _ = fs::remove_file(self.0.join("url"));
        Ok(Some(Tenancy { folder: self, _lock: lock }))
    }

    fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.0.join(name)).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// A temporary file is readable only by its owner, and appears whole.
    fn write(&self, name: &str, line: &str) -> Result<()> {
        let path = self.0.join(name);
        let write = || -> Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            writeln!(file, "{line}")?;
            file.persist(&path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

impl Tenancy {
    /// The last run's, so that clients carry on across a restart. One that others could read is no secret.
    pub fn earlier_token(&self) -> Option<String> {
        let mode = fs::metadata(self.folder.0.join("token")).ok()?.mode();
        self.folder.token().filter(|_| mode & 0o077 == 0)
    }

    pub fn announce(&self, local: &Local) -> Result<()> {
        self.folder.write("token", &local.token)?;
        self.folder.write("mcp-token", &local.mcp_token)?;
        self.folder.write("url", &local.url)
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        _ = fs::remove_file(self.folder.0.join("url"));
    }
}
