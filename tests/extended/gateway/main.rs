//! The gateway and the API against other people's clients.

mod conformance;
mod grpcurl;
mod openai_agents;

fn installed(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run scripts/test-extended"))
}

fn python() -> String {
    format!("{}/bin/python", installed("INTERLOCK_TEST_EXTENDED_VENV"))
}

fn beside(path: &str) -> String {
    format!("{}/extended/gateway/{path}", env!("CARGO_MANIFEST_DIR"))
}
