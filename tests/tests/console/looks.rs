//! Every page, at a desktop's width and a phone's. `INTERLOCK_TEST_SCREENSHOTS` names a folder to save them in.

use crate::{browser::Browser, office::*};
use std::{env, fs, path::Path};

async fn look(browser: &mut Browser, name: &str) {
    for (device, width, height) in [("desktop", 1280, 800), ("phone", 375, 740)] {
        browser.resize(width, height).await;
        let overflow =
            browser.eval("document.documentElement.scrollWidth - document.documentElement.clientWidth").await;
        assert_eq!(overflow, 0, "{name} is wider than a {device}");
        let Some(folder) = env::var_os("INTERLOCK_TEST_SCREENSHOTS") else { continue };
        let whole = browser.eval("document.documentElement.scrollHeight").await.as_u64().unwrap();
        browser.resize(width, whole.min(1800) as u32).await;
        for scheme in ["dark", "light"] {
            browser.prefer(scheme).await;
            let path = Path::new(&folder).join(format!("{name}-{device}-{scheme}.png"));
            fs::write(path, browser.screenshot().await).unwrap();
        }
    }
}

#[tokio::test]
async fn every_page_shows_its_subject_and_fits_the_screen() {
    let collector = redis::Port::reserve();
    let traced = office().env("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://127.0.0.1:{}", collector.number()));
    let cluster = traced.start().await;
    let Cluster { api, world, .. } = &cluster;
    let mut browser = Browser::start().await;
    browser.open(&console(&cluster, "")).await;
    look(&mut browser, "sign-in").await;
    browser.sign_in("admin").await;
    look(&mut browser, "empty").await;

    world.tool("search_db").next([Act::fail(503)]);
    let turns = [call("search_db", json!({"query": "INV-1042"})), pay("INV-1042", 1250), say("INV-1042 is paid.")];
    world.script("Settle INV-1042.", turns);
    let lead = [delegate("billing", "Settle INV-1042."), say("All of this week's invoices are settled.")];
    let tree = cluster.play("lead", "Settle this week's invoices.", lead).await.id;
    browser.sees(".card", "admin asked lead: Settle this week's invoices.").await;
    browser.sees(".card", "Delegated to billing: Settle INV-1042.").await;
    api.approve(&tree).await;
    let trace = api.ended(&tree).await.trace_id.unwrap();
    let again = cluster.play("billing", "The supplier sent a corrected INV-1042. Settle it.", [pay("INV-1042", 1520)]);
    let approval = api.approval(&again.await.id).await.id;
    let (_, doubt) = in_doubt(&cluster, "INV-1043").await;
    let halfway = partial(&cluster, "INV-1044").await;

    browser.open(&console(&cluster, "")).await;
    assert_has(&browser.text(".writes").await, "set_status Succeeded");
    let differences = "amount\t1250\t1520";
    for (name, path, subject) in [
        ("inbox", String::new(), differences),
        ("approval", format!("/approvals/{approval}"), differences),
        ("doubt", format!("/doubts/{doubt}"), "502"),
        ("tasks", "/tasks".into(), "Settle this week's invoices."),
        ("partial", format!("/tasks/{halfway}"), "Closed and paid."),
        ("tools", "/tools".into(), "while total amount < 100"),
        ("subagents", "/subagents".into(), "of 64"),
        ("audit", "/audit".into(), "Approval granted"),
        ("missing", "/tasks/missing".into(), "no such task"),
        ("tree", format!("/tasks/{tree}"), "Tokens in\n50"),
    ] {
        browser.resize(1280, 800).await;
        browser.open(&console(&cluster, &path)).await;
        assert_has(&browser.text("main").await, subject);
        look(&mut browser, name).await;
    }
    let link = browser.eval("document.querySelector('a[target]').href").await;
    assert_eq!(link, format!("http://127.0.0.1:16686/trace/{trace}"));
    browser.eval("document.querySelectorAll('details').forEach(step => step.open = true)").await;
    for step in ["Delegated to billing", "Turn 3", "2 attempts", "Waited for approval"] {
        assert_has(&browser.text("#timeline").await, step);
    }
    look(&mut browser, "steps").await;

    let mail = json!({"to": "ap@example.com\u{202e}gro.live", "cc": ["a@example.com"], "body": "x".repeat(400)});
    let task = cluster.play("billing", &"y".repeat(400), [call("send_email", mail)]).await.id;
    browser.open(&console(&cluster, &format!("/approvals/{}", api.approval(&task).await.id))).await;
    browser.click(".edit").await;
    look(&mut browser, "editing").await;
}
