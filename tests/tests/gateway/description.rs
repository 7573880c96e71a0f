//! The OpenAPI document and docs/api.md say what the server does.

use interlock_tests::*;
use reqwest::Method;
use std::collections::BTreeSet;

const MANUAL: &str = include_str!("../../../docs/api.md");
const CONFIG: &str = "
    agents.billing.tools = ['send_payment', 'mark_paid']
    tools.send_payment = {}
    tools.mark_paid = { caller = true, risk = 'idempotent' }
";

/// Method, path, gRPC name and roles.
fn manual_rows() -> impl Iterator<Item = [&'static str; 4]> {
    MANUAL.lines().filter(|line| line.starts_with("| `") && line.contains(" /v1/")).map(|line| {
        let cells: Vec<_> = line.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect();
        let (method, path) = cells[1].split_once(' ').unwrap();
        [method, path, cells[2], cells[3]]
    })
}

#[tokio::test]
async fn the_document_covers_every_route_and_every_grpc_call() {
    let Cluster { api, .. } = &Cluster::builder(CONFIG).subagents(0).start().await;
    Answer::to(api.anonymous(Method::GET, "/v1/openapi.json")).await.refused(401);
    let answer = api.get("/v1/openapi.json").await;
    let document: Value = answer.ok();

    let mut operations = BTreeSet::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            assert!(operation["responses"]["200"]["content"].is_object(), "{operation}");
            operations.insert([method.to_uppercase(), path.clone(), operation["operationId"].as_str().unwrap().into()]);
        }
    }
    assert_eq!(
        operations,
        manual_rows().map(|[method, path, name, _]| [method, path, name].map(String::from)).collect()
    );
    let rpcs = include_str!("../../../proto/interlock/v1/api.proto").split("  rpc ").skip(1);
    let rpcs: BTreeSet<_> = rpcs.filter_map(|rest| rest.split('(').next()).collect();
    assert_eq!(rpcs, operations.iter().map(|[.., name]| name.as_str()).collect());
    let routes = include_str!("../../../orchestrator/src/api/http.rs").split('"');
    for route in routes.filter(|text| text.starts_with("/v1/") && *text != "/v1/openapi.json") {
        assert!(document["paths"][route].is_object(), "{route} is not described");
    }

    for reference in answer.text.split("\"#").skip(1).filter_map(|rest| rest.split('"').next()) {
        assert!(document.pointer(reference).is_some(), "{reference} leads nowhere");
    }
    let fields = |name: &str| document["components"]["schemas"][name]["properties"].as_object().unwrap();
    assert!(fields("SubmitTaskRequest").keys().eq(["agent", "context", "external", "input", "thread", "tools"]));
    assert_eq!(fields("Task")["created_at"], json!({"type": ["string", "null"], "format": "date-time"}));
    let task: Value = api.post("/v1/tasks", json!({"agent": "billing", "input": "pay"})).await.ok();
    assert!(task.as_object().unwrap().keys().all(|name| fields("Task").contains_key(name)), "{task}");
}

#[tokio::test]
async fn each_route_needs_the_roles_that_the_manual_gives() {
    let Cluster { api, .. } = &Cluster::builder(CONFIG).subagents(0).start().await;
    for [method, path, _, roles] in manual_rows() {
        let path = path.replace(['{', '}'], "");
        for (token, role) in [("shop", "submit"), ("approver", "approve"), ("operator", "operate"), ("worker", "work")]
        {
            let answer = Answer::to(api.as_token(token).request(method.parse().unwrap(), &path)).await;
            assert!(answer.status != 405 && !answer.text.contains("no such path"), "{method} {path}");
            assert_eq!(answer.status != 403, roles.contains(role), "{method} {path} as {token}: {}", answer.text);
        }
    }
}

#[tokio::test]
async fn the_manuals_commands_print_what_their_comments_say() {
    let cluster = Cluster::start(CONFIG).await;
    cluster.world.script("Pay invoice A-17.", [call("send_payment", json!({"amount": 5}))]);
    let script: String = MANUAL.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    let mut bash = tokio::process::Command::new("bash");
    bash.args(["-euo", "pipefail", "-c", &script]).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    let output = bash.env("INTERLOCK_URL", cluster.api.url()).env("INTERLOCK_TOKEN", secret("admin")).output();
    let output = in_time("the examples", output).await.unwrap();

    let expected = script.lines().filter_map(|line| Some(line.split_once("   # ")?.1));
    assert!(output.status.success() && str::from_utf8(&output.stdout).unwrap().lines().eq(expected), "{output:?}");
    assert_eq!(cluster.world.bank().count(), 1);
}
