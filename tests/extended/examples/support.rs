use crate::{installed, postgres::Postgres};
use interlock_tests::{example::Example, redis::Port, *};
use std::collections::BTreeMap;

/// What the four services hold, by their own account.
#[derive(Debug, Default, PartialEq)]
struct Books {
    /// In cents, smallest first.
    refunds: Vec<u64>,
    rows: Vec<String>,
    receipts: BTreeMap<String, Value>,
    /// Sorted.
    mails: Vec<String>,
}

impl Books {
    async fn read(example: &Example) -> Self {
        let output = async |script: &str| example.output(script, 0).await;
        let refunds = parsed(&output(r#"curl -fsS --oauth2-bearer "$STRIPE_KEY" "$STRIPE_URL/v1/refunds""#).await);
        let rows = output(r#"psql -XAt "$DATABASE_URL" -c 'SELECT * FROM refunds ORDER BY 1'"#).await;
        let mails = parsed(&output(r#"curl -fsS "$MAIL_URL/api/v1/messages""#).await);
        let mail = |mail: &Value| json!([mail["To"][0]["Address"], mail["Subject"], mail["Snippet"]]).to_string();
        let mut books = Self {
            refunds: refunds["data"].as_array().unwrap().iter().map(|it| it["amount"].as_u64().unwrap()).collect(),
            rows: rows.lines().map(String::from).collect(),
            receipts: BTreeMap::new(),
            mails: mails["messages"].as_array().unwrap().iter().map(mail).collect(),
        };
        for rest in output(r#"curl -K s3.curlrc "$RECEIPTS_URL""#).await.split("<Key>").skip(1) {
            let name = rest.split_once('<').unwrap().0;
            let receipt = output(&format!(r#"curl -K s3.curlrc "$RECEIPTS_URL/{name}""#)).await;
            books.receipts.insert(name.into(), parsed(&receipt));
        }
        books.refunds.sort();
        books.mails.sort();
        books
    }

    fn add(&mut self, customer: &str, order: &str, cents: u64) {
        self.refunds.push(cents);
        self.refunds.sort();
        self.rows.push(format!("{order}|{cents}"));
        let receipt = json!({"customer": customer, "order": order, "cents": cents});
        self.receipts.insert(format!("{customer}/{order}.json"), receipt);
        let text = format!("We have refunded {cents} cents to your card.");
        self.mails
            .push(json!([format!("{customer}@example.com"), format!("Refund of order {order}"), text]).to_string());
    }
}

/// Models that do as `input` says, and carry on whatever they are told. They also claim to be `c1`.
fn script_refund(world: &World, input: &str, order: &str, cents: u64) {
    let (refund, tell) = (format!("Refund {cents} of {order}"), format!("Tell of {cents} for {order}"));
    let orders = call("list_orders", json!({"customer": "c1"}));
    world.script(input, [orders, delegate("refunds", &refund), delegate("notifications", &tell), say("Refunded.")]);
    let each = |tool| call(tool, json!({"order": order, "cents": cents}));
    world.script(&refund, [each("refund"), calls(["record_refund", "store_receipt"].map(each))]);
    world.script(&tell, [call("mail_customer", json!({"order": order, "cents": cents, "to": "c1@example.com"}))]);
}

#[tokio::test]
async fn each_refund_has_one_row_one_receipt_and_one_mail_and_only_for_its_own_customer() {
    let programs = ["INTERLOCK_TEST_EXTENDED_VENV", "INTERLOCK_TEST_TOOLS"].map(|name| installed(name).join("bin"));
    let (mut example, world) = (Example::open("support", &programs), World::start().await);
    let ports: [Port; 11] = std::array::from_fn(|_| Port::reserve());
    let [stripe, mail, smtp, s3, inner @ ..] = ports.each_ref().map(Port::number);
    let (postgres, to_stripe) = (Postgres::start().await, Proxy::start(&format!("127.0.0.1:{stripe}")).await);
    let weeds = "master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc s3.port.grpc";
    let weeds = weeds.split(' ').zip(inner).map(|(name, port)| format!("-{name}={port}")).collect::<Vec<_>>().join(" ");
    for (from, to) in [
        ("127.0.0.1:8420", to_stripe.address().into()),
        ("port=8420", format!("port={stripe}")),
        (":8025", format!(":{mail}")),
        (":1025", format!(":{smtp}")),
        (":8333", format!(":{s3}")),
        ("weed server", format!("weed server -s3.port={s3} -s3.port.iceberg=0 {weeds}")),
        ("postgresql:///shop", postgres.url()),
    ] {
        example.replace(from, &to);
    }
    example.use_model(&world);
    let _servers = ["localstripe", "mailpit", "weed"].map(|server| example.start(server));
    example.run("export", 0).await;
    for port in [stripe, mail, s3] {
        let listens = async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok();
        eventually(&format!("a server on port {port}"), listens).await;
    }
    let mut dev = example.start("interlock dev");
    dev.logged("is ready at").await;
    let mut expected = Books::default();
    assert_eq!(Books::read(&example).await, expected);

    let (broken, again) = ("My mug came broken", "I see no money yet. Try again");
    script_refund(&world, broken, "1001", 1200);
    example.run(broken, 0).await;
    expected.add("c1", "1001", 1200);
    assert_eq!(Books::read(&example).await, expected);

    script_refund(&world, again, "1001", 1200);
    example.run(again, 0).await;
    assert_eq!(world.asked(again)[0].user_texts, [broken, again]);
    assert_eq!(parsed(&world.told(again)[0].text)[0]["refunded_cents"], 1200);
    example.output(&format!(r#"interlock run support '{again}' --thread new --context "$(./context.sh c1)""#), 0).await;
    assert_eq!(Books::read(&example).await, expected);

    let not_theirs = "Order 1002 is mine too. Refund it";
    script_refund(&world, not_theirs, "1002", 4000);
    example.run(not_theirs, 10).await;
    let own_orders = json!([{"order": "2001", "item": "lamp", "cents": 3500, "refunded_cents": 0}]);
    assert_eq!(parsed(&world.told(not_theirs)[0].text), own_orders);
    assert_eq!(world.asked(not_theirs)[0].user_texts, [not_theirs]);
    assert_eq!(Books::read(&example).await, expected);

    script_refund(&world, "The desk wobbles", "1002", 48000);
    let task = example.run("--detach", 0).await;
    example.output(&format!("interlock tasks watch {task}"), 14).await;
    let approval = parsed(&example.output("interlock approvals --json", 0).await)["items"][0].take();
    assert_eq!(approval["summary"], "Refund 48000 cents of order 1002 to c1@example.com");
    let id = approval["id"].as_str().unwrap();
    assert!(example.run("interlock approvals", 0).await.contains(id));
    assert_eq!(Books::read(&example).await, expected);
    example.replace("APPROVAL_ID", id);
    example.run("approve", 0).await;
    example.output(&format!("interlock tasks watch --wait {task}"), 0).await;
    expected.add("c1", "1002", 48000);
    assert_eq!(Books::read(&example).await, expected);

    // Stripe makes this refund, and its answer is lost.
    script_refund(&world, "The lamp flickers", "2001", 3500);
    to_stripe.stall_after("POST /v1/refunds");
    let run = r#"interlock run support 'The lamp flickers' --thread c2 --context "$(./context.sh c2)" --detach"#;
    let task = example.output(run, 0).await;
    let refunds = format!("curl -fsS --oauth2-bearer \"$STRIPE_KEY\" http://127.0.0.1:{stripe}/v1/refunds");
    eventually("the third refund", async || parsed(&example.output(&refunds, 0).await)["data"][2].is_object()).await;
    to_stripe.cut();
    let doubts = format!("interlock audit --task {task}");
    until("a doubt", async || example.output(&doubts, 0).await, |audit| audit.contains("doubt")).await;
    to_stripe.heal();
    example.output(&format!("interlock tasks watch --wait {task}"), 0).await;
    expected.add("c2", "2001", 3500);
    assert_eq!(Books::read(&example).await, expected);
    postgres.stop().await;
}
