//! An HTTP server that is scripted down to its bytes.

use interlock_tests::Value;
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    /// Counts the server's connections.
    pub connection: usize,
}

impl Seen {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error} in {}", self.body))
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

#[derive(Clone)]
pub enum Step {
    Write(Vec<u8>),
    Close,
    Hang,
    /// Writes this again and again.
    Drip(Vec<u8>),
}

pub fn write(text: &str) -> Step {
    Step::Write(text.into())
}

/// `headers` are whole lines.
pub fn answer_with(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<Step> {
    let head = format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n", body.as_ref().len());
    vec![Step::Write([head.as_bytes(), body.as_ref()].concat())]
}

pub fn answer(status: u16, body: impl ToString) -> Vec<Step> {
    answer_with(status, "content-type: application/json\r\n", body.to_string())
}

pub fn chunk(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

pub const STREAM: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";

/// An event stream, in chunks of the sizes that `size` gives.
pub fn stream(text: &str, mut size: impl FnMut() -> usize) -> Vec<Step> {
    let (mut bytes, mut rest) = (Vec::from(STREAM), text.as_bytes());
    while !rest.is_empty() {
        let first;
        (first, rest) = rest.split_at(size().min(rest.len()));
        bytes.extend(chunk(first));
    }
    vec![Step::Write([bytes, chunk(b"")].concat())]
}

type Script = Arc<dyn Fn(&Seen) -> Vec<Step> + Send + Sync>;

struct State {
    script: Script,
    seen: Vec<Seen>,
    closed: usize,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    pub async fn start(script: impl Fn(&Seen) -> Vec<Step> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State { script: Arc::new(script), seen: Vec::new(), closed: 0 }));
        let shared = state.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            for number in 0.. {
                let (socket, state) = (listener.accept().await.unwrap().0, shared.clone());
                connections.spawn(async move {
                    serve(BufReader::new(socket), number, &state).await;
                    state.lock().closed += 1;
                });
            }
        });
        Self { url, state, _task: AbortOnDropHandle::new(task) }
    }

    pub async fn giving(steps: Vec<Step>) -> Self {
        Self::start(move |_| steps.clone()).await
    }

    pub fn give(&self, steps: Vec<Step>) {
        self.state.lock().script = Arc::new(move |_| steps.clone());
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.state.lock().seen.clone()
    }

    pub fn last(&self) -> Seen {
        self.state.lock().seen.last().expect("a request").clone()
    }

    pub fn closed(&self) -> usize {
        self.state.lock().closed
    }
}

async fn serve(mut socket: BufReader<TcpStream>, connection: usize, state: &Mutex<State>) -> Option<()> {
    loop {
        let seen = read(&mut socket, connection).await?;
        state.lock().seen.push(seen.clone());
        let script = state.lock().script.clone();
        for step in script(&seen) {
            match step {
                Step::Write(bytes) => socket.write_all(&bytes).await.ok()?,
                Step::Close => return None,
                Step::Hang => std::future::pending().await,
                Step::Drip(bytes) => loop {
                    socket.write_all(&bytes).await.ok()?;
                    tokio::time::sleep(Duration::from_millis(5)).await;
                },
            }
        }
    }
}

async fn read(socket: &mut BufReader<TcpStream>, connection: usize) -> Option<Seen> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        socket.read_line(&mut head).await.ok().filter(|length| *length > 0)?;
    }
    let mut words = head.split(' ').map(str::to_owned);
    let lines = head.lines().skip(1).filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = lines.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    socket.read_exact(&mut body).await.ok()?;
    Some(Seen {
        method: words.next()?,
        target: words.next()?,
        headers,
        body: String::from_utf8(body).unwrap(),
        connection,
    })
}
