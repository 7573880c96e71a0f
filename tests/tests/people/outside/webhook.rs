use super::{Outside, header, require, seconds_now, sign};
use axum::http::HeaderMap;
use base64::{Engine, prelude::BASE64_STANDARD};
use interlock_tests::*;

pub const SECRET: &str = "whsec_dGhlIGtleSB0aGF0IHNpZ25zIHRoZSB0ZXN0cycgaG9va3M=";
const KEY: &[u8] = b"the key that signs the tests' hooks";

pub fn take(headers: &HeaderMap, body: &str) -> Result<(String, Value), String> {
    let (id, time) = (header(headers, "webhook-id"), header(headers, "webhook-timestamp"));
    require(!id.is_empty() && !id.contains('.'), "an id without a full stop")?;
    require(time.parse().is_ok_and(|time| seconds_now().abs_diff(time) <= 300), "the time in seconds")?;
    let signature = format!("v1,{}", BASE64_STANDARD.encode(sign(KEY, &format!("{id}.{time}.{body}"))));
    require(header(headers, "webhook-signature") == signature, "its signature")?;
    let body = parsed(body);
    require(body["type"].is_string() && body["timestamp"].is_string() && body["data"].is_object(), "its fields")?;
    Ok((id.into(), body))
}

impl Outside {
    /// Waits for a webhook of this type about this id, and gives its data.
    pub async fn hook(&self, kind: &str, id: &str) -> Value {
        let is_it = |(_, body): &(String, Value)| body["type"] == kind && body["data"]["id"] == id;
        let hooks = until(kind, async || self.seen().hooks.clone(), |hooks| hooks.iter().any(is_it)).await;
        hooks.into_iter().find(is_it).unwrap().1["data"].take()
    }

    /// The types of all that were taken, sorted.
    pub fn hook_types(&self) -> Vec<String> {
        let mut types: Vec<_> = self.seen().hooks.iter().map(|(_, it)| it["type"].as_str().unwrap().into()).collect();
        types.sort();
        types
    }
}
