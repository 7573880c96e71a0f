//! The commands that need no server.

use crate::project::{Project, Ran};
use interlock_tests::json;

#[tokio::test]
async fn init_writes_a_valid_file_and_never_overwrites() {
    let project = Project::empty();
    project.run(&["check"]).await.exits(2).says(&["interlock init"]);
    project.run(&["init"]).await.exits(0);
    project.run(&["check"]).await.exits(0).says(&["is valid: 1 agent, 2 tools", "ANTHROPIC_API_KEY is not set"]);

    let (live, commented) =
        project.read("interlock.toml").split_once("#\n").map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
    let with_example = commented.lines().fold(live, |text, line| text + &line[2..] + "\n");
    std::fs::write(project.path("interlock.toml"), &with_example).unwrap();
    project.run(&["init"]).await.exits(1).says(&["left as it is"]);
    assert_eq!(project.read("interlock.toml"), with_example);
    assert_eq!(project.json(&["check"]).await["tools"], json!(["add_note", "send_payment", "today"]));
}

#[tokio::test]
async fn every_command_names_all_the_mistakes_of_a_file() {
    let project = Project::with("[agents.a]\ntool = []\n\n[server]\nlisen = 'x'\n");
    for command in ["check", "tools", "dev", "orchestrator"] {
        let mistakes = ["interlock.toml:2:", "did you mean `tools`?", "interlock.toml:5:", "did you mean `listen`?"];
        project.run(&[command]).await.exits(2).says(&mistakes);
    }
    assert_eq!(project.run(&["check", "--json"]).await.exits(2).json()["error"]["code"], "invalid_config");
}

#[tokio::test]
async fn tools_shows_each_rule_without_needing_secrets() {
    let project = Project::with(
        r#"
        agents.billing.tools = ["pay", "find"]
        tools.find = { risk = "read_only", schema = {}, caller = true }
        [tools.pay]
        schema = {}
        http.url = "${BANK_URL}/pay"
        key = ["id"]
        auto_approve = { when = "args.a || args.b", amount = "amount", below = 100 }
        "#,
    );
    let rule = "automatic when args.a || args.b, while total amount < 100; else a person";
    project.run(&["tools"]).await.exits(0).says(&["find", "read_only", "3, at once", "pay", "non_idempotent", rule]);
    assert_eq!(project.json(&["tools"]).await["items"][1]["once_per"], "id in 30days");
    let markdown = project.run(&["tools", "--markdown"]).await.exits(0).out;
    assert_eq!(markdown.lines().map(|row| row.replace(r"\|", "").matches('|').count()).collect::<Vec<_>>(), [7; 4]);
}

#[tokio::test]
async fn tools_shows_what_mcp_servers_suggest_and_which_do_not_answer() {
    let project = Project::with("mcp.git.command = ['python3', 'server.py']\nmcp.gone.command = ['./absent']");
    let server = r#"
import json, sys
log = {"name": "log", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "git", "version": "1"}}
for request in map(json.loads, sys.stdin):
    result = {"initialize": hello, "tools/list": {"tools": [log]}}.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"#;
    std::fs::write(project.path("server.py"), server).unwrap();
    let row = ["git__log", "non_idempotent (its server suggests read_only)", "a person"];
    project.run(&["tools"]).await.exits(0).says(&row).says(&["`gone` cannot be used"]);
}

#[tokio::test]
async fn a_client_without_a_server_says_what_to_do() {
    let project = Project::empty();
    project.run(&["tasks"]).await.exits(3).says(&["interlock dev", "INTERLOCK_URL"]);
    let port = interlock_tests::redis::Port::reserve();
    let address = format!("127.0.0.1:{}", port.number());
    project.run(&["tasks", "--url", &address]).await.exits(2).says(&["INTERLOCK_TOKEN"]);
    let mut command = project.command(&["run", "a", "b"]);
    command.env("INTERLOCK_URL", &address).env("INTERLOCK_TOKEN", "secret");
    Ran::of(command).await.exits(3).says(&["cannot reach", &address]);
    project.run(&["run", "a", "b", "--context", "{a: 1}"]).await.exits(2).says(&["not JSON"]);
    project.run(&["doubts", "resolve", "x"]).await.exits(2).says(&["--happened"]);
}

#[tokio::test]
async fn version_and_completions_are_printed() {
    let project = Project::empty();
    project.run(&["--version"]).await.exits(0).says(&["interlock ", env!("CARGO_PKG_VERSION")]);
    project.run(&["completions", "bash"]).await.exits(0).says(&["approvals", "complete -F"]);
}

#[tokio::test]
async fn check_notes_an_owed_call_only_where_the_whole_tree_lacks_it() {
    let project = Project::with(
        r#"
        models.m = { api = "chat", model = "m" }
        agents.lead = { model = "m", delegates = ["payer", "mailer"] }
        agents.payer = { model = "m", tools = ["pay"] }
        agents.mailer = { model = "m", tools = ["mail"] }
        agents.forgetful = { model = "m", delegates = ["payer", "forgetful"] }
        tools.pay = { risk = "idempotent", schema = {}, command = ["true"], then = ["mail"] }
        tools.mail = { risk = "idempotent", schema = {}, command = ["true"] }
        "#,
    );
    let note = "agents.forgetful owes `mail` after `pay`, but may not call it";
    assert_eq!(project.json(&["check"]).await["notes"], json!([note]));
}
