//! A TCP proxy that can cut or stall the connections through it.

use crate::wait::in_time;
use std::sync::Arc;
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, tcp},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, Default, PartialEq)]
enum Flow {
    #[default]
    Open,
    RepliesStalled,
    Stalled,
    Cut,
}

#[derive(Default)]
struct State {
    flow: Flow,
    /// Counts cuts, so that a connection ends even if the proxy is healed at once.
    cuts: u64,
    /// The flow that starts when a client sends these bytes.
    trap: Option<(Vec<u8>, Flow)>,
}

pub struct Proxy {
    address: String,
    state: Arc<watch::Sender<State>>,
    _server: AbortOnDropHandle<()>,
}

impl Proxy {
    /// `target` is like `127.0.0.1:6379`.
    pub async fn start(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let address = listener.local_addr().expect("a bound socket").to_string();
        let state = Arc::<watch::Sender<State>>::default();
        let server = tokio::spawn(serve(listener, target.into(), state.clone()));
        Self { address, state, _server: AbortOnDropHandle::new(server) }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// Closes every connection, dropping what was held back, and each new one until [`Self::heal`].
    pub fn cut(&self) {
        self.state.send_modify(|state| (state.flow, state.cuts) = (Flow::Cut, state.cuts + 1));
    }

    /// A silent partition: connections stay open and nothing passes, not even their closing.
    pub fn stall(&self) {
        self.state.send_modify(|state| state.flow = Flow::Stalled);
    }

    /// Requests pass, and no reply.
    pub fn stall_replies(&self) {
        self.state.send_modify(|state| state.flow = Flow::RepliesStalled);
    }

    /// Stalls just before the next request that holds `text` gets through.
    pub fn stall_before(&self, text: &str) {
        self.state.send_modify(|state| state.trap = Some((text.into(), Flow::Stalled)));
    }

    /// Lets the next request that holds `text` through, and from then on no reply.
    pub fn stall_after(&self, text: &str) {
        self.state.send_modify(|state| state.trap = Some((text.into(), Flow::RepliesStalled)));
    }

    /// Waits for the request that [`Self::stall_before`] or [`Self::stall_after`] named.
    pub async fn stalled(&self) {
        let mut state = self.state.subscribe();
        let sprung = state.wait_for(|state| state.trap.is_none());
        in_time("the proxy to stall", sprung).await.expect("the proxy owns its sender");
    }

    /// Delivers what was held back, and lets everything through again.
    pub fn heal(&self) {
        self.state.send_modify(|state| state.flow = Flow::Open);
    }
}

async fn serve(listener: TcpListener, target: String, state: Arc<watch::Sender<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        connections.spawn(relay(client, target.clone(), state.clone()));
    }
}

async fn relay(mut client: TcpStream, target: String, state: Arc<watch::Sender<State>>) -> io::Result<()> {
    let mut changes = state.subscribe();
    let cuts = changes.borrow().cuts;
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::select! {
        biased;
        _ = changes.wait_for(|state| state.flow == Flow::Cut || state.cuts != cuts) => Ok(()),
        ended = pump(from_client, to_server, &state, true) => ended,
        ended = pump(from_server, to_client, &state, false) => ended,
    }
}

async fn pump(
    mut from: tcp::ReadHalf<'_>,
    mut to: tcp::WriteHalf<'_>,
    state: &watch::Sender<State>,
    requests: bool,
) -> io::Result<()> {
    let (mut buffer, mut changes) = (vec![0; 64 << 10], state.subscribe());
    loop {
        let length = from.read(&mut buffer).await.unwrap_or(0);
        let bytes = &buffer[..length];
        state.send_if_modified(|state| {
            let sprung = state.trap.take_if(|(text, _)| requests && bytes.windows(text.len()).any(|part| part == text));
            sprung.map(|(_, flow)| state.flow = flow).is_some()
        });
        let passes = |state: &State| state.flow == Flow::Open || requests && state.flow == Flow::RepliesStalled;
        changes.wait_for(passes).await.map_err(io::Error::other)?;
        if bytes.is_empty() {
            return Ok(());
        }
        to.write_all(bytes).await?;
    }
}
