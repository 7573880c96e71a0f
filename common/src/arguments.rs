//! Tool arguments: reading them within limits, and the canonical form that keys are derived from.

use serde_json::{Map, Number, Value};
use std::fmt::Write;

/// From here on a float no longer holds every integer.
const EXACT_FLOAT_MAX: f64 = 9_007_199_254_740_992.0;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ArgumentsError {
    #[error("{0} bytes is more than the limit of {1} (limits.arguments_bytes); send less")]
    TooLarge(usize, usize),
    #[error("nested deeper than {0} levels (limits.json_depth); flatten it")]
    TooDeep(usize),
    #[error("not valid JSON: {0}")]
    NotJson(String),
    #[error("not a JSON object; write {{\"name\": value}}")]
    NotAnObject,
    #[error("the number at {0} is too large to carry exactly; write an integer of up to 64 bits, or a string")]
    Inexact(String),
}

/// Reads a JSON object. Blank text is the empty one, which is how some models call a tool without arguments.
pub fn parse(text: &str, bytes_max: usize, depth_max: usize) -> Result<Value, ArgumentsError> {
    if text.len() > bytes_max {
        return Err(ArgumentsError::TooLarge(text.len(), bytes_max));
    }
    if text.trim().is_empty() {
        return Ok(Value::Object(Map::new()));
    }
    let value: Value = serde_json::from_str(text).map_err(|error| match error.to_string() {
        message if message.starts_with("recursion limit") => ArgumentsError::TooDeep(depth_max),
        message => ArgumentsError::NotJson(message),
    })?;
    if !value.is_object() {
        return Err(ArgumentsError::NotAnObject);
    }
    check(&value, depth_max, depth_max)?;
    Ok(value)
}

fn check(value: &Value, depth_left: usize, depth_max: usize) -> Result<(), ArgumentsError> {
    let inner = |step: &dyn std::fmt::Display, value| match check(value, depth_left - 1, depth_max) {
        Err(ArgumentsError::Inexact(path)) => Err(ArgumentsError::Inexact(format!("/{step}{path}"))),
        other => other,
    };
    match value {
        Value::Array(_) | Value::Object(_) if depth_left == 0 => Err(ArgumentsError::TooDeep(depth_max)),
        Value::Array(items) => items.iter().enumerate().try_for_each(|(index, item)| inner(&index, item)),
        Value::Object(fields) => fields.iter().try_for_each(|(name, field)| inner(name, field)),
        Value::Number(number) if number.is_f64() && number.as_f64().is_some_and(|n| n.abs() >= EXACT_FLOAT_MAX) => {
            Err(ArgumentsError::Inexact(String::new()))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => Ok(()),
    }
}

/// One spelling for each meaning: keys are sorted, and `42.0` is `42`.
pub fn canonical(value: &Value) -> String {
    let mut text = String::new();
    write_canonical(value, &mut text);
    text
}

fn write_canonical(value: &Value, text: &mut String) {
    match value {
        Value::Array(items) => {
            text.push('[');
            for (index, item) in items.iter().enumerate() {
                text.push_str(if index == 0 { "" } else { "," });
                write_canonical(item, text);
            }
            text.push(']');
        }
        Value::Object(fields) => {
            let mut sorted: Vec<_> = fields.iter().collect();
            sorted.sort_unstable_by_key(|(name, _)| *name);
            text.push('{');
            for (index, (name, field)) in sorted.into_iter().enumerate() {
                _ = write!(text, "{}{}:", if index == 0 { "" } else { "," }, Value::from(name.as_str()));
                write_canonical(field, text);
            }
            text.push('}');
        }
        Value::Number(number) => _ = write!(text, "{}", whole(number).as_ref().unwrap_or(number)),
        Value::Null | Value::Bool(_) | Value::String(_) => _ = write!(text, "{value}"),
    }
}

fn whole(number: &Number) -> Option<Number> {
    let float = number.as_f64().filter(|_| number.is_f64())?;
    (float.fract() == 0.0 && float.abs() < EXACT_FLOAT_MAX).then(|| Number::from(float as i64))
}

/// A value as it reads in a URL, a command line or a sentence: a string without its quotes, else canonical JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| canonical(value), str::to_owned)
}

/// A tool's answer as a value: its JSON if it is JSON, else a string.
pub fn result_value(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

/// Masks the fields with these names, at any depth.
pub fn redact(value: &mut Value, names: &[String]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, names)),
        Value::Object(fields) => {
            for (name, field) in fields {
                if names.contains(name) { *field = "[redacted]".into() } else { redact(field, names) }
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}

/// [`redact`] on text. What is not a JSON object cannot be masked in part, so it is masked whole.
pub fn redacted(text: &str, names: &[String]) -> String {
    if names.is_empty() {
        return text.into();
    }
    let mut value = serde_json::from_str(text).ok().filter(Value::is_object).unwrap_or_else(|| "[redacted]".into());
    redact(&mut value, names);
    value.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form(text: &str) -> Result<String, ArgumentsError> {
        parse(text, 1000, 4).map(|value| canonical(&value))
    }

    #[test]
    fn spelling_does_not_change_the_canonical_form() {
        let spellings = [r#"{"b":42,"a":[0,"é"]}"#, r#"{ "a": [-0.0, "\u00e9"], "b": 4.2e1 }"#];
        for text in spellings {
            assert_eq!(form(text).as_deref(), Ok(r#"{"a":[0,"é"],"b":42}"#));
        }
    }

    #[test]
    fn large_integers_stay_distinct_or_are_refused() {
        assert_ne!(form(r#"{"n":9007199254740992}"#), form(r#"{"n":9007199254740993}"#));
        assert_eq!(form(r#"{"n":[123456789012345678901234]}"#), Err(ArgumentsError::Inexact("/n/0".into())));
    }

    #[test]
    fn depth_is_limited() {
        assert!(form(r#"{"a":[[[1]]]}"#).is_ok());
        assert_eq!(form(r#"{"a":[[[[1]]]]}"#), Err(ArgumentsError::TooDeep(4)));
        assert_eq!(form(&"[".repeat(500)), Err(ArgumentsError::TooDeep(4)));
    }
}
