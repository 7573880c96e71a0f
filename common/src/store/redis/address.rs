//! A server's address with its credentials, and connections to it. No error made here holds a password.

use crate::{config::Template, store::StoreError};
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, ErrorKind, IntoConnectionInfo, ProtocolVersion,
    PushInfo, RedisError, TlsCertificates, aio::MultiplexedConnection, io::tcp::TcpSettings,
};
use std::{fmt, time::Duration};

const CONNECT_WAIT: Duration = Duration::from_secs(3);
/// A connection that owes a reply for this long is given up.
pub const REPLY_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Address {
    info: ConnectionInfo,
    /// The setting that gave the credentials.
    setting: &'static str,
}

impl Address {
    /// `authorities` is PEM, to trust in place of the system's.
    pub fn parse(url: &Template, setting: &'static str, authorities: Option<&[u8]>) -> Result<Self, StoreError> {
        let url = url.resolve(setting).map_err(|error| StoreError::Unsafe(error.to_string()))?;
        // Anything after `?` or `#` is likely the rest of a password, whose start would pass for the host.
        let url = redis::parse_redis_url(url.trim()).filter(|url| url.query().or(url.fragment()).is_none());
        let info = url.and_then(|url| url.into_connection_info().ok()).ok_or_else(|| {
            StoreError::Unsafe(format!(
                "{setting} is not a URL like redis://user:password@host:6379/0 or rediss://...; \
                 percent-encode any of / ? # @ in the password"
            ))
        })?;
        // RESP3 tells of a closed connection before anything is sent on it.
        let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3).set_skip_set_lib_name();
        let info = info.set_redis_settings(settings).set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let mut address = Self { info, setting };
        if let Some(pem) = authorities.filter(|_| address.is_tls()) {
            let certificates = TlsCertificates { client_tls: None, root_cert: Some(pem.into()) };
            let client = Client::build_with_tls(address.info, certificates).map_err(|error| {
                StoreError::Unsafe(format!("store.ca_file is not a PEM file of certificates: {error}"))
            })?;
            address.info = client.get_connection_info().clone();
        }
        Ok(address)
    }

    pub fn is_tls(&self) -> bool {
        matches!(self.info.addr(), ConnectionAddr::TcpTls { .. })
    }

    pub fn database(&self) -> i64 {
        self.info.redis_settings().db()
    }

    pub fn host(&self) -> &str {
        match self.info.addr() {
            ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. } => host,
            _ => "",
        }
    }

    /// Another server, with the same scheme and credentials. An empty host is this one's.
    pub fn at(&self, new_host: &str, new_port: u16) -> Self {
        let mut address = self.info.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut address {
            *port = new_port;
            if !new_host.is_empty() {
                *host = new_host.into();
            }
        }
        Self { info: self.info.clone().set_addr(address), setting: self.setting }
    }

    /// The connection never reconnects or sends again. `on_push` hears of messages, and of its end.
    pub async fn connect(
        &self,
        on_push: impl Fn(PushInfo) + Send + Sync + 'static,
    ) -> Result<MultiplexedConnection, StoreError> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_WAIT))
            .set_response_timeout(Some(REPLY_WAIT))
            .set_push_sender(move |push| {
                on_push(push);
                Ok::<_, ()>(())
            });
        let client = Client::open(self.info.clone()).map_err(|error| self.failure(error))?;
        client.get_multiplexed_async_connection_with_config(&config).await.map_err(|error| self.failure(error))
    }

    /// An error that changed nothing.
    pub fn failure(&self, error: RedisError) -> StoreError {
        let (text, setting) = (self.describe(&error), self.setting);
        match (error.kind(), error.code()) {
            (ErrorKind::AuthenticationFailed, _) | (_, Some("NOAUTH" | "WRONGPASS")) => {
                StoreError::Unsafe(format!("{text}; check the user and password in {setting}"))
            }
            (kind, _) if kind == ErrorKind::RESP3NotSupported || text.contains("unknown command 'HELLO'") => {
                StoreError::Unsafe(format!("{text}; use Redis 7.0 or later, or Valkey"))
            }
            (_, Some("NOPERM")) => StoreError::Unsafe(format!("{text}; allow it in the ACL of the user in {setting}")),
            (_, Some("WRONGTYPE")) => {
                StoreError::Unreadable(format!("{text}; give Interlock a store.namespace of its own"))
            }
            (_, Some("OOM")) => StoreError::Unavailable(format!("{text}; raise its maxmemory")),
            _ if text.contains("invalid peer certificate") => StoreError::Unsafe(format!(
                "{text}; check the host in {setting}, and name its authority in store.ca_file"
            )),
            _ => StoreError::Unavailable(text),
        }
    }

    pub fn describe(&self, error: &RedisError) -> String {
        // A server that does not know a command quotes its arguments, and those of HELLO hold the password.
        let text = error.to_string();
        format!("Redis at {self}: {}", text.split(", with args").next().unwrap_or_default())
    }
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        self.info.addr() == other.info.addr()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info.addr().fmt(f)
    }
}
