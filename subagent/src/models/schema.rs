//! A tool's schema as model APIs accept it. One that they refuse fails the whole request, for every tool.
//!
//! This only guides the model: arguments are checked against the original.

use serde_json::{Map, Value, json};

const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const NOT_AT_ROOT: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "enum", "const", "$ref"];
const ONE_SCHEMA: [&str; 8] =
    ["items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"];
const NAMED_SCHEMAS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
/// How many branches and references are looked into for the root's properties.
const BRANCHES_MAX: usize = 256;

type Object = Map<String, Value>;

pub fn legal(schema: &str, is_legal_property: fn(&str) -> bool) -> Value {
    let original = serde_json::from_str(schema).unwrap_or(Value::Null);
    let mut root = original.as_object().cloned().unwrap_or_default();
    let rules: Object = NOT_AT_ROOT.into_iter().filter_map(|word| root.shift_remove_entry(word)).collect();
    if !rules.is_empty() {
        root.insert("properties".into(), gather_properties(&original).into());
        root.shift_remove("additionalProperties");
        describe(&mut root, "The arguments must also fit", rules);
    }
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert(json!({}));
    modernise(&mut root, is_legal_property);
    root.into()
}

/// The properties of the root and of all its branches. A name with several shapes gets any of them.
fn gather_properties(root: &Value) -> Object {
    let mut shapes = Object::new();
    let mut branches = std::collections::VecDeque::from([root]);
    for _ in 0..BRANCHES_MAX {
        let Some(branch) = branches.pop_front() else { break };
        for (name, shape) in branch["properties"].as_object().into_iter().flatten() {
            let known = shapes.entry(name).or_insert(json!([])).as_array_mut();
            known.filter(|known| !known.contains(shape)).into_iter().for_each(|known| known.push(shape.clone()));
        }
        branches.extend(UNIONS.iter().filter_map(|word| branch[word].as_array()).flatten());
        branches.extend(branch["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?)));
    }
    for shape in shapes.values_mut() {
        *shape = if shape[1].is_null() { shape[0].take() } else { json!({"anyOf": shape}) };
    }
    shapes
}

/// Rewrites what only older drafts allow, and what an API demands beyond the standard.
fn modernise(schema: &mut Object, is_legal_property: fn(&str) -> bool) {
    schema.shift_remove("$schema");
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if schema.get(flag).is_some_and(Value::is_boolean)
            && schema.shift_remove(flag) == Some(true.into())
            && let Some(bound) = schema.shift_remove(bound)
        {
            schema.insert(flag.into(), bound);
        }
    }
    if let Some(tuple) = schema.get_mut("items").filter(|items| items.is_array()) {
        let tuple = std::mem::replace(tuple, json!({}));
        schema.insert("prefixItems".into(), tuple);
    }
    let types = schema.get("type").map(|kind| kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice));
    if types.is_some_and(|types| types.iter().any(|kind| kind == "array")) {
        schema.entry("items").or_insert(json!({}));
    }
    set_aside_properties(schema, is_legal_property);
    for (word, value) in schema {
        let inner: Vec<&mut Value> = match (word.as_str(), value) {
            (word, Value::Object(named)) if NAMED_SCHEMAS.contains(&word) => named.values_mut().collect(),
            (word, Value::Array(all)) if UNIONS.contains(&word) || word == "prefixItems" => all.iter_mut().collect(),
            (word, one) if ONE_SCHEMA.contains(&word) => vec![one],
            _ => Vec::new(),
        };
        inner.into_iter().filter_map(Value::as_object_mut).for_each(|inner| modernise(inner, is_legal_property));
    }
}

/// A property whose name an API refuses is described in words, so the model still writes its real name.
fn set_aside_properties(schema: &mut Object, is_legal: fn(&str) -> bool) {
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return };
    let aside: Object;
    (*properties, aside) = std::mem::take(properties).into_iter().partition(|(name, _)| is_legal(name));
    if aside.is_empty() {
        return;
    }
    let mut rules = Object::from_iter([("properties".into(), aside.into())]);
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        rules.insert("required".into(), required.clone().into());
        required.retain(|name| name.as_str().is_some_and(is_legal));
    }
    schema.insert("additionalProperties".into(), true.into());
    describe(schema, "It also has these", rules);
}

fn describe(schema: &mut Object, lead: &str, rules: Object) {
    let before = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    let description = format!("{before} {lead}: {}", Value::Object(rules));
    schema.insert("description".into(), description.trim_start().into());
}
