use crate::{server::*, support::*};
use interlock_common::{
    clock::{Clock, Deadline},
    config::Config,
    tool::{Outcome, Toolbox},
};
use interlock_subagent::tools::Catalog;
use interlock_tests::{PATIENCE, eventually, json, redis::Port};
use std::{sync::Arc, time::Duration};

const READ: &str = "risk = 'read_only'";

async fn tool(path: &str, settings: &str) -> (Server, Tools) {
    let server = Server::giving(answer(200, "ok")).await;
    let tools = Tools::one(&format!("http.url = '{}{path}'\n{settings}", server.url));
    (server, tools)
}

#[tokio::test]
async fn arguments_are_the_json_body_and_the_key_and_trace_are_headers() {
    let (server, tools) = tool("/pay", "http.headers.X-Team = 'billing'").await;
    let arguments = json!({"amount": 9007199254740993_u64, "to": "송장"});
    assert_eq!(done(tools.call("t", arguments.clone()).await), "ok");
    let seen = server.last();
    assert_eq!((&*seen.method, &*seen.target, seen.json()), ("POST", "/pay", arguments));
    let headers = ["content-type", "idempotency-key", "traceparent", "x-team", "host"].map(|name| seen.header(name));
    assert_eq!(headers, ["application/json", "key-1", TRACEPARENT, "billing", &server.url[7..]]);
}

#[tokio::test]
async fn a_stripe_refund_needs_no_shim() {
    let server = Server::giving(answer(200, "{}")).await;
    let example = include_str!("../../../docs/tools.md").split("```").nth(1).unwrap().trim_start_matches("toml");
    let example = example.replace("https://api.stripe.com", &server.url).replace("${STRIPE_KEY}", "sk_test_1");
    let tools = Tools::new(&example.replace("tools.refund", "tools.t"));
    let arguments =
        json!({"charge": "ch_1", "amount": 500.0, "metadata": {"order": "a&b"}, "expand": ["x"], "reason": null});
    done(tools.call("t", arguments).await);
    let seen = server.last();
    assert_eq!(seen.target, "/v1/charges/ch_1/refunds");
    assert_eq!(seen.header("content-type"), "application/x-www-form-urlencoded");
    assert_eq!(seen.body, "amount=500&metadata%5Border%5D=a%26b&expand%5B0%5D=x");

    done(tools.call("t", json!({"charge": "ch_1"})).await);
    assert_eq!(server.last().header("content-length"), "0");
    for smuggled in [json!({"charge": "c", "to": {"a][b": 1}}), json!({"charge": "c", "to": {"a": 1}, "to[a]": 2})] {
        failed(tools.call("t", smuggled).await, "never sent");
    }
    assert_eq!(server.seen().len(), 2);
}

#[tokio::test]
async fn a_get_puts_arguments_in_the_query_but_cannot_override_the_urls_own() {
    let (server, tools) = tool("/송장?account=7", "http.method = 'GET'").await;
    done(tools.call("t", json!({"q": "a b", "tag": ["x", "y"], "created": {"gt": 5}})).await);
    let seen = server.last();
    assert_eq!(seen.target, "/%EC%86%A1%EC%9E%A5?account=7&q=a+b&tag=x&tag=y&created%5Bgt%5D=5");
    assert_eq!((&*seen.method, &*seen.body), ("GET", ""));
    assert_has(&failed(tools.call("t", json!({"account": 8})).await, "never sent").answer, "`account`");
}

#[tokio::test]
async fn a_body_expression_is_sent_in_place_of_the_arguments() {
    let (server, tools) = tool("/", r#"http.body = "{'to': [args.to], 'by': context.account, 'id': call.key}""#).await;
    done(tools.call("t", json!({"to": "kim"})).await);
    assert_eq!(server.last().json(), json!({"to": ["kim"], "by": "acct_7", "id": "key-1"}));
    assert_has(&failed(tools.call("t", json!({})).await, "never sent").answer, "`to` is missing");

    let (server, tools) = tool("/", "http.body = 'args.text'\nhttp.headers.Content-Type = 'text/csv'").await;
    done(tools.call("t", json!({"text": "a,b\n"})).await);
    assert_eq!(server.last().body, "a,b\n");
}

#[tokio::test]
async fn any_argument_in_a_url_stays_text_or_is_refused() {
    let (server, tools) = tool("/files/{a}/raw?name={b}&v=1", READ).await;
    let (mut random, mut sent) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..300 {
        let (a, b) = (awkward(&mut random), awkward(&mut random));
        let outcome = tools.call("t", json!({"a": a, "b": b})).await;
        if a.split(['/', '\\']).any(|step| step == "." || step == "..") {
            assert_has(&failed(outcome, "never sent").answer, "`a`");
            continue;
        }
        sent += 1;
        let url = url::Url::parse(&(server.url.clone() + &server.last().target)).unwrap();
        let decoded = |step: &str| url::form_urlencoded::parse(step.as_bytes()).next().unwrap().0.into_owned();
        assert_eq!(Vec::from_iter(url.path_segments().unwrap().map(decoded)), ["files", &a, "raw"]);
        assert_eq!(Vec::from_iter(url.query_pairs()), [("name".into(), b.into()), ("v".into(), "1".into())]);
    }
    failed(tools.call("t", json!({"a": "", "b": "x"})).await, "never sent");
    assert_has(&failed(tools.call("t", json!({"a": "x"})).await, "never sent").answer, "`b` is missing");
    assert!((200..300).contains(&sent) && server.seen().len() == sent, "{sent}");
}

#[tokio::test]
async fn each_status_has_its_verdict_and_nothing_is_sent_again() {
    let (server, tools) = tool("/", "").await;
    let verdicts: [(&[u16], &str); 5] = [
        (&[200, 201, 202], "done"),
        (&[400, 401, 403, 404, 422], "refused"),
        (&[429], "refused for now"),
        (&[301, 302, 303, 307, 308, 402, 405, 501], "unknown"),
        (&[408, 409, 500, 502, 503, 504], "unknown for now"),
    ];
    for (status, expected) in
        verdicts.iter().flat_map(|(statuses, verdict)| statuses.iter().map(move |s| (*s, *verdict)))
    {
        server.give(answer_with(status, "location: /elsewhere\r\n", "why"));
        let before = server.seen().len();
        assert_eq!(verdict(&tools.call("t", json!({})).await), expected, "{status}");
        assert_eq!(server.seen().len(), before + 1, "{status}");
    }
    server.give(vec![Step::Close]);
    failed(tools.call("t", json!({})).await, "unknown for now");

    let (server, tools) = tool("/", "http.refused = [402]").await;
    server.give(answer(402, "card declined"));
    let failure = failed(tools.call("t", json!({})).await, "refused");
    assert_eq!((&*failure.reason, &*failure.answer), ("HTTP 402", "card declined"));
    server.give(answer(400, ""));
    failed(tools.call("t", json!({})).await, "unknown");
}

#[tokio::test]
async fn the_servers_word_on_retrying_is_passed_on() {
    let (server, tools) = tool("/", READ).await;
    let waits = [("7", Some(7)), ("Sun, 06 Nov 1994 08:49:37 GMT", Some(0)), ("604800", Some(604_800))];
    for (header, seconds) in waits.into_iter().chain([("soon", None), ("-1", None), ("1e99", None)]) {
        server.give(answer_with(429, &format!("retry-after: {header}\r\n"), ""));
        let failure = failed(tools.call("t", json!({})).await, "refused for now");
        assert_eq!(failure.retry_after, seconds.map(Duration::from_secs), "{header}");
    }
    server.give(answer_with(429, "retry-after: Fri, 01 Jan 2100 00:00:00 GMT\r\n", ""));
    let wait = failed(tools.call("t", json!({})).await, "refused for now").retry_after;
    assert!(wait > Some(Duration::from_secs(86_400)), "{wait:?}");
    server.give(answer_with(500, "stripe-should-retry: false\r\n", ""));
    failed(tools.call("t", json!({})).await, "unknown");
}

#[tokio::test]
async fn without_a_connection_nothing_was_sent() {
    let port = Port::reserve();
    let tools = Tools::one(&format!("http.url = 'http://127.0.0.1:{}/'", port.number()));
    assert_has(&failed(tools.call("t", json!({})).await, "never sent for now").reason, "refused");
}

#[tokio::test]
async fn a_deadline_that_passes_while_connecting_withholds_the_request() {
    let (server, tools) = tool("/", "").await;
    let tool = tools.get("t").await;
    let deadline = Deadline::after(Clock::System, Duration::from_millis(50));
    let mut sending = Box::pin(send(&tool, json!({}), PATIENCE, Some(deadline)));
    assert!(futures::poll!(&mut sending).is_pending());
    eventually("the deadline", async || deadline.has_passed()).await;
    assert_eq!(sending.await, Outcome::Withheld);
    eventually("the unused connection to close", async || server.closed() == 1).await;
    assert!(server.seen().is_empty());
}

#[tokio::test]
async fn reads_share_a_connection_and_a_payment_gets_its_own() {
    let server = Server::giving(answer(200, "ok")).await;
    let url = &server.url;
    let tools = Tools::one(&format!("http.url = '{url}'\n{READ}\n[tools.pay]\nschema = {{}}\nhttp.url = '{url}'"));
    for name in ["t", "t", "pay", "pay", "t"] {
        done(tools.call(name, json!({})).await);
    }
    assert_eq!(Vec::from_iter(server.seen().iter().map(|seen| seen.connection)), [0, 0, 1, 2, 0]);
}

#[tokio::test]
async fn a_connection_that_the_server_has_closed_is_not_used() {
    let (server, tools) = tool("/", "risk = 'idempotent'").await;
    server.give([answer(200, "ok"), vec![Step::Close]].concat());
    for round in 1..=3 {
        done(tools.call("t", json!({})).await);
        eventually("the close", async || server.closed() == round).await;
    }
    assert_eq!(server.seen().len(), 3);
}

#[tokio::test]
async fn a_silent_tool_is_unknown_and_a_dripping_one_is_cut_off() {
    let drip = || vec![write(STREAM), Step::Drip(chunk(b"."))];
    for (steps, settings, expected) in
        [(vec![Step::Hang], "", "unknown for now"), (drip(), READ, "unknown for now"), (drip(), "", "done")]
    {
        let (server, tools) = tool("/", settings).await;
        server.give(steps);
        tools.time_out("t", expected, || !server.seen().is_empty()).await;
    }
}

#[tokio::test]
async fn a_lost_answer_fails_a_read_and_leaves_a_write_done() {
    let broken = vec![write("HTTP/1.1 200 OK\r\ncontent-length: 50\r\n\r\nhalf"), Step::Close];
    let losses = [
        (answer(200, "x".repeat(200_001)), "unknown", "limits.tool_read_bytes"),
        (vec![write(STREAM), Step::Drip(chunk(&[b'x'; 50_000]))], "unknown", "limits.tool_read_bytes"),
        (broken, "unknown for now", "broke off"),
    ];
    for (steps, as_read, cause) in losses {
        let (server, tools) = tool("/", "[limits]\ntool_read_bytes = 200000").await;
        server.give(steps.clone());
        assert_has(&done(tools.call("t", json!({})).await), cause);
        let (server, tools) = tool("/", &format!("{READ}\n[limits]\ntool_read_bytes = 200000")).await;
        server.give(steps);
        assert_has(&failed(tools.call("t", json!({})).await, as_read).reason, cause);
    }
}

#[tokio::test]
async fn answers_become_text_or_an_image() {
    let (server, tools) = tool("/", READ).await;
    server.give(answer_with(200, "", b"caf\xe9"));
    assert_eq!(done(tools.call("t", json!({})).await), "caf\u{fffd}");
    server.give(answer(200, "é".repeat(1 << 20)));
    assert_eq!(done(tools.call("t", json!({})).await), "é".repeat(1 << 20));
    server.give(answer_with(200, "content-type: image/png\r\n", b"\x89PNG\r\n\x1a\n\0\0\0\r"));
    let Outcome::Done(output) = tools.call("t", json!({})).await else { panic!() };
    assert_eq!((&*output.images[0].media_type, &*output.images[0].data), ("image/png", PNG));
}

#[tokio::test]
async fn secrets_that_a_server_echoes_are_scrubbed_and_other_settings_are_not() {
    let server = Server::start(|seen| {
        answer(seen.json()["status"].as_u64().unwrap() as u16, format!("{seen:?} other-tools-key"))
    })
    .await;
    let tools = Tools::one(&format!(
        "http.url = '{}/?api_key=hush/hush1'
         http.headers = {{ X-Auth = 'Bearer sk_live_hush', X-Region = 'eu-central-1', X-App = '${{CARGO_PKG_NAME}}' }}
         [tools.other]
         schema = {{}}
         command = ['true']
         env.API_KEY = 'other-tools-key'",
        server.url.replace("//", "//me:hush-password@")
    ));
    let said = done(tools.call("t", json!({"status": 200})).await);
    assert_eq!(server.last().header("authorization"), "Basic bWU6aHVzaC1wYXNzd29yZA==");
    for text in [said, failed(tools.call("t", json!({"status": 401})).await, "refused").answer] {
        assert!(!["hush", "bWU6", "other-tools"].iter().any(|secret| text.contains(secret)), "{text}");
        ["[secret]", "eu-central-1", "interlock-tests"].iter().for_each(|kept| assert_has(&text, kept));
    }
}

#[tokio::test]
async fn a_catalog_needs_only_the_variables_of_its_tools_and_their_companions() {
    let text = "[tools]
        pay = { schema = {}, caller = true, undo = { tool = 'refund' } }
        refund = { schema = {}, command = ['true'] }
        mail = { schema = {}, http.url = '${UNSET_MAIL_URL}' }
        [mcp.crm]
        url = '${UNSET_CRM_URL}'";
    let config = Arc::new(Config::parse(text, ".").unwrap());
    let catalog = Catalog::new(config.clone(), &["pay".into()]).unwrap();
    assert!(catalog.get("pay").await.unwrap().transport.is_none());
    assert!(catalog.get("refund").await.is_ok() && catalog.get("mail").await.is_err());
    for (pattern, fault) in [("m*", "tools.mail.http.url needs"), ("crm__find", "UNSET_CRM_URL")] {
        assert_has(&Catalog::new(config.clone(), &[pattern.into()]).err().unwrap().to_string(), fault);
    }
}

#[test]
fn an_argument_outside_the_path_and_query_is_refused_at_the_start() {
    let config = Config::parse("[tools.t]\nschema = {}\nhttp.url = 'http://localhost/a#{b}'", ".").unwrap();
    assert_has(
        &Catalog::new(Arc::new(config), &["t".into()]).err().unwrap().to_string(),
        "only in the path or the query",
    );
}
