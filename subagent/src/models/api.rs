//! What differs between model APIs: how a conversation is written, and how a reply is read. None of it does I/O.

use super::replay::{Answer, Call};
use interlock_common::{config::ModelConfig, model::ModelError};
use interlock_proto::{Brief, ModelTurn};
use serde::Serialize;
use serde_json::{Map, Value, value::RawValue};

/// More blocks, items or calls than any real turn has.
pub const PARTS_MAX: usize = 4096;

pub trait Api: Send + Sync + 'static {
    /// Marks the turns whose `raw` is written for this API.
    const NAME: &str;
    const BASE_URL: &str;
    /// The request field that holds the conversation.
    const LIST: &str;
    /// The output allowance, where the API demands one.
    const MAX_TOKENS: Option<u32> = None;

    type Reply: Reply;

    /// `base` has no slash at its end.
    fn url(base: &str) -> String;

    fn headers(key: Option<&str>, _config: &ModelConfig) -> Vec<(&'static str, String)> {
        key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
    }

    /// The request field for the output allowance.
    fn limit_field(config: &ModelConfig, host: &str) -> &'static str;

    /// The fields of every request, and the messages that open the conversation.
    fn open(brief: &Brief, stream: bool, list: &mut List) -> Map<String, Value>;

    fn is_legal_id(id: &str) -> bool;

    fn user(text: &str, list: &mut List) {
        list.push(&Said { role: "user", content: text });
    }

    /// A turn that has text or calls, from those alone.
    fn turn(text: Option<&str>, calls: &[Call<'_>], list: &mut List);

    /// A turn from its `raw`, with these calls in the places of those that it holds.
    fn raw_turn(raw: Vec<Map<String, Value>>, calls: &[Call<'_>], list: &mut List);

    fn results(answers: &[Answer<'_>], list: &mut List);
}

/// Puts one turn together.
pub trait Reply: Default + Send {
    /// Takes the body of a response that is not a stream.
    fn whole(&mut self, body: &str) -> Result<(), ModelError>;

    /// Takes the data of one event, and says whether it was the last.
    fn event(&mut self, data: &str) -> Result<bool, ModelError>;

    fn finish(self, max_tokens: Option<u32>) -> Result<ModelTurn, ModelError>;
}

#[derive(Serialize)]
pub struct Said<'a, C> {
    pub role: &'a str,
    pub content: C,
}

/// Part of a JSON array: items, each with a comma before it.
#[derive(Default)]
pub struct List(pub Vec<u8>);

impl List {
    pub fn push(&mut self, item: &impl Serialize) {
        self.0.push(b',');
        serde_json::to_writer(&mut self.0, item).expect("a message has string keys, and a Vec takes every write");
    }
}

/// Arguments are JSON inside a string, but some servers send the JSON itself.
pub fn arguments_text(arguments: Option<&RawValue>) -> String {
    arguments.map_or_else(String::new, |raw| serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().into()))
}

pub fn fields<const N: usize>(all: [(&str, Option<Value>); N]) -> Map<String, Value> {
    all.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}
