//! Random templates and forms. The tests of the edges put random arguments into fixed templates.

use crate::{
    random::{self, cases},
    server::{Server, answer},
    support::{Tools, awkward, done},
};
use fastrand::Rng;
use interlock_common::{arguments::plain, tool::Outcome};
use interlock_tests::{Value, json};
use url::form_urlencoded;

const NAMES: [&str; 3] = ["a", "_b-2", "금액"];

fn arguments(random: &mut Rng) -> Value {
    NAMES.into_iter().map(|name| (name, format!("x{}x", awkward(random).replace('.', "")))).collect()
}

/// A template, and what it must become. `texts` are pairs of the same.
fn template(random: &mut Rng, arguments: &Value, texts: &[(&str, &str)]) -> (String, String) {
    let mut piece = || match (random.bool(), random.choice(NAMES).unwrap(), random.choice(texts).unwrap()) {
        (true, name, _) => (format!("{{{name}}}"), plain(&arguments[name])),
        (false, _, (written, meant)) => (written.to_string(), meant.to_string()),
    };
    (0..4).map(|_| piece()).collect()
}

#[tokio::test]
async fn each_word_of_a_command_is_filled_in_once_and_its_other_braces_stay() {
    let same = ["{}", "{ a}", "{1}", "}", "{\"k\":", "=", " ", "'", "*", "\\", "송장", "-"].map(|text| (text, text));
    let texts = [&same[..], &[("{{a}}", "{a}"), ("$${a}", "${a}")]].concat();
    for mut case in cases(20) {
        let arguments = arguments(&mut case.random);
        let (words, meant): (Vec<_>, Vec<_>) = (0..30).map(|_| template(&mut case.random, &arguments, &texts)).unzip();
        let command = [vec!["printf".into(), r"%s\0".into()], words.clone()].concat();
        let printed = done(Tools::one(&format!("command = {}", json!(command))).call("t", arguments).await);
        assert_eq!(Vec::from_iter(printed.split_terminator('\0')), meant, "{words:?}");
    }
}

#[tokio::test]
async fn a_url_keeps_its_steps_and_parameters_wherever_its_arguments_stand() {
    let server = Server::giving(answer(200, "{}")).await;
    let texts = [("v1", "v1"), ("-", "-"), (":", ":"), ("%2F", "/"), ("%20", " "), ("송장", "송장"), ("{{a}}", "{a}")];
    for mut case in cases(100) {
        let arguments = arguments(&mut case.random);
        let [first, second, query] = [(); 3].map(|()| template(&mut case.random, &arguments, &texts));
        let url = format!("{}/{}/{}?q={}&v=1", server.url, first.0, second.0, query.0);
        done(Tools::one(&format!("http.url = '{url}'")).call("t", arguments.clone()).await);

        let sent = url::Url::parse(&(server.url.clone() + &server.last().target)).unwrap();
        let decoded = |step: &str| form_urlencoded::parse(step.as_bytes()).next().unwrap().0.into_owned();
        assert_eq!(Vec::from_iter(sent.path_segments().unwrap().map(decoded)), [first.1, second.1], "{url}");
        assert_eq!(Vec::from_iter(sent.query_pairs()), [("q".into(), query.1.into()), ("v".into(), "1".into())]);
        for name in NAMES {
            let is_taken = url.replace("{{a}}", "").contains(&format!("{{{name}}}"));
            assert_eq!(server.last().json().get(name), (!is_taken).then(|| &arguments[name]), "{url}");
        }
    }
}

fn leaves(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(leaves).sum(),
        Value::Object(fields) => fields.values().map(leaves).sum(),
        other => usize::from(!other.is_null()),
    }
}

#[tokio::test]
async fn each_pair_of_a_form_leads_back_to_its_value_or_the_call_is_not_sent() {
    let server = Server::giving(answer(200, "{}")).await;
    let tools = Tools::one(&format!("risk = 'idempotent'\nhttp = {{ url = '{}', encoding = 'form' }}", server.url));
    let (mut sent, mut refused) = (0, 0);
    for mut case in cases(300) {
        let arguments = json!({"a": random::object(&mut case.random, 2), "b": random::value(&mut case.random, 2)});
        if let Outcome::NeverSent(failure) = tools.call("t", arguments.clone()).await {
            refused += 1;
            assert!(failure.answer.contains("square bracket"), "{failure:?}");
            continue;
        }
        sent += 1;
        let body = server.last().body;
        for (name, text) in form_urlencoded::parse(body.as_bytes()) {
            let found = name.replace(']', "").split('[').fold(&arguments, |value, step| match value {
                Value::Array(items) => &items[step.parse::<usize>().unwrap()],
                fields => &fields[step],
            });
            assert_eq!(plain(found), text, "{name}");
        }
        assert_eq!(form_urlencoded::parse(body.as_bytes()).count(), leaves(&arguments), "{body}");
    }
    assert!(sent > 200 && refused > 0, "{sent} {refused}");
}
