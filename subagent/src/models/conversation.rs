//! A conversation, kept as the bytes that are sent.

use super::{
    api::{Api, List},
    client::ModelClient,
    replay::Replay,
};
use async_trait::async_trait;
use bytes::Bytes;
use interlock_common::model::{Chat, Message, ModelError};
use interlock_proto::ModelTurn;
use std::sync::Arc;

/// Room for the JSON around a text.
const FRAME_BYTES: usize = 192;

pub struct Conversation<A> {
    client: Arc<ModelClient<A>>,
    /// The request up to the end of its last message.
    pieces: Vec<Bytes>,
    replay: Replay,
}

impl<A: Api> Conversation<A> {
    pub fn new(client: Arc<ModelClient<A>>, opening: Bytes) -> Self {
        Self { client, pieces: vec![opening], replay: Replay::default() }
    }

    fn turn(&mut self, turn: &ModelTurn, raw: &str, list: &mut List) {
        let calls = self.replay.calls(&turn.calls, A::is_legal_id);
        let text = Some(turn.text.as_str()).filter(|text| !text.trim_start().is_empty());
        let says_something = text.is_some() || !calls.is_empty();
        // The APIs refuse reasoning that leads to nothing, as they do an empty message.
        if !says_something && !turn.paused {
            return;
        }
        if let Some(raw) = (turn.api == A::NAME).then(|| serde_json::from_str(raw).ok()).flatten() {
            A::raw_turn(raw, &calls, list);
        } else if says_something {
            list.0.reserve(turn.text.len() + FRAME_BYTES * (1 + calls.len()));
            A::turn(text, &calls, list);
        }
    }
}

#[async_trait]
impl<A: Api> Chat for Conversation<A> {
    fn push(&mut self, message: Message<'_>) {
        let mut list = List::default();
        match message {
            Message::User(text) => A::user(if text.trim_start().is_empty() { "(empty)" } else { text }, &mut list),
            Message::Turn(turn) => self.turn(turn, &turn.raw, &mut list),
            Message::EarlierTurn(turn) => self.turn(turn, "", &mut list),
            Message::Results(results) => {
                let answers = self.replay.answers(results);
                // A quarter more for escapes, so that a large result is not moved while it is written.
                list.0.reserve(answers.iter().map(|answer| answer.text.len() / 4 * 5 + FRAME_BYTES).sum());
                if !answers.is_empty() {
                    A::results(&answers, &mut list);
                }
            }
        }
        if !list.0.is_empty() {
            let is_first = self.pieces.last().is_some_and(|piece| piece.ends_with(b"["));
            self.pieces.push(Bytes::from(list.0).slice(usize::from(is_first)..));
        }
    }

    async fn complete(&self, cut_offs: u32) -> Result<ModelTurn, ModelError> {
        self.client.complete(&self.pieces, cut_offs).await
    }
}
