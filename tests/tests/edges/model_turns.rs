use crate::{
    apis::*,
    server::{self, Server, answer},
    support::{PNG, assert_has, awkward},
};
use interlock_common::model::{Chat, Message, ToolResult};
use interlock_proto::{Image, ModelTurn, Usage};
use interlock_tests::{Value, World, call, json, parsed};

fn answer_all(chat: &mut dyn Chat, turn: &ModelTurn, text: &str, images: &[Image]) {
    chat.push(Message::Turn(turn));
    let results = turn.calls.iter().map(|call| ToolResult {
        provider_id: &call.provider_id,
        text: text.into(),
        images,
        is_error: text == "no",
    });
    chat.push(Message::Results(results.collect()));
}

fn calls_of(turn: &ModelTurn) -> Vec<[String; 3]> {
    turn.calls.iter().map(|call| [&call.provider_id, &call.tool, &call.arguments].map(String::clone)).collect()
}

async fn next_request(server: &Server, chat: &dyn Chat) -> Value {
    chat.complete(0).await.unwrap();
    server.last().json()
}

#[tokio::test]
async fn a_stream_gives_the_same_turn_however_it_is_cut() {
    for api in APIS {
        let (server, chat) = start(api, "").await;
        for seed in 0..60 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let call =
                |n| [format!("id{n}"), "pay".into(), json!({"to": awkward(random), "n": [{"n": n}]}).to_string()];
            let calls = (0..seed % 4).map(call).collect();
            let (thinking, text) = (random.bool().then(|| awkward(random)), format!("{}.", awkward(random)));
            let turn = Turn { thinking, text, calls, stop: None };
            let (end, space) = (random.choice(["\n", "\r\n", "\r"]).unwrap(), if random.bool() { " " } else { "" });
            let frame = |data| format!(": alive{end}{end}event: e{end}data:{space}{data}{end}{end}");
            let text = String::from_iter(turn.events(api, random).iter().map(frame));
            let most = random.usize(1..200);
            server.give(server::stream(if seed % 5 == 0 { text.trim_end() } else { &text }, || random.usize(1..=most)));
            let streamed = ModelTurn { took_ms: 0, ..chat.complete(0).await.unwrap() };
            server.give(answer(200, turn.whole(api)));
            assert_eq!(streamed, ModelTurn { took_ms: 0, ..chat.complete(0).await.unwrap() }, "{api} {seed}");
            assert_eq!((&streamed.text, calls_of(&streamed)), (&turn.text, turn.calls));
            assert_eq!(streamed.raw.is_empty(), turn.thinking.is_none());
            assert_eq!(
                streamed.usage,
                Some(Usage { input_tokens: 100, output_tokens: 9, cache_read_tokens: 60, cache_write_tokens: 0 })
            );
        }
    }
}

#[tokio::test]
async fn requests_carry_the_key_the_prompt_and_the_settings() {
    let settings = "max_tokens = 500\nheaders.X-Team = 'billing'\nextra.seed = 7";
    let expected = [
        ("/v1/messages", "x-api-key", "sk-hush-hush", "/max_tokens", "/system/0/text"),
        ("/v1/responses", "authorization", "Bearer sk-hush-hush", "/max_output_tokens", "/instructions"),
        ("/v1/chat/completions", "authorization", "Bearer sk-hush-hush", "/max_tokens", "/messages/0/content"),
    ];
    for (api, (path, header, key, limit, prompt)) in APIS.into_iter().zip(expected) {
        let (server, chat) = start(api, settings).await;
        let (request, seen) = (next_request(&server, &*chat).await, server.last());
        assert_eq!([&seen.target, seen.header(header), seen.header("x-team")], [path, key, "billing"]);
        let fields = [limit, prompt, "/seed", "/model", "/stream"].map(|field| request.pointer(field).cloned());
        assert_eq!(json!(fields), json!([500, "Be exact.", 7, "x", true]));
        chat.complete(2).await.unwrap();
        assert_eq!(server.last().json().pointer(limit), Some(&json!(2000)));
    }
}

#[tokio::test]
async fn each_api_gets_its_own_defaults_and_extra_changes_them() {
    let cases = [
        ("anthropic", "", "/cache_control/type", json!("ephemeral")),
        ("anthropic", "", "/system/0/cache_control/type", json!("ephemeral")),
        ("anthropic", "extra.cache_control = false", "/cache_control", Value::Null),
        ("openai", "", "/store", json!(false)),
        ("openai", "", "/tools/0/strict", json!(false)),
        ("openai", "", "/include/0", json!("reasoning.encrypted_content")),
        ("chat", "", "/stream_options/include_usage", json!(true)),
        ("chat", "stream = false", "/stream_options", Value::Null),
        ("chat", "extra.max_completion_tokens = 50", "/max_completion_tokens", json!(50)),
    ];
    for (api, settings, field, expected) in cases {
        let (server, chat) = start(api, settings).await;
        assert_eq!(json!(next_request(&server, &*chat).await.pointer(field)), expected, "{api} {field}");
    }
    for (settings, version) in [("", "2026-10-21"), ("extra.temperature = 0", "2023-06-01")] {
        let (server, chat) = start("anthropic", settings).await;
        chat.complete(0).await.unwrap();
        assert_eq!(server.last().header("anthropic-version"), version);
    }
}

#[tokio::test]
async fn thinking_is_replayed_whole_and_only_in_its_own_task_and_api() {
    let said =
        Turn { thinking: Some("hmm".into()), text: "Paying.".into(), ..Turn::calling(&[["a", "pay", r#"{"n":1}"#]]) };
    for (api, other) in APIS.into_iter().zip(["chat", "anthropic", "openai"]) {
        let (server, mut chat) = start(api, "").await;
        server.give(said.streamed(api));
        let (turn, first, whole) = (chat.complete(0).await.unwrap(), server.last().json(), said.whole(api));
        answer_all(&mut *chat, &turn, "paid", &[]);
        let request = next_request(&server, &*chat).await;
        assert_eq!(accept(api, &request), [(json!({"n": 1}), json!("paid"))]);
        let added = history(api, &request).strip_prefix(history(api, &first)).expect("history only grows");
        match api {
            "anthropic" => assert_eq!(added[0]["content"], whole["content"]),
            "openai" => assert_eq!(added[..3], *items(&whole["output"])),
            _ => assert_eq!(added[0], whole["choices"][0]["message"]),
        }

        for (api, message) in [(api, Message::EarlierTurn(&turn)), (other, Message::Turn(&turn))] {
            let (server, mut chat) = start(api, "").await;
            chat.push(message);
            chat.push(Message::Results(vec![ToolResult {
                provider_id: "a",
                text: "paid".into(),
                images: &[],
                is_error: false,
            }]));
            assert_eq!(accept(api, &next_request(&server, &*chat).await).len(), 1);
            assert!(server.last().body.contains("Paying.") && !server.last().body.contains("hmm"));
        }
    }
}

#[tokio::test]
async fn the_next_request_is_valid_whatever_ids_names_and_arguments_the_model_wrote() {
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(300), "]".repeat(300));
    let calls =
        [["", "pay", ""], ["pay:0", "pay", "{\"n\": 1"], ["pay:0", "no such.tool", "[1]"], ["c00000001", "", &deep]];
    for (api, thinking) in APIS.into_iter().flat_map(|api| [(api, None), (api, Some("hmm".to_owned()))]) {
        let (server, mut chat) = start(api, "").await;
        server.give(Turn { thinking, ..Turn::calling(&calls) }.streamed(api));
        for _ in 0..2 {
            let turn = chat.complete(0).await.unwrap();
            assert_eq!(calls_of(&turn)[1..], Turn::calling(&calls).calls[1..]);
            answer_all(&mut *chat, &turn, "", &[]);
        }
        chat.push(Message::Turn(&ModelTurn::default()));
        chat.push(Message::User(" "));
        let pairs = accept(api, &next_request(&server, &*chat).await);
        assert_eq!((pairs.len(), &pairs[0].0, &pairs[5].0), (8, &json!({}), &json!({"invalid_json": "{\"n\": 1"})));
    }
}

#[tokio::test]
async fn calls_are_taken_by_their_presence_and_not_by_the_stop_reason() {
    for (api, done, calling) in [("chat", "stop", "tool_calls"), ("anthropic", "end_turn", "tool_use")] {
        let (server, chat) = start(api, "").await;
        server.give(Turn { stop: Some(done), ..Turn::calling(&[["a", "pay", "{}"]]) }.streamed(api));
        assert_eq!(chat.complete(0).await.unwrap().calls.len(), 1);
        server.give(Turn { stop: Some(calling), ..Turn::saying("Done.") }.streamed(api));
        let turn = chat.complete(0).await.unwrap();
        assert_eq!((&*turn.text, turn.calls.len(), turn.paused), ("Done.", 0, false));
    }
}

#[tokio::test]
async fn the_quirks_of_chat_servers_give_the_right_calls() {
    let part = |index: Value, id: &str, name: &str, arguments: Value| json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
    let (one, two) = (json!("{\"n\":1}"), json!("{\"n\":2}"));
    let streams = [
        // As objects.
        vec![part(json!(0), "a", "pay", json!({"n": 1})), part(json!(1), "b", "pay", json!({"n": 2}))],
        // No index and no ids.
        vec![part(Value::Null, "", "pay", one.clone()), part(Value::Null, "", "pay", two.clone())],
        // One index for all.
        vec![
            part(json!(0), "a", "pay", one),
            part(json!(0), "b", "pay", json!("")),
            part(json!(0), "", "", two.clone()),
        ],
        // Interleaved, with the id and name in every fragment.
        vec![
            part(json!(0), "a", "pay", json!("{\"n\":")),
            part(json!(1), "b", "pay", two),
            part(json!(0), "a", "pay", json!("1}")),
        ],
    ];
    let (server, chat) = start("chat", "").await;
    for parts in streams {
        let chunks =
            parts.iter().map(|part| json!({"choices": [{"delta": {"tool_calls": [part]}, "finish_reason": ""}]}));
        server.give(events(chunks.chain([json!({"choices": [{"finish_reason": "stop"}]})])));
        let calls = calls_of(&chat.complete(0).await.unwrap());
        assert_eq!(
            Vec::from_iter(calls.iter().map(|[_, name, arguments]| format!("{name}{arguments}"))),
            ["pay{\"n\":1}", "pay{\"n\":2}"]
        );
    }
}

#[tokio::test]
async fn a_calls_thought_signature_is_echoed() {
    let (server, mut chat) = start("chat", "").await;
    let mut reply = Turn::calling(&[["a", "pay", "{}"], ["b", "pay", "{}"]]).whole("chat");
    let calls = &mut reply["choices"][0]["message"]["tool_calls"];
    calls[1]["extra_content"] = json!({"google": {"thought_signature": "sig"}});
    let calls = calls.clone();
    server.give(answer(200, reply));
    let turn = chat.complete(0).await.unwrap();
    answer_all(&mut *chat, &turn, "paid", &[]);
    assert_eq!(next_request(&server, &*chat).await["messages"][2]["tool_calls"], calls);
}

#[tokio::test]
async fn a_paused_turn_goes_back_unchanged_with_blocks_that_are_new() {
    let (server, mut chat) = start("anthropic", "").await;
    let content =
        json!([{"type": "server_tool_use", "id": "s", "name": "web", "input": {"q": 1}}, {"type": "novel", "x": [1]}]);
    server.give(answer(200, json!({"content": content, "stop_reason": "pause_turn"})));
    let turn = chat.complete(0).await.unwrap();
    assert!(turn.paused && turn.calls.is_empty());
    chat.push(Message::Turn(&turn));
    assert_eq!(
        items(&next_request(&server, &*chat).await["messages"])[1..],
        [json!({"role": "assistant", "content": content})]
    );
}

#[tokio::test]
async fn results_carry_their_images_and_say_when_they_are_errors() {
    let image = |data: &str| Image { media_type: "image/jpeg".into(), data: data.into() };
    for api in APIS {
        let (server, mut chat) = start(api, "").await;
        server.give(Turn::calling(&[["a", "pay", "{}"]]).streamed(api));
        let turn = chat.complete(0).await.unwrap();
        answer_all(&mut *chat, &turn, "chart", &[image(PNG), image("PHN2Zz4=")]);
        answer_all(&mut *chat, &turn, "no", &[]);
        assert_eq!(accept(api, &next_request(&server, &*chat).await).len(), 2);
        let body = server.last().body;
        [PNG, "image/png", "Images were left out"].iter().for_each(|part| assert_has(&body, part));
        assert_has(&body, if api == "anthropic" { "\"is_error\":true" } else { "Error: no" });
        assert!(!body.contains("PHN2Zz4="));
    }
}

#[tokio::test]
async fn schemas_that_an_api_would_refuse_are_made_legal_and_lose_no_argument() {
    let schema = json!({
        "$defs": {"card": {"properties": {"card": {"type": "string"}, "n": {"type": "string"}}, "allOf": [{"$ref": "#"}]}},
        "anyOf": [{"$ref": "#/$defs/card"}, {"properties": {"iban": {"type": "array"}, "n": {"type": "integer"}}}],
        "properties": {"금액": {"type": "number"}, "tip": {"minimum": 0, "exclusiveMinimum": true}},
        "required": ["금액"],
    });
    for (api, place) in APIS.into_iter().zip(["/input_schema", "/parameters", "/function/parameters"]) {
        let server = Server::giving(Turn::saying("Done.").streamed(api)).await;
        let request = next_request(&server, &*open(api, &server.url, "", &brief(&schema))).await;
        accept(api, &request);
        let sent = request["tools"][0].pointer(place).unwrap();
        let properties = &sent["properties"];
        assert_eq!((&properties["card"]["type"], &properties["iban"]["type"]), (&json!("string"), &json!("array")));
        assert_eq!((items(&properties["n"]["anyOf"]).len(), &properties["tip"]), (2, &json!({"exclusiveMinimum": 0})));
        assert_has(&sent.to_string().replace('\\', ""), r#""금액":{"type":"number"}"#);
    }
}

#[tokio::test]
async fn the_scripted_model_takes_a_whole_conversation() {
    let world = World::start().await;
    world.script("Pay.", [call("pay", json!({"n": 1}))]);
    for settings in ["stream = true", "stream = false"] {
        let mut chat = open("anthropic", world.url(), settings, &brief(&json!({})));
        let turn = chat.complete(0).await.unwrap();
        assert_eq!(parsed(&turn.calls[0].arguments), json!({"n": 1}));
        answer_all(&mut *chat, &turn, "paid", &[]);
        assert_eq!(chat.complete(0).await.unwrap().text, "done");
        assert_eq!(world.told("Pay.")[0].text, "paid");
    }
}
