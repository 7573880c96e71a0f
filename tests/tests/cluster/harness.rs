//! The instruments that the other tests trust do what they say.

use interlock_tests::*;

fn client(address: &str) -> Api {
    Api::new(&format!("http://{}", address.trim_start_matches("http://")), "")
}

#[tokio::test]
#[should_panic(expected = "not paired")]
async fn a_call_without_its_result_fails_the_test() {
    let world = World::start().await;
    let messages = json!([
        {"role": "user", "content": "pay"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "send_payment", "input": {}}]},
        {"role": "user", "content": "go on"},
    ]);
    assert_eq!(client(world.url()).post("/v1/messages", json!({"messages": messages})).await.status, 400);
}

#[tokio::test]
async fn the_bank_pays_every_request_even_if_its_sender_has_gone() {
    let (world, gate) = (World::start().await, Gate::new());
    let (bank, api) = (world.bank(), client(world.url()));
    let request = api.anonymous(reqwest::Method::POST, "/tools/send_payment").header("idempotency-key", "same");
    let pay = || request.try_clone().unwrap().json(&json!({"invoice_id": "A"})).send();
    let find = async || api.post("/tools/find_payment", json!({"invoice_id": "A"})).await.ok::<Value>();
    bank.next([Act::succeed().held_before(&gate), Act::hang_up().with_effect(), Act::hang_up()]);

    tokio::select! {
        _ = pay() => panic!("a held request was answered"),
        () = gate.reached() => assert_eq!(find().await["found"], false),
    }
    gate.open();
    eventually("the held payment", async || bank.count() == 1).await;
    assert!(pay().await.is_err() && pay().await.is_err() && pay().await.is_ok());
    assert_eq!((bank.requests().len(), bank.count()), (4, 3));
    assert_eq!(find().await, json!({"found": true, "id": "send_payment-1"}));
}

#[tokio::test]
async fn a_stalled_request_is_delivered_by_a_heal_and_lost_by_a_cut() {
    let world = World::start().await;
    let proxy = Proxy::start(world.url().trim_start_matches("http://")).await;
    let api = client(proxy.address());
    let pay = |invoice| {
        tokio::spawn(api.anonymous(reqwest::Method::POST, "/tools/send_payment").json(&json!([invoice])).send())
    };

    proxy.stall_before("lost");
    let lost = pay("lost");
    proxy.stalled().await;
    proxy.cut();
    proxy.heal();
    assert!(lost.await.unwrap().is_err());

    proxy.stall_after("late");
    let late = pay("late");
    world.bank().requested(1).await;
    assert!(!late.is_finished());
    proxy.heal();
    assert!(late.await.unwrap().is_ok());
    assert_eq!(world.bank().effects(), [json!(["late"])]);
}
