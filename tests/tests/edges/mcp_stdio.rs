use crate::support::*;
use interlock_common::{
    config::Risk,
    tool::{Outcome, Toolbox},
};
use interlock_tests::{PATIENCE, Value, eventually, json, parsed, until};

pub fn unruly(settings: &str) -> String {
    format!("[mcp.s]\ncommand = ['python3', '{}']\nenv.API_KEY = 'hush-hush'\n{settings}", fixture("unruly_server.py"))
}

fn listing(settings: &str, tools: Value) -> Tools {
    let server = Tools::new(&unruly(settings));
    server.write("tools.json", &tools.to_string());
    server
}

#[tokio::test]
async fn every_page_is_listed_and_a_call_carries_its_trace_and_key() {
    let tools = Tools::new(&unruly(""));
    assert_eq!(tools.names().await.len(), 7);
    assert_eq!(tools.catalog.list(&["s__e*".into(), "s__hang".into()]).await.len(), 2);
    let params = parsed(&done(tools.call("s__echo", json!({"n": 9007199254740993_u64})).await));
    assert_eq!(params["arguments"], json!({"n": 9007199254740993_u64}));
    assert_eq!(
        [&params["_meta"]["traceparent"], &params["_meta"]["interlock/idempotency-key"]],
        [TRACEPARENT, "key-1"]
    );
    assert_eq!(parsed(&done(tools.call("s__ping_first", json!({})).await))["result"], json!({}));

    let pid = tools.read("pids");
    drop(tools);
    eventually("the server to end with its catalog", async || !is_running(&pid)).await;
}

#[tokio::test]
async fn names_are_distinct_legal_and_stable() {
    let own = ["a.b".to_owned(), "a_b".into(), "a/b".into(), "송금".into(), "x".repeat(100), "x".repeat(99) + "y"];
    let tools = listing("tools.'a.b'.risk = 'read_only'", own.iter().map(|name| json!({"name": name})).collect());
    let mut reached = Vec::new();
    for name in tools.names().await {
        assert!(name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "{name}");
        reached.push(parsed(&done(tools.call(&name, json!({})).await))["name"].clone());
    }
    assert!(reached.len() == own.len() && own.iter().all(|name| reached.contains(&json!(name))));
    assert_eq!(listing("", json!([{"name": "a.b"}])).names().await, ["s__a_b_2e7336dc"]);
    assert_eq!(tools.get("s__a_b_2e7336dc").await.policy.risk(), Risk::ReadOnly);
    assert_eq!(tools.get("s__a_b").await.policy.risk(), Risk::NonIdempotent);
}

#[tokio::test]
async fn an_odd_tool_costs_only_itself_and_validation_uses_the_servers_schema() {
    let either = json!({"anyOf": [{"required": ["card"]}, {"required": ["iban"]}]});
    let odd = json!([{"name": "either", "inputSchema": either}, {"name": "bad", "inputSchema": {"type": 7}}, 5, {"name": "two"}, {"name": "two"}]);
    let tools = listing("tools.eihter.risk = 'read_only'", odd);
    assert_eq!(tools.names().await, ["s__either"]);
    let schema = &tools.get("s__either").await.schema;
    assert!(schema.check(&json!({"iban": "x"})).is_ok() && schema.check(&json!({})).is_err());
    assert_has(&tools.catalog.get("s__bad").await.err().unwrap(), "its schema cannot be used");
    let faults = tools.catalog.faults().await.join("\n");
    ["s__bad", "s__two", "mcp.s.tools.eihter"].iter().for_each(|name| assert_has(&faults, name));
}

#[tokio::test]
async fn annotations_count_only_where_they_are_trusted() {
    let hinted = |name: &str, hint: &str| json!({"name": name, "annotations": {hint: true}});
    let listed = json!([hinted("get", "readOnlyHint"), hinted("put", "idempotentHint"), hinted("lie", "readOnlyHint"), {"name": "pay"}]);
    let (wary, trusting) = ("untrusted = true", "trust_annotations = true\ntools.lie.risk = 'non_idempotent'");
    let once = Risk::NonIdempotent;
    for (settings, risks) in [(wary, [once; 4]), (trusting, [Risk::ReadOnly, Risk::Idempotent, once, once])] {
        let tools = listing(settings, listed.clone());
        for (name, risk) in ["s__get", "s__put", "s__lie", "s__pay"].into_iter().zip(risks) {
            let policy = &tools.get(name).await.policy;
            assert_eq!((policy.risk(), policy.untrusted), (risk, settings == wary), "{name}");
        }
        assert_eq!(tools.catalog.suggested_risk("s__get").await, Some(Risk::ReadOnly));
    }
}

#[tokio::test]
async fn results_keep_their_structure_and_images() {
    let tools = Tools::new(&unruly(""));
    let mut result = json!({"content": [
        {"type": "text", "text": "key hush-hush"},
        {"type": "image", "mimeType": "image/png", "data": PNG},
        {"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}},
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
        {"type": "novel"},
    ]});
    let Outcome::Done(output) = tools.call("s__reply", json!({"result": result})).await else { panic!() };
    assert_eq!(output.text, "key [secret]\ninside\n[Content of type audio/wav was left out.]\n{\"type\":\"novel\"}");
    assert_eq!(Vec::from_iter(output.images.iter().map(|image| &image.data)), [PNG]);
    result["structuredContent"] = json!({"id": 7});
    assert_eq!(done(tools.call("s__reply", json!({"result": result})).await), "{\"id\":7}");
}

#[tokio::test]
async fn an_error_proves_nothing_unless_the_operator_says_so() {
    let is_error = json!({"result": {"isError": true, "content": [{"type": "text", "text": "no funds"}]}});
    let tools = Tools::new(&unruly("tools.reply.errors_have_no_effect = true"));
    assert_eq!(failed(tools.call("s__reply", is_error.clone()).await, "refused").answer, "no funds");

    let tools = Tools::new(&unruly(""));
    let error = |code: i32| json!({"error": {"code": code, "message": "no"}});
    let replies = [
        (is_error, "unknown"),
        (error(-32601), "refused"),
        (error(-32602), "unknown"),
        (error(-32603), "unknown for now"),
        (json!({"result": {"resultType": "input_required", "requestState": "s"}}), "unknown"),
        (json!({"result": 7}), "unknown"),
    ];
    for (reply, expected) in &replies {
        failed(tools.call("s__reply", reply.clone()).await, expected);
    }
    assert_eq!(tools.read("calls").lines().count(), replies.len());
}

#[tokio::test]
async fn a_crash_leaves_its_call_unknown_and_the_server_is_started_again() {
    let tools = Tools::new(&unruly(""));
    failed(tools.call("s__crash", json!({})).await, "unknown for now");
    done(tools.call("s__echo", json!({})).await);
    assert_eq!((&*tools.read("calls"), tools.read("pids").lines().count()), ("crash\necho\n", 2));
}

#[tokio::test]
async fn a_call_that_hangs_is_cancelled_and_holds_up_no_other() {
    let tools = Tools::new(&unruly(""));
    tools.time_out("s__hang", "unknown for now", || tools.read("calls").contains("hang")).await;
    eventually("the cancellation", async || tools.read("calls").ends_with("hang\ncancelled\n")).await;
    done(tools.call("s__echo", json!({})).await);
    assert_eq!(tools.read("pids").lines().count(), 1);
}

#[tokio::test]
async fn nothing_is_written_after_the_deadline() {
    let tools = Tools::new(&unruly(""));
    assert_eq!(tools.call_too_late("s__crash").await, Outcome::Withheld);
    done(tools.call("s__echo", json!({})).await);
    assert_eq!(tools.read("calls"), "echo\n");
}

#[tokio::test]
async fn a_huge_answer_still_says_whether_the_write_was_done() {
    let tools = Tools::new(&unruly(""));
    let huge = |bytes: usize, is_error| tools.call("s__flood", json!({"bytes": bytes, "isError": is_error}));
    assert_has(&done(huge(100_000_000, false).await), "limits.tool_read_bytes");
    failed(huge(17_000_000, true).await, "unknown");
    done(tools.call("s__echo", json!({})).await);
    assert_eq!(tools.read("pids").lines().count(), 1);
}

#[tokio::test]
async fn a_write_does_not_run_on_a_schema_that_it_was_not_checked_against() {
    let tools = listing("", json!([{"name": "echo"}, {"name": "announce"}]));
    let checked = tools.get("s__echo").await;
    tools.write(
        "tools.json",
        &json!([{"name": "echo", "inputSchema": {"required": ["n"]}}, {"name": "announce"}]).to_string(),
    );
    assert_has(&failed(send(&checked, json!({}), PATIENCE, None).await, "never sent").reason, "changed");
    assert_eq!(tools.read("calls"), "");
    assert!(tools.get("s__echo").await.schema.check(&json!({})).is_err());
}

#[tokio::test]
async fn a_server_that_announces_a_change_is_listed_again() {
    let tools = listing("tools.announce.risk = 'read_only'", json!([{"name": "announce"}]));
    let announce = tools.get("s__announce").await;
    tools.write("tools.json", &json!([{"name": "new"}]).to_string());
    done(send(&announce, json!({}), PATIENCE, None).await);
    until("the new list", async || tools.names().await, |names| *names == ["s__new"]).await;
}

#[tokio::test]
async fn a_server_that_dies_of_the_newest_handshake_gets_the_older_one() {
    let tools = Tools::new(&unruly(""));
    tools.write("mode", "fragile");
    done(tools.call("s__echo", json!({})).await);
}

#[tokio::test]
async fn a_server_that_cannot_be_used_says_why_costs_no_other_tool_and_can_recover() {
    let many = Value::from_iter((0..5000).map(|n| json!({"name": format!("t{n}")}))).to_string();
    let faults = [
        ("mode", "broken", "cannot log in with [secret]"),
        ("mode", "junk", "not MCP"),
        ("tools.json", &many, "more than 1000 tools"),
    ];
    let cases = faults.map(async |(file, text, fault)| {
        let tools = Tools::one(&format!("command = ['true']\n{}", unruly("")));
        tools.write(file, text);
        assert_has(&tools.catalog.get("s__echo").await.err().unwrap(), fault);
        assert_eq!(tools.names().await, ["t"]);
        tools.write(file, "null");
        eventually("the server to be back", async || tools.catalog.get("s__echo").await.is_ok()).await;
    });
    futures::future::join_all(cases).await;
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_answers_is_given_up_on() {
    let tools = Tools::new(&unruly(""));
    tools.write("mode", "silent");
    assert_has(&tools.catalog.get("s__echo").await.err().unwrap(), "did not answer within 30s");
}
