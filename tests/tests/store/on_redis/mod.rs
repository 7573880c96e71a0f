//! The Redis backend, on real servers of the program that the parent module names.

mod access;
mod barrier;
mod failover;
mod refusals;

use super::program;
use crate::{conformance::conformance, model, support::*};
use interlock_common::{
    config::{StoreConfig, Template},
    store::*,
};
use interlock_tests::{redis::Redis, until};
use std::path::Path;

async fn server(extra: &[&str]) -> Redis {
    Redis::start_program(&program(), extra).await
}

fn config(url: &str, replicas: Option<u32>) -> StoreConfig {
    StoreConfig { url: Some(Template::new(url)), replicas, ..StoreConfig::default() }
}

async fn open(config: &StoreConfig) -> Subject {
    Subject::new(open_backend(config, Path::new(".")).await.unwrap())
}

/// Opening must fail for good, with an error that holds the words.
async fn assert_refused(config: &StoreConfig, words: &[&str]) -> StoreError {
    let error = open_backend(config, Path::new(".")).await.err().expect("it was accepted");
    assert!(matches!(error, StoreError::Unsafe(_) | StoreError::Unreadable(_)), "{error}");
    assert_names(&error, words);
    error
}

/// Sends the batch until its outcomes are known, which must be that all applied.
async fn settle(store: &Subject, batch: &Batch) {
    let outcomes = until("the batch to be confirmed", async || store.backend.apply(batch).await, Result::is_ok).await;
    assert_eq!(outcomes.unwrap(), vec![Outcome::Applied; batch.commits.len()]);
}

async fn assert_unconfirmed(store: &Subject, batch: &Batch) {
    let answer = store.backend.apply(batch).await;
    assert!(matches!(answer, Err(StoreError::Unconfirmed(_))), "{answer:?}");
}

async fn assert_unavailable(store: &Subject, words: &[&str]) {
    let error = store.backend.apply(&store.batch([claim("refused")])).await.unwrap_err();
    assert!(matches!(error, StoreError::Unavailable(_)), "{error}");
    assert_names(&error, words);
}

async fn has_waitaof(redis: &Redis) -> bool {
    redis.try_command::<()>(&["WAITAOF", "0", "0", "1"]).await.is_ok()
}

async fn start() -> (Subject, Redis) {
    let redis = server(&[]).await;
    (open(&config(&redis.url(), None)).await, redis)
}

conformance!(start);

#[tokio::test]
async fn it_agrees_with_memory() {
    let (store, _redis) = start().await;
    model::agrees_with_memory(&store).await;
}

#[tokio::test]
async fn namespaces_keep_apart_and_removal_leaves_nothing_behind() {
    let (store, redis) = start().await;
    let other = open(&StoreConfig { namespace: "other".into(), ..config(&redis.url(), None) }).await;
    store.apply([claim("a"), writes([enqueue("queue", "a", 1), trail("entry", &["tag"])])]).await;
    assert_eq!(other.record("a").await, None);

    let id = store.trail(None, None, 1, false).await.0[0];
    store
        .write([delete("a"), delete("claims"), dequeue("queue", "a"), Write::Forget { id, tags: vec!["tag".into()] }])
        .await;
    let mut keys: Vec<String> = redis.command(&["KEYS", "*"]).await;
    keys.sort();
    let writer = format!("{{interlock}}/writer/{}", store.batch([]).writer);
    assert_eq!(keys, ["{interlock}/format", "{interlock}/trail", &writer, "{other}/format"]);
    assert!((80_000..=86_400).contains(&redis.command::<u64>(&["TTL", &writer]).await));
}
