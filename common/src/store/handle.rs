//! The handle to a store. It gathers concurrent commits into batches, so that they share a trip to the disk.

use super::{Answer, Backend, Batch, Commit, Outcome, Read, StoreError, Write};
use crate::{
    clock::{Clock, backoff},
    ids,
};
use futures::stream::BoxStream;
use std::{sync::Arc, time::Duration};
use tokio::sync::{mpsc, oneshot};

const WAITING_MAX: usize = 16_384;
const BATCH_COMMITS_MAX: usize = 256;
/// A batch takes no further commit once it is this large.
const BATCH_BYTES: usize = 4 << 20;

type Reply = oneshot::Sender<Result<Outcome, StoreError>>;

#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    commits: mpsc::Sender<(Commit, Reply)>,
    clock: Clock,
}

impl Store {
    pub fn new(backend: Arc<dyn Backend>, clock: Clock) -> Self {
        let (commits, waiting) = mpsc::channel(WAITING_MAX);
        tokio::spawn(write_batches(backend.clone(), waiting));
        Self { backend, commits, clock }
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    pub fn now(&self) -> u64 {
        self.clock.now()
    }

    /// Returns once the outcome is known and durable, however long that takes. An error means that nothing was
    /// changed. If the future is dropped, the commit may still apply.
    pub async fn commit(&self, commit: Commit) -> Result<Outcome, StoreError> {
        let stopping = || StoreError::Unavailable("this process is stopping".into());
        let (reply, outcome) = oneshot::channel();
        self.commits.send((commit, reply)).await.map_err(|_| stopping())?;
        outcome.await.map_err(|_| stopping())?
    }

    pub async fn read(&self, reads: &[Read]) -> Result<Vec<Answer>, StoreError> {
        if reads.is_empty() { Ok(Vec::new()) } else { self.backend.read(reads).await }
    }

    pub async fn listen(&self) -> Result<BoxStream<'static, String>, StoreError> {
        self.backend.listen().await
    }
}

async fn write_batches(backend: Arc<dyn Backend>, mut waiting: mpsc::Receiver<(Commit, Reply)>) {
    let mut batch = Batch { writer: ids::random(), sequence: 0, commits: Vec::new() };
    let mut replies = Vec::new();
    while let Some(first) = waiting.recv().await {
        let (mut next, mut bytes) = (Some(first), 0);
        while let Some((commit, reply)) = next {
            // A caller that gave up has been told to try again, so its commit must not apply later.
            if !reply.is_closed() {
                bytes += commit.writes.iter().map(payload_bytes).sum::<usize>();
                batch.commits.push(commit);
                replies.push(reply);
            }
            let has_room = replies.len() < BATCH_COMMITS_MAX && bytes < BATCH_BYTES;
            next = has_room.then(|| waiting.try_recv().ok()).flatten();
        }
        if replies.is_empty() {
            continue;
        }
        batch.sequence += 1;
        match apply_until_known(&*backend, &batch).await {
            Ok(outcomes) => replies.drain(..).zip(outcomes).for_each(|(reply, outcome)| _ = reply.send(Ok(outcome))),
            Err(error) => replies.drain(..).for_each(|reply| _ = reply.send(Err(error.clone()))),
        }
        batch.commits.clear();
    }
}

/// Once a batch may have applied, only the store's own answer can end the wait.
async fn apply_until_known(backend: &dyn Backend, batch: &Batch) -> Result<Vec<Outcome>, StoreError> {
    let mut failures = 0_u32;
    loop {
        match backend.apply(batch).await {
            Ok(outcomes) => return Ok(outcomes),
            Err(error @ StoreError::Unconfirmed(_)) if failures == 0 => {
                tracing::warn!(%error, "writes wait until the store answers");
            }
            Err(error) if failures == 0 => return Err(error),
            Err(error) => tracing::debug!(%error, "the store still has not answered"),
        }
        failures = failures.saturating_add(1);
        tokio::time::sleep(backoff(Duration::from_millis(5), Duration::from_millis(250), failures)).await;
    }
}

fn payload_bytes(write: &Write) -> usize {
    match write {
        Write::Put { value: payload, .. }
        | Write::Append { entry: payload, .. }
        | Write::Trail { entry: payload, .. } => payload.len(),
        Write::Delete { .. } | Write::Enqueue { .. } | Write::Dequeue { .. } | Write::Forget { .. } => 0,
    }
}
