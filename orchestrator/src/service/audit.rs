//! Queries the audit log. Tasks and non-idempotent keys are indexed; other filters scan, a bounded stretch at a time.

use super::{Service, pages};
use crate::{ApiError, Caller};
use interlock_common::{
    config::Role,
    rules::keys,
    store::{Read, TrailId},
    view,
};
use interlock_proto::{AuditEntry, AuditItem, AuditPage, AuditRecord, ListAuditRequest};
use std::time::Duration;
use tokio::time::Instant;

const SCAN_STEP: u64 = 200;
const SCAN_STEPS_MAX: u32 = 25;
/// An entry has its writer's time, and its place in the log has the store's.
const SKEW_MS: u64 = 60_000;
const COUNT_MAX: u64 = 1 << 40;
const FOLLOW_EVERY: Duration = Duration::from_millis(200);
const FOLLOW_MAX: Duration = Duration::from_secs(20);

/// One entry's place in the log.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    record: TrailId,
    entry: usize,
}

impl Service {
    pub async fn list_audit(&self, caller: &Caller, request: ListAuditRequest) -> Result<AuditPage, ApiError> {
        caller.require(&[Role::Operate])?;
        let (limit, started) = (pages::limit(request.limit)?, Instant::now());
        let mut after = match (request.cursor.as_str(), request.newest_first) {
            ("", false) if request.since > 0 => Some(Place::at(request.since.saturating_sub(SKEW_MS))),
            ("", true) if request.until > 0 => Some(Place::at(request.until.saturating_add(SKEW_MS))),
            ("", _) => None,
            (cursor, _) => Some(Place::parse(cursor).ok_or_else(pages::bad_cursor)?),
        };
        loop {
            let (items, is_at_end) = self.scan(&request, limit, &mut after).await?;
            let waits = request.follow && items.is_empty() && is_at_end;
            if !waits || started.elapsed() >= FOLLOW_MAX || self.shutdown.is_cancelled() {
                let next = (request.follow || !is_at_end).then(|| after.unwrap_or(Place::at(0)).to_string());
                return Ok(AuditPage { items, next });
            }
            tokio::time::sleep(FOLLOW_EVERY).await;
        }
    }

    /// The tag under which all that is wanted is found. The key of a read or an idempotent write has none.
    async fn index_for<'a>(&self, request: &'a ListAuditRequest) -> Result<Option<&'a str>, ApiError> {
        let key = keys::base(&request.key);
        if !request.task_id.is_empty() {
            return Ok(Some(&request.task_id));
        } else if key.is_empty() {
            return Ok(None);
        }
        let first = Read::Trail { tag: Some(key.into()), after: None, limit: 1, reverse: false };
        let [answer] = self.namespace.read([first]).await?;
        Ok((!answer.trail()?.is_empty()).then_some(key))
    }

    /// Moves `after` past what it has looked at, and says whether that was all.
    async fn scan(
        &self,
        request: &ListAuditRequest,
        limit: usize,
        after: &mut Option<Place>,
    ) -> Result<(Vec<AuditItem>, bool), ApiError> {
        let (reverse, mut items) = (request.newest_first, Vec::new());
        let tag = self.index_for(request).await?;
        for _ in 0..SCAN_STEPS_MAX {
            let from = after.map(|place| place.just_before(reverse));
            let [answer] = self
                .namespace
                .read([Read::Trail { tag: tag.map(str::to_owned), after: from, limit: SCAN_STEP, reverse }])
                .await?;
            let records = answer.trail()?;
            for (id, record) in &records {
                let is_past = if reverse {
                    id.ms + SKEW_MS < request.since
                } else {
                    request.until > 0 && id.ms > request.until.saturating_add(SKEW_MS)
                };
                if is_past {
                    return Ok((items, true));
                }
                let count = record.entries.len();
                for entry in (0..count).map(|entry| if reverse { count - 1 - entry } else { entry }) {
                    let place = Place { record: *id, entry };
                    if after.is_some_and(|after| if reverse { place >= after } else { place <= after }) {
                        continue;
                    }
                    if is_wanted(request, &record.entries[entry]) {
                        if items.len() == limit {
                            return Ok((items, false));
                        }
                        items.push(shown(place, record));
                    }
                    *after = Some(place);
                }
            }
            if (records.len() as u64) < SCAN_STEP {
                return Ok((items, true));
            }
        }
        Ok((items, false))
    }
}

fn is_wanted(request: &ListAuditRequest, entry: &AuditEntry) -> bool {
    (request.tool.is_empty() || entry.tool == request.tool)
        && (request.key.is_empty() || keys::base(&entry.key) == keys::base(&request.key))
        && entry.at >= request.since
        && (request.until == 0 || entry.at <= request.until)
}

fn shown(place: Place, record: &AuditRecord) -> AuditItem {
    let (entry, text) =
        (&record.entries[place.entry], |text: &String| Some(text.clone()).filter(|text| !text.is_empty()));
    AuditItem {
        id: place.to_string(),
        at: entry.at,
        event: entry.event().name(),
        task_id: record.task_id.clone(),
        root_id: text(&record.root_id).unwrap_or_else(|| record.task_id.clone()),
        actor: text(&entry.actor).unwrap_or_else(|| "interlock".into()),
        tool: text(&entry.tool),
        call_id: entry.call.map(|index| view::call_id(&record.task_id, index)),
        key: text(&entry.key),
        attempt: Some(entry.attempt).filter(|attempt| *attempt > 0),
        arguments: text(&entry.arguments),
        reason: text(&entry.reason),
        subject: text(&entry.subject),
    }
}

impl Place {
    fn at(ms: u64) -> Self {
        Self { record: TrailId { ms: ms.min(interlock_common::namespace::EVER), count: 0 }, entry: 0 }
    }

    fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('-').map(|number| number.parse::<u64>().ok());
        let (ms, count, entry) = (numbers.next()??, numbers.next()??, numbers.next()??);
        Some(Self {
            record: TrailId { count: count.min(COUNT_MAX), ..Self::at(ms).record },
            entry: entry.try_into().ok()?,
        })
    }

    /// The id past which a read begins with this place's record, some of whose entries may be left.
    fn just_before(self, reverse: bool) -> TrailId {
        let TrailId { ms, count } = self.record;
        match (reverse, count) {
            (true, _) => TrailId { ms, count: count + 1 },
            (false, 0) => TrailId { ms: ms.saturating_sub(1), count: COUNT_MAX },
            (false, _) => TrailId { ms, count: count - 1 },
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}-{}", self.record.ms, self.record.count, self.entry)
    }
}
