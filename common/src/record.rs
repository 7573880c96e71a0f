//! Stored records: protobuf behind one byte of format version, read together with the stamp that guards them.

use crate::store::{ABSENT, Stamp, StoreError};
use prost::Message;

pub const FORMAT: u8 = 1;

/// A record that exists.
#[derive(Clone, Debug)]
pub struct Stored<T> {
    pub stamp: Stamp,
    pub value: T,
}

/// What a read found. A decision that rests on it guards on [`stamp`].
pub type Seen<T> = Option<Stored<T>>;

pub fn stamp<T>(seen: &Seen<T>) -> Stamp {
    seen.as_ref().map_or(ABSENT, |stored| stored.stamp)
}

impl<T> std::ops::Deref for Stored<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

pub fn encode(value: &impl Message) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1 + value.encoded_len());
    bytes.push(FORMAT);
    value.encode_raw(&mut bytes);
    bytes
}

pub fn decode<T: Message + Default>(bytes: &[u8]) -> Result<T, StoreError> {
    match bytes.split_first() {
        Some((&FORMAT, message)) => T::decode(message).map_err(|error| StoreError::Unreadable(error.to_string())),
        Some((format, _)) => Err(StoreError::Unreadable(format!("a record in format {format}; upgrade Interlock"))),
        None => Err(StoreError::Unreadable("an empty record".into())),
    }
}
