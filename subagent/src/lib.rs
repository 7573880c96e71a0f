mod http;
pub mod models;
mod secrets;
mod setup_error;
pub mod tools;

pub use setup_error::SetupError;
