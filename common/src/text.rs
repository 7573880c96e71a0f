//! Showing text from models, tools and users so that a person sees all that it holds.

use std::borrow::Cow;

/// Inside a string these are escaped already, so in JSON they can only be space between tokens.
const JSON_LAYOUT: [char; 3] = ['\n', '\r', '\t'];

/// Writes control, invisible and direction-changing characters as `\u{202e}`. Line feeds and tabs stay.
pub fn visible(text: &str) -> Cow<'_, str> {
    escape(text, |c| is_hidden(c) && c != '\n' && c != '\t')
}

/// [`visible`] for text that must stay on its line.
pub fn visible_line(text: &str) -> Cow<'_, str> {
    escape(text, is_hidden)
}

/// The same JSON, with the hidden characters of its strings as JSON's own escapes.
pub fn visible_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        if is_hidden(c) && !JSON_LAYOUT.contains(&c) {
            shown.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// [`visible_json`] on one line.
pub fn json_line(value: &impl serde::Serialize) -> serde_json::Result<String> {
    Ok(visible_json(&serde_json::to_string(value)?.replace(JSON_LAYOUT, "")))
}

/// The whole characters in the first `most` bytes.
pub fn clip(text: &str, most: usize) -> &str {
    &text[..text.floor_char_boundary(most)]
}

/// [`clip`], marked as such where it leaves something out.
pub fn cut(text: &str, most: usize) -> String {
    if text.len() <= most { text.into() } else { format!("{}…", clip(text, most.saturating_sub('…'.len_utf8()))) }
}

fn escape(text: &str, needs_it: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&needs_it) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len() + 16);
    for c in text.chars() {
        if needs_it(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// Unicode's controls, line and paragraph separators, annotation marks and default-ignorable code points.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
            | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}'
            | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_reordering_marks_are_spelled_out() {
        assert_eq!(visible("a\u{1b}[2J\r\u{202e}b\u{200b}\u{e0041}"), r"a\u{1b}[2J\r\u{202e}b\u{200b}\u{e0041}");
        assert_eq!(visible_line("a\nb"), r"a\nb");
    }

    #[test]
    fn ordinary_text_of_any_script_is_left_alone() {
        assert!(matches!(visible("송장 42\n\tفاتورة é 💸"), Cow::Borrowed(_)));
    }
}
