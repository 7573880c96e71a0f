//! The manual's way to back up and restore, and what a restore means for keys.

use crate::{billing::*, support::*};
use std::process::Command;

#[tokio::test]
async fn a_restore_keeps_older_keys_and_forgets_newer_ones() {
    let mut cluster = deployment(&[AUTO]).subagents(1).start().await;
    let (api, bank, gate, backup) =
        (cluster.api.clone(), cluster.world.bank(), Gate::new(), tempfile::tempdir().unwrap());
    cluster.play("billing", "before", [pay("A", 5)]).await;
    cluster.world.script("during", [pay("B", 5).held(&gate)]);
    let during = api.submit("billing", "during").await;
    gate.reached().await;
    let mut copy = Command::new("redis-cli");
    copy.args(["-u", &cluster.redis().url(), "--rdb", "dump.rdb"]).current_dir(&backup);
    succeeds(copy).await;
    gate.open();
    api.ended(&during).await;
    stop(&mut cluster).await;

    let restored = redis::Redis::start_with(&["--dir", backup.path().to_str().unwrap(), "--appendonly", "no"]).await;
    restored.command::<()>(&["CONFIG", "SET", "appendonly", "yes"]).await;
    restored.await_answer(&["INFO", "persistence"], "aof_rewrite_in_progress:0").await;
    cluster.reconfigure(&format!("store.url = '{}'", restored.url()));
    cluster.orchestrators[0].restart().await;
    // The backup does not know that it has paid, so it is cancelled before any subagent starts.
    assert!(!api.task(&during).await.has_ended());
    api.order(&during, "cancel").await.ok::<Task>();
    cluster.subagents[0].restart().await;
    assert_task(
        &cluster.play("billing", "after", [pay("A", 5), pay("B", 5)]).await,
        "completed",
        &["deduplicated", "succeeded"],
    );

    assert_eq!(bank.effects(), [invoice("A", 5), invoice("B", 5), invoice("B", 5)]);
    assert_eq!(bank.requests()[1].key, bank.requests()[2].key);
}
