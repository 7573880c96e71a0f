//! A batch, as one transaction.

use super::{
    integer,
    reads::{log_length, queue_length, record, row_id, unsigned},
};
use crate::{
    clock::Clock,
    store::{
        ABSENT, Batch, Commit, Guard, Outcome, Stamp, StoreError, WRITER_TTL_MS, Write,
        local::{self, Listeners},
        superseded,
    },
};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, TransactionBehavior};
use serde::{Serialize, de::DeserializeOwned};

pub fn apply(db: &mut Connection, batch: &Batch, listeners: &Listeners) -> Result<Vec<Outcome>, StoreError> {
    let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let now = Clock::System.now();
    sweep(&db, now)?;
    let last = (db.prepare_cached("SELECT sequence, outcomes FROM writers WHERE name = ?")?)
        .query_row([&batch.writer], |row| Ok((unsigned(row, 0)?, row.get::<_, Vec<u8>>(1)?)))
        .optional()?;
    let (outcomes, is_new): (Vec<_>, _) = match last {
        Some((sequence, outcomes)) if sequence == batch.sequence => (decode(&outcomes)?, false),
        Some((sequence, _)) if sequence > batch.sequence => return Err(superseded()),
        _ => (batch.commits.iter().map(|one| commit(&db, one, now)).collect::<Result<_, _>>()?, true),
    };
    let writer = (&batch.writer, batch.sequence.cast_signed(), integer(now + WRITER_TTL_MS), encode(&outcomes)?);
    run(&db, "INSERT OR REPLACE INTO writers VALUES (?, ?, ?, ?)", writer)?;
    db.commit().map_err(|error| match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => error.into(),
        _ => StoreError::Unconfirmed(format!("SQLite: {error}")),
    })?;
    if is_new {
        listeners.tell(batch, &outcomes);
    }
    Ok(outcomes)
}

/// Frees what has expired, a bounded share with each batch. Reads skip the rest.
fn sweep(db: &Connection, now: u64) -> rusqlite::Result<()> {
    let sql = "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires <= ? LIMIT 1024)";
    run(db, sql, [integer(now)])?;
    run(db, "DELETE FROM writers WHERE expires <= ?", [integer(now)])
}

fn commit(db: &Connection, commit: &Commit, now: u64) -> Result<Outcome, StoreError> {
    for (index, guard) in commit.guards.iter().enumerate() {
        let holds = match guard {
            Guard::Stamp { record: name, stamp } => record(db, name, now)?.map_or(ABSENT, |seen| seen.0) == *stamp,
            Guard::Shorter { queue, length } => queue_length(db, queue)? < *length,
        };
        if !holds {
            return Ok(Outcome::Conflict(index));
        }
    }
    let mut counters = Vec::new();
    for (index, addition) in commit.additions.iter().enumerate() {
        let before = record(db, &addition.counter, now)?.map(|(_, value)| decode(&value)).transpose()?;
        let Some(after) = local::add(before.unwrap_or_default(), addition) else { return Ok(Outcome::OverCap(index)) };
        counters.push((addition, after));
    }
    for (addition, buckets) in counters {
        put(db, &addition.counter, ABSENT, &encode(&buckets)?, local::expiry(now, local::counter_ttl_ms(addition)))?;
    }
    commit.writes.iter().try_for_each(|one| write(db, one, now))?;
    Ok(Outcome::Applied)
}

fn write(db: &Connection, write: &Write, now: u64) -> rusqlite::Result<()> {
    match write {
        Write::Put { record, stamp, value, ttl_ms } => put(db, record, *stamp, value, local::expiry(now, *ttl_ms)),
        Write::Delete { name } => {
            run(db, "DELETE FROM records WHERE name = ?", [name])?;
            run(db, "DELETE FROM logs WHERE name = ?", [name])?;
            run(db, "DELETE FROM queues WHERE name = ?", [name])
        }
        Write::Append { log, entry } => {
            run(db, "INSERT INTO logs VALUES (?, ?, ?)", (log, integer(log_length(db, log)?), entry))
        }
        Write::Enqueue { queue, member, due } => {
            let sql = "INSERT INTO queues VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET due = ?3 WHERE due != ?3";
            run(db, sql, (queue, member, integer(*due)))
        }
        Write::Dequeue { queue, member } => {
            run(db, "DELETE FROM queues WHERE name = ? AND member = ?", [queue, member])
        }
        Write::Trail { entry, tags } => {
            let sql = "INSERT INTO trail VALUES (max(?, coalesce((SELECT seq + 1 FROM sqlite_sequence), 0)), ?)";
            run(db, sql, (row_id(now, 0), entry))?;
            let id = db.last_insert_rowid();
            tags.iter().try_for_each(|tag| run(db, "INSERT OR IGNORE INTO tags VALUES (?, ?)", (tag, id)))
        }
        Write::Forget { id, tags } => {
            let id = row_id(id.ms, id.count);
            run(db, "DELETE FROM trail WHERE id = ?", [id])?;
            tags.iter().try_for_each(|tag| run(db, "DELETE FROM tags WHERE tag = ? AND id = ?", (tag, id)))
        }
    }
}

fn put(db: &Connection, name: &str, stamp: Stamp, value: &[u8], expires: Option<u64>) -> rusqlite::Result<()> {
    let sql =
        "INSERT INTO records VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET stamp = ?2, expires = ?3, value = ?4";
    run(db, sql, (name, stamp.cast_signed(), expires.map(integer), value))
}

fn run(db: &Connection, sql: &str, values: impl Params) -> rusqlite::Result<()> {
    db.prepare_cached(sql)?.execute(values).map(drop)
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>, StoreError> {
    serde_json::to_vec(value).map_err(|error| StoreError::Unavailable(error.to_string()))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    serde_json::from_slice(bytes).map_err(|error| StoreError::Unreadable(error.to_string()))
}
