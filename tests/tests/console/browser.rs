//! One tab of a headless Chromium, driven by the DevTools protocol with a real mouse and keyboard.

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{SinkExt, StreamExt};
use interlock_tests::{Process, Value, eventually, in_time, json, secret, until};
use std::process::Command;
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async};

/// All but the first two keep it off the network.
const FLAGS: [&str; 10] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-port=0",
];
const ANNOUNCEMENT: &str = "DevTools listening on ";

pub struct Browser {
    /// Uncaught exceptions, and whatever the content security policy blocked.
    pub complaints: Vec<String>,
    /// The texts of the dialogs that opened. Each is accepted.
    pub dialogs: Vec<String>,
    socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    session: Option<Value>,
    sent: u64,
    _process: Process,
    _profile: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        let (profile, mut command) = (TempDir::new().unwrap(), Command::new("chromium"));
        command.args(FLAGS).arg(format!("--user-data-dir={}", profile.path().display()));
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox")).env("TMPDIR", profile.path());
        command.arg("--no-startup-window");
        let mut process = Process::spawn("chromium", command);
        process.logged(ANNOUNCEMENT).await;
        let log = process.log();
        let url = log.lines().find_map(|line| line.strip_prefix(ANNOUNCEMENT)).unwrap();
        let (socket, _) = connect_async(url).await.unwrap();
        let (complaints, dialogs) = (Vec::new(), Vec::new());
        let mut it = Self { complaints, dialogs, socket, session: None, sent: 0, _process: process, _profile: profile };

        let tab = it.call("Target.createTarget", json!({"url": "about:blank"})).await;
        let mut attached =
            it.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true})).await;
        it.session = Some(attached["sessionId"].take());
        for domain in ["Page", "Runtime", "Log"] {
            it.call(&format!("{domain}.enable"), json!({})).await;
        }
        it.resize(1280, 800).await;
        it
    }

    /// Follows the address as someone who is signed out, and signs in on the way.
    pub async fn signed_in(token: &str, url: &str) -> Self {
        let mut browser = Self::start().await;
        browser.open(url).await;
        browser.sign_in(token).await;
        browser
    }

    pub async fn sign_in(&mut self, token: &str) {
        self.fill("[name=token]", &secret(token)).await;
        self.press("Enter").await;
        self.sees(".visitor", token).await;
    }

    /// Returns once the page has loaded.
    pub async fn open(&mut self, url: &str) {
        self.eval("window.isLeft = true").await;
        self.call("Page.navigate", json!({"url": url})).await;
        self.holds("!window.isLeft && document.readyState === 'complete'").await;
    }

    pub async fn resize(&mut self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics).await;
    }

    /// `light` or `dark`.
    pub async fn prefer(&mut self, scheme: &str) {
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.call("Emulation.setEmulatedMedia", json!({"features": features})).await;
    }

    pub async fn screenshot(&mut self) -> Vec<u8> {
        BASE64_STANDARD.decode(self.call("Page.captureScreenshot", json!({})).await["data"].as_str().unwrap()).unwrap()
    }

    /// Null if it throws, or if the page is replaced meanwhile.
    pub async fn eval(&mut self, script: &str) -> Value {
        let request = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        self.exchange("Runtime.evaluate", request).await["result"]["result"]["value"].take()
    }

    pub async fn holds(&mut self, condition: &str) {
        eventually(condition, async || self.eval(condition).await == true).await;
    }

    /// What a reader sees in all that match.
    pub async fn text(&mut self, selector: &str) -> String {
        let script = format!("[...document.querySelectorAll({})].map(it => it.innerText).join('\\n')", json!(selector));
        self.eval(&script).await.as_str().unwrap_or_default().into()
    }

    pub async fn sees(&mut self, selector: &str, text: &str) {
        until(&format!("{text:?} in {selector}"), async || self.text(selector).await, |seen| seen.contains(text)).await;
    }

    /// Waits until the pointer can reach it, and aims again if it has moved away by the time of the click.
    pub async fn click(&mut self, selector: &str) {
        let aim = format!(
            "{{ const it = document.querySelector({});
                it.scrollIntoView({{ block: 'center' }});
                window.isMissed = true;
                it.addEventListener('click', () => (window.isMissed = false));
                const {{ left, top, width, height }} = it.getClientRects()[0];
                const [x, y] = [left + width / 2, top + height / 2];
                document.readyState === 'complete' && it.contains(document.elementFromPoint(x, y)) && [x, y] }}",
            json!(selector)
        );
        let attempt = async || {
            let Value::Array(point) = self.eval(&aim).await else { return false };
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({"type": kind, "x": point[0], "y": point[1], "button": "left", "clickCount": 1});
                self.call("Input.dispatchMouseEvent", event).await;
            }
            self.eval("window.isMissed").await != true
        };
        eventually(&format!("a click on {selector}"), attempt).await;
    }

    /// Types over what the field holds.
    pub async fn fill(&mut self, selector: &str, text: &str) {
        self.click(selector).await;
        self.eval("document.activeElement.select()").await;
        self.call("Input.insertText", json!({"text": text})).await;
    }

    /// `Enter`, `Tab` or a letter.
    pub async fn press(&mut self, key: &str) {
        let (text, code) = match key {
            "Enter" => ("\r", 13),
            "Tab" => ("", 9),
            letter => (letter, letter.as_bytes()[0].to_ascii_uppercase()),
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event).await;
        }
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        let mut answer = self.exchange(method, params).await;
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].take()
    }

    async fn exchange(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params).await;
        loop {
            let message = in_time(method, self.socket.next()).await.expect("Chromium is running").unwrap();
            let message: Value = serde_json::from_slice(&message.into_data()).unwrap();
            let params = &message["params"];
            match message["method"].as_str() {
                None if message["id"] == id => return message,
                Some("Runtime.exceptionThrown") => self.complaints.push(params.to_string()),
                Some("Log.entryAdded") if params["entry"]["source"] == "security" => {
                    self.complaints.push(params.to_string());
                }
                Some("Page.javascriptDialogOpening") => {
                    self.dialogs.push(params["message"].as_str().unwrap().into());
                    self.send("Page.handleJavaScriptDialog", json!({"accept": true})).await;
                }
                _ => {}
            }
        }
    }

    async fn send(&mut self, method: &str, params: Value) -> u64 {
        self.sent += 1;
        let mut message = json!({"id": self.sent, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        self.socket.send(message.to_string().into()).await.unwrap();
        self.sent
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        assert!(self.complaints.is_empty() || std::thread::panicking(), "the page complained: {:#?}", self.complaints);
    }
}
