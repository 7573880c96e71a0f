//! Canonical arguments, and the keys that are derived from them.

use crate::random::{self, cases};
use fastrand::Rng;
use interlock_common::{
    arguments::{self, canonical, redacted},
    config::Config,
    rules::keys,
};
use interlock_proto::TaskRecord;
use interlock_tests::{Value, json};

fn parse(text: &str) -> Result<Value, arguments::ArgumentsError> {
    arguments::parse(text, 1 << 20, 64)
}

/// One of the many ways to write the value.
fn spell(random: &mut Rng, value: &Value) -> String {
    let spelled = match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(|item| spell(random, item))).join(",")),
        Value::Object(fields) => {
            let field = |(name, field)| format!("{}:{}", spell(random, &json!(name)), spell(random, field));
            let mut fields = Vec::from_iter(fields.iter().map(field));
            random.shuffle(&mut fields);
            format!("{{{}}}", fields.join(","))
        }
        Value::String(text) if random.bool() => {
            format!("\"{}\"", String::from_iter(text.encode_utf16().map(|unit| format!("\\u{unit:04X}"))))
        }
        Value::Number(number) => match number.as_i64().filter(|whole| whole.unsigned_abs() < 1 << 53) {
            Some(0) => random.choice(["0", "-0", "0.0", "-0.0", "0e5"]).unwrap().into(),
            Some(whole) => format!("{whole}{}", random.choice(["", ".0", ".000", "e0", "00E-2"]).unwrap()),
            None if number.is_f64() => format!("{number}{}", random.choice(["", "00", "e0"]).unwrap()),
            None => number.to_string(),
        },
        Value::Null | Value::Bool(_) | Value::String(_) => value.to_string(),
    };
    let mut space = || random.choice(["", "", " ", "\r\n", "\t"]).unwrap();
    format!("{}{spelled}{}", space(), space())
}

fn tool(settings: &str) -> Config {
    Config::parse(&format!("[tools.t]\nschema = {{ type = 'object' }}\ncaller = true\n{settings}"), ".").unwrap()
}

fn key(config: &Config, tree: &str, arguments: &Value) -> Option<String> {
    let task = TaskRecord { id: tree.into(), ..TaskRecord::default() };
    keys::derive("interlock", &task, "t", &config.tools["t"].policy, arguments).ok()
}

#[test]
fn every_spelling_has_one_canonical_form_and_one_key_and_loses_nothing() {
    let unkeyed = tool("");
    for mut case in cases(1000) {
        let value = random::object(&mut case.random, 3);
        let read = parse(&spell(&mut case.random, &value)).unwrap();
        assert_eq!(canonical(&read), canonical(&value));
        assert_eq!(parse(&canonical(&read)).unwrap(), value);
        assert_eq!(key(&unkeyed, "tree", &read).unwrap(), key(&unkeyed, "tree", &value).unwrap());
    }
}

#[test]
fn any_change_of_meaning_changes_the_key() {
    let unkeyed = tool("");
    for mut case in cases(1000) {
        let before = json!({"a": random::object(&mut case.random, 3)});
        let mut after = before.clone();
        *random::part(&mut case.random, &mut after["a"]) = random::value(&mut case.random, 1);
        assert_eq!(
            key(&unkeyed, "tree", &before) == key(&unkeyed, "tree", &after),
            before == after,
            "{before} {after}"
        );
        assert_ne!(key(&unkeyed, "tree", &before), key(&unkeyed, "another", &before));
    }
}

#[test]
fn a_named_key_covers_its_arguments_apart_and_nothing_else() {
    let (keyed, reordered) = (tool("key = ['a', 'b']"), tool("key = ['b', 'a']"));
    for mut case in cases(1000) {
        let random = &mut case.random;
        let (a, moved, b) = (random::text(random), random::text(random), random::text(random));
        let mut arguments = json!({"a": format!("{a}{moved}"), "b": b, "memo": random::value(random, 2)});
        let first = key(&keyed, "tree", &arguments).unwrap();
        arguments["memo"] = random::value(random, 2);
        assert_eq!(key(&reordered, "another", &arguments).unwrap(), first);
        assert_eq!(keys::base(&keys::header(&first, random.u32(1..))), first);

        let shifted = key(&keyed, "tree", &json!({"a": a, "b": format!("{moved}{b}")})).unwrap();
        assert_eq!(shifted == first, moved.is_empty());
        assert_eq!(key(&keyed, "tree", &json!({"a": a, "b": null})), None);
    }
}

/// A paid invoice would be paid again if an upgrade derived its key otherwise.
#[test]
fn keys_stay_as_they_are_stored() {
    let arguments = json!({"invoice_id": "송장-7", "amount": 42.0, "lines": [{"b": 0.5, "a": null}]});
    assert_eq!(key(&tool(""), "tree", &arguments).unwrap(), "90836d17-824f-54eb-89eb-f6614d1fa47b");
    assert_eq!(key(&tool("key = ['invoice_id']"), "tree", &arguments).unwrap(), "1cb34c8e-54c3-5de1-86bb-9e041c2e9bc3");
}

#[test]
fn damaged_arguments_are_refused_or_stable_and_never_show_what_is_redacted() {
    let (mut read, mut refused) = (0, 0);
    for mut case in cases(2000) {
        let random = &mut case.random;
        let mut value = json!({"a": random::value(random, 2), "b": random::value(random, 2)});
        *random::part(random, &mut value["a"]) = json!({"card": ["hush-hush"]});
        let mut bytes = spell(random, &value).into_bytes();
        assert!(!redacted(str::from_utf8(&bytes).unwrap(), &["card".into()]).contains("hush"));

        random::damage(random, &mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        if let Ok(value) = parse(&text) {
            read += 1;
            assert_eq!(canonical(&parse(&canonical(&value)).unwrap()), canonical(&value));
        } else {
            refused += 1;
            assert!(text.parse::<Value>().is_ok() || !redacted(&text, &["card".into()]).contains("hush"));
        }
    }
    assert!(read > 100 && refused > 100, "{read} {refused}");
}
