//! A tool's JSON Schema.

mod meter;

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;
use std::sync::OnceLock;

const PLACES_MAX: usize = 5;
const PLACE_CHARS_MAX: usize = 300;
const BACKTRACKS_MAX: usize = 100_000;

#[derive(Debug)]
pub struct Schema {
    value: Value,
    text: String,
    validator: Validator,
    /// Lists the faults of a value that does not fit.
    metered: OnceLock<Option<Validator>>,
}

impl Schema {
    /// A `$ref` may point only within the schema.
    pub fn compile(value: Value) -> Result<Self, String> {
        Ok(Self { text: value.to_string(), validator: build(&value, false)?, metered: OnceLock::new(), value })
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
        let metered = self.metered.get_or_init(|| {
            let mut schema = self.value.clone();
            meter::install(&mut schema);
            build(&schema, true).ok()
        });
        let places = metered.as_ref().and_then(|metered| meter::run(|| places(metered, arguments)));
        Err(places
            .filter(|places| !places.is_empty())
            .unwrap_or_else(|| "at /: the value does not fit the schema".into()))
    }
}

fn build(schema: &Value, is_metered: bool) -> Result<Validator, String> {
    let options = || {
        let options = jsonschema::options().offline();
        if is_metered { options.with_keyword(meter::KEYWORD, |_, _, _| Ok(Box::new(meter::Meter))) } else { options }
    };
    // Only a pattern that looks around or refers back needs the engine that is not linear, so it gets a budget.
    let bounded = PatternOptions::fancy_regex().backtrack_limit(BACKTRACKS_MAX);
    (options().with_pattern_options(PatternOptions::regex()).build(schema))
        .or_else(|_| options().with_pattern_options(bounded).build(schema))
        .map_err(|error| place(&error, &error))
}

fn places(validator: &Validator, arguments: &Value) -> String {
    let mut errors = validator.iter_errors(arguments);
    let places = errors.by_ref().take(PLACES_MAX).map(|error| place(&error, &error.masked_with("the value")));
    let places = places.collect::<Vec<_>>().join("; ");
    if errors.next().is_some() { places + "; and more" } else { places }
}

fn place(error: &jsonschema::ValidationError<'_>, message: &dyn std::fmt::Display) -> String {
    let path = Some(error.instance_path().as_str()).filter(|path| !path.is_empty()).unwrap_or("/");
    format!("at {path}: {message}").chars().take(PLACE_CHARS_MAX).collect()
}
