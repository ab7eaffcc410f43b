//! One pass over one Node: look it up if that is due, act, write, report, and plan the next pass.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::Controller;
use super::tracked::Tracked;
use crate::cluster::compare::compare;
use crate::cluster::lifecycle::{Action, Withheld, is_fully_tainted, needs_untaint};
use crate::cluster::lookup::Power;
use crate::cluster::lookup::{Answer, Lookup, look_up};
use crate::kube::node::Ready;
use crate::kube::plan::UNINITIALIZED;
use crate::kube::{Error, Node};
use crate::net::backoff::backoff;

/// A look-up that takes longer is tried again later, so that it holds up no other Node.
const LOOKUP_LIMIT: Duration = Duration::from_secs(10);

impl Controller {
    /// `None` if the Node has gone, or is no longer the one that was read.
    pub(super) fn track<T>(&self, node: &Node, change: impl FnOnce(&mut Tracked) -> T) -> Option<T> {
        let (name, mut tracker) = (&node.metadata.name, self.tracker.borrow_mut());
        let current = self.nodes.get(name);
        tracker.observe(name, current.as_deref(), Instant::now());
        let is_same = |current: &Node| {
            (&current.metadata.uid, &current.provider_id, &current.system_uuid, current.ready)
                == (&node.metadata.uid, &node.provider_id, &node.system_uuid, node.ready)
        };
        tracker.nodes.get_mut(name).filter(|_| current.as_deref().is_some_and(is_same)).map(change)
    }

    pub(super) async fn reconcile(&self, name: &str) -> Option<()> {
        let node = self.nodes.get(name)?;
        let mut wrote = false;
        if needs_untaint(&self.context.settings.cluster, &node) {
            wrote = self.carry_out(&node, Action::Untaint).await;
        }
        if self.is_lookup_due(&node)? {
            let asked = Instant::now();
            let lookup = look_up(&self.inventory(), &node, LOOKUP_LIMIT).await;
            self.track(&node, |tracked| tracked.lookups += 1)?;
            self.tracker.borrow_mut().set_lookup(name, Some((lookup.clone(), asked)));
            wrote = wrote || self.judge(&node, &lookup, asked).await?;
            self.track(&node, |tracked| tracked.next_lookup = self.next_lookup(&node, &lookup, tracked, wrote))?;
        }
        // Each write brings the Node back at once, in its new version.
        if let Some(lookup) = self.track(&node, |tracked| tracked.lookup().cloned())?.filter(|_| !wrote) {
            let mut notices = BTreeSet::new();
            if !self.sync(&node, &lookup, &mut notices).await? {
                self.report(&node, &lookup, notices);
                tracing::debug!("Node {name}: reconciled version {}", node.metadata.resource_version);
            }
        }
        let (now, is_refused) = (Instant::now(), self.tracker.borrow().is_refused);
        let times =
            |it: &mut Tracked| [it.next_lookup.filter(|_| !is_refused), it.next_write.filter(|time| *time > now)];
        for time in self.track(&node, times)?.into_iter().flatten() {
            self.tracker.borrow_mut().schedule(name, time);
        }
        Some(())
    }

    fn is_lookup_due(&self, node: &Node) -> Option<bool> {
        let (has_listed, is_refused) = (self.tracker.borrow().has_listed, self.tracker.borrow().is_refused);
        self.track(node, |tracked| {
            let is_new = tracked.lookup.is_none() && (has_listed || node.has_taint(UNINITIALIZED));
            !is_refused && (is_new || tracked.next_lookup.is_some_and(|time| time <= Instant::now()))
        })
    }

    /// `None` leaves the Node to the listings.
    fn next_lookup(&self, node: &Node, lookup: &Lookup, tracked: &Tracked, wrote: bool) -> Option<Instant> {
        let settings = &self.context.settings;
        let is_waiting = node.has_taint(UNINITIALIZED) && !lookup.is_running();
        let pause = match (&lookup.answer, tracked.withheld) {
            (Answer::Unknown(failure), _) if !failure.is_transient() => settings.refresh,
            _ if wrote && node.ready != Ready::True => Duration::ZERO,
            (_, Some(Withheld::Confirming)) => settings.cluster.confirm_for / 2,
            (_, Some(Withheld::OneAtATime)) => self.deletion_gap() * 3,
            (Answer::Foreign, _) if !is_waiting => return None,
            // The next listing shows whether it has started or gone.
            (Answer::Present(instance), _)
                if instance.power != Power::NotOff && !is_waiting && is_fully_tainted(&settings.cluster, node) =>
            {
                return None;
            }
            // A VM is often stopped or deleted a little after its Node falls silent.
            _ if lookup.is_running() && (node.ready != Ready::Unknown || tracked.lookups > 6) => return None,
            (Answer::Unknown(_), _) => backoff(Duration::from_secs(2), settings.refresh, tracked.lookups),
            _ if node.ready == Ready::True && !is_waiting => return None,
            _ => backoff(Duration::from_secs(2), settings.refresh, tracked.lookups),
        };
        Some(Instant::now() + pause)
    }

    /// Logs each finding and notice when it appears, and makes an Event of each finding.
    fn report(&self, node: &Node, lookup: &Lookup, mut notices: BTreeSet<String>) {
        let name = &node.metadata.name;
        let findings =
            compare(node, lookup, self.tracker.borrow().duplicates(name, lookup).next(), &self.context.settings.node);
        self.track(node, |tracked| {
            if let Answer::Unknown(failure) = &lookup.answer {
                notices.insert(format!("cannot look up its instance: {failure}"));
            } else {
                for finding in findings.iter().filter(|finding| !tracked.findings.contains(finding)) {
                    tracing::warn!("Node {name}: {finding}");
                    let (keys, now) = ([format!("{} {:?}", finding.kind.name(), finding.key)], Instant::now());
                    if tracked.damper.due(&keys, now) <= now {
                        tracked.damper.record(&keys, now);
                        self.event(node, "Warning", "NodeDiffers", &finding.to_string());
                    }
                }
                tracked.findings = findings;
            }
            notices.difference(&tracked.notices).for_each(|notice| tracing::info!("Node {name}: {notice}"));
            tracked.notices = notices;
        });
    }

    pub(super) fn event(&self, node: &Node, kind: &str, reason: &str, message: &str) {
        if !self.context.settings.dry_run && !node.is_paused() {
            self.events.add(&node.metadata.name, kind, reason, message);
        }
    }

    pub(super) fn may_write(&self, node: &Node) -> bool {
        self.track(node, |tracked| tracked.next_write.is_none_or(|time| time <= Instant::now())) == Some(true)
    }

    /// Counts a write, and spaces out those that fail. Says whether it was made.
    pub(super) fn record_write(&self, node: &Node, kind: &'static str, result: Result<Option<Node>, Error>) -> bool {
        let name = &node.metadata.name;
        let error = match result {
            Ok(patched) => {
                self.counters.write(kind, "ok");
                self.track(node, |tracked| tracked.failed_writes = 0);
                patched.into_iter().for_each(|patched| self.nodes.patched(patched));
                return true;
            }
            Err(error) => error,
        };
        let is_outdated = matches!(error.code(), Some(404 | 409));
        self.counters.write(kind, if is_outdated { "conflict" } else { "error" });
        self.track(node, |tracked| {
            tracked.failed_writes += 1;
            let first = Duration::from_millis(if is_outdated { 50 } else { 1000 });
            tracked.next_write = Some(Instant::now() + backoff(first, Duration::from_secs(300), tracked.failed_writes));
        });
        if !is_outdated {
            tracing::warn!("Node {name}: cannot write ({kind}): {error}");
        }
        false
    }
}
