//! Sentinel and Cluster: finding the primary, and losing nothing when it changes.

use super::*;
use futures::StreamExt;
use interlock_tests::{
    in_time,
    redis::{Cluster, Port, SentinelGroup},
};

fn watched(group: &SentinelGroup, replicas: Option<u32>) -> StoreConfig {
    StoreConfig { sentinels: vec![Template::new(group.sentinel.url())], ..config(&group.url(), replicas) }
}

#[tokio::test]
async fn confirmed_writes_survive_a_sentinel_failover() {
    let mut group = SentinelGroup::start_program(&program(), 1).await;
    let (mut config, nobody) = (watched(&group, Some(1)), Port::reserve());
    config.sentinels.insert(0, Template::new(format!("redis://127.0.0.1:{}", nobody.number())));
    let store = open(&config).await;
    let before = store.batch([claim("before")]);
    settle(&store, &before).await;

    group.fail_over().await;
    settle(&store, &before).await;
    settle(&store, &store.batch([claim("after")])).await;
    assert_eq!(store.log("claims", 0, ALL).await, ["before", "after"]);
}

#[tokio::test]
async fn a_deposed_primary_that_still_takes_writes_confirms_none() {
    let group = SentinelGroup::start_program(&program(), 1).await;
    let store = open(&watched(&group, Some(1))).await;
    // Only an address, so that it stays with the old primary.
    let unaware = open(&config(&group.servers[0].url(), Some(1))).await;
    settle(&store, &store.batch([claim("before")])).await;

    group.servers[0].pause();
    let new = group.await_failover(0).await;
    // Or it would soon demote the old primary.
    group.sentinel.pause();
    group.servers[0].resume();
    let (doomed, batch) = (unaware.batch([claim("doomed")]), store.batch([claim("during")]));
    let answers = tokio::join!(unaware.backend.apply(&doomed), store.backend.apply(&batch));
    assert!(matches!(answers, (Err(_), Err(_))), "{answers:?}");

    group.demote(0, new).await;
    group.sentinel.resume();
    settle(&store, &batch).await;
    assert_eq!(store.log("claims", 0, ALL).await, ["before", "during"]);
}

#[tokio::test]
async fn mistakes_about_a_sentinel_group_are_named() {
    let mut group = SentinelGroup::start_program(&program(), 1).await;
    assert_refused(&config(&group.sentinel.url(), Some(1)), &["is a Sentinel", "store.sentinels"]).await;
    let misnamed = StoreConfig { url: Some(Template::new("redis://other")), ..watched(&group, Some(1)) };
    assert_refused(&misnamed, &["no primary named other"]).await;
    // It could come back and be promoted.
    group.servers[1].kill();
    group.servers[0].await_answer(&["INFO", "replication"], "connected_slaves:0").await;
    assert_refused(&watched(&group, None), &["replicas = 1"]).await;
}

#[tokio::test]
async fn a_namespace_is_found_from_any_node_and_followed_to_another() {
    let cluster = Cluster::start_program(&program()).await;
    let old = cluster.owner("interlock").await;
    let (source, target) = (&cluster.nodes[old], &cluster.nodes[(old + 1) % 3]);
    let store = open(&config(&cluster.nodes[(old + 2) % 3].url(), None)).await;
    crate::conformance::the_trail_is_found_by_tag_and_forgotten(&store).await;
    crate::conformance::queues_are_ordered_by_due_time_then_name(&store).await;
    settle(&store, &store.batch([claim("before")])).await;

    let slot = source.command::<u16>(&["CLUSTER", "KEYSLOT", "interlock"]).await.to_string();
    let (from, to) = (cluster.id(old).await, cluster.id((old + 1) % 3).await);
    target.command::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &from]).await;
    source.command::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &to]).await;
    assert_unavailable(&store, &[]).await;
    for key in source.command::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", &slot, "100"]).await {
        source.command::<()>(&["MIGRATE", "127.0.0.1", &target.port().to_string(), &key, "0", "5000"]).await;
    }
    for node in [target, source] {
        node.command::<()>(&["CLUSTER", "SETSLOT", &slot, "NODE", &to]).await;
    }

    settle(&store, &store.batch([claim("moved")])).await;
    let mut signals = store.backend.listen().await.unwrap();
    settle(&store, &store.batch([Commit { signals: vec!["heard".into()], ..claim("after") }])).await;
    assert_eq!(in_time("a signal", signals.next()).await.unwrap(), "heard");
    assert_eq!(store.log("claims", 0, ALL).await, ["before", "moved", "after"]);
}

#[tokio::test]
async fn confirmed_writes_survive_the_loss_of_the_cluster_node_in_the_url() {
    let mut cluster = Cluster::start_program(&program()).await;
    let old = cluster.owner("interlock").await;
    let new = cluster.add_replica(old).await;
    assert_refused(&config(&cluster.nodes[old].url(), None), &["replicas = 1"]).await;
    let store = open(&config(&cluster.nodes[old].url(), Some(1))).await;
    settle(&store, &store.batch([claim("before")])).await;

    cluster.nodes[old].kill();
    cluster.nodes[new].await_answer(&["INFO", "replication"], "role:master").await;
    let read = async || store.backend.read(&[Read::LogLength("claims".into())]).await;
    assert_eq!(until("the new primary", read, Result::is_ok).await.unwrap(), [Answer::Length(1)]);
    cluster.nodes[old].restart().await;
    settle(&store, &store.batch([claim("after")])).await;
    assert_eq!(store.log("claims", 0, ALL).await, ["before", "after"]);
}
