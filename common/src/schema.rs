//! A tool's JSON Schema.

use serde_json::Value;

#[derive(Debug)]
pub struct Schema {
    value: Value,
    text: String,
    validator: jsonschema::Validator,
}

impl Schema {
    pub fn compile(value: Value) -> Result<Self, String> {
        let validator = jsonschema::validator_for(&value).map_err(|error| error.to_string())?;
        Ok(Self { text: value.to_string(), value, validator })
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The error names the places that do not fit, and never repeats their values.
    pub fn check(&self, arguments: &Value) -> Result<(), String> {
        self.validator.validate(arguments).map_err(|error| format!("at {}: {}", error.instance_path(), error.masked()))
    }
}
