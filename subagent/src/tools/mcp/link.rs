//! Keeps a server running and its list of tools current.

use super::{
    listing::{self, Listing},
    session::{Address, Session},
};
use crate::tools::outcome::Reading;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};
use tokio::time::{Instant, timeout_at};

/// A server that failed to start is left alone for this long.
pub const RESTART_GAP: Duration = Duration::from_secs(1);
/// After this, a list is fetched again while the old one is still used.
const LISTING_AGE_MAX: Duration = Duration::from_secs(60);
/// How long those who only want its tools wait for a server that has answered or failed before.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Link {
    pub name: String,
    pub reading: Arc<Reading>,
    address: Address,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    session: Option<Arc<Session>>,
    /// The last that it gave. It outlives the session, so calls fail as calls and not as unknown tools.
    listing: Option<Arc<Listing>>,
    /// When the last check that is over began, and when it ended.
    checked: Option<(Instant, Instant)>,
    fault: Option<String>,
    running: Option<Check>,
}

/// Starts the server if need be, and lists its tools. It is a task of its own, so a caller's timeout does not end it.
#[derive(Clone)]
struct Check {
    began: Instant,
    /// What was known when it began is not to be relied on.
    is_needed: bool,
    done: Shared<BoxFuture<'static, ()>>,
}

impl State {
    fn working(&self) -> Option<&Arc<Session>> {
        self.session.as_ref().filter(|session| !session.inbox.ended.is_cancelled())
    }

    fn is_current(&self) -> bool {
        let is_being_mended = self.running.as_ref().is_some_and(|check| check.is_needed);
        !is_being_mended && self.working().is_some_and(|session| !session.inbox.is_outdated.load(Relaxed))
    }

    fn is_resting(&self) -> bool {
        self.fault.is_some() && self.checked.is_some_and(|(_, ended)| ended.elapsed() < RESTART_GAP)
    }
}

impl Link {
    pub fn new(name: &str, address: Address, reading: Arc<Reading>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), reading, address, state: Mutex::default() })
    }

    pub fn fault(&self) -> Option<String> {
        self.state.lock().fault.clone()
    }

    /// Waits only where the server is new, has said that its tools changed, or is being started again.
    pub async fn listing(self: &Arc<Self>) -> Result<Arc<Listing>, String> {
        let awaited = {
            let mut state = self.state.lock();
            if state.is_current() && state.checked.is_some_and(|(began, _)| began.elapsed() > LISTING_AGE_MAX) {
                self.check(&mut state);
            }
            (!state.is_current() && !state.is_resting()).then(|| (self.check(&mut state), state.checked.is_none()))
        };
        match awaited {
            Some((check, true)) => check.done.await,
            Some((check, false)) => drop(timeout_at(check.began + PATIENCE, check.done).await),
            None => {}
        }
        let state = self.state.lock();
        state.listing.clone().ok_or_else(|| self.explain(&state))
    }

    /// A session to call through. With `seen_since`, one whose server has listed its tools after that time.
    pub async fn session(
        self: &Arc<Self>,
        seen_since: Option<Instant>,
    ) -> Result<(Arc<Session>, Arc<Listing>), String> {
        let asked = Instant::now();
        loop {
            let check = {
                let mut state = self.state.lock();
                let began_after = |time| state.checked.is_some_and(|(began, _)| began >= time);
                let is_good = began_after(asked) || state.is_current() && seen_since.is_none_or(began_after);
                if let (true, Some(session), Some(listing)) = (is_good, state.working(), &state.listing) {
                    return Ok((session.clone(), listing.clone()));
                }
                if began_after(asked) || state.is_resting() {
                    return Err(self.explain(&state));
                }
                self.check(&mut state)
            };
            check.done.await;
        }
    }

    fn explain(&self, state: &State) -> String {
        format!("the MCP server `{}` cannot be used: {}", self.name, state.fault.as_deref().unwrap_or("it has exited"))
    }

    fn check(self: &Arc<Self>, state: &mut State) -> Check {
        let session = state.working().cloned();
        let (known, is_needed) = (state.listing.clone(), !state.is_current());
        let start = || {
            let (link, began) = (self.clone(), Instant::now());
            let task = tokio::spawn(async move {
                let found = link.look(session, known).await;
                link.record(began, found);
            });
            let link = Arc::downgrade(self);
            let done = task.map(move |ended| {
                if let (Err(_), Some(link)) = (ended, link.upgrade()) {
                    link.record(began, Err("its answer could not be read".into()));
                }
            });
            Check { began, is_needed, done: done.boxed().shared() }
        };
        state.running.get_or_insert_with(start).clone()
    }

    async fn look(
        &self,
        session: Option<Arc<Session>>,
        known: Option<Arc<Listing>>,
    ) -> Result<(Arc<Session>, Arc<Listing>), String> {
        let list = async |session: Arc<Session>| {
            session.inbox.is_outdated.store(false, Relaxed);
            listing::fetch(&session).await.map(|listed| (session, listed))
        };
        let still_working = match session {
            Some(session) => list(session).await.ok(),
            None => None,
        };
        let (session, listed) = match still_working {
            Some(found) => found,
            None => list(Arc::new(Session::open(&self.address, &self.reading).await?)).await?,
        };
        if let Some(known) = known.filter(|known| known.listed == listed) {
            return Ok((session, known));
        }
        let (name, reading) = (self.name.clone(), self.reading.clone());
        let compiled = tokio::task::spawn_blocking(move || Listing::new(&name, listed, &reading)).await;
        Ok((session, Arc::new(compiled.map_err(|_| "its schemas could not be read")?)))
    }

    /// A session that is replaced lasts until its calls are over.
    fn record(&self, began: Instant, found: Result<(Arc<Session>, Arc<Listing>), String>) {
        let mut state = self.state.lock();
        (state.checked, state.running) = (Some((began, Instant::now())), None);
        match found {
            Ok((session, listing)) => {
                (state.session, state.listing, state.fault) = (Some(session), Some(listing), None)
            }
            Err(fault) => {
                if state.fault.as_ref() != Some(&fault) {
                    tracing::warn!(server = self.name, fault, "an MCP server cannot be used");
                }
                (state.session, state.fault) = (None, Some(fault));
            }
        }
    }
}
