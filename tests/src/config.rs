//! Completes a test's `interlock.toml`, so that the test states only what it is about.

use crate::api::secret;
use toml::{Table, Value, toml};

/// The variable that holds `store.url`, so that each process can be given its own way to Redis.
pub const STORE_URL: &str = "TEST_STORE_URL";

const TOKENS: [(&str, &[&str]); 8] = [
    ("admin", &["submit", "approve", "operate"]),
    ("shop", &["submit"]),
    ("desk", &["submit"]),
    ("approver", &["approve"]),
    ("second_approver", &["approve"]),
    ("operator", &["operate"]),
    ("worker", &["work"]),
    ("monitor", &["monitor"]),
];

/// Later layers override earlier ones, setting by setting. See [`crate::Cluster`] for what is filled in.
pub fn complete(layers: &[String], world_url: &str) -> String {
    let store_url = format!("${{{STORE_URL}}}");
    let mut config = toml! {
        [store]
        url = store_url

        [models.scripted]
        api = "anthropic"
        model = "scripted"
        api_key = "scripted-model-key"
        base_url = world_url
    };
    let token = |secret: String, roles: Vec<&str>| toml! { secret = secret roles = roles };
    let tokens = TOKENS.map(|(name, roles)| (name.into(), token(secret(name), roles.into()).into()));
    config.insert("tokens".into(), Table::from_iter(tokens).into());
    for layer in layers {
        let layer = layer.replace("$WORLD", world_url);
        merge(&mut config, layer.parse().unwrap_or_else(|error| panic!("the test's config is not TOML: {error}")));
    }
    for (_, agent) in sections(&mut config, "agents") {
        agent.entry("model").or_insert("scripted".into());
        agent.entry("instructions").or_insert("Do as you are asked.".into());
    }
    for (name, tool) in sections(&mut config, "tools") {
        tool.entry("schema").or_insert(toml! { type = "object" }.into());
        if !["http", "command", "caller"].iter().any(|transport| tool.contains_key(*transport)) {
            tool.insert("http".into(), toml! { method = "POST" }.into());
        }
        if let Some(http) = tool.get_mut("http").and_then(|http| http.as_table_mut()) {
            http.entry("url").or_insert(format!("{world_url}/tools/{name}").into());
        }
    }
    config.to_string()
}

fn sections<'a>(config: &'a mut Table, kind: &str) -> impl Iterator<Item = (&'a String, &'a mut Table)> {
    let sections = config.get_mut(kind).and_then(Value::as_table_mut).into_iter().flatten();
    sections.filter_map(|(name, section)| Some((name, section.as_table_mut()?)))
}

fn merge(base: &mut Table, layer: Table) {
    for (name, value) in layer {
        match (base.get_mut(&name), value) {
            (Some(Value::Table(base)), Value::Table(layer)) => merge(base, layer),
            (_, value) => drop(base.insert(name, value)),
        }
    }
}

#[test]
fn a_later_layer_changes_only_what_it_names() {
    let layers = ["[tools.pay]\nkey = ['id']\ntimeout = '9s'".into(), "tools.pay.timeout = '1s'".into()];
    let config: Table = complete(&layers, "http://world").parse().unwrap();
    let pay = toml! {
        key = ["id"]
        timeout = "1s"
        schema = { type = "object" }
        http = { method = "POST", url = "http://world/tools/pay" }
    };
    assert_eq!(config["tools"]["pay"], pay.into());
    assert_eq!(config["store"]["url"].as_str(), Some("${TEST_STORE_URL}"));
}
