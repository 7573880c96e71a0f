//! Pages of a queue, with cursors that stay right while it changes.

use super::Service;
use crate::ApiError;
use interlock_common::{
    namespace::EVER,
    store::{Queued, Read},
};

const DEFAULT_LIMIT: u32 = 100;
const LIMIT_MAX: u32 = 1000;

pub struct Page {
    pub members: Vec<Queued>,
    pub next: Option<String>,
}

pub fn limit(asked: u32) -> Result<usize, ApiError> {
    match asked {
        0 => Ok(DEFAULT_LIMIT as usize),
        1..=LIMIT_MAX => Ok(asked as usize),
        _ => Err(ApiError::malformed(format!("`limit` is at most {LIMIT_MAX}; ask for fewer, and follow `next`"))),
    }
}

pub fn cursor_after(member: &Queued) -> String {
    format!("{}_{}", member.due, member.member)
}

pub fn bad_cursor() -> ApiError {
    ApiError::malformed("`cursor` is not one that this list gave; pass the `next` of the page before")
}

impl Service {
    pub(super) async fn page(
        &self,
        queue: String,
        cursor: &str,
        limit: usize,
        reverse: bool,
    ) -> Result<Page, ApiError> {
        let parse = |(due, member): (&str, &str)| {
            Some(Queued { due: due.parse().ok().filter(|due| *due <= EVER)?, member: member.into() })
        };
        let after =
            if cursor.is_empty() { None } else { Some(cursor.split_once('_').and_then(parse).ok_or_else(bad_cursor)?) };
        let [answer] =
            self.namespace.read([Read::Queue { queue, after, until: EVER, limit: limit as u64 + 1, reverse }]).await?;
        let mut members = answer.queue()?;
        let has_more = members.len() > limit;
        members.truncate(limit);
        Ok(Page { next: members.last().filter(|_| has_more).map(cursor_after), members })
    }
}
