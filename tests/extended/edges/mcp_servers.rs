use crate::{installed, support::*};
use interlock_common::{config::Risk, tool::Outcome};
use interlock_tests::{Process, json, parsed, redis::Port, until};
use std::{fs, process::Command};

fn script(name: &str) -> String {
    format!("{}/.bin/{name}", installed("INTERLOCK_TEST_NODE_MODULES"))
}

fn node(name: &str) -> Command {
    let mut node = Command::new(installed("INTERLOCK_TEST_NODE"));
    node.args(["--require", concat!(env!("CARGO_MANIFEST_DIR"), "/extended/edges/loopback.cjs"), &script(name)]);
    node
}

fn over_stdio(name: &str, argument: &str) -> Tools {
    let command = [installed("INTERLOCK_TEST_NODE"), script(name), argument.into()];
    Tools::new(&format!("[mcp.s]\ncommand = {command:?}\ntrust_annotations = true"))
}

#[tokio::test]
async fn the_everything_server_works_over_both_transports() {
    let (port, mut command) = (Port::reserve(), node("mcp-server-everything"));
    command.arg("streamableHttp").env("PORT", port.number().to_string());
    let mut server = Process::spawn("server-everything", command);
    server.logged("listening").await;
    let over_http = Tools::new(&format!("mcp.s.url = 'http://127.0.0.1:{}/mcp'", port.number()));
    for tools in [over_stdio("mcp-server-everything", "stdio"), over_http] {
        assert_eq!(tools.catalog.faults().await, [""; 0]);
        assert_eq!(done(tools.call("s__echo", json!({"message": "송장"})).await), "Echo: 송장");
        let weather = done(tools.call("s__get-structured-content", json!({"location": "Chicago"})).await);
        assert!(parsed(&weather)["temperature"].is_number());
        let Outcome::Done(output) = tools.call("s__get-tiny-image", json!({})).await else { panic!("no image") };
        assert!(output.images[0].data.starts_with(PNG));
        done(tools.call("s__trigger-long-running-operation", json!({"duration": 0.2, "steps": 2})).await);
        failed(tools.call("s__get-sum", json!({"a": "one"})).await, "unknown");
    }
}

#[tokio::test]
async fn the_filesystem_server_writes_and_reads_in_the_configs_folder() {
    let tools = over_stdio("mcp-server-filesystem", ".");
    assert_eq!(tools.catalog.faults().await, [""; 0]);
    assert_eq!(tools.get("s__read_text_file").await.policy.risk(), Risk::ReadOnly);
    assert_eq!(tools.get("s__move_file").await.policy.risk(), Risk::NonIdempotent);
    done(tools.call("s__write_file", json!({"path": "notes", "content": "송장"})).await);
    assert_eq!(tools.read("notes"), "송장");
    assert_has(&done(tools.call("s__read_text_file", json!({"path": "notes"})).await), "송장");
    assert_has(&failed(tools.call("s__read_text_file", json!({"path": "absent"})).await, "unknown").answer, "ENOENT");
}

/// The suite runs a client with its server's URL. Here that only hands the URL over, and waits for the test.
#[tokio::test]
async fn the_conformance_suites_client_scenarios_pass() {
    let scenarios = [
        ("initialize", None),
        ("tools_call", Some(("s__add_numbers", json!({"a": 2, "b": 3})))),
        ("sse-retry", Some(("s__test_reconnection", json!({})))),
    ];
    for (scenario, call) in scenarios {
        let (folder, mut command) = (tempfile::tempdir().unwrap(), node("conformance"));
        let url_file = folder.path().join("url");
        fs::write(folder.path().join("client"), "echo \"$1\" > url; while [ -e url ]; do sleep 0.05; done").unwrap();
        command.current_dir(&folder).args(["client", "--command", "sh client", "--scenario", scenario]);
        let mut suite = Process::spawn(scenario, command);
        let url =
            until("the URL", async || fs::read_to_string(&url_file).unwrap_or_default(), |url| url.ends_with('\n'))
                .await;

        let tools = Tools::new(&format!("mcp.s.url = '{}'", url.trim()));
        assert_eq!(tools.catalog.faults().await, [""; 0], "{scenario}");
        if let Some((tool, arguments)) = call {
            done(tools.call(tool, arguments).await);
        }
        fs::remove_file(url_file).unwrap();
        assert!(suite.exited().await.success());
        assert_has(&suite.log(), "0 failed, 0 warnings");
    }
}
