//! The cluster store: a single Redis, a Sentinel group or a Redis Cluster.
//!
//! `discovery` finds the primary, `safety` inspects it, and a `link` holds the connections to it and the barrier.
//! Nothing here sends a write again unless Redis has said that it ran none of it.

mod address;
mod discovery;
mod layout;
mod link;
mod plan;
mod reads;
mod safety;

use super::{Answer, Backend, Batch, Outcome, Read, StoreError};
use crate::{
    config::{StoreConfig, Template},
    ids,
};
use async_trait::async_trait;
use discovery::Discovery;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
    stream::BoxStream,
};
use link::{Link, Written};
use parking_lot::Mutex;
use plan::Plan;
use redis::{FromRedisValue, Script};
use safety::Fsync;
use std::{path::Path, sync::Arc};

const APPLY: &str = include_str!("apply.lua");

type Attempt = Shared<BoxFuture<'static, Result<Arc<Link>, StoreError>>>;

pub struct Redis {
    discovery: Arc<Discovery>,
    /// The latest attempt to connect. All who need a link meanwhile share it.
    attempt: Mutex<Attempt>,
    script: Script,
}

impl Redis {
    pub async fn open(url: &Template, config: &StoreConfig, folder: &Path) -> Result<Self, StoreError> {
        let discovery = Arc::new(Discovery::new(url, config, folder)?);
        let redis = Self { attempt: connect(&discovery).into(), discovery, script: Script::new(APPLY) };
        let link = redis.link().await?;
        if let Err(error) = link.check_replicas().await {
            tracing::warn!(%error, "writes are refused until every replica is online");
            return Ok(redis);
        }
        match link.fsync {
            Fsync::BeforeReply => {}
            Fsync::WaitAof => {
                // Where CONFIG is blocked, only a trial shows whether the server ever flushes.
                let trial = Batch { writer: ids::random(), sequence: 1, commits: Vec::new() };
                match redis.apply(&trial).await {
                    Err(StoreError::Unconfirmed(cause)) if cause.ends_with(link::NOT_FLUSHED) => {
                        return Err(StoreError::Unsafe(format!("{cause}; set `appendfsync always`")));
                    }
                    Err(StoreError::Unconfirmed(cause)) => return Err(StoreError::Unavailable(cause)),
                    _ => {}
                }
                tracing::warn!("unless Redis has `appendfsync always`, each write waits up to a second for its disk");
            }
            Fsync::Unproved => {
                tracing::warn!("Redis cannot prove that it flushes writes to disk, so only its replicas keep them");
            }
        }
        Ok(redis)
    }

    async fn link(&self) -> Result<Arc<Link>, StoreError> {
        let attempt = {
            let mut attempt = self.attempt.lock();
            match attempt.peek() {
                Some(Ok(link)) if !link.is_closed() => return Ok(link.clone()),
                Some(_) => *attempt = connect(&self.discovery),
                None => {}
            }
            attempt.clone()
        };
        attempt.await
    }

    /// Tries once more, on a new link, if the first turned out to lead to the wrong server and nothing was changed.
    async fn on_primary<T, F>(&self, work: impl Fn(Arc<Link>) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let link = self.link().await?;
        match work(link.clone()).await {
            Err(StoreError::Unavailable(_)) if link.is_closed() => work(self.link().await?).await,
            result => result,
        }
    }

    async fn apply_on(&self, link: Arc<Link>, plan: &Plan<'_>) -> Result<Vec<Outcome>, StoreError> {
        link.check_replicas().await?;
        for (name, script) in [("EVALSHA", self.script.get_hash()), ("EVAL", APPLY)] {
            let command = plan.command(name, script).map_err(|error| StoreError::Unavailable(error.to_string()))?;
            if let Written::Durable(answer) = link.write(command).await? {
                let outcomes = String::from_redis_value(answer).ok().and_then(|answer| plan.outcomes(&answer));
                return outcomes.ok_or_else(|| StoreError::Unconfirmed("the answer does not fit the batch".into()));
            }
        }
        Err(StoreError::Unavailable(format!("Redis at {} does not run the script", link.address)))
    }
}

/// In a task of its own, so that it ends even if all who wait for it give up.
fn connect(discovery: &Arc<Discovery>) -> Attempt {
    let opening = tokio::spawn(Link::open(discovery.clone()));
    let stopped = |_| Err(StoreError::Unavailable("this process is stopping".into()));
    let attempt = opening.map(move |opened| opened.unwrap_or_else(stopped)).boxed().shared();
    tokio::spawn(attempt.clone());
    attempt
}

#[async_trait]
impl Backend for Redis {
    async fn apply(&self, batch: &Batch) -> Result<Vec<Outcome>, StoreError> {
        let plan = Plan::new(batch, &self.discovery.layout);
        self.on_primary(|link| self.apply_on(link, &plan)).await
    }

    async fn read(&self, reads: &[Read]) -> Result<Vec<Answer>, StoreError> {
        self.on_primary(|link| async move { reads::answers(&link, &self.discovery.layout, reads).await }).await
    }

    async fn listen(&self) -> Result<BoxStream<'static, String>, StoreError> {
        self.link().await?.listen().await
    }
}
