//! JSON into CEL and back, with every 64-bit integer kept exact.

use cel::{
    common::{
        types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt},
        value::Val,
    },
    objects::Key,
};
use serde_json::{Number, Value};
use std::collections::{BTreeMap, HashMap};

/// Borrows the strings.
pub fn to_cel<'v>(value: &'v Value) -> Box<dyn Val + 'v> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => number_to_cel(number),
        Value::String(text) => Box::new(CelString::from(text.as_str())),
        Value::Array(items) => Box::new(CelList::from(items.iter().map(to_cel).collect::<Vec<_>>())),
        Value::Object(fields) => {
            let entries = fields.iter().map(|(name, field)| (CelMapKey::String(name.as_str().into()), to_cel(field)));
            Box::new(CelMap::from(entries.collect::<HashMap<_, _>>()))
        }
    }
}

pub fn number_to_cel<'v>(number: &Number) -> Box<dyn Val + 'v> {
    match (number.as_i64(), number.as_u64()) {
        (Some(integer), _) => Box::new(CelInt::from(integer)),
        (None, Some(integer)) => Box::new(CelUInt::from(integer)),
        (None, None) => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
    }
}

/// `None` for bytes, types and numbers that are not finite. Keys are sorted, so that a retry sends the same bytes.
pub fn from_cel(value: &cel::Value) -> Option<Value> {
    use cel::Value::*;
    Some(match value {
        Null => Value::Null,
        Bool(flag) => (*flag).into(),
        Int(integer) => (*integer).into(),
        UInt(integer) => (*integer).into(),
        Float(float) => Number::from_f64(*float)?.into(),
        String(text) => text.as_str().into(),
        List(items) => Value::Array(items.iter().map(from_cel).collect::<Option<_>>()?),
        Map(map) => {
            let fields = map.map.iter().map(|(key, field)| Some((name(key), from_cel(field)?)));
            fields.collect::<Option<BTreeMap<_, _>>>()?.into_iter().collect()
        }
        _ => return None,
    })
}

fn name(key: &Key) -> String {
    match key {
        Key::String(text) => text.to_string(),
        Key::Int(integer) => integer.to_string(),
        Key::Uint(integer) => integer.to_string(),
        Key::Bool(flag) => flag.to_string(),
    }
}
