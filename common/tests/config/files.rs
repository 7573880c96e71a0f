//! Configuration files, as people write and save them.

use interlock_common::config::{Config, Encoding, Risk, Role, Template, TransportConfig};
use std::path::Path;

const BILLING: &str = r#"[store]
url = "redis://127.0.0.1:6379"
[tokens.finance]
secret = "hunter2-0123456789"
roles = ["submit", "approve"]
[models.claude]
api = "anthropic"
model = "claude-opus-5-6"
api_key = "${NO_SUCH_KEY}"
[agents.billing]
model = "claude"
instructions = """
송장을 처리합니다.
Be brief."""
tools = ["pay", "find", "git__*"]
delegates = ["billing"]
budget = { tokens = 1000, deadline = "1h" }
[tools.find]
risk = "read_only"
schema = { type = "object" }
http = { method = "GET", url = "${NO_SUCH_BANK}/payments/{id}" }
[tools.pay]
schema = { type = "object", required = ["id", "amount"] }
http = { url = "https://pay.example.com/payments", headers = { Authorization = "Bearer hunter2" } }
timeout = "30s"
allow = "args.amount <= 10000"
key = ["id"]
auto_approve = { amount = "amount", below = 99.9, per_day = 5000, per = "context.account" }
verify = { tool = "find", args = { id = "args.id" }, happened = "result.found" }
undo = { tool = "git__revert", args = { id = "result.id" } }
[mcp.git]
command = ["mcp-server-git"]
tools.git_log.risk = "read_only"
"#;

fn changed(from: &str, to: &str) -> Result<Config, String> {
    assert!(BILLING.contains(from), "{from}");
    Config::parse(&BILLING.replacen(from, to, 1), ".").map_err(|error| error.to_string())
}

#[test]
fn settings_and_defaults_are_read_without_the_environment() {
    let config = Config::parse(BILLING, ".").unwrap();
    let pay = &config.tools["pay"].policy;
    assert_eq!((pay.risk(), pay.timeout.ms()), (Risk::NonIdempotent, 30_000));
    assert_eq!(pay.auto_approve.as_ref().unwrap().below.unwrap().to_string(), "99.9");
    assert_eq!(config.tokens["finance"].roles, [Role::Submit, Role::Approve]);
    assert_eq!((config.agents["billing"].max_iterations, config.models["claude"].attempts), (10, 8));
    assert_eq!(config.mcp["git"].tools["git_log"].risk(), Risk::ReadOnly);
    assert!(matches!(&config.tools["find"].transport, TransportConfig::Http(http) if http.encoding == Encoding::Query));
    assert_eq!(Vec::from_iter(&config.variables), ["NO_SUCH_BANK", "NO_SUCH_KEY"]);
}

#[test]
fn other_ways_of_saving_and_typing_give_the_same_config() {
    let describe = |config: Config| {
        let policies: Vec<_> = config.tools.values().map(|tool| (&tool.policy, &tool.transport)).collect();
        let agents = (&config.agents, config.agents["billing"].instructions.source());
        format!("{policies:?} {agents:?} {:?} {:?} {:?}", config.tokens, config.models, config.mcp)
    };
    let variants = [
        format!("\u{feff}{}", BILLING.replace('\n', "\r\n")),
        BILLING.replace("read_only", "READ_ONLY").replace("GET", "get").replace("30s", "30 S"),
        BILLING.replace("read_only", " Read-Only ").replace("anthropic", "Anthropic").replace("submit", "Submit"),
        BILLING.replace("\"find\"", "\" find \"").replace("[\"id\"]", "\"id \"").replace("\"https", "\" https"),
    ];
    for text in variants {
        assert_eq!(describe(Config::parse(&text, ".").unwrap()), describe(Config::parse(BILLING, ".").unwrap()));
    }
    for name in ["청구", "बिल्लिंग", "ใบแจ้งหนี้", "a.b-c"] {
        assert!(changed("[tokens.finance]", &format!("[tokens.\"{name}\"]")).is_ok(), "{name}");
    }
}

#[test]
fn each_mistake_is_named_with_its_line_and_never_with_a_secret() {
    let cases = [
        ("timeout", "timout", ":25: tools.pay.timout: unknown key; did you mean `timeout`?"),
        ("[store]", "[stor]", ":1: stor: unknown key; did you mean `store`?"),
        ("url =", "uri =", ":2: store.uri: unknown key; did you mean `url`?"),
        ("per_day", "perday", ":28: tools.pay.auto_approve.perday: unknown key; did you mean `per_day`?"),
        ("git_log.risk", "git_log.rsik", ":33: mcp.git.tools.git_log.rsik: unknown key; did you mean `risk`?"),
        ("\"hunter2-0123456789\"", "hunter2", ":4: not valid TOML"),
        ("\"hunter2-0123456789\"", "\"hunter2", ":4: not valid TOML"),
        ("{ Authorization = \"Bearer hunter2\" }", "\"hunter2\"", ":24: tools.pay.http.headers: expected a table"),
        ("Bearer hunter2", "hunter2\\nX: y", "line break"),
        ("redis://", "http://:hunter2@", ":2: store.url: write redis://"),
        ("\"submit\"", "\"hunter2\"", "use one of: submit, approve, operate, work"),
        ("[models", "[tokens.b]\nsecret = 'hunter2-0123456789'\nroles = ['work']\n[models", "has the same secret"),
        ("-0123456789", "", "at least 16 characters"),
        ("[tokens.finance]", "[tokens.'a b']", "a name has 1 to 64 letters"),
        ("${NO_SUCH_KEY}", "${KEY:-hunter2}", ":9: models.claude.api_key: `${` must open a variable"),
        ("model = \"claude\"", "model = \"claud\"", ":11: agents.billing.model: unknown model `claud`; did you mean"),
        ("\"git__*\"", "\"gti__*\"", "unknown tool `gti__*`; did you mean `git__*`?"),
        ("[\"billing\"]", "[\"refunds\"]", "unknown agent `refunds`"),
        ("tokens = 1000", "tokens = 0", "agents.billing.budget.tokens: write a whole number"),
        ("\"30s\"", "30", "write a duration with its unit"),
        ("30s", "0s", "from 1ms to 10 years"),
        ("30s", "11years", "from 1ms to 10 years"),
        ("30s", "5M", "minutes or months"),
        ("timeout = \"30s\"", "attempts = 3", "tried once"),
        ("timeout = \"30s\"", "then = ['mail']", "unknown tool `mail`"),
        ("timeout = \"30s\"", "risk = 'idempotent'", "tools.pay.verify: only a non-idempotent call"),
        ("timeout = \"30s\"", "risk = 'read_only'", "tools.pay.key: a read-only tool"),
        ("timeout = \"30s\"", "caller = true", ":22: tools.pay: needs exactly one of"),
        ("risk = \"read_only\"\n", "", "`find` needs risk = \"read_only\""),
        ("key = [\"id\"]", "", "needs the tool's key"),
        ("below = 99.9,", "", "`amount` needs a cap"),
        ("args.amount <=", "result.amount <=", "no `result` yet"),
        ("timeout = \"30s\"", "bind.to = 'context.payees[args.id]'", "may read only `context`"),
        ("[tools.pay]", "[tools.delegate]", "reserved"),
        ("[tools.pay]", "[tools.'pay.now']", "models accept only"),
        ("{ type = \"object\" }", "{ type = \"array\" }", "root must have type"),
        ("{ type = \"object\" }", "{ required = 5 }", "not a self-contained JSON Schema: at /required"),
        ("{ type = \"object\" }", "'absent.json'", "absent.json: cannot be read"),
        ("required =", "additionalProperties = false, properties.amount = {}, required =", "unknown argument `id`"),
        ("pay.example.com", "{region}.example.com", "choose the server"),
        ("}/payments/{id}", "}{id}", "choose the server"),
        ("https://pay", "pay", "starts with http"),
        ("mcp-server-git", "{program}", "choose the program"),
        ("[store]", "[limits]\njson_depth = 0\n[store]", ":2: limits.json_depth: write a whole number from 1"),
    ];
    for (from, to, expected) in cases {
        let error = changed(from, to).expect_err(to);
        assert!(error.contains(expected) && !error.contains("hunter2"), "{to}: {error}");
    }
}

#[test]
fn a_schema_may_be_a_file_or_json_text() {
    let (folder, json) = (Path::new(env!("CARGO_TARGET_TMPDIR")), r#"{"type": "object", "required": ["id"]}"#);
    std::fs::write(folder.join("find.json"), format!("\u{feff}{json}\r\n")).unwrap();
    for schema in ["find.json", json] {
        let config = Config::parse(&format!("[tools.find]\ncaller = true\nschema = '{schema}'"), folder).unwrap();
        assert_eq!(config.tools["find"].schema.text(), r#"{"type":"object","required":["id"]}"#);
    }
}

#[test]
fn variables_are_filled_in_and_can_be_escaped() {
    let resolve = |text| Template::new(text).resolve("a.b").map_err(|error| error.to_string());
    assert_eq!(resolve("$5 $${HOME} ${ CARGO_PKG_NAME }é$").unwrap(), "$5 ${HOME} interlock-commoné$");
    assert!(resolve("${NO_SUCH_KEY}").unwrap_err().starts_with("a.b needs the environment variable NO_SUCH_KEY"));
}

#[test]
fn no_damage_to_a_file_causes_a_panic_or_shows_its_secret() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..300 {
        let mut text: Vec<char> = BILLING.chars().collect();
        let at = random.usize(..text.len());
        text[at] = random.choice("\"'{}[]$=.,*\n é0\u{202e}".chars().collect::<Vec<_>>()).unwrap();
        if let Err(error) = Config::parse(&String::from_iter(text), ".").map_err(|error| error.to_string()) {
            assert!(error.starts_with("interlock.toml:") && !error.contains("hunter2"), "{error}");
        }
    }
}
