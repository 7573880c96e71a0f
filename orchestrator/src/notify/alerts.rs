//! Watches one alert's counter. Any number of orchestrators may, since an episode is a guarded record.

use interlock_common::{
    config::AlertConfig,
    names,
    namespace::Namespace,
    rules::alerts,
    store::{Outcome, StoreError},
};
use std::time::Duration;

pub async fn watch(namespace: Namespace, name: String) {
    let Some(alert) = namespace.config.notify.alerts.get(&name) else { return };
    loop {
        if let Err(error) = look(&namespace, &name, alert).await {
            tracing::debug!(%error, alert = name, "its count could not be checked");
        }
        tokio::time::sleep((alert.window.0 / 10).min(Duration::from_secs(1))).await;
    }
}

async fn look(namespace: &Namespace, name: &str, alert: &AlertConfig) -> Result<(), StoreError> {
    let (episode, mut probe) = (namespace.get(names::episode(name)).await?, namespace.change());
    alerts::probe(&mut probe, name, alert, &episode);
    if let Outcome::OverCap(_) = namespace.commit(probe).await? {
        let mut change = namespace.change();
        alerts::raise(&mut change, name, alert, &episode);
        namespace.commit(change).await?;
    }
    Ok(())
}
