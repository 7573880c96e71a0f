//! Each kind of read, as a command.

use super::{
    layout::{self, Layout},
    link::Link,
};
use crate::store::{Answer, Queued, Read, StoreError, TrailId};
use redis::{Cmd, FromRedisValue, Value, cmd};

/// More than any list or set can hold, and small enough to add to without overflow.
const COUNT_MAX: u64 = 1 << 52;
const LAST_ID: TrailId = TrailId { ms: u64::MAX, count: u64::MAX };

type Entry = (TrailId, Vec<u8>);

pub async fn answers(link: &Link, layout: &Layout, reads: &[Read]) -> Result<Vec<Answer>, StoreError> {
    let replies = link.read(reads.iter().map(|read| command(layout, read))).await?;
    let mut answers = Vec::with_capacity(reads.len());
    for (read, reply) in reads.iter().zip(replies) {
        answers.push(match read {
            Read::Record(name) => Answer::Record(match parse::<Option<Vec<u8>>>(reply)? {
                Some(bytes) => Some(layout::split_record(&bytes).ok_or_else(|| foreign(name))?),
                None => None,
            }),
            Read::Log { .. } => Answer::Log(parse(reply)?),
            Read::LogLength(_) | Read::QueueLength(_) => Answer::Length(parse(reply)?),
            Read::Queue { .. } => {
                let members: Vec<(String, f64)> = parse(reply)?;
                Answer::Queue(members.into_iter().map(|(member, due)| Queued { due: due as u64, member }).collect())
            }
            Read::Trail { tag: None, .. } => Answer::Trail(entries(reply)?),
            Read::Trail { tag: Some(tag), limit, reverse, .. } => {
                Answer::Trail(tagged(link, layout, tag, *limit, *reverse, reply).await?)
            }
        });
    }
    Ok(answers)
}

fn command(layout: &Layout, read: &Read) -> Cmd {
    // For ranges that are empty, which Redis would misread or refuse.
    let nothing = || cmd("LRANGE").arg(&layout.absent).arg(0).arg(0).take();
    match read {
        Read::Record(name) => cmd("GET").arg(layout.named(name)).take(),
        Read::Log { limit: 0, .. } | Read::Trail { limit: 0, .. } => nothing(),
        Read::Log { log, from, limit } => {
            let from = COUNT_MAX.min(*from);
            cmd("LRANGE").arg(layout.named(log)).arg(from).arg(from + COUNT_MAX.min(*limit) - 1).take()
        }
        Read::LogLength(log) => cmd("LLEN").arg(layout.named(log)).take(),
        Read::Queue { queue, after: None, until, limit, reverse } => {
            let mut range = cmd("ZRANGE");
            range.arg(layout.named(queue));
            if *reverse { range.arg((until, "-inf", "REV")) } else { range.arg(("-inf", until)) }
                .arg(("BYSCORE", "WITHSCORES", "LIMIT", 0, COUNT_MAX.min(*limit)))
                .take()
        }
        Read::Queue { queue, after: Some(Queued { due, member }), until, limit, reverse } => cmd("EVAL")
            .arg((include_str!("page.lua"), 1, layout.named(queue)))
            .arg((due, member, until, limit, u8::from(*reverse)))
            .take(),
        Read::QueueLength(queue) => cmd("ZCARD").arg(layout.named(queue)).take(),
        Read::Trail { after: Some(id), reverse, .. } if *id == if *reverse { TrailId::default() } else { LAST_ID } => {
            nothing()
        }
        Read::Trail { tag: None, after, limit, reverse } => {
            let (name, start, end) = if *reverse { ("XREVRANGE", "+", "-") } else { ("XRANGE", "-", "+") };
            let start = after.map_or(start.into(), |id| format!("({}", layout::stream_id(id)));
            cmd(name).arg((&layout.trail, start, end, "COUNT", COUNT_MAX.min(*limit))).take()
        }
        Read::Trail { tag: Some(tag), after, limit, reverse } => tag_range(layout, tag, *after, *limit, *reverse),
    }
}

fn tag_range(layout: &Layout, tag: &str, after: Option<TrailId>, limit: u64, reverse: bool) -> Cmd {
    let (start, end) = if reverse { ("+", "-") } else { ("-", "+") };
    let start = after.map_or(start.into(), |id| [&b"("[..], &layout::tag_member(id)].concat());
    let range = (layout.tag(tag), start, end, "BYLEX", "LIMIT", 0, COUNT_MAX.min(limit));
    cmd("ZRANGE").arg(range).arg(reverse.then_some("REV")).take()
}

/// Fetches the entries of a tag's ids. If some were forgotten meanwhile it reads on, since a short page means the end.
async fn tagged(
    link: &Link,
    layout: &Layout,
    tag: &str,
    limit: u64,
    reverse: bool,
    mut reply: Value,
) -> Result<Vec<Entry>, StoreError> {
    let mut found = Vec::new();
    loop {
        let members: Vec<Vec<u8>> = parse(reply)?;
        let ids: Option<Vec<_>> = members.iter().map(|member| layout::from_tag_member(member)).collect();
        let ids = ids.ok_or_else(|| foreign("a tag"))?;
        let Some(&last) = ids.last() else { return Ok(found) };
        let is_last_page = ((found.len() + ids.len()) as u64) < limit;
        let fetch = |id: &TrailId| {
            let id = layout::stream_id(*id);
            cmd("XRANGE").arg((&layout.trail, &id, &id)).take()
        };
        for reply in link.read(ids.iter().map(fetch)).await? {
            found.extend(entries(reply)?);
        }
        let missing = limit.saturating_sub(found.len() as u64);
        if is_last_page || missing == 0 {
            return Ok(found);
        }
        let more = link.read([tag_range(layout, tag, Some(last), missing, reverse)]).await?;
        reply = more.into_iter().next().unwrap_or(Value::Nil);
    }
}

fn entries(reply: Value) -> Result<Vec<Entry>, StoreError> {
    let entry = |reply| {
        let (id, (_field, entry)): (String, (Value, Vec<u8>)) = parse(reply)?;
        Ok((layout::from_stream_id(&id).ok_or_else(|| foreign("the trail"))?, entry))
    };
    parse::<Vec<Value>>(reply)?.into_iter().map(entry).collect()
}

/// The error leaves the reply out, which may hold a task's data.
fn parse<T: FromRedisValue>(reply: Value) -> Result<T, StoreError> {
    T::from_redis_value(reply).map_err(|_| foreign("a key"))
}

fn foreign(what: &str) -> StoreError {
    StoreError::Unreadable(format!("{what} was not written by Interlock; give it a store.namespace of its own"))
}
