//! A tool's URL, whose path and query take arguments as text and nothing more.

use super::placeholders::{self, Piece};
use crate::{SetupError, http::Endpoint};
use interlock_common::config::Template;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use url::form_urlencoded;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Holds an argument's place while the URL is parsed, and passes through that unchanged.
const MARK: &str = "interlock0argument0";

pub struct Route {
    /// The path and query around the arguments: one more than there are of those.
    texts: Vec<String>,
    arguments: Vec<String>,
    /// The query parameters that the URL itself sets.
    pub parameters: Vec<String>,
}

impl Route {
    pub fn parse(url: &Template, setting: &str) -> Result<(Self, Endpoint), SetupError> {
        let (mut marked, mut arguments) = (String::new(), Vec::new());
        for piece in placeholders::parse(url, setting)? {
            match piece {
                Piece::Text(text) => marked += &text,
                Piece::Argument(name) => {
                    marked += MARK;
                    arguments.push(name);
                }
            }
        }
        let endpoint = Endpoint::parse(&marked, setting)?;
        let texts: Vec<_> = endpoint.target.to_string().split(MARK).map(str::to_owned).collect();
        if texts.len() != arguments.len() + 1 {
            return Err(SetupError::invalid(setting, "an {argument} may stand only in the path or the query; move it"));
        }
        let query = form_urlencoded::parse(endpoint.target.query().unwrap_or_default().as_bytes());
        let parameters = query.map(|(name, _)| name.into()).collect();
        Ok((Self { texts, arguments, parameters }, endpoint))
    }

    pub fn is_fixed(&self) -> bool {
        self.arguments.is_empty()
    }

    pub fn takes(&self, argument: &str) -> bool {
        self.arguments.iter().any(|name| name == argument)
    }

    /// The path and query.
    pub fn target(&self, arguments: &Value) -> Result<String, String> {
        let mut target = self.texts[0].clone();
        for (name, after) in self.arguments.iter().zip(&self.texts[1..]) {
            let value = placeholders::value(arguments, name)?;
            // Servers resolve `.` and `..` even when they are encoded, and some decode `%2F` first.
            let climbs = value.split(['/', '\\']).any(|step| step == "." || step == "..");
            if !target.contains('?') && (value.is_empty() || climbs) {
                return Err(format!(
                    "the argument `{name}` is part of a URL's path, so it cannot be empty, `.` or `..`"
                ));
            }
            target.extend(utf8_percent_encode(&value, RESERVED));
            target += after;
        }
        Ok(target)
    }
}
