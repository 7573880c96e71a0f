//! The kinds of value that settings have.

use serde::{Deserialize, Deserializer, de::Error};
use std::time::Duration;

/// Text that may hold `${NAME}`. Only the process that uses the value reads the environment.
#[derive(Clone, Default, Deserialize, PartialEq, Eq)]
#[serde(transparent)]
pub struct Template(String);

#[derive(Debug, thiserror::Error)]
#[error("{setting} needs the environment variable {variable}, which is not set or is empty; export it")]
pub struct MissingVariable {
    pub setting: String,
    pub variable: String,
}

impl Template {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// As written, with `${NAME}` left in.
    pub fn source(&self) -> &str {
        &self.0
    }

    /// `setting` names it in the error, like `models.claude.api_key`.
    pub fn resolve(&self, setting: &str) -> Result<String, MissingVariable> {
        self.resolve_with(setting, |text| text.into())
    }

    /// [`Self::resolve`], with each variable's value passed through `map`.
    pub fn resolve_with(&self, setting: &str, mut map: impl FnMut(&str) -> String) -> Result<String, MissingVariable> {
        let (mut text, mut rest) = (String::new(), self.0.as_str());
        while let Some((before, (variable, after))) =
            rest.split_once("${").and_then(|(before, tail)| Some((before, tail.split_once('}')?)))
        {
            let value = std::env::var(variable).ok().filter(|value| !value.trim().is_empty());
            let value = value.ok_or_else(|| MissingVariable { setting: setting.into(), variable: variable.into() })?;
            text.extend([before, &map(value.trim())]);
            rest = after;
        }
        Ok(text + rest)
    }
}

/// It may hold a secret written out.
impl std::fmt::Debug for Template {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Template(..)")
    }
}

/// A duration written like `"250ms"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub const fn days(days: u64) -> Self {
        Self::seconds(days * 86_400)
    }

    pub fn ms(self) -> u64 {
        crate::clock::millis(self.0)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        humantime::parse_duration(&String::deserialize(from)?).map(Self).map_err(D::Error::custom)
    }
}
