//! One table of the file. It learns its keys as they are asked for, and reports the others.

use crate::config::{
    Template,
    error::{Faults, Place, reword, suggest},
    values,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_path_to_error::Segment;
use std::collections::BTreeMap;
use toml::{Table, Value};

/// A name, without the spaces around it.
#[derive(Deserialize)]
pub struct Word(#[serde(deserialize_with = "values::resolved")] pub String);

/// A getter that finds a wrong value records the fault and answers `None`.
pub struct Section<'a> {
    place: Place,
    unread: Table,
    known: Vec<&'static str>,
    written: Vec<String>,
    faults: &'a Faults,
}

impl<'a> Section<'a> {
    pub fn read<T>(place: Place, table: Table, faults: &'a Faults, read: impl FnOnce(&mut Self) -> T) -> T {
        let written = table.keys().cloned().collect();
        let mut section = Self { place, unread: table, known: Vec::new(), written, faults };
        let value = read(&mut section);
        for key in section.unread.keys() {
            section.fault(key, format!("unknown key; {}", suggest(key, section.known.iter().copied())));
        }
        value
    }

    pub fn fault(&self, key: &str, message: impl Into<String>) {
        self.faults.add(self.place.and(key), message);
    }

    pub fn fault_here(&self, message: &str) {
        self.faults.add(self.place.clone(), message);
    }

    pub fn has(&self, key: &str) -> bool {
        self.written.iter().any(|written| written == key)
    }

    pub fn require(&mut self, key: &str, example: &str) -> &mut Self {
        if !self.has(key) {
            self.fault(key, format!("missing; add {key} = {example}"));
        }
        self
    }

    pub fn get<T: DeserializeOwned>(&mut self, key: &'static str) -> Option<T> {
        self.known.push(key);
        let error = match serde_path_to_error::deserialize(self.unread.remove(key)?) {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let place = error.path().iter().fold(self.place.and(key), |place, segment| match segment {
            Segment::Map { key } => place.and(key),
            Segment::Seq { .. } | Segment::Enum { .. } | Segment::Unknown => place,
        });
        self.faults.add(place, reword(error.inner().message()));
        None
    }

    pub fn or_default<T: DeserializeOwned + Default>(&mut self, key: &'static str) -> T {
        self.get(key).unwrap_or_default()
    }

    /// Passes the value through a conversion whose error is the fault.
    pub fn convert<T: DeserializeOwned, U>(
        &mut self,
        key: &'static str,
        convert: impl FnOnce(T) -> Result<U, String>,
    ) -> Option<U> {
        convert(self.get(key)?).map_err(|message| self.fault(key, message)).ok()
    }

    pub fn count(&mut self, key: &'static str, most: u32) -> Option<u32> {
        self.convert(key, |value: Value| {
            let count = value.as_integer().and_then(|count| u32::try_from(count).ok());
            count.filter(|count| (1..=most).contains(count)).ok_or(format!("write a whole number from 1 to {most}"))
        })
    }

    /// A list of names. One name alone is a list of one.
    pub fn names(&mut self, key: &'static str) -> Option<Vec<String>> {
        if let Some(one @ Value::String(_)) = self.unread.get_mut(key) {
            *one = Value::Array(vec![one.clone()]);
        }
        self.convert(key, |words: Vec<Word>| {
            let mut names: Vec<_> = words.into_iter().map(|Word(name)| name).collect();
            let mut seen = std::collections::HashSet::new();
            names.retain(|name| seen.insert(name.clone()));
            if seen.contains("") { Err("one of the names is empty; remove it".into()) } else { Ok(names) }
        })
    }

    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Option<T> {
        self.convert(key, |Word(written)| choose(&written, choices))
    }

    /// Words for a model or a person. They are worth having even where a variable in them is not set.
    pub fn prose(&mut self, key: &'static str) -> String {
        let written = Template::new(self.or_default::<String>(key).trim());
        written.resolve(key).unwrap_or_else(|_| written.source().into())
    }

    pub fn table<T>(&mut self, key: &'static str, read: impl FnOnce(&mut Section<'a>) -> Option<T>) -> Option<T> {
        let table = self.get(key)?;
        Section::read(self.place.and(key), table, self.faults, read)
    }

    /// The tables `[key.NAME]`.
    pub fn each<T>(&mut self, key: &'static str, read: impl Fn(&mut Section<'a>) -> Option<T>) -> BTreeMap<String, T> {
        let entries = self.or_default::<Table>(key).into_iter().filter_map(|(name, value)| {
            let place = self.place.and(key).and(&name);
            let Value::Table(table) = value else {
                self.faults.add(place, format!("expected a table; settings go under [{}.NAME]", self.place.and(key)));
                return None;
            };
            Some((name, Section::read(place, table, self.faults, &read)?))
        });
        entries.collect()
    }
}

/// Letter case and the marks between words do not matter.
pub fn choose<T: Copy>(written: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let bare = |text: &str| text.to_lowercase().replace(['_', '-', ' '], "");
    let found = choices.iter().find(|(name, _)| bare(name) == bare(written));
    let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    found.map(|(_, choice)| *choice).ok_or_else(|| format!("unknown value; use one of: {}", names()))
}
