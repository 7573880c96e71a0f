//! Cuts a server's bytes into messages, in bounded memory.

use std::mem::take;

/// An outline keeps a message's fields and those of its result.
const OUTLINE_DEPTH: usize = 2;
const OUTLINE_STRING_BYTES_MAX: usize = 256;
const OUTLINE_BYTES_MAX: usize = 64 << 10;

/// A message or a line. Past its limit only an outline is kept, which still says whose answer it was and whether it
/// reported success.
pub struct Frame {
    pub bytes: Vec<u8>,
    pub is_outline: bool,
    bytes_max: usize,
    scan: Scan,
}

#[derive(Default)]
struct Scan {
    depth: usize,
    /// Where the open string's text starts in the outline.
    string_at: Option<usize>,
    string_bytes: usize,
    escaped: bool,
}

impl Frame {
    pub fn new(bytes_max: usize) -> Self {
        Self { bytes: Vec::new(), is_outline: false, bytes_max, scan: Scan::default() }
    }

    pub fn push(&mut self, more: &[u8]) {
        if !self.is_outline && self.bytes.len() + more.len() <= self.bytes_max {
            return self.bytes.extend_from_slice(more);
        }
        let earlier = if self.is_outline { Vec::new() } else { take(&mut self.bytes) };
        self.is_outline = true;
        self.outline(&earlier);
        self.outline(more);
    }

    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.bytes_max))
    }

    /// Adds `chunk`, and gives each line that it ends.
    pub fn lines(&mut self, chunk: &[u8]) -> Vec<Self> {
        let mut lines = Vec::new();
        for part in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.push(part);
            if part.ends_with(b"\n") {
                lines.push(self.take());
            }
        }
        lines
    }

    /// Empties what is nested deeply, and long strings.
    fn outline(&mut self, bytes: &[u8]) {
        let Self { bytes: kept, scan, .. } = self;
        for &byte in bytes {
            let depth_before = scan.depth;
            match (scan.string_at, byte) {
                (Some(start), b'"') if !scan.escaped => {
                    scan.string_at = None;
                    if scan.string_bytes > OUTLINE_STRING_BYTES_MAX {
                        kept.truncate(start);
                    }
                }
                (Some(_), _) => {
                    scan.escaped = byte == b'\\' && !scan.escaped;
                    scan.string_bytes += 1;
                    if scan.string_bytes > OUTLINE_STRING_BYTES_MAX {
                        continue;
                    }
                }
                (None, b'"') => (scan.string_at, scan.string_bytes) = (Some(kept.len() + 1), 0),
                (None, b'{' | b'[') => scan.depth += 1,
                (None, b'}' | b']') => scan.depth = scan.depth.saturating_sub(1),
                (None, _) => {}
            }
            if (depth_before <= OUTLINE_DEPTH || scan.depth <= OUTLINE_DEPTH) && kept.len() < OUTLINE_BYTES_MAX {
                kept.push(byte);
            }
        }
    }
}

/// Server-sent events, with each one's data as a [`Frame`].
pub struct Events {
    line: Frame,
    data: Frame,
    pub last_id: Option<String>,
    pub retry_ms: Option<u64>,
}

impl Events {
    pub fn new(bytes_max: usize) -> Self {
        Self { line: Frame::new(bytes_max), data: Frame::new(bytes_max), last_id: None, retry_ms: None }
    }

    pub fn push(&mut self, chunk: &[u8]) -> Vec<Frame> {
        let mut events = Vec::new();
        for line in self.line.lines(chunk) {
            let field =
                |name: &[u8]| line.bytes.strip_prefix(name).map(|value| String::from_utf8_lossy(value.trim_ascii()));
            if let Some(data) = line.bytes.strip_prefix(b"data:") {
                self.data.push(data);
                self.data.is_outline |= line.is_outline;
            } else if let Some(id) = field(b"id:") {
                self.last_id = Some(id.into());
            } else if let Some(retry) = field(b"retry:") {
                self.retry_ms = retry.parse().ok();
            } else if line.bytes.trim_ascii().is_empty() {
                events.push(self.data.take());
            }
        }
        events
    }

    /// Forgets the part of an event at which a stream broke.
    pub fn restart(&mut self) {
        self.line.take();
        self.data.take();
    }
}
