//! One connection, over TCP, TLS or a proxy's tunnel.

use super::{Body, cause};
use http::Uri;
use hyper::client::conn::http1;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector};
use hyper_util::client::{
    legacy::connect::{HttpConnector, proxy::Tunnel},
    proxy::matcher::Matcher,
};
use rustls::ClientConfig;
use std::{
    pin::Pin,
    sync::{Arc, LazyLock},
    task::{Context, Waker},
    time::Duration,
};
use tower::ServiceExt;

const KEEPALIVE: Duration = Duration::from_secs(60);

static TLS: LazyLock<Result<Arc<ClientConfig>, String>> = LazyLock::new(|| {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(ConfigBuilderExt::try_with_platform_verifier)
        .map(|builder| Arc::new(builder.with_no_client_auth()))
        .map_err(|error| format!("no trusted certificates ({error}); install ca-certificates or set SSL_CERT_FILE"))
});

pub enum Connector {
    Plain(HttpConnector),
    Tls(HttpsConnector<HttpConnector>),
    /// Only TLS goes through a proxy, because a proxy cannot repeat what it cannot read.
    Tunnelled(Box<HttpsConnector<Tunnel<HttpsConnector<HttpConnector>>>>),
}

impl Connector {
    pub fn new(origin: &Uri) -> Result<Self, String> {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.enforce_http(false);
        if origin.scheme_str() == Some("http") {
            return Ok(Self::Plain(tcp));
        }
        tcp.set_keepalive(Some(KEEPALIVE));
        let tls = TLS.clone()?;
        let direct = HttpsConnector::from((tcp, tls.clone()));
        let Some(proxy) = Matcher::from_env().intercept(origin) else { return Ok(Self::Tls(direct)) };
        let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        Ok(Self::Tunnelled(Box::new(HttpsConnector::from((tunnel, tls)))))
    }

    pub async fn open(&self, origin: Uri) -> Result<Connection, String> {
        match self {
            Self::Plain(tcp) => Connection::through(tcp.clone(), origin).await,
            // Boxed, since a TLS session is large.
            Self::Tls(tls) => Box::pin(Connection::through(tls.clone(), origin)).await,
            Self::Tunnelled(tunnel) => Box::pin(Connection::through((**tunnel).clone(), origin)).await,
        }
    }
}

/// It has no task of its own: bytes move only while its user drives it, and dropping it closes it.
pub struct Connection {
    pub sender: http1::SendRequest<Body>,
    driver: Option<Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>>,
}

impl Connection {
    async fn through<C>(connector: C, origin: Uri) -> Result<Self, String>
    where
        C: tower::Service<Uri, Error: Into<tower::BoxError>>,
        C::Response: hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    {
        let stream = connector.oneshot(origin).await.map_err(|error| cause(&*error.into()))?;
        let (sender, driver) = http1::handshake(stream).await.map_err(|error| cause(&error))?;
        Ok(Self { sender, driver: Some(Box::pin(driver)) })
    }

    /// A failure shows in the response or its body.
    pub fn drive(&mut self, cx: &mut Context<'_>) {
        if self.driver.as_mut().is_some_and(|driver| driver.as_mut().poll(cx).is_ready()) {
            self.driver = None;
        }
    }

    /// Whether it is between requests, and the server is not known to have closed it.
    pub fn is_usable(&mut self) -> bool {
        self.drive(&mut Context::from_waker(Waker::noop()));
        self.sender.is_ready()
    }
}
