use crate::{conformance::conformance, support::*};
use interlock_common::{clock::Clock, store::*};
use std::{sync::Arc, time::Duration};

async fn start() -> (Subject, ()) {
    (Subject::new(Arc::new(Memory::new(Clock::System))), ())
}

conformance!(start);

#[tokio::test(start_paused = true)]
async fn it_follows_its_clock_and_rolls_back() {
    let clock = Clock::Virtual { origin: tokio::time::Instant::now(), origin_ms: 1_000 };
    let memory = Arc::new(Memory::new(clock));
    let store = Subject::new(memory.clone());
    store.write([put("brief", 1, "", 60_000), trail("first", &[])]).await;
    let before = memory.snapshot();
    let batch = store.batch([claim("a")]);
    memory.apply(&batch).await.unwrap();

    memory.restore(before);
    assert_eq!(Vec::from_iter(memory.snapshot().names(clock.now())), ["brief"]);
    memory.apply(&batch).await.unwrap();
    tokio::time::advance(Duration::from_secs(60)).await;
    assert_eq!(Vec::from_iter(memory.snapshot().names(clock.now())), ["a", "claims"]);
    assert_eq!(store.trail(None, None, ALL, false).await.0, [TrailId { ms: 1_000, count: 0 }]);
}
