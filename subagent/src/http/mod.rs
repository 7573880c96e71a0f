//! The HTTP/1.1 client of models and tools. It follows no redirect and sends nothing twice.

mod body;
mod client;
mod connection;
mod endpoint;
mod response;

pub use body::Body;
pub use client::{Client, Departure, SendError};
pub use endpoint::{Endpoint, headers};
pub use response::{ReadError, Response};

use interlock_common::tls::root_cause as cause;
