//! A server that is a child process, with a message on each line.

use super::{
    framing::Frame,
    wire::{Inbox, Terms, Wire},
};
use crate::tools::{
    outcome::transient,
    process::{Group, Program},
};
use async_trait::async_trait;
use interlock_common::{clock::Deadline, tool::Outcome};
use parking_lot::Mutex;
use serde_json::Value;
use std::{io, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{ChildStderr, ChildStdin, ChildStdout},
    time::{timeout, timeout_at},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

const CHUNK_BYTES: usize = 64 << 10;
const LAST_WORDS_BYTES: usize = 4 << 10;
/// Many servers log to their standard output, so lines that are no message are passed over, up to this many in a row.
const JUNK_LINES_MAX: usize = 100_000;
/// A server is stopped once it has written this many times the limit of a message without ending one.
const OVERRUN_MAX: usize = 16;
/// For the output of a server that has exited, since something that it started may hold the pipes.
const LINGER: Duration = Duration::from_secs(1);

pub struct Pipes {
    /// `None` once a message was left half written.
    stdin: tokio::sync::Mutex<Option<ChildStdin>>,
    last_words: Arc<Mutex<Vec<u8>>>,
    inbox: Arc<Inbox>,
}

impl Pipes {
    /// The server and all that it has started run until the handle is dropped.
    pub fn start(
        program: &Program,
        arguments: &[String],
        bytes_max: usize,
        inbox: Arc<Inbox>,
        silenced: CancellationToken,
    ) -> io::Result<(Self, AbortOnDropHandle<()>)> {
        let mut group = program.start(arguments, &[])?;
        let stdin = group.leader.stdin.take().into();
        let last_words = Arc::<Mutex<Vec<u8>>>::default();
        let watching = watch(group, bytes_max, inbox.clone(), last_words.clone());
        let watcher = tokio::spawn(async move {
            let _silence = silenced.drop_guard();
            watching.await;
        });
        Ok((Self { stdin, last_words, inbox }, AbortOnDropHandle::new(watcher)))
    }
}

async fn watch(mut group: Group, bytes_max: usize, inbox: Arc<Inbox>, last_words: Arc<Mutex<Vec<u8>>>) {
    let (Some(stdout), Some(stderr)) = (group.leader.stdout.take(), group.leader.stderr.take()) else { return };
    let listening = async {
        let complaint = read_messages(stdout, bytes_max, &inbox).await;
        inbox.ended.cancel();
        last_words.lock().extend(complaint.bytes());
    };
    let mut both = std::pin::pin!(async { tokio::join!(listening, keep_last_words(stderr, &last_words)) });
    tokio::select! {
        _ = &mut both => return inbox.ended.cancel(),
        _ = group.leader.wait() => inbox.ended.cancel(),
        () = inbox.ended.cancelled() => {}
    }
    _ = timeout(LINGER, both).await;
}

/// Says why it stopped, unless the server closed its output.
async fn read_messages(mut stdout: ChildStdout, bytes_max: usize, inbox: &Inbox) -> &'static str {
    let (mut chunk, mut line) = (vec![0; CHUNK_BYTES], Frame::new(bytes_max));
    let (mut junk_lines, mut unended_bytes) = (0, 0);
    while let Ok(length @ 1..) = stdout.read(&mut chunk).await {
        unended_bytes += length;
        for line in line.lines(&chunk[..length]) {
            junk_lines += 1;
            if let Some(message) = Inbox::read(&line) {
                (junk_lines, unended_bytes) = (0, 0);
                inbox.deliver(message).await;
            }
        }
        if junk_lines > JUNK_LINES_MAX || unended_bytes / OVERRUN_MAX > bytes_max {
            return "\n[It was stopped, because it kept writing output that is not MCP.]";
        }
        tokio::task::yield_now().await;
    }
    ""
}

/// Whole lines only, so that no half of a secret escapes scrubbing.
async fn keep_last_words(mut stderr: ChildStderr, last_words: &Mutex<Vec<u8>>) {
    let mut chunk = vec![0; CHUNK_BYTES];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        let mut kept = last_words.lock();
        kept.extend_from_slice(&chunk[..length]);
        if let Some(excess) = kept.len().checked_sub(LAST_WORDS_BYTES) {
            let line_end = kept[excess..].iter().position(|byte| *byte == b'\n').unwrap_or(LAST_WORDS_BYTES);
            kept.drain(..excess + line_end);
        }
    }
}

#[async_trait]
impl Wire for Pipes {
    async fn send(&self, message: Value, Terms { departure, .. }: Terms) -> Result<(), Outcome> {
        let line = format!("{message}\n");
        let not_reading = || Outcome::NeverSent(transient("the server is not reading its input"));
        let mut slot = timeout_at(departure.answer_by, self.stdin.lock()).await.map_err(|_| not_reading())?;
        if departure.send_by.is_some_and(Deadline::has_passed) {
            return Err(Outcome::Withheld);
        }
        let mut stdin = slot.take().filter(|_| !self.inbox.ended.is_cancelled()).ok_or_else(not_reading)?;
        let mut rest = line.as_bytes();
        if let Ok(Ok(())) = timeout_at(departure.answer_by, stdin.write_all_buf(&mut rest)).await {
            *slot = Some(stdin);
            return Ok(());
        }
        self.inbox.ended.cancel();
        // More than the line's end is missing, so what the server has is not JSON.
        Err(if rest.len() > 1 { not_reading() } else { Outcome::Unknown(transient("the server stopped reading")) })
    }

    fn last_words(&self) -> Vec<u8> {
        self.last_words.lock().trim_ascii().into()
    }
}
