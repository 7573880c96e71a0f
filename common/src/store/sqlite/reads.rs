//! Each kind of read, as a query.

use super::{COUNT_BITS, integer};
use crate::store::{Answer, Queued, Read, Stamp, TrailId};
use rusqlite::{Connection, OptionalExtension, Params, Result, Row};

pub fn answer(db: &Connection, read: &Read, now: u64) -> Result<Answer> {
    Ok(match read {
        Read::Record(name) => Answer::Record(record(db, name, now)?),
        Read::Log { log, from, limit } => {
            let sql = "SELECT entry FROM logs WHERE name = ? AND position >= ? ORDER BY position LIMIT ?";
            Answer::Log(rows(db, sql, (log, integer(*from), integer(*limit)), |row| row.get(0))?)
        }
        Read::LogLength(log) => Answer::Length(log_length(db, log)?),
        Read::Queue { queue, after, until, limit, reverse } => {
            Answer::Queue(members(db, queue, after.as_ref(), integer(*until), integer(*limit), *reverse)?)
        }
        Read::QueueLength(queue) => Answer::Length(queue_length(db, queue)?),
        Read::Trail { tag, after, limit, reverse } => {
            Answer::Trail(trail(db, tag.as_deref(), *after, integer(*limit), *reverse)?)
        }
    })
}

pub fn record(db: &Connection, name: &str, now: u64) -> Result<Option<(Stamp, Vec<u8>)>> {
    let sql = "SELECT stamp, value FROM records WHERE name = ? AND (expires IS NULL OR expires > ?)";
    db.prepare_cached(sql)?.query_row((name, integer(now)), |row| Ok((unsigned(row, 0)?, row.get(1)?))).optional()
}

pub fn log_length(db: &Connection, log: &str) -> Result<u64> {
    length(db, "SELECT position + 1 FROM logs WHERE name = ? ORDER BY position DESC LIMIT 1", log)
}

pub fn queue_length(db: &Connection, queue: &str) -> Result<u64> {
    length(db, "SELECT length FROM queue_lengths WHERE name = ?", queue)
}

fn length(db: &Connection, sql: &str, name: &str) -> Result<u64> {
    Ok(db.prepare_cached(sql)?.query_row([name], |row| unsigned(row, 0)).optional()?.unwrap_or(0))
}

fn members(
    db: &Connection,
    queue: &str,
    after: Option<&Queued>,
    until: i64,
    limit: i64,
    reverse: bool,
) -> Result<Vec<Queued>> {
    let queued = |row: &Row<'_>| Ok(Queued { due: unsigned(row, 0)?, member: row.get(1)? });
    let after = after.map(|after| (integer(after.due), after.member.as_str()));
    if reverse {
        let end = (until.saturating_add(1), "");
        let (due, member) = after.unwrap_or(end).min(end);
        let sql = "SELECT due, member FROM queues WHERE name = ? AND (due, member) < (?, ?)
                   ORDER BY due DESC, member DESC LIMIT ?";
        rows(db, sql, (queue, due, member, limit), queued)
    } else {
        let (due, member) = after.unwrap_or((-1, ""));
        let sql = "SELECT due, member FROM queues WHERE name = ? AND (due, member) > (?, ?) AND due <= ?
                   ORDER BY due, member LIMIT ?";
        rows(db, sql, (queue, due, member, until, limit), queued)
    }
}

fn trail(
    db: &Connection,
    tag: Option<&str>,
    after: Option<TrailId>,
    limit: i64,
    reverse: bool,
) -> Result<Vec<(TrailId, Vec<u8>)>> {
    // A count too large for a row id lies between this millisecond's last row and the next one's first.
    let (past, order, bound) = if reverse {
        ("<", "DESC", after.map_or(i64::MAX, |id| row_id(id.ms, id.count.min(1 << COUNT_BITS))))
    } else {
        (">", "ASC", after.map_or(-1, |id| row_id(id.ms, id.count.min((1 << COUNT_BITS) - 1))))
    };
    let source = if tag.is_some() { "tags JOIN trail USING (id) WHERE tag = ?1" } else { "trail WHERE ?1 IS NULL" };
    let sql = format!("SELECT id, entry FROM {source} AND id {past} ?2 ORDER BY id {order} LIMIT ?3");
    rows(db, &sql, (tag, bound, limit), |row| {
        let id = unsigned(row, 0)?;
        Ok((TrailId { ms: id >> COUNT_BITS, count: id % (1 << COUNT_BITS) }, row.get(1)?))
    })
}

pub fn row_id(ms: u64, count: u64) -> i64 {
    integer(ms.saturating_mul(1 << COUNT_BITS).saturating_add(count))
}

pub fn unsigned(row: &Row<'_>, column: usize) -> Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

fn rows<T>(db: &Connection, sql: &str, values: impl Params, each: impl Fn(&Row<'_>) -> Result<T>) -> Result<Vec<T>> {
    db.prepare_cached(sql)?.query_map(values, each)?.collect()
}
