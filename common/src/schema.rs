//! A tool's JSON Schema.

use jsonschema::PatternOptions;
use serde_json::Value;

const PLACES_MAX: usize = 5;
const PLACE_CHARS_MAX: usize = 300;
const BACKTRACKS_MAX: usize = 100_000;

#[derive(Debug)]
pub struct Schema {
    value: Value,
    text: String,
    validator: jsonschema::Validator,
}

impl Schema {
    /// A `$ref` may point only within the schema.
    pub fn compile(value: Value) -> Result<Self, String> {
        let options = || jsonschema::options().offline();
        // Only a pattern that looks around or refers back needs the engine that is not linear, so it gets a budget.
        let bounded = PatternOptions::fancy_regex().backtrack_limit(BACKTRACKS_MAX);
        let validator = (options().with_pattern_options(PatternOptions::regex()).build(&value))
            .or_else(|_| options().with_pattern_options(bounded).build(&value))
            .map_err(|error| place(&error, &error))?;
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
        if self.validator.is_valid(arguments) {
            return Ok(());
        }
        let mut errors = self.validator.iter_errors(arguments);
        let places = errors.by_ref().take(PLACES_MAX).map(|error| place(&error, &error.masked_with("the value")));
        let places = places.collect::<Vec<_>>().join("; ");
        Err(if errors.next().is_some() { places + "; and more" } else { places })
    }
}

fn place(error: &jsonschema::ValidationError<'_>, message: &dyn std::fmt::Display) -> String {
    let path = Some(error.instance_path().as_str()).filter(|path| !path.is_empty()).unwrap_or("/");
    format!("at {path}: {message}").chars().take(PLACE_CHARS_MAX).collect()
}
