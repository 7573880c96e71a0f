//! One primary: crashes, lost replies, missing acknowledgements, and a server that takes no writes.

use super::*;
use futures::StreamExt;
use interlock_common::clock::Clock;
use interlock_tests::{Proxy, eventually, in_time};

async fn behind_a_proxy(redis: &Redis) -> (Subject, Proxy) {
    let proxy = Proxy::start(&format!("127.0.0.1:{}", redis.port())).await;
    let store = open(&config(&format!("redis://{}", proxy.address()), None)).await;
    // Loads the script.
    store.write([]).await;
    (store, proxy)
}

#[tokio::test]
async fn a_confirmed_batch_survives_kill_9() {
    let (store, mut redis) = start().await;
    let signals = store.backend.listen().await.unwrap();
    let batch = store.batch([claim("a")]);
    settle(&store, &batch).await;
    redis.kill();
    in_time("the signals to end", signals.count()).await;
    assert!(store.backend.read(&[Read::Record("a".into())]).await.is_err());
    assert_unavailable(&store, &[&redis.port().to_string()]).await;

    redis.restart().await;
    assert_eq!(store.log("claims", 0, ALL).await, ["a"]);
    settle(&store, &batch).await;
    settle(&store, &store.batch([claim("b")])).await;
    assert_eq!(store.log("claims", 0, ALL).await, ["a", "b"]);
}

#[tokio::test]
async fn commits_apply_once_each_through_repeated_kills() {
    let (store, mut redis) = start().await;
    let handle = Store::new(store.backend.clone(), Clock::System);
    let mut expected = Vec::new();
    for round in 0..4 {
        let names: Vec<_> = (0..20).map(|index| format!("{round}.{index}")).collect();
        let claiming = async {
            for name in &names {
                let outcome = until("a commit", async || handle.commit(claim(name)).await, Result::is_ok).await;
                assert_eq!(outcome, Ok(Outcome::Applied), "{name}");
            }
        };
        let killing = async {
            while store.record(&names[5]).await.is_none() {}
            redis.restart().await;
        };
        tokio::join!(claiming, killing);
        expected.extend(names);
    }
    assert_eq!(store.log("claims", 0, ALL).await, expected);
}

#[tokio::test]
async fn a_lost_reply_is_unconfirmed_and_the_repeat_gets_the_first_outcome() {
    let redis = server(&[]).await;
    let (store, proxy) = behind_a_proxy(&redis).await;
    let batch = store.batch([claim("lost")]);
    proxy.stall_after("lost");
    tokio::join!(assert_unconfirmed(&store, &batch), async {
        redis.await_answer(&["GET", "{interlock}:lost"], "claimed").await;
        proxy.cut();
    });
    proxy.heal();
    settle(&store, &batch).await;
    assert_eq!(store.log("claims", 0, ALL).await, ["lost"]);
}

#[tokio::test]
async fn silent_connections_time_out() {
    let redis = server(&[]).await;
    let (store, proxy) = behind_a_proxy(&redis).await;
    let signals = store.backend.listen().await.unwrap();
    let batch = store.batch([claim("delayed")]);
    proxy.stall_before("delayed");
    in_time("the write to give up", assert_unconfirmed(&store, &batch)).await;
    in_time("the signals to end", signals.count()).await;

    // The first copy now arrives too.
    proxy.heal();
    settle(&store, &batch).await;
    assert_eq!(store.log("claims", 0, ALL).await, ["delayed"]);
}

#[tokio::test]
async fn nothing_is_confirmed_until_every_replica_has_it() {
    let primary = server(&[]).await;
    let replicas = [primary.replica().await, primary.replica().await];
    let store = open(&config(&primary.url(), Some(2))).await;
    settle(&store, &store.batch([claim("a")])).await;

    replicas[1].pause();
    let batch = store.batch([claim("b")]);
    assert_unconfirmed(&store, &batch).await;
    // On a new connection, where WAIT alone would have nothing to wait for.
    assert_unconfirmed(&store, &batch).await;

    replicas[1].resume();
    settle(&store, &batch).await;
    for replica in &replicas {
        assert_eq!(replica.command::<Vec<String>>(&["LRANGE", "{interlock}:claims", "0", "-1"]).await, ["a", "b"]);
    }
}

#[tokio::test]
async fn reads_pass_a_waiting_barrier() {
    let primary = server(&[]).await;
    let replica = primary.replica().await;
    let store = open(&config(&primary.url(), Some(1))).await;
    settle(&store, &store.batch([claim("a")])).await;
    replica.pause();

    let batch = store.batch([claim("b")]);
    let read = async || {
        primary.await_answer(&["INFO", "clients"], "blocked_clients:1").await;
        store.record("a").await.is_some()
    };
    eventually("a read to be answered before the barrier gives up", async || {
        tokio::select! {
            biased;
            () = assert_unconfirmed(&store, &batch) => false,
            found = read() => found,
        }
    })
    .await;
}

#[tokio::test]
async fn writes_fail_at_once_while_a_replica_is_known_to_be_missing() {
    let primary = server(&[]).await;
    let store = open(&config(&primary.url(), Some(1))).await;
    assert_unavailable(&store, &["0 of the 1", "store.replicas"]).await;
    assert_eq!(store.record("refused").await, None);

    let _replica = primary.replica().await;
    settle(&store, &store.batch([claim("a")])).await;
}

#[tokio::test]
async fn a_full_server_refuses_a_whole_batch_and_is_still_read() {
    let (store, redis) = start().await;
    settle(&store, &store.batch([claim("a")])).await;
    redis.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;

    // Redis lets a script go on once it has removed something, so the batch starts with that.
    let error = store.backend.apply(&store.batch([writes([delete("a")]), claim("b")])).await.unwrap_err();
    assert!(matches!(error, StoreError::Unavailable(_)), "{error}");
    assert_names(&error, &["maxmemory"]);
    assert!(open(&config(&redis.url(), None)).await.record("a").await.is_some());

    redis.command::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    assert_eq!(store.apply([claim("b")]).await, [Outcome::Applied]);
}

#[tokio::test]
async fn a_demoted_primary_is_neither_written_nor_read() {
    let (store, redis) = start().await;
    let reader = open(&config(&redis.url(), None)).await;
    let nobody = interlock_tests::redis::Port::reserve();
    redis.command::<()>(&["REPLICAOF", "127.0.0.1", &nobody.number().to_string()]).await;
    assert_unavailable(&store, &["read-only"]).await;
    assert_names(&reader.backend.read(&[Read::Record("a".into())]).await.unwrap_err(), &["read-only"]);

    redis.command::<()>(&["REPLICAOF", "NO", "ONE"]).await;
    assert_eq!(store.apply([claim("a")]).await, [Outcome::Applied]);
    assert_eq!(reader.log("claims", 0, ALL).await, ["a"]);
}

#[tokio::test]
async fn a_batch_torn_by_a_foreign_key_is_never_confirmed_or_repeated() {
    let (store, redis) = start().await;
    redis.command::<()>(&["HSET", "{interlock}:foreign", "field", "value"]).await;
    let error = store.backend.apply(&store.batch([claim("a"), claim("foreign")])).await.unwrap_err();
    assert!(matches!(error, StoreError::Unreadable(_)), "{error}");
    assert_eq!(store.record("a").await, None);

    let batch = store.batch([writes([append("log", "once"), append("foreign", "entry")])]);
    assert_unconfirmed(&store, &batch).await;
    assert_unconfirmed(&store, &batch).await;
    assert_eq!(store.log("log", 0, ALL).await, ["once"]);
}
