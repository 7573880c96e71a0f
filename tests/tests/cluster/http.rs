//! The HTTP API: submitting, reading, listing, and being told what is wrong.

use crate::billing::*;
use futures::future::join_all;
use interlock_proto::{Approval, Doubt};
use reqwest::Method;

#[tokio::test]
async fn a_submission_can_wait_for_the_end_or_for_a_person() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    world.script("look", [search("a"), say("found")]);
    let task: Value = api.post("/v1/tasks?wait=true", json!({"agent": "billing", "input": "look"})).await.ok();
    assert_eq!(
        (&task["status"], &task["output"], &task["children"]),
        (&json!("completed"), &json!("found"), &json!([]))
    );
    assert_eq!((&task["calls"][0]["arguments"], &task["calls"][0]["result"]), (&json!({"query": "a"}), &Value::Null));
    let id = task["id"].as_str().unwrap();
    assert_eq!(api.get(&format!("/v1/tasks/{id}")).await.ok::<Value>(), task);
    assert_has(api.task(id).await.calls[0].result.as_ref().unwrap(), "search_db-1");

    world.script("pay", [pay("A", 5)]);
    let task: Task = api.post("/v1/tasks?wait=true", json!({"agent": "billing", "input": "pay"})).await.ok();
    assert_task(&task, "waiting", &["awaiting_approval"]);
}

#[tokio::test]
async fn the_same_token_and_idempotency_key_give_the_same_task() {
    let cluster = billing(&[]).await;
    let Cluster { api, world, .. } = &cluster;
    let submit = |token: &str, input: &str| {
        let request = api.as_token(token).request(Method::POST, "/v1/tasks?wait=true").header("idempotency-key", "k");
        Answer::to(request.json(&json!({"agent": "billing", "input": input})))
    };
    let tasks: Vec<Task> = join_all((0..8).map(|_| submit("shop", "go"))).await.iter().map(Answer::ok).collect();
    assert!(tasks.iter().all(|task| task.id == tasks[0].id && task.status == "completed"));
    assert_eq!(world.asked("go").len(), 1);
    submit("shop", "something else").await.refused(422);
    assert_ne!(submit("desk", "go").await.ok::<Task>().id, tasks[0].id);
}

#[tokio::test]
async fn a_bad_request_is_told_what_is_wrong_and_makes_no_task() {
    let cluster = deployment(&[]).subagents(0).start().await;
    let api = &cluster.api;
    let deep = (0..70).fold(json!({}), |inner, _| json!({"a": inner}));
    let bodies = [
        (json!({"agent": "billing"}), "input"),
        (json!({"agent": "billing", "input": " \n"}), "input"),
        (json!({"agent": "billing", "input": 5}), "input"),
        (json!({"agent": "billing", "input": "go", "tols": []}), "tols"),
        (json!({"agent": "billing", "input": "go", "tools": "search_db"}), "tools"),
        (json!({"agent": "billing", "input": "go", "context": [1]}), "context"),
        (json!({"agent": "billing", "input": "go", "context": deep}), "json_depth"),
    ];
    for (body, named) in bodies {
        assert_has(&api.post("/v1/tasks", body).await.refused(400), named);
    }
    for body in [json!({"agent": "biling", "input": "go"}), json!({"input": "go"})] {
        assert_has(&api.post("/v1/tasks", body).await.refused(422), "billing");
    }
    for body in [&b"{\"agent\": "[..], b"\xff\xfe", b"[]"] {
        Answer::to(api.request(Method::POST, "/v1/tasks").body(body)).await.refused(400);
    }
    let large = json!({"agent": "billing", "input": "x".repeat(4 << 20)});
    assert_has(&api.post("/v1/tasks", large).await.refused(413), "request_bytes");

    for (path, named) in [
        ("/v1/tasks?status=finished", "completed"),
        ("/v1/tasks?limit=many", "limit"),
        ("/v1/tasks?cursor=nonsense", "cursor"),
        ("/v1/audit?cursor=nonsense", "cursor"),
        ("/v1/approvals?task=1", "task"),
    ] {
        assert_has(&api.get(path).await.refused(400), named);
    }
    for path in ["/v1/tasks/none", "/v1/tasks/none/events", "/v1/tasks/%7B%00%20", "/v1/approvals/none", "/v1/nothing"]
    {
        api.get(path).await.refused(404);
    }
    api.decide("none.1", "approve", json!({})).await.refused(404);
    api.resolve("none", json!({"happened": true})).await.refused(404);
    Answer::to(api.request(Method::DELETE, "/v1/tasks")).await.refused(405);
    assert_eq!(api.list::<Task>("/v1/tasks").await, []);
}

#[tokio::test]
async fn events_follow_a_tree_until_it_ends() {
    let cluster = billing(&[]).await;
    let (Cluster { api, world, .. }, gate) = (&cluster, Gate::new());
    world.script("root", [delegate("billing", "child").held(&gate)]);
    world.script("child", [pay("A", 5)]);
    let id = api.submit("lead", "root").await;
    let mut stream = api.request(Method::GET, &format!("/v1/tasks/{id}/events")).send().await.unwrap();
    assert_eq!(stream.headers()["content-type"], "text/event-stream");
    gate.open();

    let (mut text, mut approved) = (Vec::new(), false);
    let last = |text: &[u8]| {
        let (whole, _) = std::str::from_utf8(text).unwrap().rsplit_once("\n\n")?;
        let data = whole.lines().filter_map(|line| line.strip_prefix("data:")).next_back()?;
        Some(serde_json::from_str::<Task>(data).unwrap())
    };
    while let Some(chunk) = stream.chunk().await.unwrap() {
        text.extend(chunk);
        if last(&text).is_some_and(|task| task.needs_person) && !std::mem::replace(&mut approved, true) {
            api.approve(&id).await;
        }
    }
    assert_task(&last(&text).unwrap().children[0], "completed", &["succeeded"]);
    assert_eq!(last(&text).unwrap().status, "completed");
}

#[tokio::test]
async fn lists_are_filtered_and_paged_without_gaps_or_repeats() {
    let cluster = billing(&[AUTO]).await;
    let Cluster { api, world, .. } = &cluster;
    world.bank().always(Act::hang_up());
    world.script("mail", [calls(["a", "b", "c"].map(mail))]);
    world.script("root", [delegate("billing", "child")]);
    world.script_others(|asked| if asked.input.starts_with("INV") { pay(&asked.input, 1) } else { say("done") });
    let inputs = ["mail", "mail", "INV-1", "INV-2", "INV-3", "plain", "plain"];
    let mut tasks = join_all(inputs.map(|input| api.run("billing", input))).await;
    tasks.push(api.run("lead", "root").await);

    let listed = api.list::<Task>("/v1/tasks?limit=3").await;
    assert!(listed.len() == 8 && tasks.iter().all(|task| listed.iter().any(|each| each.id == task.id)));
    assert!(listed.is_sorted_by(|newer, older| newer.created_at >= older.created_at));
    for (filter, count) in [("status=completed", 3), ("status=waiting", 5), ("status=failed", 0), ("agent=lead", 1)] {
        assert_eq!(api.list::<Task>(&format!("/v1/tasks?limit=2&{filter}")).await.len(), count, "{filter}");
    }
    let (approvals, doubts) = (api.list::<Approval>("/v1/approvals").await, api.list::<Doubt>("/v1/doubts").await);
    assert_eq!((approvals.len(), doubts.len(), api.approvals(&tasks[0].id).await.len()), (6, 3, 3));
    assert_eq!(api.list::<Approval>("/v1/approvals?limit=1").await, approvals);
    assert_eq!(api.list::<Doubt>("/v1/doubts?limit=2").await, doubts);
    let page: Value = api.get("/v1/approvals?limit=4").await.ok();
    assert!(page["items"].as_array().unwrap().len() == 4 && page["next"].is_string());
}

#[tokio::test]
async fn a_caller_that_sends_all_of_an_oversized_body_before_it_reads_is_told_why() {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    let cluster = deployment(&[]).subagents(0).start().await;
    let (body, token) = (vec![b' '; 32 << 20], secret("admin"));
    let length = body.len();
    let head = format!("POST /v1/tasks HTTP/1.1\r\nauthorization: Bearer {token}\r\ncontent-length: {length}\r\n\r\n");
    let mut stream = tokio::net::TcpStream::connect(&cluster.orchestrators[0].address).await.unwrap();
    in_time("the body to be taken", stream.write_all(&[head.as_bytes(), &body].concat())).await.unwrap();
    assert_has(&BufReader::new(stream).lines().next_line().await.unwrap().unwrap(), " 413 ");
}
