//! The embedded store: one SQLite file for each namespace.
//!
//! Processes may share the file, since each batch takes SQLite's write lock. Signals stay within the process.

mod reads;
mod writes;

use super::{Answer, Backend, Batch, FORMAT, Outcome, Read, StoreError, local::Listeners, open::check_format};
use crate::clock::Clock;
use async_trait::async_trait;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};
use std::{
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};
use tokio::task::spawn_blocking;

/// How long to wait for another process's batch.
const BUSY_WAIT: Duration = Duration::from_secs(5);
/// A trail id's count takes this many low bits of its row id.
const COUNT_BITS: u32 = 20;

pub struct Sqlite(Arc<Shared>);

struct Shared {
    writer: Mutex<Connection>,
    /// Its own connection, so that reads do not wait for the disk to take a batch.
    reader: Mutex<Connection>,
    listeners: Listeners,
}

impl Sqlite {
    pub async fn open(folder: PathBuf, namespace: &str) -> Result<Self, StoreError> {
        let file = folder.join(format!("{namespace}.sqlite3"));
        let opening = spawn_blocking(move || {
            // Two processes that find no store must not both make it.
            let _lock = lock_private_folder(&folder).map_err(|error| {
                let folder = folder.display();
                StoreError::Unsafe(format!("cannot use {folder}: {error}; make it a folder of yours, or set store.url"))
            })?;
            let in_file = |error| match StoreError::from(error) {
                StoreError::Unreadable(cause) => StoreError::Unreadable(format!("{}: {cause}", file.display())),
                other => other,
            };
            let mut writer = connect(&file).map_err(in_file)?;
            check_format(&stamp(&mut writer).map_err(in_file)?.to_string())?;
            let reader = connect(&file).map_err(in_file)?;
            Ok(Self(Arc::new(Shared { writer: writer.into(), reader: reader.into(), listeners: Listeners::default() })))
        });
        opening.await.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }
}

fn lock_private_folder(folder: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    let handle = File::open(folder)?;
    handle.lock()?;
    let ignore = folder.join(".gitignore");
    if !ignore.exists() {
        fs::write(ignore, "*\n")?;
        // SQLite flushes the folder's entries, but not the folder's own.
        File::open(folder.join(".."))?.sync_all()?;
    }
    Ok(handle)
}

fn connect(file: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(file)?;
    connection.busy_timeout(BUSY_WAIT)?;
    connection.set_prepared_statement_cache_capacity(32);
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY",
    )?;
    Ok(connection)
}

/// The file's format. A new file gets its tables.
fn stamp(connection: &mut Connection) -> rusqlite::Result<u32> {
    let found = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if found != 0 {
        return Ok(found);
    }
    let transaction = connection.transaction()?;
    transaction.execute_batch(include_str!("schema.sql"))?;
    transaction.pragma_update(None, "user_version", FORMAT)?;
    transaction.commit()?;
    Ok(FORMAT)
}

#[async_trait]
impl Backend for Sqlite {
    async fn apply(&self, batch: &Batch) -> Result<Vec<Outcome>, StoreError> {
        let (shared, batch) = (self.0.clone(), batch.clone());
        let applying = spawn_blocking(move || writes::apply(&mut shared.writer.lock(), &batch, &shared.listeners));
        applying.await.map_err(|error| StoreError::Unconfirmed(error.to_string()))?
    }

    async fn read(&self, reads: &[Read]) -> Result<Vec<Answer>, StoreError> {
        let (shared, reads) = (self.0.clone(), reads.to_vec());
        let reading = spawn_blocking(move || {
            let (reader, now) = (shared.reader.lock(), Clock::System.now());
            reads.iter().map(|read| Ok(reads::answer(&reader, read, now)?)).collect()
        });
        reading.await.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }

    async fn listen(&self) -> Result<BoxStream<'static, String>, StoreError> {
        Ok(self.0.listeners.listen())
    }
}

/// For errors before a transaction's commit, which leave nothing behind.
impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                Self::Unreadable(format!("{error}; restore it from a backup"))
            }
            _ => Self::Unavailable(format!("SQLite: {error}")),
        }
    }
}

/// SQLite's integers are signed.
fn integer(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
