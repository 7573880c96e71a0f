mod http;
pub mod models;
mod secrets;
mod setup_error;
pub mod tools;

pub use setup_error::SetupError;
mod agent;
mod probes;
mod start;
mod uplink;
mod worker;

pub use start::{Options, StartError, run};
pub use worker::{Parts, Uplink, UplinkError, Worker};
