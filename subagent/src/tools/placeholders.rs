//! Text with `{argument}` in it.

use interlock_common::{
    arguments,
    config::{MissingVariable, Template},
};
use serde_json::Value;

/// Stands for a `{` that came from a variable, and so opens nothing. No variable can hold it.
const QUOTED_BRACE: &str = "\0";

pub enum Piece {
    Text(String),
    Argument(String),
}

/// `{{name}}` is the text `{name}`. Other braces, as in JSON or a shell's `${HOME}`, are text as they stand.
pub fn parse(template: &Template, setting: &str) -> Result<Vec<Piece>, MissingVariable> {
    let resolved = template.resolve_with(setting, |value| value.replace('{', QUOTED_BRACE))?;
    let (mut pieces, mut text, mut rest) = (Vec::new(), String::new(), resolved.as_str());
    while let Some((before, after)) = rest.split_once('{') {
        text += before;
        rest = after;
        let Some((name, after)) = after.split_once('}').filter(|(name, _)| is_name(name) && !before.ends_with('$'))
        else {
            text.push('{');
            continue;
        };
        if before.is_empty() && text.ends_with('{') && after.starts_with('}') {
            text += name;
        } else {
            pieces.extend([Piece::Text(std::mem::take(&mut text)), Piece::Argument(name.into())]);
        }
        rest = after;
    }
    pieces.push(Piece::Text(text + rest));
    for piece in &mut pieces {
        if let Piece::Text(text) = piece {
            *text = text.replace(QUOTED_BRACE, "{");
        }
    }
    pieces.retain(|piece| !matches!(piece, Piece::Text(text) if text.is_empty()));
    Ok(pieces)
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
}

pub fn value(arguments: &Value, name: &str) -> Result<String, String> {
    match &arguments[name] {
        Value::Null => Err(format!("the argument `{name}` is missing; give it a value")),
        value => Ok(arguments::plain(value)),
    }
}
