//! Makes calls and results fit to be sent back, whatever the model or the tool wrote.

use interlock_common::{
    arguments::{self, ArgumentsError},
    model::ToolResult,
};
use interlock_proto::{Image, ProposedCall};
use serde_json::{json, value::RawValue};
use std::{borrow::Cow, collections::HashSet};

const NAME_BYTES_MAX: usize = 64;
/// Leaves room for the request around the arguments, under the 128 levels that common parsers take.
const DEPTH_MAX: usize = 100;
/// The smallest limit among the APIs, as Base64.
const IMAGE_BYTES_MAX: usize = 5 << 20;
/// Of one conversation, which keeps a request within the APIs' limits on its size and its number of images.
const ALL_IMAGES_BYTES_MAX: usize = 20 << 20;
const IMAGES_MAX: usize = 100;
/// How the formats that models take begin, in Base64. An API refuses an image whose stated type is not its real one.
const IMAGE_FORMATS: [(&str, &str); 4] =
    [("iVBORw0KGg", "image/png"), ("/9j/", "image/jpeg"), ("R0lGOD", "image/gif"), ("UklGR", "image/webp")];

pub struct Call<'a> {
    /// Unique in the conversation.
    pub id: String,
    pub name: Cow<'a, str>,
    /// A JSON object.
    pub arguments: Cow<'a, RawValue>,
}

pub struct Answer<'a> {
    pub id: String,
    /// Never blank.
    pub text: Cow<'a, str>,
    pub images: Vec<Picture<'a>>,
    pub is_error: bool,
}

impl Answer<'_> {
    /// For an API that has no flag for errors.
    pub fn flagged_text(&self) -> Cow<'_, str> {
        if self.is_error { format!("Error: {}", self.text).into() } else { self.text.as_ref().into() }
    }
}

pub struct Picture<'a> {
    pub media_type: &'static str,
    pub data: &'a str,
}

impl Picture<'_> {
    pub fn url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.data)
    }
}

/// Depends on the messages alone, so every process that replays a conversation writes it the same.
#[derive(Default)]
pub struct Replay {
    used_ids: HashSet<String>,
    made_ids: u32,
    unanswered: Vec<String>,
    images: usize,
    image_bytes: usize,
}

impl Replay {
    pub fn calls<'a>(&mut self, proposed: &'a [ProposedCall], is_legal_id: fn(&str) -> bool) -> Vec<Call<'a>> {
        let call = |call: &'a ProposedCall| {
            let mut id = call.provider_id.clone();
            while !is_legal_id(&id) || !self.used_ids.insert(id.clone()) {
                self.made_ids += 1;
                // Nine letters and digits, which is all that Mistral's templates take.
                id = format!("c{:08}", self.made_ids);
            }
            Call { id, name: legal_name(&call.tool), arguments: legal_arguments(&call.arguments) }
        };
        let calls: Vec<_> = proposed.iter().map(call).collect();
        self.unanswered = calls.iter().map(|call| call.id.clone()).collect();
        calls
    }

    pub fn answers<'a>(&mut self, results: Vec<ToolResult<'a>>) -> Vec<Answer<'a>> {
        let ids = std::mem::take(&mut self.unanswered);
        let answer = |(id, result): (String, ToolResult<'a>)| {
            let images: Vec<_> = result.images.iter().filter_map(|image| self.picture(image)).collect();
            let mut text = result.text;
            if images.len() < result.images.len() {
                let note = "\n[Images were left out: too large, too many, or not PNG, JPEG, GIF or WebP.]";
                text.to_mut().push_str(note);
            } else if text.trim_start().is_empty() {
                text = if images.is_empty() { "(no output)" } else { "(image)" }.into();
            }
            Answer { id, text, images, is_error: result.is_error }
        };
        ids.into_iter().zip(results).map(answer).collect()
    }

    fn picture<'a>(&mut self, image: &'a Image) -> Option<Picture<'a>> {
        let (_, media_type) = IMAGE_FORMATS.into_iter().find(|(start, _)| image.data.starts_with(start))?;
        let room = IMAGE_BYTES_MAX.min(ALL_IMAGES_BYTES_MAX - self.image_bytes);
        (image.data.len() <= room && self.images < IMAGES_MAX).then(|| {
            self.images += 1;
            self.image_bytes += image.data.len();
            Picture { media_type, data: &image.data }
        })
    }
}

pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Offered names are legal, but a model can make one up.
fn legal_name(name: &str) -> Cow<'_, str> {
    match name.len() {
        0 => "unnamed".into(),
        1..=NAME_BYTES_MAX if name.chars().all(is_name_char) => name.into(),
        _ => name.chars().take(NAME_BYTES_MAX).map(|c| if is_name_char(c) { c } else { '_' }).collect(),
    }
}

/// What is not a JSON object is wrapped in one, so that the model still sees what it wrote.
fn legal_arguments(text: &str) -> Cow<'_, RawValue> {
    let is_object = matches!(arguments::parse(text, usize::MAX, DEPTH_MAX), Ok(_) | Err(ArgumentsError::Inexact(_)));
    let stand_in = match serde_json::from_str(text) {
        Ok(raw) if is_object => return Cow::Borrowed(raw),
        _ if is_object => json!({}),
        _ => json!({ "invalid_json": text }),
    };
    Cow::Owned(serde_json::value::to_raw_value(&stand_in).unwrap_or_default())
}
