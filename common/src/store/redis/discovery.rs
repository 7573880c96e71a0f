//! Finds the namespace's primary: the server of the URL, the one that a Sentinel names, or a Cluster slot's owner.

use super::{address::Address, layout::Layout};
use crate::{
    config::{StoreConfig, Template},
    store::StoreError,
};
use futures::future::select_ok;
use parking_lot::Mutex;
use redis::{aio::MultiplexedConnection, cmd};
use std::{collections::HashMap, path::Path, sync::atomic::AtomicBool};

pub struct Discovery {
    url: Address,
    sentinels: Vec<Address>,
    /// A Cluster's nodes as last seen, to ask when the one in the URL is gone.
    nodes: Mutex<Vec<Address>>,
    pub layout: Layout,
    /// `store.replicas`.
    pub replicas: u32,
    /// Set once a write is confirmed. From then on, a primary without the namespace has lost it.
    pub has_written: AtomicBool,
}

pub struct Primary {
    pub address: Address,
    /// How many replicas its Sentinels know of, running or not.
    pub replicas: usize,
}

impl Discovery {
    pub fn new(url: &Template, config: &StoreConfig, folder: &Path) -> Result<Self, StoreError> {
        let read = |file| {
            let file = folder.join::<&Path>(file);
            let unread = |error| StoreError::Unsafe(format!("cannot read store.ca_file, {}: {error}", file.display()));
            std::fs::read(&file).map_err(unread)
        };
        let authorities = config.ca_file.as_deref().map(read).transpose()?;
        let url = Address::parse(url, "store.url", authorities.as_deref())?;
        if authorities.is_some() && !url.is_tls() {
            return Err(StoreError::Unsafe("store.ca_file is set, but store.url does not start with rediss://".into()));
        }
        let sentinels =
            config.sentinels.iter().map(|url| Address::parse(url, "store.sentinels", authorities.as_deref()));
        Ok(Self {
            sentinels: sentinels.collect::<Result<_, _>>()?,
            nodes: Mutex::default(),
            has_written: false.into(),
            layout: Layout::new(&config.namespace, url.database()),
            replicas: config.replicas.unwrap_or(0),
            url,
        })
    }

    /// Only a lead: whoever answers first may be out of date. The server itself is asked afterwards, and the barrier
    /// catches one that wrongly takes itself for the primary.
    pub async fn primary(&self) -> Result<Primary, StoreError> {
        if let Some(named) = self.ask_sentinels().await {
            return named;
        }
        let nodes = self.nodes.lock().clone();
        if nodes.is_empty() {
            return Ok(Primary { address: self.ask_node(&self.url).await?, replicas: 0 });
        }
        let asked = nodes.iter().chain([&self.url]).map(|node| Box::pin(self.ask_node(node)));
        Ok(Primary { address: select_ok(asked).await?.0, replicas: 0 })
    }

    /// Nothing if there are no Sentinels.
    pub async fn ask_sentinels(&self) -> Option<Result<Primary, StoreError>> {
        if self.sentinels.is_empty() {
            return None;
        }
        let asked = self.sentinels.iter().map(|sentinel| Box::pin(self.ask_sentinel(sentinel)));
        Some(select_ok(asked).await.map(|(primary, _)| primary))
    }

    async fn ask_sentinel(&self, sentinel: &Address) -> Result<Primary, StoreError> {
        let (name, mut connection) = (self.url.host(), sentinel.connect(drop).await?);
        let named = cmd("SENTINEL").arg(("GET-MASTER-ADDR-BY-NAME", name)).query_async(&mut connection).await;
        let named: Option<(String, u16)> = named.map_err(|error| sentinel.failure(error))?;
        let (host, port) = named.ok_or_else(|| {
            StoreError::Unsafe(format!(
                "the Sentinel at {sentinel} watches no primary named {name}; make its name the host of store.url"
            ))
        })?;
        let replicas = cmd("SENTINEL").arg(("REPLICAS", name)).query_async(&mut connection).await;
        let replicas: Vec<HashMap<String, String>> = replicas.map_err(|error| sentinel.failure(error))?;
        Ok(Primary { address: self.url.at(&host, port), replicas: replicas.len() })
    }

    /// The node itself, unless it points to another.
    async fn ask_node(&self, node: &Address) -> Result<Address, StoreError> {
        let Err(error) = cmd("GET").arg(&self.layout.format).exec_async(&mut node.connect(drop).await?).await else {
            return Ok(node.clone());
        };
        let moved = error.redirect_node().filter(|_| error.code() == Some("MOVED"));
        match moved.and_then(|(owner, _)| host_and_port(owner)) {
            Some((host, port)) => Ok(node.at(host, port)),
            // The caller refuses a Sentinel by name.
            None if error.detail().is_some_and(|text| text.starts_with("unknown command")) => Ok(node.clone()),
            None => Err(node.failure(error)),
        }
    }

    /// Notes a Cluster's nodes, and counts the replicas of the one that is asked, running or not.
    pub async fn survey_cluster(&self, at: &Address, node: &mut MultiplexedConnection) -> Result<usize, StoreError> {
        let table: String = cmd("CLUSTER").arg("NODES").query_async(node).await.map_err(|error| at.failure(error))?;
        // A row starts: id, ip:port@bus[,hostname], flags, its primary's id.
        let rows: Vec<[&str; 4]> =
            table.lines().filter_map(|line| line.split(' ').take(4).collect::<Vec<_>>().try_into().ok()).collect();
        let address = |[_, endpoint, ..]: &[&str; 4]| {
            let (ip, port) = host_and_port(endpoint.split('@').next()?)?;
            let hostname = endpoint.split(',').nth(1).filter(|name| !name.is_empty());
            Some(at.at(hostname.unwrap_or(ip), port))
        };
        *self.nodes.lock() = rows.iter().filter_map(address).collect();
        let own = rows.iter().find(|[_, _, flags, _]| flags.contains("myself")).map(|[id, ..]| id);
        Ok(rows.iter().filter(|[.., primary]| Some(primary) == own).count())
    }
}

fn host_and_port(text: &str) -> Option<(&str, u16)> {
    let (host, port) = text.rsplit_once(':')?;
    Some((host, port.parse().ok()?))
}
