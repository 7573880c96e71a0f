//! One trace runs from the caller, through every process, into the tools.

use crate::{billing::*, collector::*, scene::*, support::*};
use std::collections::BTreeSet;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

fn from_caller(flags: &str) -> String {
    format!("00-{TRACE}-{CALLER}-{flags}")
}

#[tokio::test]
async fn a_tree_stays_one_trace_through_an_approval_and_a_kill() {
    let collector = Collector::start().await;
    let (cluster, task) = eventful_tree(&collector, Some(&from_caller("01"))).await;
    let spans = collector.spans();
    let all = |name: &str| spans.iter().filter(|span| span.name == name).collect::<Vec<_>>();
    let (lead, child) = (all("invoke_agent lead")[0], all("invoke_agent billing")[0]);

    assert_eq!(task.trace_id.as_deref(), Some(TRACE));
    assert!(spans.iter().all(|span| span.trace == TRACE), "{spans:#?}");
    assert_eq!(spans.iter().map(|span| &span.id).collect::<BTreeSet<_>>().len(), spans.len());
    assert_eq!((lead.parent.as_str(), &child.parent), (CALLER, &lead.id));
    for span in spans.iter().filter(|span| span.id != lead.id) {
        let parent = spans.iter().find(|it| it.id == span.parent).unwrap_or_else(|| panic!("no parent: {span:#?}"));
        assert!(parent.nanos.start <= span.nanos.start && span.nanos.end <= parent.nanos.end, "{span:#?}");
    }

    // How often a task is queued and dispatched, and whether it parks for a probe, depends on timing.
    let below = |parent: &Span| {
        let names = spans.iter().filter(|span| span.parent == parent.id).map(|span| span.name.as_str());
        let mut names: Vec<_> = names.filter(|name| !["dispatch", "wait queue", "wait doubt"].contains(name)).collect();
        names.sort();
        names
    };
    let (chat, search, payment) = ("chat scripted", "execute_tool search_db", "execute_tool send_payment");
    assert_eq!(below(lead), [chat, chat, "invoke_agent billing", "wait children"]);
    let work = ["execute_tool find_payment", search, search, payment, payment, "subagent lost", "wait approval"];
    assert_eq!(below(child), [&[chat; 4][..], &work].concat());
    let processes: BTreeSet<_> = spans.iter().map(|span| &span.resource["service.instance.id"]).collect();
    assert_eq!(processes.len(), 4, "{processes:?}");

    let facts = |span: &Span| {
        ["interlock.risk", "interlock.attempt", "interlock.decision", "error.type"].map(|it| span.get(it)).join(" ")
    };
    let (mut searches, payments) = (all(search), all(payment));
    searches.sort_by_key(|span| span.get("interlock.attempt"));
    assert_eq!([facts(searches[0]), facts(searches[1])], ["read_only 1 allowed unknown", "read_only 2 allowed "]);
    assert_eq!((searches[0].error.is_some(), searches[1].error.is_some()), (true, false));
    assert_eq!(
        [facts(payments[0]), facts(payments[1])],
        ["non_idempotent 1 approved ", "non_idempotent  deduplicated "]
    );
    assert_eq!(payments[0].get("interlock.doubted"), "true");
    assert!(all("wait approval")[0].nanos.end <= payments[0].nanos.start);
    let usage = ["gen_ai.provider.name", "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"];
    assert_eq!(usage.map(|name| all(chat)[0].get(name)), ["anthropic", "10", "5"]);

    // The process that told the bank of its parent was killed before that span ended.
    let (paid, searched) = (cluster.world.bank().requests(), cluster.world.tool("search_db").requests());
    assert_eq!(payments[0].get("interlock.key"), paid[0].key);
    for (request, span) in [(&paid[0], payments[0]), (&searched[0], searches[0]), (&searched[1], searches[1])] {
        assert_eq!(request.headers["traceparent"], span.traceparent());
    }
}

#[tokio::test]
async fn a_trace_goes_on_from_a_grpc_caller_into_commands_and_mcp_servers() {
    let collector = Collector::start().await;
    let config = format!(
        "agents.a.tools = ['env', 's__echo']
         tools.env = {{ risk = 'read_only', command = ['printenv', 'TRACEPARENT'] }}
         mcp.s = {{ command = ['python3', {:?}], tools.echo.risk = 'read_only' }}",
        repository("tests/tests/edges/fixtures/unruly_server.py")
    );
    let cluster = Cluster::builder(&config).subagents(1).env(ENDPOINT, &collector.url).start().await;
    cluster.world.script("root", [call("env", json!({})), call("s__echo", json!({}))]);
    let submission = serde_json::from_value(json!({"agent": "a", "input": "root"})).unwrap();
    let mut request = tonic::Request::new(submission);
    request.metadata_mut().insert("traceparent", from_caller("01").parse().unwrap());
    cluster.api.grpc().await.submit_task(request).await.unwrap();

    let root = collector.named("invoke_agent a", 1).await.remove(0);
    assert_eq!((root.trace.as_str(), root.parent.as_str()), (TRACE, CALLER));
    for (told, name) in cluster.world.told("root").iter().zip(["execute_tool env", "execute_tool s__echo"]) {
        assert_has(&told.text, &collector.named(name, 1).await[0].traceparent());
    }
}

/// What `search_db` gets when the caller has sent this.
async fn passed_on(cluster: &Cluster, traceparent: Option<&str>) -> Option<String> {
    cluster.world.script("root", [search("a")]);
    cluster.api.ended(&submit_traced(&cluster.api, "billing", traceparent).await).await;
    let request = cluster.world.tool("search_db").requests().pop().unwrap();
    request.headers.get("traceparent").map(|value| value.to_str().unwrap().into())
}

#[tokio::test]
async fn an_unsampled_caller_gets_no_spans_and_a_malformed_one_a_new_trace() {
    let collector = Collector::start().await;
    let mut cluster = deployment(&[]).subagents(1).env(ENDPOINT, &collector.url).start().await;
    let unsampled = passed_on(&cluster, Some(&from_caller("00"))).await.unwrap();
    assert!(unsampled.contains(TRACE) && unsampled.ends_with("-00"), "{unsampled}");
    let fresh = passed_on(&cluster, Some("00-nonsense")).await.unwrap();

    stop(&mut cluster).await;
    assert_eq!(collector.named("invoke_agent billing", 1).await[0].parent, "");
    assert!(collector.spans().iter().all(|span| span.trace != TRACE && fresh.contains(&span.trace)));
}

#[tokio::test]
async fn with_export_turned_off_tools_still_join_the_callers_trace() {
    let collector = Collector::start().await;
    let disabled = deployment(&[]).env(ENDPOINT, &collector.url).env("OTEL_SDK_DISABLED", "TRUE");
    let mut cluster = disabled.subagents(1).start().await;
    assert_eq!(passed_on(&cluster, Some(&from_caller("01"))).await, Some(from_caller("01")));
    assert_eq!(passed_on(&cluster, None).await, None);
    stop(&mut cluster).await;
    assert_eq!(collector.spans().len(), 0);
}
