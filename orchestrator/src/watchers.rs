//! Requests that are held until something happens in a tree.

use interlock_proto::Task;
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::sync::Notify;

/// News can be missed, so a watcher looks for itself this often.
const LOOK_EVERY: Duration = Duration::from_secs(3);

/// By root task.
#[derive(Clone, Default)]
pub struct Watchers(Arc<Mutex<BTreeMap<String, Vec<Arc<Inbox>>>>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    /// A task of the tree parks or ends.
    Rest,
    Progress,
}

struct Inbox {
    task: String,
    interest: Interest,
    news: Notify,
    ended: Mutex<Option<Task>>,
}

pub struct Watcher {
    watchers: Watchers,
    root: String,
    inbox: Arc<Inbox>,
}

impl Watchers {
    pub fn watch(&self, root: &str, task: &str, interest: Interest) -> Watcher {
        let inbox = Arc::new(Inbox { task: task.into(), interest, news: Notify::new(), ended: Mutex::default() });
        self.0.lock().entry(root.into()).or_default().push(inbox.clone());
        Watcher { watchers: self.clone(), root: root.into(), inbox }
    }

    pub fn progressed(&self, root: &str) {
        let all = self.0.lock();
        let interested = all.get(root).into_iter().flatten().filter(|inbox| inbox.interest == Interest::Progress);
        interested.for_each(|inbox| inbox.news.notify_one());
    }

    /// `ended` is the task that came to rest, if its subagent has sent it.
    pub fn rested(&self, root: &str, mut ended: Option<Task>) {
        for inbox in self.0.lock().get(root).into_iter().flatten() {
            if let Some(task) = ended.take_if(|task| task.id == inbox.task) {
                *inbox.ended.lock() = Some(task);
            }
            inbox.news.notify_one();
        }
    }

    /// For when news has been missed.
    pub fn rouse_all(&self) {
        self.0.lock().values().flatten().for_each(|inbox| inbox.news.notify_one());
    }
}

impl Watcher {
    /// Returns when it is time to look again; with the task itself if it has ended and need not be read.
    pub async fn news(&self) -> Option<Task> {
        _ = tokio::time::timeout(LOOK_EVERY, self.inbox.news.notified()).await;
        self.inbox.ended.lock().take()
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let mut all = self.watchers.0.lock();
        if let Some(inboxes) = all.get_mut(&self.root) {
            inboxes.retain(|inbox| !Arc::ptr_eq(inbox, &self.inbox));
            if inboxes.is_empty() {
                all.remove(&self.root);
            }
        }
    }
}
