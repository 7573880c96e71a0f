//! Waiting on conditions, so that tests are quick on an idle machine and hold on a loaded one.

use std::{fmt::Debug, sync::Arc, time::Duration};
use tokio::{sync::watch, time};

/// How long anything may take before its test fails.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Awaits `future`, and fails the test if `what` takes too long.
pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Looks until what it sees is `good`, and returns that. A failure shows the last thing seen.
pub async fn until<T: Debug>(what: &str, mut look: impl AsyncFnMut() -> T, good: impl Fn(&T) -> bool) -> T {
    let (started, mut pause) = (time::Instant::now(), Duration::from_millis(5));
    loop {
        let seen = look().await;
        if good(&seen) {
            return seen;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}; last saw {seen:#?}");
        time::sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_millis(100));
    }
}

/// Checks until `holds` does: `eventually("the payment", async || bank.count() == 1).await`.
pub async fn eventually(what: &str, holds: impl AsyncFnMut() -> bool) {
    until(what, holds, |held| *held).await;
}

/// A point at which a model's reply or a tool's request is held until the test lets it go.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<watch::Sender<GateState>>);

#[derive(Debug, Default)]
struct GateState {
    arrivals: usize,
    open: bool,
}

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets everything through, now and from now on.
    pub fn open(&self) {
        self.0.send_modify(|state| state.open = true);
    }

    pub fn arrivals(&self) -> usize {
        self.0.borrow().arrivals
    }

    pub async fn reached(&self) {
        self.reached_by(1).await;
    }

    pub async fn reached_by(&self, count: usize) {
        in_time(&format!("{count} to reach a gate"), self.when(|state| state.arrivals >= count)).await;
    }

    /// Arrives, and waits until it is open.
    pub async fn pass(&self) {
        self.0.send_modify(|state| state.arrivals += 1);
        self.when(|state| state.open).await;
    }

    async fn when(&self, holds: impl FnMut(&GateState) -> bool) {
        self.0.subscribe().wait_for(holds).await.expect("the gate owns its sender");
    }
}
