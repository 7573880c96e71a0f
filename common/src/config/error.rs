//! What is wrong with a file, and where. No message quotes the file, which may hold secrets.

use std::{cell::RefCell, fmt};
use toml::de::{DeTable, DeValue};

const SHOWN_MAX: usize = 20;

/// One line a fault: `interlock.toml:12: tools.pay.risk: ...`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(super) String);

/// The keys that lead to a setting.
#[derive(Clone, Default)]
pub(super) struct Place(Vec<String>);

impl Place {
    pub fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|&key| key.into()).collect())
    }

    pub fn and(&self, key: &str) -> Self {
        Self(self.0.iter().cloned().chain([key.into()]).collect())
    }

    /// Where the last of its keys that is in the file starts.
    fn offset(&self, document: &DeTable<'_>) -> usize {
        let (mut table, mut offset) = (Some(document), 0);
        for key in &self.0 {
            let Some((key, value)) = table.and_then(|table| table.get_key_value(key.as_str())) else { break };
            offset = key.span().start;
            table = DeValue::as_table(value.get_ref());
        }
        offset
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

/// Gathered, so that one run shows them all.
#[derive(Default)]
pub(super) struct Faults(RefCell<Vec<(Place, String)>>);

impl Faults {
    pub fn add(&self, place: Place, message: impl Into<String>) {
        self.0.borrow_mut().push((place, message.into()));
    }

    pub fn report(&self, file: &str, text: &str) -> Result<(), ConfigError> {
        let faults = self.0.borrow();
        if faults.is_empty() {
            return Ok(());
        }
        let document = DeTable::parse_recoverable(text).0.into_inner();
        let mut located: Vec<_> = faults.iter().map(|fault| (fault.0.offset(&document), fault)).collect();
        located.sort_by_key(|(offset, _)| *offset);
        let describe = |(offset, (place, message)): &(usize, &(Place, String))| {
            crate::text::visible_line(&format!("{file}:{}: {place}: {message}", line_at(text, *offset))).into_owned()
        };
        let mut lines: Vec<_> = located.iter().take(SHOWN_MAX).map(describe).collect();
        if faults.len() > SHOWN_MAX {
            lines.push(format!("and {} more", faults.len() - SHOWN_MAX));
        }
        Err(ConfigError(lines.join("\n")))
    }
}

pub(super) fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// The nearest of the known names, or else a list of them.
pub(super) fn suggest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let written: String = written.to_lowercase().chars().take(100).collect();
    let likeness = |name: &str| strsim::jaro_winkler(&written, &name.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => "none is defined".into(),
        Some(nearest) if likeness(nearest) >= 0.8 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("use one of: {}", known[..known.len().min(40)].join(", ")),
    }
}

/// Rewords one of serde's messages, which quote the value that they reject.
pub(super) fn reword(message: &str) -> String {
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message.into() };
    if let Some(key) = found.strip_prefix("unknown field ") {
        return format!("unknown key; {}", suggest(key.trim_matches('`'), expected.split('`').skip(1).step_by(2)));
    }
    let expected = match expected {
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number in range, without quotes",
        "f64" => "a number, without quotes",
        "a boolean" => "true or false, without quotes",
        "a string" => "text in quotes",
        "a sequence" => r#"a list, like ["a", "b"]"#,
        table if table == "a map" || table.starts_with("struct ") => r#"a table, like { name = "value" }"#,
        decimal if decimal.contains("Decimal") => "a number, like 99.50",
        other => other,
    };
    format!("expected {expected}")
}
