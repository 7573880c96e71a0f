//! `interlock.toml`: its settings, and how they are read and checked.

mod check;
mod error;
mod notify;
mod policy;
mod read;
mod settings;
mod values;

pub use error::ConfigError;
pub use notify::*;
pub use policy::*;
pub use settings::*;
pub use values::{MissingVariable, Span, Template};
