//! Where things are in Redis. This is part of the store format.
//!
//! Every key starts with the namespace as a hash tag. A colon follows for the contract's names, a slash for the
//! backend's own.

use crate::store::{ABSENT, Stamp, TrailId};

/// A record's value starts with its stamp, in this many hexadecimal digits.
const STAMP_DIGITS: usize = 16;

pub struct Layout {
    prefix: String,
    pub trail: String,
    pub format: String,
    /// Never written.
    pub absent: String,
    pub channel: String,
}

impl Layout {
    pub fn new(namespace: &str, database: i64) -> Self {
        let prefix = format!("{{{namespace}}}");
        Self {
            trail: format!("{prefix}/trail"),
            format: format!("{prefix}/format"),
            absent: format!("{prefix}/absent"),
            // Unlike keys, channels are shared by all databases.
            channel: format!("{prefix}/signals/{database}"),
            prefix,
        }
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn named(&self, name: &str) -> String {
        [&self.prefix, ":", name].concat()
    }

    pub fn tag(&self, tag: &str) -> String {
        [&self.prefix, "/tag/", tag].concat()
    }

    pub fn writer(&self, writer: &str) -> String {
        [&self.prefix, "/writer/", writer].concat()
    }
}

/// What a record with this stamp starts with.
pub fn stamp_text(stamp: Stamp) -> String {
    if stamp == ABSENT { String::new() } else { format!("{stamp:0STAMP_DIGITS$x}") }
}

pub fn split_record(bytes: &[u8]) -> Option<(Stamp, Vec<u8>)> {
    let (stamp, value) = bytes.split_at_checked(STAMP_DIGITS)?;
    Some((Stamp::from_str_radix(str::from_utf8(stamp).ok()?, 16).ok()?, value.to_vec()))
}

pub fn stream_id(id: TrailId) -> String {
    format!("{}-{}", id.ms, id.count)
}

pub fn from_stream_id(text: &str) -> Option<TrailId> {
    let (ms, count) = text.split_once('-')?;
    Some(TrailId { ms: ms.parse().ok()?, count: count.parse().ok()? })
}

/// An id as a member of a tag's sorted set, whose order is that of the bytes.
pub fn tag_member(id: TrailId) -> Vec<u8> {
    [id.ms.to_be_bytes(), id.count.to_be_bytes()].concat()
}

pub fn from_tag_member(bytes: &[u8]) -> Option<TrailId> {
    let (ms, count) = bytes.split_first_chunk()?;
    Some(TrailId { ms: u64::from_be_bytes(*ms), count: u64::from_be_bytes(count.try_into().ok()?) })
}
