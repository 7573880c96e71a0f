//! Expressions and schemas, as a policy uses them.

use interlock_common::{
    expr::{Expr, Scope},
    schema::Schema,
};
use serde_json::{Value, json};

fn value(source: &str, args: Value) -> Result<Value, String> {
    let scope = Scope { args: Some(&args), key: Some("k-1"), ..Scope::default() };
    Expr::compile(source)?.value(scope).map_err(|error| error.to_string())
}

#[test]
fn numbers_mix_and_stay_exact() {
    let cases = [
        ("args.n <= 10000", json!(42.5), json!(true)),
        ("args.n > 99.5 && args.n == 100.0 && args.n in [100.0]", json!(100), json!(true)),
        ("args.n * 100", json!(19.99), json!(1999)),
        ("args.n / 100", json!(5099), json!(50.99)),
        ("int(args.n / 100)", json!(5099), json!(50)),
        ("args.n + 0.2 == 0.3", json!(0.1), json!(true)),
        ("args.n % 2 - 3u", json!(7.0), json!(-2)),
        ("args.n + 1", json!(9007199254740992_i64), json!(9007199254740993_i64)),
        ("args.n == 9007199254740992", json!(9007199254740993_i64), json!(false)),
        ("[args.n, args.n > 1]", json!(u64::MAX), json!([u64::MAX, true])),
        ("args.n.map(x, {'c': x * 100})", json!([1.1, 2]), json!([{"c": 110}, {"c": 200}])),
        ("args.n.exists_one(x, x * 2 == 3)", json!([1.5, 2]), json!(true)),
    ];
    for (source, n, expected) in cases {
        assert_eq!(value(source, json!({ "n": n })), Ok(expected), "{source}");
    }
}

#[test]
fn text_lists_and_the_key_are_at_hand() {
    let args = json!({"to": "Kim@Example.com"});
    assert_eq!(value("'메일 ' + args.to + call.key", args.clone()), Ok(json!("메일 Kim@Example.comk-1")));
    let source = "args.to.lowerAscii().endsWith('example.com') && args.to.matches('^K') && !has(context.account) \
                  && type(args.to) == string && size([1] + [2]) == 2";
    assert_eq!(value(source, args), Ok(json!(true)));
}

#[test]
fn mistakes_are_found_when_compiling() {
    let deep = format!("{}1{}", "(".repeat(2000), ")".repeat(2000));
    let cases = [
        ("arg.amount < 5", "unknown variable `arg`"),
        ("args.currency == USD", "unknown variable `USD`"),
        ("args.to.endswith('x')", "unknown function `endswith`"),
        ("args.amount <", "not a CEL expression"),
        (&deep, "32 levels"),
        (&format!("1{}", "+1".repeat(8000)), "32 levels"),
        (&format!("args{}", ".a".repeat(8000)), "32 levels"),
        (" ", "an expression has"),
    ];
    for (source, expected) in cases {
        let error = Expr::compile(source).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_deepest_expression_fits_an_ordinary_stack() {
    assert_eq!(value(&format!("1{}", " + 1".repeat(31)), json!({})), Ok(json!(32)));
    assert_eq!(value(&format!("{}true{}", "[1].all(x, ".repeat(15), ")".repeat(15)), json!({})), Ok(json!(true)));
}

#[test]
fn errors_never_hold_a_value() {
    let args = json!({"card": "4242-4242", "n": 4242, "big": 1e300});
    let sources = [
        "args.card < 5",
        "args.card * 2",
        "args.card + 1",
        "int(args.card)",
        "{'a': 1}[args.card]",
        "[1][args.n]",
        "args.n / 0",
        "args.big * 2",
        "args.n * 9223372036854775807",
        "'a'.matches(args.card + '(')",
        "args.card ? 1 : 2",
        "bytes(args.card)",
    ];
    for source in sources {
        let error = value(source, args.clone()).unwrap_err();
        assert!(error.contains("could not be evaluated") && !error.contains("4242"), "{error}");
    }
    assert!(value("args.amount", args.clone()).unwrap_err().contains("`amount` is missing"));
    let not_boolean = Expr::compile("args.card").unwrap().holds(Scope { args: Some(&args), ..Scope::default() });
    assert!(not_boolean.unwrap_err().to_string().ends_with("neither true nor false"));
}

#[test]
fn an_expensive_expression_is_stopped() {
    let source = "args.n.all(a, args.n.all(b, args.n.all(c, a + b + c >= 0))) || true";
    assert!(value(source, json!({"n": vec![1; 5000]})).unwrap_err().contains("took more than"));
}

#[test]
fn a_misfit_is_named_by_place_without_its_value() {
    let schema = json!({"required": ["id"], "properties": {"cards": {"items": {"type": "integer"}}}});
    let error = Schema::compile(schema).unwrap().check(&json!({"cards": vec!["4242"; 100]})).unwrap_err();
    assert!(error.contains("at /cards/0: ") && error.contains("\"id\"") && error.ends_with("and more"), "{error}");
    assert!(!error.contains("4242"), "{error}");
}

#[test]
fn no_pattern_runs_without_end() {
    for pattern in ["^(a+)+$", "^(?!b)(a+)+\\1$"] {
        let schema = Schema::compile(json!({"properties": {"s": {"pattern": pattern}}})).unwrap();
        assert_eq!(schema.check(&json!({"s": "aa"})), Ok(()));
        assert!(schema.check(&json!({"s": "a".repeat(5000) + "!"})).is_err());
    }
}

#[test]
fn a_reference_cannot_leave_its_schema() {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(folder.join("outside.json"), "{}").unwrap();
    assert!(Schema::compile(json!({"$ref": format!("file://{}/outside.json", folder.display())})).is_err());
    assert!(Schema::compile(json!({"$ref": "#/$defs/a", "$defs": {"a": {}}})).is_ok());
}

#[test]
fn references_cannot_make_a_check_run_without_end() {
    let link = |n: u32| json!({"$ref": format!("#/$defs/d{n}")});
    let mut doubling: serde_json::Map<_, _> =
        (0..60).map(|n| (format!("d{n}"), json!({"allOf": [link(n + 1), link(n + 1)]}))).collect();
    doubling.insert("d60".into(), json!({"required": ["b"]}));
    let step = json!({"properties": {"a": {"$ref": "#"}}, "required": ["a"]});
    let deep = (0..60).fold(json!({}), |inner, _| json!({"a": inner}));
    let draft_7 = "http://json-schema.org/draft-07/schema#";
    for schema in [
        json!({"anyOf": [step, step]}),
        json!({"$schema": draft_7, "oneOf": [step, step]}),
        json!({"$ref": "#/$defs/d0", "$defs": doubling}),
    ] {
        assert!(Schema::compile(schema).unwrap().check(&deep).unwrap_err().starts_with("at /"));
    }
    let nested = Schema::compile(json!({"properties": {"a": link(0)}, "$defs": {"d0": {"type": "string"}}})).unwrap();
    assert!(nested.check(&deep).unwrap_err().starts_with("at /a: "));
}
