//! The commands that work on the configuration alone.

pub mod check;
pub mod init;
pub mod tools;
