//! The outcomes that every transport reports alike.

use crate::secrets::Secrets;
use interlock_common::{
    config::Config,
    tool::{Failure, Outcome, Output},
};

/// How much of a tool's complaint is kept for the model.
const ANSWER_BYTES_MAX: usize = 16 << 10;

/// How the answers of all tools are read.
pub struct Reading {
    pub secrets: Secrets,
    pub bytes_max: usize,
}

impl Reading {
    pub fn new(config: &Config) -> Self {
        Self { secrets: Secrets::of(config), bytes_max: config.limits.tool_read_bytes }
    }

    pub fn output(&self, bytes: Vec<u8>) -> Output {
        Output { text: shorten(self.secrets.text(bytes), self.bytes_max), ..Output::default() }
    }

    /// Scrubbed before it is cut, so that no half of a secret is left.
    pub fn complaint(&self, bytes: Vec<u8>) -> String {
        shorten(self.secrets.text(bytes), ANSWER_BYTES_MAX.min(self.bytes_max))
    }

    pub fn too_large(&self) -> Failure {
        permanent(format!("the answer is larger than {} bytes (limits.tool_read_bytes); ask for less", self.bytes_max))
    }
}

fn shorten(mut text: String, bytes_max: usize) -> String {
    text.truncate(text.floor_char_boundary(bytes_max));
    text
}

pub fn transient(reason: impl ToString) -> Failure {
    Failure { transient: true, ..permanent(reason) }
}

pub fn permanent(reason: impl ToString) -> Failure {
    Failure { reason: reason.to_string(), ..Failure::default() }
}

/// Arguments that fit the schema but not the request. Only the model is told which, since it chose their names.
pub fn unsendable(why: String) -> Outcome {
    Outcome::NeverSent(Failure { answer: why, ..permanent("the arguments cannot be put into the request") })
}

/// The tool reported success, but what it said is lost. That fails a read, and leaves a write done.
pub fn answer_lost(is_write: bool, why: Failure) -> Outcome {
    if !is_write {
        return Outcome::Unknown(why);
    }
    let cause = why.reason.split(';').next().unwrap_or_default();
    Outcome::Done(Output { text: format!("The call succeeded, but {cause}. Do not repeat it."), ..Output::default() })
}
