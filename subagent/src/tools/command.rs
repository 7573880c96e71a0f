//! A tool that is a program: arguments as JSON on its standard input, and its answer on its standard output.

use super::{
    outcome::{self, Reading, permanent, transient},
    placeholders::{self, Piece},
    process::{Group, Program},
};
use crate::SetupError;
use async_trait::async_trait;
use interlock_common::{
    clock::Deadline,
    config::{CommandConfig, Policy},
    tool::{Failure, Outcome, Request, Transport},
};
use serde_json::Value;
use std::{io::ErrorKind, path::Path, pin::pin, process::ExitStatus, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

/// `EX_DATAERR` and `EX_TEMPFAIL` of sysexits.h.
const REFUSED: i32 = 65;
const REFUSED_FOR_NOW: i32 = 75;
const STDERR_BYTES_MAX: usize = 1 << 20;
/// How long output is awaited after the program has ended, since something that it started may hold the pipes.
const LINGER: Duration = Duration::from_secs(1);

pub struct CommandTool {
    program: Program,
    words: Vec<Vec<Piece>>,
    reading: Arc<Reading>,
    is_write: bool,
}

impl CommandTool {
    pub fn new(
        name: &str,
        config: &CommandConfig,
        policy: &Policy,
        reading: Arc<Reading>,
        folder: &Path,
    ) -> Result<Self, SetupError> {
        let section = format!("tools.{name}");
        let words = config.argv.iter().skip(1).map(|word| placeholders::parse(word, &format!("{section}.command")));
        let words = words.collect::<Result<_, _>>()?;
        Ok(Self { program: Program::new(config, folder, &section)?, words, reading, is_write: policy.is_write() })
    }

    fn argv(&self, arguments: &Value) -> Result<Vec<String>, String> {
        let mut options_ended = false;
        let mut argv = Vec::new();
        for pieces in &self.words {
            let mut word = String::new();
            let mut opener = None;
            for piece in pieces {
                match piece {
                    Piece::Text(text) => word += text,
                    Piece::Argument(name) => {
                        let value = placeholders::value(arguments, name)?;
                        if value.contains('\0') {
                            return Err(format!("the argument `{name}` has a NUL character; remove it"));
                        }
                        opener = word.is_empty().then_some(name).or(opener);
                        word += &value;
                    }
                }
            }
            if let Some(name) = opener.filter(|_| word.starts_with('-') && !options_ended) {
                return Err(format!("the argument `{name}` would be read as an option; it cannot start with `-`"));
            }
            options_ended |= matches!(&pieces[..], [Piece::Text(text)] if text == "--");
            argv.push(word);
        }
        Ok(argv)
    }

    fn judge(&self, status: ExitStatus, stdout: Vec<u8>, stderr: Vec<u8>) -> Outcome {
        if status.success() {
            return match stdout.len() > self.reading.bytes_max {
                true => outcome::answer_lost(self.is_write, self.reading.too_large()),
                false => Outcome::Done(self.reading.output(stdout)),
            };
        }
        let said = [stderr.trim_ascii(), stdout.trim_ascii()].join(&b'\n');
        let answer = self.reading.complaint(said.trim_ascii().into());
        let failure = Failure { answer, ..permanent(format!("the command ended with {status}")) };
        match status.code() {
            Some(REFUSED) => Outcome::Refused(failure),
            Some(REFUSED_FOR_NOW) => Outcome::Refused(Failure { transient: true, ..failure }),
            Some(_) => Outcome::Unknown(failure),
            None => Outcome::Unknown(Failure { transient: true, ..failure }),
        }
    }

    /// `None` if it did not end in time.
    async fn run(&self, mut group: Group, input: String, time: Duration) -> Option<Outcome> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let (stdin, out, err) = (group.leader.stdin.take(), group.leader.stdout.take(), group.leader.stderr.take());
        let status = {
            // A program need not read its input.
            let write = async { stdin?.write_all(input.as_bytes()).await.ok() };
            let (out, err) = (read(out, &mut stdout, self.reading.bytes_max), read(err, &mut stderr, STDERR_BYTES_MAX));
            let mut pipes = pin!(futures::future::maybe_done(async { tokio::join!(write, out, err) }));
            let ended = async {
                tokio::select! {
                    status = group.leader.wait() => status,
                    () = &mut pipes => group.leader.wait().await,
                }
            };
            let status = timeout(time, ended).await.ok()?.ok()?;
            group.release();
            _ = timeout(LINGER, pipes).await;
            status
        };
        Some(self.judge(status, stdout, stderr))
    }
}

/// Keeps one byte more than `bytes_max`, and reads on so that the program can finish its work.
async fn read(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>, bytes_max: usize) -> Option<u64> {
    let mut pipe = pipe?;
    (&mut pipe).take((bytes_max as u64).saturating_add(1)).read_to_end(kept).await.ok()?;
    tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await.ok()
}

#[async_trait]
impl Transport for CommandTool {
    async fn send(&self, request: Request<'_>) -> Outcome {
        let argv = match self.argv(request.arguments) {
            Ok(argv) => argv,
            Err(why) => return outcome::unsendable(why),
        };
        let input = format!("{}\n", request.arguments);
        let mut env = vec![("INTERLOCK_IDEMPOTENCY_KEY", request.key)];
        env.extend(request.traceparent.as_deref().map(|value| ("TRACEPARENT", value)));
        if request.send_by.is_some_and(Deadline::has_passed) {
            return Outcome::Withheld;
        }
        match self.program.start(&argv, &env) {
            Ok(group) => (self.run(group, input, request.timeout).await)
                .unwrap_or_else(|| Outcome::Unknown(transient("the command did not end in time, and was killed"))),
            Err(error) => Outcome::NeverSent(match error.kind() {
                ErrorKind::NotFound | ErrorKind::PermissionDenied | ErrorKind::ArgumentListTooLong => permanent(error),
                _ => transient(error),
            }),
        }
    }
}
