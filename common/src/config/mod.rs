//! `interlock.toml`.

mod policy;
mod settings;
mod values;

pub use policy::*;
pub use settings::*;
pub use values::*;
