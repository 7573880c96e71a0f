use crate::{
    apis::*,
    server::{STREAM, Step, answer, answer_with, chunk, write},
    support::assert_has,
};
use interlock_common::model::ModelErrorKind::{self, *};
use interlock_tests::json;
use std::time::Duration;

const TRANSIENT: ModelErrorKind = Transient { retry_after: None };

fn paying() -> Turn {
    Turn::calling(&[["a", "pay", r#"{"amount":5}"#]])
}

#[tokio::test]
async fn no_call_comes_of_a_turn_that_did_not_finish_and_its_cost_is_kept() {
    let stops = [
        ("anthropic", "max_tokens", CutOff),
        ("anthropic", "refusal", Refused),
        ("anthropic", "model_context_window_exceeded", ContextFull),
        ("anthropic", "schema_enforcement_failed", TRANSIENT),
        ("anthropic", "pause_turn", TRANSIENT),
        ("anthropic", "novel", Permanent),
        ("openai", "max_output_tokens", CutOff),
        ("openai", "content_filter", Refused),
        ("openai", "novel", Permanent),
        ("chat", "length", CutOff),
        ("chat", "content_filter", Refused),
        ("chat", "novel", Permanent),
    ];
    for (api, stop, kind) in stops {
        let ((server, chat), turn) = (start(api, "").await, Turn { stop: Some(stop), ..paying() });
        for reply in [turn.streamed(api), answer(200, turn.whole(api))] {
            server.give(reply);
            let error = chat.complete(0).await.unwrap_err();
            assert_eq!((error.kind, error.usage.output_tokens), (kind, 9), "{api} {stop}");
        }
    }
}

#[tokio::test]
async fn a_chat_turn_that_used_its_whole_allowance_is_cut_off_whatever_its_label() {
    let (server, chat) = start("chat", "max_tokens = 9").await;
    server.give(paying().streamed("chat"));
    assert_eq!(chat.complete(0).await.unwrap_err().kind, CutOff);
    assert_eq!(chat.complete(1).await.unwrap().calls.len(), 1);
}

#[tokio::test]
async fn a_stream_that_ends_early_anywhere_gives_no_turn() {
    for api in APIS {
        let (server, chat) = start(api, "").await;
        let all = paying().events(api, &mut fastrand::Rng::with_seed(3));
        // A chat turn is whole once it has its finish reason.
        for count in 0..all.len() - if api == "chat" { 2 } else { 0 } {
            server.give(events(&all[..count]));
            assert_eq!(chat.complete(0).await.unwrap_err().kind, TRANSIENT, "{api} {count}");
        }
    }
}

#[tokio::test]
async fn errors_are_told_apart_and_each_is_one_request() {
    let error = |kind: &str, message: &str| json!({"error": {"type": kind, "message": message}});
    let capped =
        json!({"error": {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}});
    let wait = |ms| Transient { retry_after: Some(Duration::from_millis(ms)) };
    let cases = [
        (529, "", error("overloaded_error", "Overloaded"), TRANSIENT, "HTTP 529: Overloaded"),
        (
            429,
            "retry-after: 3\r\n",
            error("rate_limit_error", "See /account/billing for ft:billing_v2"),
            wait(3000),
            "429",
        ),
        (429, "retry-after: 3\r\nretry-after-ms: 250\r\n", json!([error("x", "Slow down")]), wait(250), "Slow down"),
        (429, "", error("insufficient_quota", "No credit"), Permanent, "spending limits"),
        (429, "", capped, Permanent, "spending limits"),
        (500, "x-should-retry: false\r\n", json!("oops"), Permanent, "oops"),
        (400, "x-should-retry: true\r\n", json!({}), TRANSIENT, "400"),
        (
            400,
            "request-id: req_7\r\n",
            error("invalid_request_error", "Bad field"),
            Permanent,
            "Bad field (request req_7)",
        ),
        (400, "", error("invalid_request_error", "prompt is too long: 9 > 8"), ContextFull, "split the task"),
        (413, "", json!({}), ContextFull, "413"),
        (401, "", error("authentication_error", "Bad key sk-hush-hush"), Permanent, "Bad key [secret]; check api_key"),
        (404, "", json!({"error": "no such model"}), Permanent, "models.m: HTTP 404: no such model"),
        (307, "location: /v2\r\n", json!({}), Permanent, "base_url"),
    ];
    for api in APIS {
        let (server, chat) = start(api, "").await;
        for (status, headers, body, kind, reason) in &cases {
            server.give(answer_with(*status, headers, body.to_string()));
            let error = chat.complete(0).await.unwrap_err();
            assert_eq!(error.kind, *kind, "{api} {error}");
            assert_has(&error.reason, reason);
        }
        assert_eq!(server.seen().len(), cases.len());
    }
}

#[tokio::test]
async fn an_error_after_the_stream_has_begun_discards_the_turn() {
    for api in APIS {
        let (server, chat) = start(api, "").await;
        for (code, kind) in [("overloaded_error", TRANSIENT), ("insufficient_quota", Permanent)] {
            let mut all = paying().events(api, &mut fastrand::Rng::with_seed(4));
            all.insert(
                all.len() - 1,
                json!({"type": "error", "error": {"type": code, "message": "Sorry"}}).to_string(),
            );
            server.give(events(all));
            let error = chat.complete(0).await.unwrap_err();
            assert_eq!((error.kind, error.reason.contains("Sorry")), (kind, true), "{api} {error}");
        }
    }
}

#[tokio::test]
async fn replies_that_are_junk_or_too_large_are_named() {
    let huge = vec![
        write("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 99999999\r\n\r\n"),
        Step::Hang,
    ];
    let replies = [
        (answer(200, "{\"content\": "), TRANSIENT, "check api and base_url"),
        (answer_with(200, "content-type: text/html\r\n", "<html>"), Permanent, "base_url"),
        (vec![Step::Close], TRANSIENT, "connection broke"),
        (huge, Permanent, "larger than"),
    ];
    for api in APIS {
        let (server, chat) = start(api, "").await;
        for (reply, kind, reason) in &replies {
            server.give(reply.clone());
            let error = chat.complete(0).await.unwrap_err();
            assert_eq!(error.kind, *kind, "{api} {error}");
            assert_has(&error.reason, reason);
        }
    }
}

#[tokio::test]
async fn neither_silence_nor_endless_pings_last_for_ever() {
    let pings = Step::Drip(chunk(b"data: {\"type\": \"ping\"}\n\n"));
    for reply in [vec![Step::Hang], vec![write(STREAM), Step::Hang], vec![write(STREAM), pings]] {
        let (server, chat) = start("anthropic", "timeout = '60ms'").await;
        server.give(reply);
        assert_eq!(interlock_tests::in_time("the timeout", chat.complete(0)).await.unwrap_err().kind, TRANSIENT);
    }
}
