//! The connections to one primary, from when it passed inspection until there is any doubt about it.

use super::{
    address::{Address, REPLY_WAIT},
    discovery::{Discovery, Primary},
    safety::{self, Fsync},
};
use crate::store::StoreError;
use futures::{StreamExt, stream::BoxStream};
use redis::{Cmd, PushInfo, PushKind, RedisError, Value, aio::MultiplexedConnection, cmd};
use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::{sync::mpsc, time::sleep};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// Long enough for `appendfsync everysec`. Two of them are shorter than [`REPLY_WAIT`].
const BARRIER_WAIT_MS: u64 = 2_000;
pub const NOT_FLUSHED: &str = "has not flushed a write to its disk in time";
const INSPECT_EVERY: Duration = Duration::from_secs(5);
/// A listener that is this many batches behind misses signals.
const MESSAGES_WAITING_MAX: usize = 16_384;

pub struct Link {
    discovery: Arc<Discovery>,
    pub address: Address,
    pub fsync: Fsync,
    replicas_online: AtomicUsize,
    /// A barrier covers the writes of its own connection, and blocks all else on it.
    writer: MultiplexedConnection,
    reader: MultiplexedConnection,
    closed: CancellationToken,
}

pub enum Written {
    Durable(Value),
    /// The server does not have the script, and ran nothing.
    NoScript,
}

impl Link {
    pub async fn open(discovery: Arc<Discovery>) -> Result<Arc<Self>, StoreError> {
        let (primary, closed) = (discovery.primary().await?, CancellationToken::new());
        let connect = || {
            let closed = closed.clone();
            primary.address.connect(move |push| {
                if push.kind == PushKind::Disconnection {
                    closed.cancel();
                }
            })
        };
        let (mut writer, reader) = tokio::try_join!(connect(), connect())?;
        let findings = safety::inspect(&discovery, &primary, &mut writer).await?;
        let (fsync, replicas_online) = (findings.fsync, findings.replicas_online.into());
        let link =
            Arc::new(Self { discovery, address: primary.address, fsync, replicas_online, writer, reader, closed });

        let watched = Arc::downgrade(&link);
        tokio::spawn(link.closed.clone().run_until_cancelled_owned(async move {
            loop {
                sleep(INSPECT_EVERY).await;
                let Some(link) = watched.upgrade() else { return };
                _ = link.inspect_again().await;
            }
        }));
        Ok(link)
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    /// Closes the link if the server has gone silent, lost its place or changed its settings.
    async fn inspect_again(&self) -> Result<(), StoreError> {
        let inspection = async {
            // Sentinels that are down cannot fail over either.
            let named = self.discovery.ask_sentinels().await.and_then(Result::ok);
            let primary = named.unwrap_or_else(|| Primary { address: self.address.clone(), replicas: 0 });
            if primary.address == self.address {
                let findings = safety::inspect(&self.discovery, &primary, &mut self.reader.clone()).await?;
                if findings.fsync == self.fsync {
                    self.replicas_online.store(findings.replicas_online, Relaxed);
                    return Ok(());
                }
            }
            Err(StoreError::Unavailable(format!("Redis at {} has changed its role or its settings", self.address)))
        };
        inspection.await.inspect_err(|error| {
            tracing::warn!(%error, "leaving this Redis until it passes inspection again");
            self.closed.cancel();
        })
    }

    /// Fails while a barrier is known to have no chance, so that nothing is written only to wait.
    pub async fn check_replicas(&self) -> Result<(), StoreError> {
        let (counted, online) = (self.discovery.replicas as usize, || self.replicas_online.load(Relaxed));
        if online() < counted {
            self.inspect_again().await?;
        }
        if online() < counted {
            let (at, online) = (&self.address, online());
            let cause = format!("Redis at {at} has {online} of the {counted} replica(s) in store.replicas online");
            return Err(StoreError::Unavailable(cause));
        }
        Ok(())
    }

    /// Runs a script that writes, with the barrier behind it.
    pub async fn write(&self, script: Cmd) -> Result<Written, StoreError> {
        let (mut pipeline, replicas) = (redis::pipe(), self.discovery.replicas);
        pipeline.add_command(script);
        if replicas > 0 {
            pipeline.cmd("WAIT").arg((replicas, BARRIER_WAIT_MS));
        }
        if self.fsync == Fsync::WaitAof {
            pipeline.cmd("WAITAOF").arg((1, 0, BARRIER_WAIT_MS));
        }
        let sent = self.writer.clone().send_packed_commands(&pipeline, 0, pipeline.len()).await;
        let mut replies = sent.map_err(|error| self.unconfirmed(self.address.describe(&error)))?.into_iter();

        let answer = match replies.next().unwrap_or(Value::Nil) {
            Value::ServerError(error) if error.code() == "NOSCRIPT" => return Ok(Written::NoScript),
            Value::ServerError(error) if precedes_any_write(error.code()) => return Err(self.failure(error.into())),
            Value::ServerError(error) => return Err(self.unconfirmed(self.address.describe(&error.into()))),
            answer => answer,
        };
        let at = &self.address;
        if replicas > 0 && !matches!(replies.next(), Some(Value::Int(count)) if count >= replicas.into()) {
            return Err(
                self.unconfirmed(format!("not all {replicas} replica(s) of Redis at {at} have acknowledged it"))
            );
        }
        let is_flushed = |reply| matches!(reply, Value::Array(counts) if counts.first() == Some(&Value::Int(1)));
        if self.fsync == Fsync::WaitAof && !replies.next().is_some_and(is_flushed) {
            return Err(self.unconfirmed(format!("Redis at {at} {NOT_FLUSHED}")));
        }
        self.discovery.has_written.store(true, Relaxed);
        Ok(Written::Durable(answer))
    }

    /// One reply for each command, in one round trip.
    pub async fn read(&self, commands: impl IntoIterator<Item = Cmd>) -> Result<Vec<Value>, StoreError> {
        let mut pipeline = redis::pipe();
        commands.into_iter().for_each(|command| _ = pipeline.add_command(command));
        // Changes nothing, but a demoted primary refuses it, while it would go on answering reads.
        pipeline.cmd("UNLINK").arg(&self.discovery.layout.absent);
        let sent = self.reader.clone().send_packed_commands(&pipeline, 0, pipeline.len()).await;
        let mut replies = sent.map_err(|error| self.failure(error))?;
        if let Some(Value::ServerError(error)) = replies.pop()
            && error.code() == "READONLY"
        {
            return Err(self.failure(error.into()));
        }
        let checked = replies.into_iter().map(|reply| match reply {
            Value::ServerError(error) => Err(self.failure(error.into())),
            reply => Ok(reply),
        });
        checked.collect()
    }

    /// On a connection of its own. Ends with that, or with the link.
    pub async fn listen(&self) -> Result<BoxStream<'static, String>, StoreError> {
        let ((sender, mut receiver), ended) = (mpsc::channel(MESSAGES_WAITING_MAX), self.closed.child_token());
        let on_end = ended.clone();
        let on_push = move |mut push: PushInfo| match (push.kind, push.data.pop()) {
            (PushKind::Message, Some(Value::BulkString(lines))) => _ = sender.try_send(lines),
            (PushKind::Disconnection, _) => on_end.cancel(),
            _ => {}
        };
        let mut connection = self.address.connect(on_push).await?;
        connection.subscribe(&self.discovery.layout.channel).await.map_err(|error| self.failure(error))?;

        let on_silence = ended.clone().drop_guard();
        let pinging = AbortOnDropHandle::new(tokio::spawn(async move {
            while !cmd("PING").exec_async(&mut connection).await.is_err_and(|error| error.is_io_error()) {
                sleep(REPLY_WAIT).await;
            }
            drop(on_silence);
        }));
        let messages = futures::stream::poll_fn(move |context| {
            let _lives_with_the_stream = &pinging;
            receiver.poll_recv(context)
        });
        let signals = messages.flat_map(|lines: Vec<u8>| {
            let signals: Vec<_> = String::from_utf8_lossy(&lines).split_terminator('\n').map(String::from).collect();
            futures::stream::iter(signals)
        });
        Ok(signals.take_until(ended.cancelled_owned()).boxed())
    }

    /// An error that changed nothing. Unless it is one that the right server gives too, the link is closed.
    fn failure(&self, error: RedisError) -> StoreError {
        if !matches!(error.code(), Some("OOM" | "MISCONF" | "NOREPLICAS" | "BUSY" | "WRONGTYPE" | "STALE")) {
            self.closed.cancel();
        }
        match error.code() {
            Some("STALE") => crate::store::superseded(),
            _ => self.address.failure(error),
        }
    }

    /// The server may have been replaced, so the batch is sent again to whichever is then the primary.
    fn unconfirmed(&self, cause: String) -> StoreError {
        self.closed.cancel();
        StoreError::Unconfirmed(cause)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

/// The errors with which Redis refuses a script, or with which ours stops while it is still reading.
fn precedes_any_write(code: &str) -> bool {
    let wrong_server = ["READONLY", "MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "REDIRECT"];
    let not_now = ["OOM", "MISCONF", "NOREPLICAS", "BUSY", "LOADING"];
    [&wrong_server[..], &not_now, &["NOPERM", "NOAUTH", "WRONGTYPE", "STALE"]].iter().any(|codes| codes.contains(&code))
}
