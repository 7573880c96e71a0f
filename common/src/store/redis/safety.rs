//! Whether a server can keep the promises, and how a write to it is proved durable.

use super::{
    discovery::{Discovery, Primary},
    layout::Layout,
};
use crate::store::{FORMAT, StoreError, open::check_format};
use redis::{RedisResult, aio::MultiplexedConnection, cmd};
use std::{collections::HashMap, sync::atomic::Ordering::Relaxed};

/// What proves that a write is on the primary's disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fsync {
    /// The reply itself, under `appendfsync always`.
    BeforeReply,
    WaitAof,
    /// Nothing does, so only the replicas keep a write.
    Unproved,
}

#[derive(Clone, Copy, Debug)]
pub struct Findings {
    pub fsync: Fsync,
    pub replicas_online: usize,
}

/// Refuses a server that is not a ready primary, or whose settings could lose a write.
pub async fn inspect(
    discovery: &Discovery,
    primary: &Primary,
    connection: &mut MultiplexedConnection,
) -> Result<Findings, StoreError> {
    let at = &primary.address;
    let failure = |error| at.failure(error);
    let refused = |why: &str| Err(StoreError::Unsafe(format!("Redis at {at} {why}")));

    let text: String = cmd("INFO").query_async(connection).await.map_err(failure)?;
    let info: HashMap<_, _> = text.lines().filter_map(|line| line.split_once(':')).collect();
    let field = |name| info.get(name).copied().unwrap_or("unknown");
    if info.contains_key("sentinel_masters") {
        return refused("is a Sentinel; list it in store.sentinels, and make the primary's name the host of store.url");
    }
    let version = field("redis_version");
    if version.split('.').next().and_then(|major| major.parse::<u32>().ok()).is_none_or(|major| major < 7) {
        return refused(&format!("has version {version}; use Redis 7.0 or later, or Valkey"));
    }
    if field("role") != "master" {
        return Err(StoreError::Unavailable(format!("Redis at {at} is a read-only replica, not the primary")));
    }
    let policy = field("maxmemory_policy");
    if policy != "noeviction" {
        return refused(&format!("may evict keys, as its policy is {policy}; set `maxmemory-policy noeviction`"));
    }

    let replicas_online =
        text.lines().filter(|line| line.starts_with("slave") && line.contains("state=online")).count();
    let in_cluster = if field("cluster_enabled") == "1" { discovery.survey_cluster(at, connection).await? } else { 0 };
    let (known, counted) = (replicas_online.max(in_cluster).max(primary.replicas), discovery.replicas);
    if known > counted as usize {
        return refused(&format!(
            "has {known} replica(s) and store.replicas counts {counted}, so a failover could lose a write; \
             set `replicas = {known}` under [store], or remove those that are gone (SENTINEL RESET, CLUSTER FORGET)"
        ));
    }

    let fsync = if field("aof_enabled") == "1" { fsync(connection).await.map_err(failure)? } else { Fsync::Unproved };
    if fsync == Fsync::Unproved && counted == 0 {
        return refused(CANNOT_PROVE);
    }

    let layout = &discovery.layout;
    let denied = denied_commands(layout, counted, connection).await.map_err(failure)?;
    if !denied.is_empty() {
        let (denied, prefix) = (denied.join(", "), layout.prefix());
        return refused(&format!(
            "does not let this user run {denied}; allow them in its ACL, with the keys ~{prefix}* and the channels &{prefix}*"
        ));
    }

    // Only a new namespace is written to, so that a full server can still be read.
    let has_written = discovery.has_written.load(Relaxed);
    let mut format: Option<String> = cmd("GET").arg(&layout.format).query_async(connection).await.map_err(failure)?;
    if format.is_none() {
        if has_written {
            return refused(LOST_ALL);
        }
        format =
            cmd("SET").arg((&layout.format, FORMAT, "NX", "GET")).query_async(connection).await.map_err(failure)?;
    }
    format.as_deref().map_or(Ok(()), check_format)?;
    Ok(Findings { fsync, replicas_online })
}

const LOST_ALL: &str = "has lost the namespace, with the keys that keep effects from happening twice; \
    bring its data back, or restart Interlock to begin with an empty store";

const CANNOT_PROVE: &str = "cannot prove that a write is on its disk or on a replica; set `appendonly yes`, \
    `appendfsync always` and `no-appendfsync-on-rewrite no` (before Redis 7.2, also allow CONFIG GET), \
    or give it replicas and count them in store.replicas";

/// For a server that has its append-only file on.
async fn fsync(connection: &mut MultiplexedConnection) -> RedisResult<Fsync> {
    let asked = cmd("CONFIG").arg(("GET", "appendfsync", "no-appendfsync-on-rewrite")).query_async(connection).await;
    let settings: HashMap<String, String> = unless_blocked(asked)?.unwrap_or_default();
    let setting = |name| settings.get(name).map(String::as_str);
    Ok(match (setting("appendfsync"), setting("no-appendfsync-on-rewrite")) {
        (Some("always"), Some("no")) => Fsync::BeforeReply,
        (Some("no"), _) => Fsync::Unproved,
        _ => unless_blocked(cmd("WAITAOF").arg((0, 0, 1)).exec_async(connection).await)?
            .map_or(Fsync::Unproved, |()| Fsync::WaitAof),
    })
}

/// Nothing if the command is unknown or forbidden. A server that is only busy must not pass for one that lacks it.
fn unless_blocked<T>(answer: RedisResult<T>) -> RedisResult<Option<T>> {
    match answer {
        Err(error) if matches!(error.code(), Some("ERR" | "NOPERM")) => Ok(None),
        answer => answer.map(Some),
    }
}

async fn denied_commands(
    layout: &Layout,
    replicas: u32,
    connection: &mut MultiplexedConnection,
) -> RedisResult<Vec<String>> {
    let (named, trail, channel) = (layout.named("any"), layout.trail.as_str(), layout.channel.as_str());
    let mut commands = vec![
        vec!["EVALSHA", "0", "0"],
        vec!["GETRANGE", &named, "0", "0"],
        vec!["EXISTS", &named],
        vec!["SET", &named, "0"],
        vec!["UNLINK", &named],
        vec!["RPUSH", &named, "0"],
        vec!["ZADD", &named, "0", "0"],
        vec!["ZREM", &named, "0"],
        vec!["ZCARD", &named],
        vec!["ZSCORE", &named, "0"],
        vec!["XADD", trail, "*", "0", "0"],
        vec!["XDEL", trail, "0"],
        vec!["PUBLISH", channel, "0"],
        vec!["SUBSCRIBE", channel],
    ];
    commands.extend((replicas > 0).then(|| vec!["WAIT", "0", "0"]));
    let commands = serde_json::json!(commands).to_string();
    cmd("EVAL").arg((include_str!("permissions.lua"), 0, commands)).query_async(connection).await
}
