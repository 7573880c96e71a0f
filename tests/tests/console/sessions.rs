//! Signing in and out.

use crate::{browser::Browser, office::*};
use std::{env, process::Command};

#[tokio::test]
async fn the_cookie_is_confined_and_holds_no_token() {
    let cluster = office().subagents(0).config("server.public_url = 'https://interlock.example'").start().await;
    let (nobody, token) = (Visitor::signed_out(cluster.api.url()), secret("admin"));
    let form = || nobody.form("/sign-in", &[("token", &token)]);

    let answer = Answer::to(form().header("origin", cluster.api.url())).await;
    let (pair, flags) = header(&answer, "set-cookie").split_once("; ").unwrap();
    assert_eq!(flags, "Path=/console; Max-Age=43200; HttpOnly; SameSite=Lax");
    assert!(!pair.contains(&token));
    let behind_tls = Answer::to(form().header("origin", "https://interlock.example")).await;
    assert!(header(&behind_tls, "set-cookie").ends_with("; HttpOnly; SameSite=Lax; Secure"));
    let forged = Answer::to(form().header("origin", "https://elsewhere.example")).await;
    assert_eq!((forged.status, header(&forged, "set-cookie")), (403, ""));

    for (next, led_to) in [
        ("/console/tasks?status=waiting", "/console/tasks?status=waiting"),
        ("//elsewhere.example/console", "/console"),
        ("https://elsewhere.example", "/console"),
        ("/console\r\nx: y", "/console"),
    ] {
        assert_eq!(header(&nobody.post("/sign-in", &[("token", &token), ("next", next)]).await, "location"), led_to);
    }
}

#[tokio::test]
async fn a_session_holds_on_every_orchestrator_until_sign_out_or_a_new_secret() {
    let mut cluster = office().subagents(0).start().await;
    let (admin, operator) =
        (Visitor::signed_in(&cluster, "admin").await, Visitor::signed_in(&cluster, "operator").await);
    cluster.reconfigure("tokens.operator.secret = 'a-new-secret-0123456789'");
    let index = cluster.add_orchestrator(Launch::new()).await;
    let there = |visitor: &Visitor| Visitor { url: cluster.orchestrators[index].api.url().into(), ..visitor.clone() };
    assert_eq!([there(&admin).get("").await.status, there(&operator).get("").await.status], [200, 303]);

    assert_has(header(&there(&admin).post("/sign-out", &[]).await, "set-cookie"), "Max-Age=0");
    assert_eq!(admin.get("").await.status, 303);
}

#[tokio::test]
async fn the_link_that_dev_prints_signs_in_one_browser() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("interlock.toml"), "agents.elsewhere.tools = []").unwrap();
    let mut command = Command::new(binary());
    command.args(["dev", "--listen", "127.0.0.1:0"]).current_dir(folder.path()).env_clear();
    let mut dev = Process::spawn("dev", command);
    dev.logged("signs in once").await;
    let log = dev.log();
    let link = log.split_whitespace().find(|word| word.contains("?code=")).unwrap();
    let ((url, path), (_, code)) = (link.split_once("/console").unwrap(), link.split_once('=').unwrap());

    let stranger = Visitor::signed_out(url);
    assert_eq!(header(&stranger.get(path).await, "set-cookie"), "", "a preview of the link must not spend it");
    assert_eq!(Visitor { cookie: format!("interlock_session={code}"), ..stranger.clone() }.get("").await.status, 303);
    let mut browser = Browser::start().await;
    for _ in 0..2 {
        browser.open(link).await;
        browser.sees(".visitor", "dev").await;
    }
    let again = stranger.post("/sign-in", &[("code", code)]).await;
    assert_eq!((again.status, header(&again, "set-cookie")), (401, ""));
    assert_has(&again.text, "has been used");

    browser.click(".visitor button").await;
    browser.sees("h1", "Sign in").await;
}

#[tokio::test]
async fn a_script_signs_in_as_the_manual_says() {
    let cluster = office().subagents(0).start().await;
    let script = between(include_str!("../../../docs/console.md"), "```sh", "```").unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(cluster.folder()).env_clear().env("PATH", env::var_os("PATH").unwrap());
    shell.env("INTERLOCK_URL", cluster.api.url()).env("INTERLOCK_TOKEN", secret("approver"));
    let mut shell = Process::spawn("the script", shell);
    assert!(shell.exited().await.success());
    assert_has(&shell.log(), "Nothing needs you");
}
