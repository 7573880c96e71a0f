//! What a store must do. It knows records, logs, due-time queues and counters, and nothing about tasks.
//!
//! All share one space of names. A name is only ever used for one kind.

use async_trait::async_trait;
use futures::stream::BoxStream;

/// Tells one write of a record from every other. Random, so that a record which was deleted, or lost in a
/// failover, never comes back under a stamp that someone still holds.
pub type Stamp = u64;

/// The stamp of a record that does not exist.
pub const ABSENT: Stamp = 0;

/// Checked and applied as one: every guard, then every addition's cap, and only then any change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Commit {
    pub guards: Vec<Guard>,
    /// No two name the same counter.
    pub additions: Vec<Addition>,
    /// Applied in order.
    pub writes: Vec<Write>,
    /// Sent to all who listen if the commit applies. Best effort, and free of line breaks.
    pub signals: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Guard {
    Stamp {
        record: String,
        stamp: Stamp,
    },
    /// The queue has fewer than `length` members.
    Shorter {
        queue: String,
        length: u64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// With a `ttl_ms` of zero it never expires, whatever it did before.
    Put {
        record: String,
        stamp: Stamp,
        value: Vec<u8>,
        ttl_ms: u64,
    },
    /// Removes a record, log, queue or counter.
    Delete {
        name: String,
    },
    Append {
        log: String,
        entry: Vec<u8>,
    },
    /// Adds the member, or moves it. `due` is below 2^53.
    Enqueue {
        queue: String,
        member: String,
        due: u64,
    },
    Dequeue {
        queue: String,
        member: String,
    },
    /// Appends to the trail: the one log whose entries get ids, are found by tag and can be removed singly.
    Trail {
        entry: Vec<u8>,
        tags: Vec<String>,
    },
    /// Removes an entry from the trail and from its tags.
    Forget {
        id: TrailId,
        tags: Vec<String>,
    },
}

/// Adds to one bucket of a counter. Buckets are times: those before `bucket - window_ms` no longer count and are
/// dropped, and the counter expires after twice `window_ms` without an addition. A window of zero is for ever.
#[derive(Clone, Debug, PartialEq)]
pub struct Addition {
    pub counter: String,
    /// Exact, and within ±[`Addition::MOST`]. A bucket never goes below zero.
    pub amount: i128,
    /// The most that the buckets may sum to afterwards; within ±[`Addition::MOST`].
    pub cap: Option<i128>,
    pub bucket: u64,
    pub window_ms: u64,
}

impl Addition {
    pub const MOST: i128 = 10_i128.pow(30);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Outcome {
    Applied,
    /// The index of the first guard that did not hold.
    Conflict(usize),
    /// The index of the first addition that would pass its cap.
    OverCap(usize),
}

/// Commits that share one trip to the disk. They apply in order, each seeing those before it.
///
/// A commit's unique id is its writer, the batch's sequence number and its place in the batch. A writer has one
/// batch in flight, and sends it again until it knows the outcome.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub writer: String,
    /// Rises from 1, perhaps with gaps.
    pub sequence: u64,
    pub commits: Vec<Commit>,
}

/// The store's own time of a trail entry, and a count within that millisecond. Rises in commit order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrailId {
    pub ms: u64,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Read {
    Record(String),
    /// At most `limit` entries, from index `from`.
    Log {
        log: String,
        from: u64,
        limit: u64,
    },
    LogLength(String),
    /// At most `limit` members due by `until`, ordered by due time and then name, starting past `after`.
    Queue {
        queue: String,
        after: Option<Queued>,
        until: u64,
        limit: u64,
        reverse: bool,
    },
    QueueLength(String),
    /// At most `limit` entries past `after`: of the whole trail, or of one tag.
    Trail {
        tag: Option<String>,
        after: Option<TrailId>,
        limit: u64,
        reverse: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Record(Option<(Stamp, Vec<u8>)>),
    Log(Vec<Vec<u8>>),
    Length(u64),
    Queue(Vec<Queued>),
    Trail(Vec<(TrailId, Vec<u8>)>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queued {
    pub due: u64,
    pub member: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// Nothing was changed. It may work later.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The batch may have applied, or has applied but is not yet proved durable.
    #[error("the store has not confirmed a write: {0}")]
    Unconfirmed(String),
    /// Its settings would break a promise. Nothing was changed; the text names what to set.
    #[error("the store is refused: {0}")]
    Unsafe(String),
    #[error("the store holds something that this version cannot read: {0}")]
    Unreadable(String),
}

#[async_trait]
pub trait Backend: Send + Sync + 'static {
    /// Answers only once the outcomes are durable. The writer's latest batch, sent again, changes nothing and
    /// reports its first outcomes; an earlier one changes nothing and fails. A writer is remembered for a day.
    async fn apply(&self, batch: &Batch) -> Result<Vec<Outcome>, StoreError>;

    /// Answers in order. The reads of one call need not see one instant. They may see a commit that is not durable
    /// yet and that a failover then takes back, so a commit must guard even on what could never change otherwise.
    async fn read(&self, reads: &[Read]) -> Result<Vec<Answer>, StoreError>;

    /// Every writer's signals from now on. Ends when the connection does; signals can be missed.
    async fn listen(&self) -> Result<BoxStream<'static, String>, StoreError>;
}
