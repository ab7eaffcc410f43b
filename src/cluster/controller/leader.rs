//! The leader's work: one listing each `refresh`, and a few Nodes at a time from a queue.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, sleep_until};

use super::tracked::Tracker;
use super::{Controller, Part};
use crate::cluster::compare::state;
use crate::cluster::lookup::{Answer, Listing};
use crate::inventory::Connection;
use crate::kube::node::Ready;
use crate::kube::plan::UNINITIALIZED;
use crate::net::backoff::backoff;

const WORKERS: usize = 8;
const CLOUD_CONTROLLER_POLL: Duration = Duration::from_secs(30);

impl Controller {
    pub(super) async fn lead(&self) {
        tracing::info!("this replica is the leader");
        self.is_leader.set(true);
        while !self.nodes.is_listed.get() {
            self.nodes.wake.notified().await;
        }
        self.check_for_cloud_controller().await;
        self.nodes.mark_all_changed();
        let check = async {
            loop {
                sleep(CLOUD_CONTROLLER_POLL).await;
                self.check_for_cloud_controller().await;
            }
        };
        tokio::join!(self.work(), self.list_again_and_again(), check);
    }

    pub(super) fn step_down(&self) {
        if self.is_leader.replace(false) {
            tracing::warn!("this replica has lost the Lease, and stops all work on Nodes");
        }
        self.tracker.replace(Tracker::default());
        self.problems.borrow_mut().remove(&Part::Cloud);
        self.last_listing.set(None);
    }

    async fn work(&self) {
        let (mut running, mut busy, start) = (FuturesUnordered::new(), BTreeSet::new(), Instant::now());
        loop {
            self.take_changes(start);
            let next = self.tracker.borrow().next(&busy).filter(|_| busy.len() < WORKERS);
            if let Some(entry) = next.as_ref().filter(|(due, _)| *due <= Instant::now()) {
                self.tracker.borrow_mut().take(entry);
                let name = entry.1.clone();
                busy.insert(name.clone());
                running.push(async move {
                    self.reconcile(&name).await;
                    name
                });
                // Most Nodes need no request, and thousands of them must not starve the Lease's renewal.
                tokio::task::consume_budget().await;
                continue;
            }
            tokio::select! {
                Some(name) = running.next() => {
                    busy.remove(&name);
                }
                () = self.nodes.wake.notified() => {}
                () = sleep_until(next.as_ref().map_or(start, |(due, _)| *due)), if next.is_some() => {}
            }
        }
    }

    /// A Node that waits to be initialised gets the time `front`, and so goes before all others.
    fn take_changes(&self, front: Instant) {
        let (mut tracker, now) = (self.tracker.borrow_mut(), Instant::now());
        for name in self.nodes.changed.take() {
            let node = self.nodes.get(&name);
            tracker.observe(&name, node.as_deref(), now);
            tracker.schedule(&name, if node.is_some_and(|node| node.has_taint(UNINITIALIZED)) { front } else { now });
        }
    }

    async fn list_again_and_again(&self) {
        let (refresh, mut failures) = (self.context.settings.refresh, 0);
        loop {
            let (inventory, asked) = (self.inventory(), Instant::now());
            let ids = Listing::ids(&inventory, self.nodes.all.borrow().values().map(Rc::as_ref));
            let listing = Listing::fetch(&inventory, &ids, || ()).await;
            drop(ids);
            let failure = listing.as_ref().err().cloned();
            self.set_problem(Part::Cloud, failure.as_ref().map(|why| format!("cannot list the instances: {why}")));
            self.take_listing(listing.ok(), asked, failure.as_ref().is_some_and(|why| !why.is_transient()));
            failures = if failure.is_some() { failures + 1 } else { 0 };
            match &failure {
                Some(failure) if failure.is_transient() => {
                    sleep(backoff(Duration::from_secs(5), refresh, failures)).await
                }
                _ => sleep(refresh).await,
            }
            if failure.is_some() {
                match Connection::connect(self.context.clone(), None).await {
                    Ok(inventory) => *self.inventory.borrow_mut() = Rc::new(inventory),
                    Err(error) => tracing::warn!("the cloud's credentials stay as they were: {error}"),
                }
            }
        }
    }

    fn take_listing(&self, listing: Option<Listing>, asked: Instant, is_refused: bool) {
        let (mut tracker, now) = (self.tracker.borrow_mut(), Instant::now());
        (tracker.has_listed, tracker.is_refused) = (true, is_refused);
        self.nodes.wake.notify_one();
        self.counters.listing(listing.is_some());
        tracing::debug!("a listing has ended");
        let Some(listing) = listing else {
            // These cannot wait for a listing. The others can, or a failing cloud would get a request for each.
            let all = self.nodes.all.borrow();
            let urgent = all.iter().filter(|(_, node)| node.ready != Ready::True || node.has_taint(UNINITIALIZED));
            return urgent.for_each(|(name, _)| tracker.schedule(name, now));
        };
        self.last_listing.set(Some(now));
        for (name, node) in self.nodes.all.borrow().iter() {
            tracker.observe(name, Some(node), now);
            tracker.schedule(name, now);
            let Some(tracked) = tracker.nodes.get_mut(name) else { continue };
            if tracked.lookup.as_ref().is_some_and(|(_, time)| *time > asked) {
                continue;
            }
            let before = tracked.lookup().map(|lookup| state(&lookup.answer));
            let Some(found) = listing.find(&self.inventory(), node) else {
                if !tracked.lookup().is_some_and(|lookup| matches!(lookup.answer, Answer::Foreign)) {
                    tracked.next_lookup = Some(now);
                }
                continue;
            };
            // Only a look-up by id may lead to a taint, or end the wait for one.
            if node.ready != Ready::True
                && before != Some(state(&found.answer))
                && (before.is_some() || !found.is_running())
            {
                tracked.next_lookup = Some(now);
            }
            tracker.set_lookup(name, Some((found, asked)));
        }
    }
}
