//! How fields that differ between protobuf and JSON are written over HTTP.

use serde::{Deserialize, Deserializer};

pub fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// JSON text as the value itself. Empty is `null`, and text that is not JSON is a string.
///
/// So is JSON that a parser gives up on, as for its depth: one such call would make its whole task unreadable.
pub mod text {
    use serde::{Deserializer, Serialize, Serializer};
    use serde_json::{Value, value::RawValue};

    pub fn serialize<S: Serializer>(text: &str, to: S) -> Result<S::Ok, S::Error> {
        match serde_json::from_str::<&RawValue>(text) {
            Ok(value) if text.parse::<Value>().is_ok() => value.serialize(to),
            Err(_) if text.is_empty() => to.serialize_none(),
            Ok(_) | Err(_) => to.serialize_str(text),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
        Ok(super::optional_text::deserialize(from)?.unwrap_or_default())
    }
}

pub mod optional_text {
    use serde::{Deserialize, Deserializer, Serializer};
    use serde_json::value::RawValue;

    pub fn serialize<S: Serializer>(text: &Option<String>, to: S) -> Result<S::Ok, S::Error> {
        super::text::serialize(text.as_deref().unwrap_or_default(), to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
        Ok(Option::<Box<RawValue>>::deserialize(from)?.map(|value| Box::<str>::from(value).into()))
    }
}

/// Milliseconds since the epoch as RFC 3339. Zero is `null`.
pub mod time {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};
    use std::time::{Duration, UNIX_EPOCH};

    /// The end of the year 9999, past which RFC 3339 has no spelling.
    const LATEST: u64 = 253_402_300_799_999;

    pub fn format(ms: u64) -> humantime::Rfc3339Timestamp {
        humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(ms.min(LATEST)))
    }

    pub fn parse(text: &str) -> Result<u64, String> {
        let time = humantime::parse_rfc3339_weak(text)
            .map_err(|_| format!("{text:?} is not a time; write it in UTC, like 2027-01-02T15:04:05Z"))?;
        Ok(time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64))
    }

    pub fn serialize<S: Serializer>(ms: &u64, to: S) -> Result<S::Ok, S::Error> {
        if *ms == 0 { to.serialize_none() } else { to.collect_str(&format(*ms)) }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        Option::<String>::deserialize(from)?.map_or(Ok(0), |text| parse(&text).map_err(D::Error::custom))
    }
}
