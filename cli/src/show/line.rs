//! One line of styled text that is safe to print.

use anstyle::{AnsiColor, Style};
use interlock_common::text::{visible, visible_line};
use std::{fmt, ops::Add};
use unicode_width::UnicodeWidthStr;

#[derive(Clone, Default)]
pub struct Line {
    styled: String,
    width: usize,
}

impl Line {
    fn new(style: Style, text: &str) -> Self {
        let text = visible_line(text);
        let style = if text.is_empty() { Style::new() } else { style };
        Self { styled: format!("{style}{text}{style:#}"), width: text.width() }
    }

    /// For a line of prose or code, which is not aligned with others.
    pub(super) fn with_tabs(line: &str) -> Self {
        Self { styled: visible(line).into(), width: line.width() }
    }

    /// In terminal columns.
    pub fn width(&self) -> usize {
        self.width
    }
}

pub fn plain(text: impl AsRef<str>) -> Line {
    Line::new(Style::new(), text.as_ref())
}

pub fn bold(text: impl AsRef<str>) -> Line {
    Line::new(Style::new().bold(), text.as_ref())
}

pub fn dim(text: impl AsRef<str>) -> Line {
    Line::new(Style::new().dimmed(), text.as_ref())
}

pub fn green(text: impl AsRef<str>) -> Line {
    Line::new(AnsiColor::Green.on_default(), text.as_ref())
}

pub fn yellow(text: impl AsRef<str>) -> Line {
    Line::new(AnsiColor::Yellow.on_default(), text.as_ref())
}

pub fn red(text: impl AsRef<str>) -> Line {
    Line::new(AnsiColor::Red.on_default(), text.as_ref())
}

pub fn cyan(text: impl AsRef<str>) -> Line {
    Line::new(AnsiColor::Cyan.on_default(), text.as_ref())
}

impl Add for Line {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self { styled: self.styled + &more.styled, width: self.width + more.width }
    }
}

impl Add<&str> for Line {
    type Output = Self;

    fn add(self, text: &str) -> Self {
        self + plain(text)
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.styled)
    }
}
