//! The kinds of value that settings have.

use serde::{Deserialize, Deserializer, de::Error};
use std::time::Duration;

/// Text that may hold `${NAME}`. Only the process that uses the value reads the environment.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Template(String);

#[derive(Debug, thiserror::Error)]
#[error("{setting} needs the environment variable {variable}, which is not set or is empty; export it")]
pub struct MissingVariable {
    pub setting: String,
    pub variable: String,
}

enum Piece<'a> {
    Text(&'a str),
    Variable(&'a str),
    /// A `${` that opens no name.
    Stray,
}

impl Template {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// [`Self::new`] for text from a user.
    pub fn checked(text: &str) -> Result<Self, String> {
        let template = Self::new(text);
        if template.pieces().any(|piece| matches!(piece, Piece::Stray)) {
            return Err("`${` must open a variable like ${API_KEY}; write `$${` for those two characters".into());
        }
        Ok(template)
    }

    /// As written, with `${NAME}` left in.
    pub fn source(&self) -> &str {
        &self.0
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.pieces().filter_map(|piece| if let Piece::Variable(name) = piece { Some(name) } else { None })
    }

    /// `setting` names it in the error, like `models.claude.api_key`.
    pub fn resolve(&self, setting: &str) -> Result<String, MissingVariable> {
        self.resolve_with(setting, |text| text.into())
    }

    /// [`Self::resolve`], with each variable's value passed through `map`.
    pub fn resolve_with(&self, setting: &str, mut map: impl FnMut(&str) -> String) -> Result<String, MissingVariable> {
        self.fill(|variable| match std::env::var(variable) {
            Ok(value) if !value.trim().is_empty() => Ok(map(value.trim())),
            _ => Err(MissingVariable { setting: setting.into(), variable: variable.into() }),
        })
    }

    /// The text around the variables, with `stand_in` for each.
    pub(super) fn outline(&self, stand_in: &str) -> String {
        let Ok(text) = self.fill(|_| Ok::<_, std::convert::Infallible>(stand_in.into()));
        text
    }

    /// The whole text, if it has no variable.
    pub(super) fn literal(&self) -> Option<String> {
        self.fill(|_| Err(())).ok()
    }

    fn fill<E>(&self, mut value_of: impl FnMut(&str) -> Result<String, E>) -> Result<String, E> {
        self.pieces().try_fold(String::new(), |text, piece| match piece {
            Piece::Text(part) => Ok(text + part),
            Piece::Variable(name) => Ok(text + &value_of(name)?),
            Piece::Stray => Ok(text + "${"),
        })
    }

    fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let mut rest = self.0.as_str();
        std::iter::from_fn(move || {
            let piece;
            (piece, rest) = if let Some(after) = rest.strip_prefix("$${") {
                (Piece::Text("${"), after)
            } else if let Some(after) = rest.strip_prefix("${") {
                let end = after.find(|c: char| !c.is_alphanumeric() && c != '_' && c != ' ').unwrap_or(after.len());
                let name = after[..end].trim();
                let is_name = name.starts_with(|c: char| !c.is_numeric()) && !name.contains(' ');
                let closed = after[end..].strip_prefix('}').filter(|_| is_name);
                closed.map_or((Piece::Stray, after), |after| (Piece::Variable(name), after))
            } else {
                let first = rest.chars().next()?.len_utf8();
                let (text, after) = rest.split_at(rest[first..].find('$').map_or(rest.len(), |at| at + first));
                (Piece::Text(text), after)
            };
            Some(piece)
        })
    }
}

/// Without the spaces around it.
impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::checked(String::deserialize(from)?.trim()).map_err(D::Error::custom)
    }
}

/// It may hold a secret written out.
impl std::fmt::Debug for Template {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Template(..)")
    }
}

/// Reads text that every process uses, so its variables are needed at once.
pub(super) fn resolved<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Template::deserialize(from)?.resolve("it").map_err(D::Error::custom)
}

pub(super) fn resolved_some<'de, D: Deserializer<'de>, T: From<String>>(from: D) -> Result<Option<T>, D::Error> {
    resolved(from).map(|text| Some(text.into()))
}

/// A duration written like `"250ms"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    const SHORTEST: Self = Self(Duration::from_millis(1));
    const LONGEST: Self = Self::days(3653);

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

impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let malformed = || D::Error::custom(r#"write a duration with its unit, like "250ms", "30s", "2h" or "7d""#);
        let written = String::deserialize(from).map_err(|_| malformed())?;
        let text = Template::new(written).resolve("it").map_err(D::Error::custom)?;
        if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
            return Err(D::Error::custom("`M` could be minutes or months; write `min` or `months`"));
        }
        let span = humantime::parse_duration(&text.trim().to_lowercase()).map(Self).map_err(|_| malformed())?;
        if !(Self::SHORTEST..=Self::LONGEST).contains(&span) {
            return Err(D::Error::custom("write a duration from 1ms to 10 years"));
        }
        Ok(span)
    }
}
