//! A model's stream that was damaged on its way. Those that are only cut into chunks are tested with the edges.

use crate::{
    apis::{APIS, Turn, accept, brief, items, start},
    random::{self, cases},
    server::{STREAM, Server, Step, chunk},
};
use fastrand::Rng;
use interlock_common::{
    config::Config,
    model::{Message, ToolResult},
};
use interlock_subagent::models;
use interlock_tests::{Value, in_time, json};

fn turn(random: &mut Rng) -> Turn {
    let calls = 0..random.usize(..3);
    Turn {
        calls: calls.map(|n| [format!("id{n}"), "pay".into(), random::object(random, 1).to_string()]).collect(),
        thinking: random.bool().then(|| random::text(random)),
        text: random::text(random),
        stop: None,
    }
}

/// Drops, repeats or moves an event, or puts another value anywhere in it.
fn disturb(random: &mut Rng, events: &mut Vec<String>) {
    let (place, other) = (random.usize(..events.len()), random.usize(..events.len()));
    match (random.u8(..7), events[place].parse::<Value>()) {
        (0, _) => drop(events.remove(place)),
        (1, _) => events.insert(other, events[place].clone()),
        (2, _) | (_, Err(_)) => events.swap(place, other),
        (_, Ok(mut event)) => {
            *random::part(random, &mut event) = random::value(random, 1);
            events[place] = event.to_string();
        }
    }
}

fn damaged(random: &mut Rng, mut events: Vec<String>) -> Vec<Step> {
    let in_its_bytes = random.u8(..3) == 0;
    if !in_its_bytes {
        (0..random.usize(1..3)).for_each(|_| disturb(random, &mut events));
    }
    let mut bytes = String::from_iter(events.iter().map(|data| format!("data: {data}\n\n"))).into_bytes();
    if in_its_bytes {
        random::damage(random, &mut bytes);
    }
    let chunks = bytes.chunks(random.usize(20..500)).flat_map(chunk);
    vec![Step::Write(STREAM.bytes().chain(chunks).chain(chunk(b"")).collect())]
}

/// A block of a new type goes back as it came and gets no result, so only its API could judge the request.
fn has_call_of_unknown_type(raw: &str) -> bool {
    let is_call = |block: &Value| block["type"] == "tool_use" || block["type"] == "function_call";
    items(&raw.parse().unwrap_or_default()).iter().any(|block| block.get("name").is_some() && !is_call(block))
}

#[tokio::test]
async fn a_damaged_stream_gives_an_error_or_a_turn_that_the_api_takes_back() {
    for api in APIS {
        let (server, brief) = (Server::giving(Vec::new()).await, brief(&json!({"type": "object"})));
        let config = format!("models.m = {{ api = '{api}', model = 'x', api_key = 'k', base_url = '{}' }}", server.url);
        let model = models::connect("m", &Config::parse(&config, ".").unwrap().models["m"]).unwrap();
        let (mut turns, mut errors) = (0, 0);
        for mut case in cases(150) {
            let events = turn(&mut case.random).events(api, &mut case.random);
            server.give(damaged(&mut case.random, events));
            let mut chat = model.clone().open(&brief);
            chat.push(Message::User("Pay."));
            let Ok(turn) = in_time("the turn", chat.complete(0)).await else {
                errors += 1;
                continue;
            };
            turns += 1;
            chat.push(Message::Turn(&turn));
            let results = turn.calls.iter().map(|call| ToolResult {
                provider_id: &call.provider_id,
                text: "paid".into(),
                images: &[],
                is_error: false,
            });
            chat.push(if turn.calls.is_empty() {
                Message::User("Go on.")
            } else {
                Message::Results(results.collect())
            });
            server.give(Turn::saying("Done.").streamed(api));
            assert_eq!(chat.complete(0).await.unwrap().text, "Done.");
            if !has_call_of_unknown_type(&turn.raw) {
                assert_eq!(accept(api, &server.last().json()).len(), turn.calls.len(), "{api} {turn:?}");
            }
        }
        assert!(turns > 10 && errors > 10, "{api} {turns} {errors}");
    }
}

#[tokio::test]
async fn a_turn_that_only_thought_is_not_sent_back() {
    for api in APIS {
        let (server, mut chat) = start(api, "").await;
        server.give(Turn { thinking: Some("hmm".into()), ..Turn::default() }.streamed(api));
        let turn = chat.complete(0).await.unwrap();
        chat.push(Message::Turn(&turn));
        chat.push(Message::User("You still owe the receipt."));
        chat.complete(0).await.unwrap();
        assert!(turn.raw.contains("hmm") && !server.last().body.contains("hmm"), "{api}");
    }
}
