//! Reads how a tool or a server is reached: `http`, `command`, `url` and `headers`.

use super::section::Section;
use crate::config::{CommandConfig, Encoding, HttpConfig, Template};
use http::{HeaderName, HeaderValue, Method};
use std::collections::BTreeMap;

const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
const ENCODINGS: [(&str, Encoding); 3] =
    [("json", Encoding::Json), ("form", Encoding::Form), ("query", Encoding::Query)];
const REFUSED: [u16; 6] = [400, 401, 403, 404, 422, 429];

pub fn http(section: &mut Section<'_>) -> Option<HttpConfig> {
    let method = section.choice("method", &METHODS.map(|name| (name, name)));
    let method = method.and_then(|name| name.parse().ok()).unwrap_or(Method::POST);
    let has_no_body = [Method::GET, Method::HEAD, Method::DELETE].contains(&method);
    let usual = if has_no_body { Encoding::Query } else { Encoding::Json };
    let url = section.require("url", r#""https://example.com/path""#).convert("url", url);
    let headers = headers(section);
    let encoding = section.choice("encoding", &ENCODINGS).unwrap_or(usual);
    let body = section.get("body");
    let refused = section.convert("refused", statuses).unwrap_or_else(|| REFUSED.into());
    Some(HttpConfig { method, url: url?, headers, encoding, body, refused })
}

fn statuses(statuses: Vec<u16>) -> Result<Vec<u16>, String> {
    let are_failures = statuses.iter().all(|status| (300..600).contains(status));
    if are_failures { Ok(statuses) } else { Err("list HTTP statuses from 300 to 599".into()) }
}

pub fn url(url: Template) -> Result<Template, String> {
    let outline = url.outline("$").to_lowercase();
    let after_scheme = ["http://", "https://", "$://"].iter().find_map(|scheme| outline.strip_prefix(scheme));
    let host = after_scheme.unwrap_or(&outline).split(['/', '?', '#']).next().unwrap_or_default();
    if host.contains('{') {
        return Err("an {argument} here would let a model choose the server; put it in the path, after a `/`".into());
    }
    let has_scheme = after_scheme.is_some() || outline.starts_with('$');
    match url.literal().map(|text| url::Url::parse(&text)) {
        _ if !has_scheme => Err("write a URL that starts with http:// or https://".into()),
        Some(Err(error)) => Err(format!("not a URL: {error}")),
        Some(Ok(_)) | None => Ok(url),
    }
}

pub fn headers(section: &mut Section<'_>) -> BTreeMap<String, Template> {
    let header = |(name, value): (String, Template)| {
        if HeaderName::try_from(name.trim()).is_err() {
            return Err("a header's name has only ASCII letters, digits and `-`, like { X-Api-Key = \"...\" }".into());
        }
        if HeaderValue::try_from(value.source()).is_err() {
            return Err(format!("the value of `{name}` has a line break or a control character; remove it"));
        }
        Ok((name.trim().to_owned(), value))
    };
    section.convert("headers", |all: BTreeMap<_, _>| all.into_iter().map(header).collect()).unwrap_or_default()
}

/// Spaces in an argument or a variable may be meant, so they stay.
pub fn command(section: &mut Section<'_>) -> Option<CommandConfig> {
    let variable = |(name, value): (String, String)| {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err("a variable's name cannot be empty or hold `=`".into());
        }
        Ok((name, Template::checked(&value)?))
    };
    let env = section.convert("env", |all: BTreeMap<_, _>| all.into_iter().map(variable).collect());
    if section.has("env") && !section.has("command") {
        section.fault("env", "only a `command` has an environment; remove it");
    }
    Some(CommandConfig { argv: section.convert("command", argv)?, env: env.unwrap_or_default() })
}

fn argv(words: Vec<String>) -> Result<Vec<Template>, String> {
    let program = words.first().map(|program| program.trim()).filter(|program| !program.is_empty());
    let program = Template::checked(program.ok_or(r#"start with the program, like ["python3", "tool.py"]"#)?)?;
    if program.outline("").contains('{') {
        return Err("an {argument} in the first word would let a model choose the program; name the program".into());
    }
    [Ok(program)].into_iter().chain(words[1..].iter().map(|word| Template::checked(word))).collect()
}
