//! A person decides in Chromium, and the tools count what follows.

use crate::{browser::Browser, office::*};

const APPROVE: &str = "button[formaction$=approve]";

#[tokio::test]
async fn an_approval_arrives_without_a_reload_and_runs_as_edited() {
    let mut cluster = office().start().await;
    let other = cluster.add_orchestrator(Launch::new()).await;
    let url = format!("{}/console", cluster.orchestrators[other].api.url());
    let mut browser = Browser::signed_in("approver", &url).await;
    browser.sees("main", "Nothing needs you").await;
    browser.eval("window.isFirstLoad = true").await;

    let (task, _) = awaiting_approval(&cluster, "INV-1").await;
    for shown in ["Pay $4200 to Example Freight", "INV-1", "24h left", "Settle INV-1."] {
        browser.sees(".card", shown).await;
    }
    assert_eq!(browser.eval("document.title").await, "(1) Inbox · Interlock");
    browser.click(".edit").await;
    browser.fill("[name=arguments]", r#"{"invoice_id": "INV-1", "amount": "less"}"#).await;
    browser.click(APPROVE).await;
    browser.sees(".problem", "amount").await;

    browser.fill("[name=arguments]", &payment("INV-1", 420).to_string()).await;
    browser.fill("[name=comment]", "one zero too many").await;
    let (second, _) = awaiting_approval(&cluster, "INV-2").await;
    browser.sees(".card", "INV-2").await;
    assert_eq!(cluster.world.bank().count(), 0);
    browser.click(APPROVE).await;
    assert_task(&cluster.api.ended(&task).await, "completed", &["succeeded"]);
    let edit = cluster.api.audit(&task).await.into_iter().find(|item| item.event == "approval_edited").unwrap();
    assert_eq!(edit.actor, "approver");
    assert_has(&edit.reason.unwrap(), "one zero too many");

    browser.holds("document.querySelectorAll('.card').length === 1").await;
    browser.fill("[name=comment]", "not our invoice").await;
    browser.click("button[formaction$=reject]").await;
    assert_task(&cluster.api.ended(&second).await, "failed", &["rejected"]);
    assert_has(&cluster.world.told("Settle INV-2.")[0].text, "not our invoice");
    browser.sees("main", "Nothing needs you").await;
    // A card that held a comment can outlast the news by a moment.
    browser.holds("document.querySelector('.card') === null").await;
    assert_eq!(cluster.world.bank().effects(), [payment("INV-1", 420)]);

    let (third, _) = awaiting_approval(&cluster, "INV-3").await;
    browser.fill("[name=comment]", "half a thought").await;
    cluster.api.approve(&third).await;
    browser.holds("document.querySelector('[data-gone] [name=comment]').value === 'half a thought'").await;
    // As if the click had come just before the news.
    browser.eval("document.querySelector('button[formaction$=reject]').click()").await;
    browser.sees("#toast", "approved by admin").await;
    assert_eq!(browser.eval("window.isFirstLoad").await, true);
}

#[tokio::test]
async fn an_operator_follows_a_link_to_a_doubt_and_then_deals_with_partial_tasks() {
    let mut cluster = office().config("tools.send_payment.timeout = '1h'").start().await;
    let (task, doubt) = in_doubt(&cluster, "INV-1").await;
    let mut browser = Browser::signed_in("operator", &console(&cluster, &format!("/doubts/{doubt}"))).await;
    browser.sees(".card", &cluster.world.bank().requests()[0].key).await;
    assert_eq!(browser.eval("document.querySelector('button[value=false]').disabled").await, true);
    browser.fill("[name=result]", r#"{"id": "from the statement"}"#).await;
    browser.click("button[value=true]").await;
    assert_task(&cluster.api.ended(&task).await, "completed", &["succeeded"]);
    assert_has(&cluster.world.told("Settle INV-1.")[0].text, "from the statement");
    assert_eq!(cluster.world.bank().requests().len(), 1);
    browser.sees(".card header", "Happened").await;

    let undone = partial(&cluster, "INV-2").await;
    browser.open(&console(&cluster, "")).await;
    browser.click("button[formaction$=undo]").await;
    cluster.api.task_when(&undone, "the undo", |task| task.status == "rolled_back").await;
    assert_eq!(browser.dialogs.len(), 1);
    assert_eq!(cluster.world.tool("set_status").effects().pop(), Some(json!({"status": "open"})));

    cluster.orchestrators[0].kill();
    browser.sees("#offline", "out of date").await;
    cluster.orchestrators[0].restart().await;
    let accepted = partial(&cluster, "INV-3").await;
    browser.click(&format!("#task-{accepted} button[formaction$=accept]")).await;
    cluster.api.task_when(&accepted, "the acceptance", |task| task.settled.as_deref() == Some("accepted")).await;
    browser.holds("document.querySelector('#offline').textContent === ''").await;

    let retried = partial(&cluster, "INV-4").await;
    browser.open(&console(&cluster, &format!("/tasks/{retried}"))).await;
    browser.click("button[formaction$=retry]").await;
    browser.holds(&format!("location.pathname.includes('/tasks/') && !location.pathname.endsWith('{retried}')")).await;
    assert_eq!(cluster.api.task(&retried).await.settled.as_deref(), Some("retried"));
}

#[tokio::test]
async fn hostile_text_stays_text_on_every_page_and_runs_unchanged_from_the_keyboard() {
    const MARKUP: &str = r#""></textarea><img src=x onerror="alert(1)"><script>alert(2)</script>"#;
    let cluster = office().start().await;
    let hostile = format!("{MARKUP}\u{202e}evil\u{200b}\u{e0041}\r\u{1b}");
    let spelled = format!(r"{MARKUP}\u{{202e}}evil\u{{200b}}\u{{e0041}}\r\u{{1b}}");
    let arguments =
        json!({"invoice_id": "1", "amount": 500, "payee": hostile, &hostile: {"below": ["\u{2066}", MARKUP]}});
    let turns = [call("send_payment", arguments.clone()), say(&hostile)];
    let task = cluster.play("billing", &hostile, turns).await.id;
    let approval = cluster.api.approval(&task).await.id;

    let mut browser = Browser::signed_in("admin", &console(&cluster, "")).await;
    for place in ["h3", ".arguments dt", ".arguments dd", "q"] {
        browser.sees(place, &spelled).await;
    }
    assert_has(&browser.text("mark").await, r"\u{2066}");
    for path in
        [format!("/approvals/{approval}"), format!("/tasks/{task}"), "/tasks".into(), "/audit".into(), "".into()]
    {
        browser.open(&console(&cluster, &path)).await;
        browser.sees("main", r"\u{202e}evil\u{200b}").await;
        assert_eq!(browser.eval("document.querySelectorAll('main :is(img, script)').length").await, 0, "{path}");
        let all = browser.eval("document.documentElement.textContent").await;
        assert!(!all.as_str().unwrap().contains(['\u{202e}', '\u{200b}', '\u{e0041}', '\u{2066}', '\u{1b}']), "{path}");
    }

    // To the card, past its two links and the comment to Edit, and past Reject to Approve.
    for key in ["j", "Tab", "Tab", "Tab", "Tab", "Enter", "Tab", "Tab"] {
        browser.press(key).await;
    }
    assert_eq!(browser.text(":focus").await, "Approve as edited");
    browser.press("Enter").await;
    cluster.api.ended(&task).await;
    assert_eq!(cluster.world.bank().effects(), [arguments]);
    browser.open(&console(&cluster, &format!("/tasks/{task}"))).await;
    assert_eq!(browser.text("#task").await.matches(&spelled).count(), 2);
    assert!(browser.dialogs.is_empty());
    assert_eq!(browser.eval("document.cookie").await, "");

    // Were markup ever to get through, the policy would keep it from running.
    let inject = "document.body.append(Object.assign(document.createElement('script'), { text: 'window.ran = true' }))";
    browser.eval(inject).await;
    assert_eq!(browser.eval("window.ran").await, Value::Null);
    assert_has(&browser.complaints.pop().expect("a complaint"), "Content Security Policy");
}
