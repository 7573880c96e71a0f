//! TLS, ACL users and passwords.

use super::*;
use interlock_tests::redis::Port;
use std::process::Command;
use tempfile::TempDir;

/// Makes `NAME.crt`, which vouches for itself as 127.0.0.1, and its key.
fn certificate(folder: &Path, name: &str) -> [String; 2] {
    let [certificate, key] = ["crt", "key"].map(|kind| format!("{}/{name}.{kind}", folder.display()));
    let fixed = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test \
                 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let made = Command::new("openssl").args(fixed.split(' ')).args(["-out", &certificate, "-keyout", &key]).output();
    assert!(made.as_ref().unwrap().status.success(), "{made:?}");
    [certificate, key]
}

#[tokio::test]
async fn tls_trusts_only_the_named_authority() {
    let (folder, port) = (TempDir::new().unwrap(), Port::reserve());
    let ([own, key], [other, _]) = (certificate(folder.path(), "own"), certificate(folder.path(), "other"));
    let port = port.number().to_string();
    let tls = ["--tls-port", &port, "--tls-cert-file", &own, "--tls-key-file", &key, "--tls-auth-clients", "no"];
    let redis = server(&tls).await;
    let trusting = |url: &str, file: &str| StoreConfig { ca_file: Some(file.into()), ..config(url, None) };
    let url = format!("rediss://127.0.0.1:{port}");

    let store = Subject::new(open_backend(&trusting(&url, "own.crt"), folder.path()).await.unwrap());
    crate::conformance::only_applied_commits_signal(&store).await;
    assert_refused(&trusting(&url, &other), &["certificate", "store.ca_file"]).await;
    assert_refused(&config(&url, None), &["certificate", "store.ca_file"]).await;
    assert_refused(&trusting(&url, &key), &["store.ca_file"]).await;
    assert_refused(&trusting(&url, "missing.crt"), &["store.ca_file", "missing.crt"]).await;
    assert_refused(&trusting(&redis.url(), &own), &["rediss://"]).await;
}

/// The rules that the manual gives.
fn documented_rules() -> Vec<&'static str> {
    let manual = include_str!("../../../../docs/store.md");
    let line = manual.lines().find_map(|line| line.strip_prefix("ACL SETUSER interlock on >PASSWORD "));
    line.unwrap().split(' ').collect()
}

#[tokio::test]
async fn the_documented_acl_user_is_enough_and_a_narrower_one_is_refused() {
    let redis = server(&[]).await;
    let allow = async |rules: &[&str]| redis.command::<()>(&[&["ACL", "SETUSER", "interlock"], rules].concat()).await;
    allow(&["on", ">p@ss/w#rd"]).await;
    allow(&documented_rules()).await;
    let config = config(&format!("redis://interlock:p%40ss%2Fw%23rd@127.0.0.1:{}/3", redis.port()), None);
    let store = open(&config).await;
    crate::conformance::only_applied_commits_signal(&store).await;
    model::agrees_with_memory(&store).await;
    assert_eq!(redis.command::<u64>(&["DBSIZE"]).await, 0, "all is in database 3");

    allow(&["-xadd", "resetchannels"]).await;
    assert_refused(&config, &["XADD", "PUBLISH", "&{interlock}*"]).await;
}

#[tokio::test]
async fn no_error_shows_the_password() {
    let (redis, nobody) = (server(&["--requirepass", "right"]).await, Port::reserve());
    let without_hello = server(&["--rename-command", "HELLO", ""]).await;
    let at = |credentials: &str, port: u16| format!("redis://{credentials}@127.0.0.1:{port}");
    open(&config(&at(":right", redis.port()), None)).await;
    assert_refused(&config(&redis.url(), None), &["password in store.url"]).await;

    let cases = [
        (at(":hunter2", redis.port()), "password in store.url"),
        (at("nobody:hunter2", redis.port()), "password in store.url"),
        (at(":hunter2", without_hello.port()), "Redis 7.0"),
        (at(":hunter2/x", redis.port()), "percent-encode"),
        (at("localhost:1#hunter2", redis.port()), "percent-encode"),
        (at(":hunter2", redis.port()).replace("redis:", "http:"), "redis://"),
        (at(":hunter2${INTERLOCK_TEST_UNSET}", redis.port()), "INTERLOCK_TEST_UNSET"),
    ];
    for (url, remedy) in cases {
        let error = assert_refused(&config(&url, None), &[remedy]).await;
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
    }
    let down = open_backend(&config(&at(":hunter2", nobody.number()), None), Path::new(".")).await.err().unwrap();
    assert!(matches!(&down, StoreError::Unavailable(text) if !text.contains("hunter2")), "{down}");
}
