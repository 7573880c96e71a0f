//! Those who use the API.

pub mod clients;
pub mod people;
