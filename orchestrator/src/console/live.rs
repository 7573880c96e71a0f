//! Tells an open page when to look again. The stream holds no data, so what a page shows always passes the roles.

use super::guard::Visit;
use axum::response::{IntoResponse, Sse, sse::Event};
use futures::{StreamExt, stream};
use std::{convert::Infallible, time::Duration};
use tokio::time::{sleep, timeout};

/// However busy the cluster is.
const PAUSE: Duration = Duration::from_millis(500);
/// Signals can be missed, clocks run down, and subagents come and go without one.
const LOOK_EVERY: Duration = Duration::from_secs(5);
/// Then the browser connects again, and its session is checked again.
const EVENTS_MAX: usize = 600;

pub async fn changes(visit: Visit) -> impl IntoResponse {
    let later = stream::unfold(visit.service.activity.subscribe(), async |mut activity| {
        sleep(PAUSE).await;
        _ = timeout(LOOK_EVERY, activity.changed()).await;
        Some(((), activity))
    });
    // The first covers whatever happened since the page was rendered.
    let looks = stream::iter([()]).chain(later).take(EVENTS_MAX);
    let events = looks.map(|()| Ok::<_, Infallible>(Event::default().retry(PAUSE).data("look")));
    // nginx would otherwise hold the events back.
    ([("x-accel-buffering", "no")], Sse::new(events.take_until(visit.service.shutdown.clone().cancelled_owned())))
}
