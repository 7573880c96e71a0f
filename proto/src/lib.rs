//! `interlock.v1`: the public API, the dispatch stream and the stored records.

pub mod json;

tonic::include_proto!("interlock.v1");

/// The encoded descriptors, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The gRPC trailer that holds an error's stable code.
pub const ERROR_CODE_KEY: &str = "interlock-code";

impl Problem {
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(more.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
    }
}

impl AuditEvent {
    /// Like `approval_requested`.
    pub fn name(self) -> String {
        self.as_str_name().trim_start_matches("AUDIT_EVENT_").to_lowercase()
    }
}

impl Task {
    pub fn has_ended(&self) -> bool {
        !matches!(self.status.as_str(), "queued" | "running" | "waiting")
    }
}
