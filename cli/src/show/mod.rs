//! All that the commands print. Text reaches a terminal only as a [`Line`], which spells out hidden characters.

pub mod cards;
mod line;
mod table;
pub mod task;

pub use interlock_common::wording::{count, length, relative};
pub use line::{Line, bold, cyan, dim, green, plain, red, yellow};
pub use table::{columns, table};

use interlock_common::text::json_line;
use serde::Serialize;
use std::io::{self, Write};

pub fn out(lines: impl IntoIterator<Item = Line>) -> io::Result<()> {
    anstream::stdout().write_all(joined(lines).as_bytes())
}

pub fn err(lines: impl IntoIterator<Item = Line>) -> io::Result<()> {
    anstream::stderr().write_all(joined(lines).as_bytes())
}

/// The answer is typed on the same line.
pub fn question(line: Line) -> io::Result<()> {
    write!(anstream::stderr(), "{line} ")
}

fn joined(lines: impl IntoIterator<Item = Line>) -> String {
    lines.into_iter().map(|line| format!("{line}\n")).collect()
}

/// On one line, with hidden characters as JSON escapes.
pub fn json(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", json_line(value)?)
}

/// The value itself with `--json`, and else what `describe` makes of it.
pub fn either<T: Serialize>(as_json: bool, value: &T, describe: impl FnOnce(&T) -> Vec<Line>) -> io::Result<()> {
    if as_json { json(value) } else { out(describe(value)) }
}

/// Text of several lines.
pub fn paragraph(text: &str) -> Vec<Line> {
    text.lines().map(Line::with_tabs).collect()
}

pub fn indented(by: &str, lines: impl IntoIterator<Item = Line>) -> Vec<Line> {
    lines.into_iter().map(|line| dim(by) + line).collect()
}

/// The start of a long text, for an overview.
pub fn short(text: &str, chars_max: usize) -> String {
    text.char_indices().nth(chars_max).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}
