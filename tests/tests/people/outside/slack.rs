use super::{Outside, Seen, has_length, header, require, seconds_now, sign};
use axum::http::HeaderMap;
use futures::{SinkExt, StreamExt};
use interlock_tests::*;
use parking_lot::Mutex;
use reqwest::Method;
use std::sync::Arc;
use tokio::{net::TcpListener, sync::mpsc, task::JoinSet};

pub const BOT_TOKEN: &str = "xoxb-for-the-tests";
pub const APP_TOKEN: &str = "xapp-for-the-tests";
pub const SIGNING_SECRET: &str = "signing-secret-for-the-tests";
const CHANNEL_ID: &str = "C0APPROVALS";

#[derive(Default)]
pub struct Workspace {
    /// Those in the channel, as last updated.
    pub messages: Vec<Message>,
    pub replies: Vec<Value>,
    /// What only one member sees.
    pub whispers: Vec<Value>,
    pub acknowledged: Vec<Value>,
    /// Every connection that Socket Mode has had.
    pub sockets: Vec<mpsc::UnboundedSender<Value>>,
    pub(super) socket_url: String,
}

#[derive(Clone, Debug)]
pub struct Message(pub Value);

impl Message {
    fn texts(&self) -> impl Iterator<Item = &Value> {
        let blocks = list(&self.0["blocks"]).iter().filter(|block| block["type"] != "actions");
        blocks.flat_map(|block| list(&block["elements"]).iter().chain(block.get("text")))
    }

    /// As a member reads it.
    pub fn text(&self) -> String {
        let text = self.texts().map(|text| text["text"].as_str().unwrap()).collect::<Vec<_>>().join("\n");
        text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    }

    /// All in it that Slack would read as markup.
    pub fn markup(&self) -> String {
        self.texts().filter(|text| text["type"] == "mrkdwn").map(Value::to_string).collect()
    }

    pub fn buttons(&self) -> Vec<&Value> {
        let rows = list(&self.0["blocks"]).iter().filter(|block| block["type"] == "actions");
        rows.flat_map(|row| list(&row["elements"])).collect()
    }

    pub fn labels(&self) -> Vec<&str> {
        self.buttons().iter().map(|button| button["text"]["text"].as_str().unwrap()).collect()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Workspace {
    pub(super) fn take(&mut self, method: &str, headers: &HeaderMap, mut body: Value) -> Result<Value, String> {
        let token = if method == "apps.connections.open" { APP_TOKEN } else { BOT_TOKEN };
        require(header(headers, "authorization") == format!("Bearer {token}"), "its token")?;
        if method == "apps.connections.open" {
            return Ok(json!({"ok": true, "url": self.socket_url}));
        }
        check(&body)?;
        let ts = json!(format!("1800000000.{:06}", self.messages.len() * 100));
        let is_new = method == "chat.postMessage" && body["thread_ts"].is_null();
        require(body["channel"] == if is_new { "#approvals" } else { CHANNEL_ID }, "the channel")?;
        let mut find = |ts: &Value| self.messages.iter_mut().position(|it| it.0["ts"] == *ts).ok_or("no such message");
        match method {
            "chat.postMessage" if is_new => {
                body["ts"] = ts.clone();
                self.messages.push(Message(body));
            }
            "chat.postMessage" => find(&body["thread_ts"]).map(|_| self.replies.push(body))?,
            "chat.update" => {
                require(body["blocks"].is_array(), "blocks, or the old buttons stay")?;
                let place = find(&body["ts"])?;
                self.messages[place] = Message(body);
            }
            "chat.postEphemeral" => self.whispers.push(body),
            _ => return Err("no such method".into()),
        }
        Ok(json!({"ok": true, "channel": CHANNEL_ID, "ts": ts}))
    }
}

fn check(body: &Value) -> Result<(), String> {
    let (message, blocks) = (Message(body.clone()), list(&body["blocks"]));
    require(has_length(&body["text"], 4000), "a fallback text")?;
    require(blocks.len() <= 50 && body["blocks"].to_string().len() < 13_000, "fewer or shorter blocks")?;
    require(message.texts().all(|text| has_length(&text["text"], 3000)), "texts of 1 to 3,000 characters")?;
    for button in message.buttons() {
        require(has_length(&button["text"]["text"], 75) && has_length(&button["action_id"], 255), "a label and an id")?;
        require(has_length(&button["value"], 2000) || has_length(&button["url"], 3000), "a value or a URL")?;
    }
    Ok(())
}

pub(super) async fn serve_sockets(listener: TcpListener, seen: Arc<Mutex<Seen>>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (seen, (sender, mut envelopes)) = (seen.clone(), mpsc::unbounded_channel());
        connections.spawn(async move {
            let mut socket = tokio_tungstenite::accept_async(stream).await.unwrap();
            sender.send(json!({"type": "hello"})).unwrap();
            seen.lock().slack.sockets.push(sender);
            loop {
                tokio::select! {
                    Some(envelope) = envelopes.recv() => match envelope {
                        Value::Null => return,
                        envelope => socket.send(envelope.to_string().into()).await.unwrap(),
                    },
                    frame = socket.next() => match frame {
                        Some(Ok(frame)) if frame.is_text() => {
                            seen.lock().slack.acknowledged.push(parsed(frame.to_text().unwrap()));
                        }
                        Some(Ok(_)) => {}
                        _ => return,
                    },
                }
            }
        });
    }
}

/// What Slack sends when a member presses the button with this label.
pub fn click(message: &Message, label: &str, member: &str) -> Value {
    let button = message.buttons()[message.labels().iter().position(|it| *it == label).expect("such a button")];
    json!({
        "type": "block_actions",
        "user": {"id": member},
        "team": {"id": "T0WORKSPACE"},
        "container": {"type": "message", "message_ts": message.0["ts"], "channel_id": CHANNEL_ID},
        "actions": [{"type": "button", "action_id": button["action_id"], "value": button["value"]}],
    })
}

pub fn signed_click(api: &Api, payload: &Value, secret: &str, time: u64) -> reqwest::RequestBuilder {
    let body =
        url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", &payload.to_string()).finish();
    let signature = hex::encode(sign(secret.as_bytes(), &format!("v0:{time}:{body}")));
    (api.anonymous(Method::POST, "/slack/actions").header("content-type", "application/x-www-form-urlencoded"))
        .header("x-slack-request-timestamp", time)
        .header("x-slack-signature", format!("v0={signature}"))
        .body(body)
}

pub async fn post_click(api: &Api, payload: &Value) {
    let answer = Answer::to(signed_click(api, payload, SIGNING_SECRET, seconds_now())).await;
    assert_eq!(answer.status, 200, "{}", answer.text);
}

impl Outside {
    /// Waits for a message with all these in it, in its text or its link.
    pub async fn message(&self, parts: &[&str]) -> Message {
        let is_it = |message: &Message| {
            let whole = message.text() + &message.buttons().last().unwrap()["url"].to_string();
            parts.iter().all(|part| whole.contains(part))
        };
        let messages = async || self.seen().slack.messages.clone();
        until(&parts.join(", "), messages, |all| all.iter().any(is_it)).await.into_iter().find(is_it).unwrap()
    }

    /// Waits until the member alone is told this.
    pub async fn whispered(&self, member: &str, part: &str) {
        let is_it = |it: &Value| it["user"] == member && it["text"].as_str().unwrap().contains(part);
        until(part, async || self.seen().slack.whispers.clone(), |all| all.iter().any(is_it)).await;
    }

    /// Waits for this connection of Socket Mode, counted from 0, and sends on it. `null` drops it.
    pub async fn push(&self, connection: usize, envelope: Value) {
        eventually("a socket", async || self.seen().slack.sockets.len() > connection).await;
        self.seen().slack.sockets[connection].send(envelope).unwrap();
    }
}
