//! Stops the listing of a value's faults once it has taken too many steps.
//!
//! The validator decides whether a value fits in bounded time. To list the faults it tries every branch again at every
//! level, which for a recursive schema and a deep value never ends. It has no limit of its own, so a keyword counts.

use jsonschema::{Keyword, ValidationError};
use serde_json::Value;
use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
};

pub const KEYWORD: &str = "x-interlock-meter";
const STEPS_MAX: u32 = 20_000;

thread_local! {
    static STEPS_LEFT: Cell<u32> = const { Cell::new(0) };
}

pub struct Meter;

impl<'i> Keyword<'i> for Meter {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        self.is_valid(instance);
        Ok(())
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        STEPS_LEFT.set(STEPS_LEFT.get().checked_sub(1).unwrap_or_else(|| resume_unwind(Box::new(()))));
        true
    }
}

/// Adds the keyword wherever the schema branches or refers.
pub fn install(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(install),
        Value::Object(fields) => {
            fields.values_mut().for_each(install);
            let has = |keys: &[&str], is_kind| keys.iter().filter_map(|key| fields.get(*key)).any(is_kind);
            if has(&["anyOf", "oneOf", "allOf"], Value::is_array as fn(&Value) -> bool)
                || has(&["$ref", "$dynamicRef", "$recursiveRef"], Value::is_string)
            {
                fields.insert(KEYWORD.into(), true.into());
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}

/// `None` if the steps ran out.
pub fn run<T>(work: impl FnOnce() -> T) -> Option<T> {
    STEPS_LEFT.set(STEPS_MAX);
    catch_unwind(AssertUnwindSafe(work)).ok()
}
