//! Arguments as the pairs of a form or a query.

use interlock_common::arguments::plain;
use serde_json::{Map, Value};
use url::form_urlencoded::Serializer;

/// How a list of plain values is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Lists {
    /// `tag[0]=a&tag[1]=b`
    Indexed,
    /// `tag=a&tag=b`
    Repeated,
}

/// Objects nest in brackets, as in `metadata[order]=7`, and nulls are left out. No pair may set one of `fixed`.
pub fn pairs(fields: &Map<String, Value>, lists: Lists, fixed: &[String]) -> Result<String, String> {
    let mut pairs = Serializer::new(String::new());
    for (name, value) in fields {
        let stem = name.split('[').next().unwrap_or_default();
        if fixed.iter().any(|fixed| fixed == name || fixed == stem) || stem != name && fields.contains_key(stem) {
            return Err(format!("the argument `{name}` would override another parameter; leave it out"));
        }
        append(&mut pairs, name, value, lists)?;
    }
    Ok(pairs.finish())
}

fn append(pairs: &mut Serializer<'_, String>, name: &str, value: &Value, lists: Lists) -> Result<(), String> {
    match value {
        Value::Null => Ok(()),
        Value::Object(fields) => fields.iter().try_for_each(|(key, field)| {
            if key.contains(['[', ']']) {
                return Err(format!(
                    "a key in `{name}` has a square bracket, which would change its nesting; remove it"
                ));
            }
            append(pairs, &format!("{name}[{key}]"), field, lists)
        }),
        Value::Array(items) => items.iter().enumerate().try_for_each(|(index, item)| {
            if lists == Lists::Repeated && !item.is_object() && !item.is_array() {
                append(pairs, name, item, lists)
            } else {
                append(pairs, &format!("{name}[{index}]"), item, lists)
            }
        }),
        Value::Bool(_) | Value::Number(_) | Value::String(_) => {
            pairs.append_pair(name, &plain(value));
            Ok(())
        }
    }
}
