//! Where a process meets the world.

pub mod model;
pub mod store;
pub mod tools;
pub mod uplink;

/// Mostly none, since a wait costs the simulation more than a step does.
async fn latency() {
    crate::world::sleep(crate::setup::pick(&[0, 0, 0, 0, 1, 1, 3, 12])).await;
}
