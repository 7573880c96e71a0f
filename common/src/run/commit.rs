//! A task's commits. Each is guarded on the task's record, so a holder that has lost the task changes nothing.
//!
//! Futures are boxed here and in the policy layers wherever they would make the usual path carry a rare one's state.

use super::{Halt, Head, Run, Settlement};
use crate::{
    change::Change,
    events::Signal,
    names,
    record::Stored,
    rules::{doubts, keys, task::TaskExt},
    store::{Outcome, Stamp},
};
use interlock_proto::{JournalEntry, TaskRecord, Verdict, Witness, journal_entry::Step};
use std::{mem::take, sync::Arc, time::Duration};

/// How long a step that nothing waits for may go unrecorded, in the hope of sharing a commit.
const LINGER: Duration = Duration::from_millis(25);

impl Run {
    /// Commits a decision that was made on `head`, and every step before it. Its steps count only if it applies.
    pub async fn commit(&self, head: &Head, change: Change, steps: Vec<Step>) -> Result<(), Halt> {
        let _turn = self.committing.lock().await;
        Box::pin(self.send(head, change, steps)).await
    }

    /// [`Self::commit`] for a change that puts the task's own record.
    pub async fn rewrite(&self, head: &Head, change: Change, task: Stored<TaskRecord>) -> Result<Head, Halt> {
        let _turn = self.committing.lock().await;
        Box::pin(self.send(head, change, Vec::new())).await?;
        let head = Arc::new(task);
        self.state.lock().head = head.clone();
        Ok(head)
    }

    /// Makes sure that records which were read are durable, since a failover can take back what a read has seen.
    pub async fn confirm(&self, head: &Head, seen: Vec<(String, Stamp)>) -> Result<(), Halt> {
        let mut change = self.namespace.change();
        seen.into_iter().for_each(|(record, stamp)| change.guard(record, stamp));
        self.commit(head, change, Vec::new()).await
    }

    /// Returns once every step so far is durable.
    pub async fn flush(&self) -> Result<(), Halt> {
        let _turn = self.committing.lock().await;
        while !self.state.lock().pending.is_empty() {
            match Box::pin(self.send(&self.head(), self.namespace.change(), Vec::new())).await {
                Ok(()) => break,
                Err(Halt::Again) => {}
                Err(halt) => return Err(halt),
            }
        }
        Ok(())
    }

    /// Does the task's work, and meanwhile records the steps that it does not wait for.
    pub async fn alongside<T>(&self, work: impl Future<Output = T>) -> T {
        let work = async {
            let done = work.await;
            self.state.lock().closed = true;
            self.stirred.notify_one();
            done
        };
        tokio::join!(biased; work, self.flush_behind()).0
    }

    pub(super) async fn flush_behind(&self) {
        let mut due = false;
        loop {
            let (stale, closed, empty, urgent) = {
                let state = &mut *self.state.lock();
                (take(&mut state.stale), state.closed, state.pending.is_empty(), !state.pending.settlements.is_empty())
            };
            if stale && !closed {
                let _turn = self.committing.lock().await;
                _ = Box::pin(self.reload()).await;
            } else if urgent || take(&mut due) {
                if self.flush().await.is_err() {
                    Box::pin(self.report_late()).await;
                }
            } else if closed {
                return;
            } else if empty || self.is_lost() {
                self.stirred.notified().await;
            } else {
                due = tokio::time::timeout(LINGER, self.stirred.notified()).await.is_err();
            }
        }
    }

    async fn send(&self, head: &Head, own: Change, steps: Vec<Step>) -> Result<(), Halt> {
        let mut change = self.namespace.change();
        let (pending, at) = {
            let mut state = self.state.lock();
            if state.lost {
                return Err(Halt::Leave);
            } else if state.head.stamp != head.stamp {
                return Err(Halt::Again);
            }
            (take(&mut state.pending), change.now.max(state.journal.at))
        };
        let entries: Vec<_> = steps.into_iter().map(|step| JournalEntry { at, step: Some(step) }).collect();
        change.guard(names::task(&head.id), head.stamp);
        pending.write(&mut change, head, &entries);
        let (guards, additions) = (change.commit.guards.len(), change.commit.additions.len());
        change.extend(own);
        self.journal(|journal| crate::telemetry::observe_calls(&mut change, &self.namespace.config, head, journal));
        if change.commit.signals.is_empty() {
            change.signal(Signal::Progress(head.root()));
        }

        let outcome = self.namespace.commit(change).await;
        {
            let mut state = self.state.lock();
            if outcome == Ok(Outcome::Applied) {
                entries.into_iter().for_each(|entry| state.journal.apply(entry));
                return Ok(());
            }
            if !pending.is_empty() {
                state.pending.restore(pending);
                self.stirred.notify_one();
            }
        }
        match outcome {
            Ok(Outcome::Conflict(0)) => Box::pin(self.reload()).await?,
            Ok(Outcome::Conflict(index)) if index < guards => Box::pin(self.reload_claims()).await?,
            Ok(Outcome::Applied | Outcome::Conflict(_)) => {}
            Ok(Outcome::OverCap(index)) => return Err(Halt::OverCap(index.saturating_sub(additions))),
            Err(error) => Box::pin(self.outlast(&error, &mut 2)).await?,
        }
        Err(Halt::Again)
    }

    async fn reload(&self) -> Result<(), Halt> {
        let head = self.head();
        match self.patiently(|| self.namespace.task(&head.id)).await? {
            Some(task) if task.epoch().is_some() && task.epoch() == head.epoch() => {
                let cancelled = task.cancelled_by.is_some();
                self.state.lock().head = Arc::new(task);
                if cancelled {
                    self.stop.cancel();
                }
                Ok(())
            }
            Some(_) | None => Err(self.lose()),
        }
    }

    /// A task that waits for a claim marks its record, which changes the stamp.
    async fn reload_claims(&self) -> Result<(), Halt> {
        let records: Vec<_> = self.state.lock().pending.settlements.iter().map(|s| names::key(&s.key)).collect();
        let mut keys = self.patiently(|| self.namespace.get_all(records.clone())).await?.into_iter();
        self.state.lock().pending.settlements.retain_mut(|settlement| match keys.next() {
            Some(Some(key)) if keys::is_held(&key, &settlement.held.token) => {
                settlement.held = key;
                true
            }
            Some(_) => false,
            None => true,
        });
        Ok(())
    }

    /// The task is someone else's now, but only this holder knows what became of its claims.
    async fn report_late(&self) {
        let settlements = take(&mut self.state.lock().pending.settlements);
        for settlement in settlements {
            while let Err(Halt::Again) = self.rule_late(&settlement).await {}
        }
    }

    async fn rule_late(&self, settlement: &Settlement) -> Result<(), Halt> {
        let (head, namespace, token) = (self.head(), &self.namespace, &settlement.held.token);
        let attempt = interlock_proto::Attempted {
            key: settlement.key.clone(),
            generation: settlement.held.generation,
            ..Default::default()
        };
        let index = settlement.index;
        let described =
            self.journal(|journal| doubts::describe(&head, index, &journal.calls[index as usize], &attempt));
        let (doubt, key) = self.patiently(|| namespace.claim(token, &settlement.key)).await?;
        let verdict = Verdict {
            outcome: settlement.outcome.into(),
            result: settlement.result.clone(),
            witness: Witness::Holder.into(),
            by: String::new(),
        };
        let mut change = namespace.change();
        if doubts::rule(&mut change, token, &doubt, &described, &key, verdict).is_err() {
            return Ok(());
        }
        match namespace.apply(change).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(Halt::Again),
            Err(error) => Box::pin(self.outlast(&error, &mut 2)).await.and(Err(Halt::Again)),
        }
    }
}
