//! Certificates and proxies, which a subagent takes from its environment.

use crate::support::{assert_has, fixture};
use interlock_tests::{redis::Port, *};
use parking_lot::Mutex;
use std::{path::Path, process::Command, sync::Arc};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

/// Has a certificate of its own making, in `NAME.pem`.
async fn tls_server(folder: &Path, name: &str) -> (Process, Port) {
    let (certificate, key, port) = (format!("{name}.pem"), format!("{name}.key"), Port::reserve());
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1 \
                   -addext basicConstraints=CA:FALSE";
    let mut openssl = Command::new("openssl");
    openssl.args(request.split(' ')).args(["-subj", &format!("/CN={name}"), "-out", &certificate, "-keyout", &key]);
    assert!(openssl.current_dir(folder).output().unwrap().status.success());
    let mut python = Command::new("python3");
    python.current_dir(folder).args([fixture("tls_server.py"), port.number().to_string(), certificate, key]);
    let mut server = Process::spawn(name, python);
    server.logged("ready").await;
    (server, port)
}

/// A proxy that opens tunnels to this one port only. Gives its URL and the heads of its requests.
async fn proxy(port: u16) -> (String, Arc<Mutex<String>>) {
    let (listener, heads) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<String>>::default());
    let (url, seen) = (format!("http://me:pw@{}", listener.local_addr().unwrap()), heads.clone());
    tokio::spawn(async move {
        loop {
            let (mut client, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
            while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await.unwrap() > 0 {}
            seen.lock().push_str(&head);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
        }
    });
    (url, heads)
}

#[tokio::test]
async fn only_a_trusted_server_is_called_directly_or_through_the_proxy() {
    let folder = tempfile::tempdir().unwrap();
    let ((trusted, port), (stranger, other_port)) =
        tokio::join!(tls_server(folder.path(), "trusted"), tls_server(folder.path(), "stranger"));
    let (port, other_port) = (port.number(), other_port.number());
    let config = format!(
        "agents.direct.tools = ['find', 'pay']
         agents.tunnelled.tools = ['find']
         tools.find = {{ risk = 'read_only', http.url = 'https://127.0.0.1:{port}/' }}
         tools.pay = {{ http.url = 'https://127.0.0.1:{other_port}/' }}"
    );
    let authority = folder.path().join("trusted.pem");
    let mut cluster =
        Cluster::builder(&config).subagents(0).env("SSL_CERT_FILE", authority.to_str().unwrap()).start().await;
    let (proxy_url, tunnels) = proxy(port).await;
    cluster.add_subagent(Launch::new().args(&["--agents", "direct"])).await;
    cluster.add_subagent(Launch::new().args(&["--agents", "tunnelled"]).env("HTTPS_PROXY", &proxy_url)).await;
    cluster.world.script("find", [call("find", json!({"n": 1}))]);
    cluster.world.script("pay", [call("pay", json!({}))]);

    assert_task(&cluster.api.run("direct", "find").await, "completed", &["succeeded"]);
    assert_eq!(*tunnels.lock(), "");
    assert_task(&cluster.api.run("tunnelled", "find").await, "completed", &["succeeded"]);
    assert_eq!(cluster.world.told("find")[0].text, r#"{"n":1}"#);
    [&format!("CONNECT 127.0.0.1:{port} "), "Basic bWU6cHc="].iter().for_each(|part| assert_has(&tunnels.lock(), part));

    let id = cluster.api.submit("direct", "pay").await;
    cluster.api.approve(&id).await;
    assert_task(&cluster.api.ended(&id).await, "failed", &["failed"]);
    assert_has(&cluster.world.told("pay")[0].text, "certificate");
    assert_eq!([trusted, stranger].map(|server| server.log().matches("POST").count()), [2, 0]);
}
