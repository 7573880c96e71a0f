//! The Redis backend's tests again, on Redis 8 and on Valkey.

#![allow(clippy::duplicate_mod, reason = "the same tests are compiled once for each server")]

#[path = "../../tests/store/conformance.rs"]
mod conformance;
#[path = "../../tests/store/model.rs"]
mod model;
mod redis8;
#[path = "../../tests/store/support.rs"]
mod support;
mod valkey;

fn program_in(variable: &str) -> std::path::PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable}, or run scripts/test-extended")).into()
}
