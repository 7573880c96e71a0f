//! Opens the store that the configuration names.

use super::{Backend, Store, StoreError, redis::Redis, sqlite::Sqlite};
use crate::{
    clock::Clock,
    config::{Config, StoreConfig},
};
use std::{path::Path, sync::Arc};

/// The version of the layout and of the records. A store is stamped with it when first opened.
pub const FORMAT: u32 = crate::record::FORMAT as u32;

/// Only [`StoreError::Unavailable`] can pass by itself; the other errors need a change of settings.
pub async fn open(config: &Config) -> Result<Store, StoreError> {
    let folder = config.state_folder.as_ref().unwrap_or(&config.folder);
    Ok(Store::new(open_backend(&config.store, folder).await?, Clock::System))
}

/// [`open`] without the handle. `folder` is where relative paths start.
pub async fn open_backend(config: &StoreConfig, folder: &Path) -> Result<Arc<dyn Backend>, StoreError> {
    // It becomes a file's name, or a hash tag.
    if config.namespace.is_empty() || config.namespace.contains(['{', '}', '/']) {
        return Err(StoreError::Unsafe("store.namespace must not be empty or hold `{`, `}` or `/`".into()));
    }
    Ok(match &config.url {
        Some(url) => Arc::new(Redis::open(url, config, folder).await?),
        None => Arc::new(Sqlite::open(folder.join(".interlock"), &config.namespace).await?),
    })
}

pub(super) fn check_format(found: &str) -> Result<(), StoreError> {
    if found == FORMAT.to_string() {
        return Ok(());
    }
    Err(StoreError::Unreadable(format!(
        "its format is {}, and this version reads format {FORMAT}; upgrade Interlock, or set another store.namespace",
        found.escape_debug()
    )))
}
