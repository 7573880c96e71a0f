//! The examples that need other people's servers, run as their READMEs say with a scripted model.

mod ops;
mod postgres;
mod support;

fn installed(variable: &str) -> std::path::PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set; run scripts/test-extended")).into()
}
