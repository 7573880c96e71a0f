//! A configured URL and its headers, parsed once.

use super::Body;
use crate::SetupError;
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, header};
use interlock_common::config::Template;
use percent_encoding::percent_decode_str;
use std::collections::BTreeMap;
use url::{Position, Url};

pub struct Endpoint {
    /// The scheme, host and port.
    pub origin: Uri,
    /// The path and query.
    pub target: Uri,
    pub headers: HeaderMap,
}

impl Endpoint {
    /// The error never repeats the URL, which may hold a secret.
    pub fn parse(url: &str, setting: &str) -> Result<Self, SetupError> {
        let invalid = |fault: &dyn std::fmt::Display| {
            SetupError::invalid(setting, format!("not a URL ({fault}); write one like https://example.com/path"))
        };
        let url = Url::parse(url).map_err(|error| invalid(&error))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid(&"it does not start with http:// or https://"));
        }
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let mut headers = HeaderMap::new();
        headers.insert(header::HOST, host.parse().map_err(|error| invalid(&error))?);
        let agent = concat!("interlock/", env!("CARGO_PKG_VERSION"));
        headers.insert(header::USER_AGENT, HeaderValue::from_static(agent));
        if !url.username().is_empty() || url.password().is_some() {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let basic = format!("Basic {}", BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>()));
            headers.insert(header::AUTHORIZATION, basic.parse().map_err(|error| invalid(&error))?);
        }
        Ok(Self {
            origin: format!("{}://{host}", url.scheme()).parse().map_err(|error| invalid(&error))?,
            target: url[Position::BeforePath..Position::AfterQuery].parse().map_err(|error| invalid(&error))?,
            headers,
        })
    }

    pub fn request(&self, method: Method, body: Body) -> http::Request<Body> {
        let mut request = http::Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() = self.target.clone();
        *request.headers_mut() = self.headers.clone();
        request
    }
}

/// Resolves the `headers` of a section, such as `models.claude`.
pub fn headers(configured: &BTreeMap<String, Template>, section: &str) -> Result<HeaderMap, SetupError> {
    let header = |(name, value): (&String, &Template)| {
        let setting = format!("{section}.headers.{name}");
        match (HeaderName::try_from(name), HeaderValue::try_from(value.resolve(&setting)?)) {
            (Ok(name), Ok(mut value)) => {
                value.set_sensitive(true);
                Ok((name, value))
            }
            _ => Err(SetupError::invalid(&setting, "it has a line break or a control character; remove it")),
        }
    };
    configured.iter().map(header).collect()
}
