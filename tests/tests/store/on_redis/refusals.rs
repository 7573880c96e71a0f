//! Servers whose settings could lose a write, and those that hide their settings.

use super::*;
use interlock_tests::eventually;

const BLOCK_CONFIG: [&str; 3] = ["--rename-command", "CONFIG", ""];

#[tokio::test]
async fn a_server_that_may_evict_or_lose_writes_is_refused() {
    let cases = [
        (["--maxmemory-policy", "volatile-lru"], "maxmemory-policy noeviction"),
        (["--appendonly", "no"], "appendonly yes"),
        (["--appendfsync", "no"], "appendfsync always"),
    ];
    for (settings, remedy) in cases {
        let redis = server(&settings).await;
        assert_refused(&config(&redis.url(), None), &[remedy]).await;
        assert_eq!(redis.command::<u64>(&["DBSIZE"]).await, 0);
    }
}

/// Redis 7.2 and later can be asked to prove each write. An older one is refused.
async fn assert_needs_waitaof(settings: &[&str], remedy: &str) {
    let redis = server(settings).await;
    let config = config(&redis.url(), None);
    if has_waitaof(&redis).await {
        let store = open(&config).await;
        let calls = async || {
            let stats: String = redis.command(&["INFO", "commandstats"]).await;
            stats.split("cmdstat_waitaof:calls=").nth(1).unwrap().split(',').next().unwrap().parse::<u64>().unwrap()
        };
        let before = calls().await;
        settle(&store, &store.batch([claim("a")])).await;
        assert!(calls().await > before);
    } else {
        assert_refused(&config, &[remedy]).await;
    }
}

#[tokio::test]
async fn a_server_that_replies_before_it_flushes_needs_waitaof() {
    assert_needs_waitaof(&["--appendfsync", "everysec"], "appendfsync always").await;
    assert_needs_waitaof(&["--no-appendfsync-on-rewrite", "yes"], "no-appendfsync-on-rewrite no").await;
}

#[tokio::test]
async fn a_server_that_blocks_config_needs_waitaof() {
    assert_needs_waitaof(&BLOCK_CONFIG, "allow CONFIG GET").await;
}

#[tokio::test]
async fn blocking_config_hides_neither_eviction_nor_a_disk_that_is_never_flushed() {
    let evicting = server(&[&["--maxmemory-policy", "allkeys-lru"][..], &BLOCK_CONFIG].concat()).await;
    assert_refused(&config(&evicting.url(), None), &["allkeys-lru"]).await;
    let unflushed = server(&[&["--appendfsync", "no"][..], &BLOCK_CONFIG].concat()).await;
    assert_refused(&config(&unflushed.url(), None), &["appendfsync always"]).await;
}

#[tokio::test]
async fn a_managed_server_without_a_disk_is_accepted_once_its_replicas_are_counted() {
    let primary = server(&[&["--appendonly", "no"][..], &BLOCK_CONFIG].concat()).await;
    let replica = primary.replica().await;
    for counted in [None, Some(0)] {
        assert_refused(&config(&primary.url(), counted), &["replicas = 1"]).await;
    }
    let store = open(&config(&primary.url(), Some(1))).await;
    settle(&store, &store.batch([claim("a")])).await;
    assert!(replica.command::<bool>(&["EXISTS", "{interlock}:a"]).await);
}

#[tokio::test]
async fn settings_are_checked_again_on_reconnecting() {
    let (store, redis) = start().await;
    redis.command::<()>(&["CONFIG", "SET", "appendonly", "no"]).await;
    redis.command::<()>(&["CLIENT", "KILL", "TYPE", "normal"]).await;
    assert!(store.backend.read(&[Read::Record("a".into())]).await.is_err());
    let error = store.backend.apply(&store.batch([claim("a")])).await.unwrap_err();
    assert!(matches!(error, StoreError::Unsafe(_)), "{error}");

    redis.command::<()>(&["CONFIG", "SET", "appendonly", "yes"]).await;
    redis.await_answer(&["INFO", "persistence"], "aof_rewrite_in_progress:0").await;
    settle(&store, &store.batch([claim("a")])).await;
}

#[tokio::test]
async fn a_setting_that_changes_under_a_live_connection_is_noticed() {
    let (store, redis) = start().await;
    redis.command::<()>(&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"]).await;
    let is_refused = async || matches!(store.backend.apply(&store.batch([])).await, Err(StoreError::Unsafe(_)));
    eventually("the store to be refused", is_refused).await;
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let (_store, redis) = start().await;
    assert_eq!(redis.command::<String>(&["SET", "{interlock}/format", "2", "GET"]).await, "1");
    assert_refused(&config(&redis.url(), None), &["its format is 2", "upgrade"]).await;
}

#[tokio::test]
async fn a_server_that_comes_back_empty_is_refused_until_interlock_restarts() {
    let (store, mut redis) = start().await;
    settle(&store, &store.batch([claim("a")])).await;
    redis.command::<()>(&["FLUSHALL"]).await;
    redis.restart().await;
    assert_names(&store.backend.read(&[Read::Record("a".into())]).await.unwrap_err(), &["has lost the namespace"]);
    assert!(matches!(store.backend.apply(&store.batch([claim("a")])).await, Err(StoreError::Unsafe(_))));

    assert_eq!(open(&config(&redis.url(), None)).await.apply([claim("a")]).await, [Outcome::Applied]);
}
