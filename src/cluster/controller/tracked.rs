//! What the leader knows of each Node, and when to come back to it.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use crate::cluster::compare::Finding;
use crate::cluster::lifecycle::{Action, Confirmation, Withheld};
use crate::cluster::lookup::Lookup;
use crate::kube::Node;
use crate::kube::damper::Damper;
use crate::kube::node::Ready;

#[derive(Default)]
pub struct Tracked {
    /// The uid and `systemUUID` that all else here is about.
    subject: (String, String),
    provider_id: String,
    ready: Ready,
    /// With the time at which it was asked for.
    pub lookup: Option<(Lookup, Instant)>,
    pub next_lookup: Option<Instant>,
    /// Look-ups since the last change, which space out the next.
    pub lookups: u32,
    pub confirmation: Confirmation,
    /// What a dry run would have done so far, so that it goes on to the next step.
    pub pretended: Vec<Action>,
    pub withheld: Option<Withheld>,
    pub findings: Vec<Finding>,
    /// Messages that hold now, and have been logged.
    pub notices: BTreeSet<String>,
    pub damper: Damper,
    pub failed_writes: u32,
    pub next_write: Option<Instant>,
    due: Option<Instant>,
}

#[derive(Default)]
pub struct Tracker {
    pub nodes: BTreeMap<String, Tracked>,
    /// Each instance's id with each of its Nodes.
    by_instance: BTreeSet<(String, String)>,
    queue: BTreeSet<(Instant, String)>,
    /// A listing has ended, well or not, so a Node that it did not cover is looked up by itself.
    pub has_listed: bool,
    /// The cloud refused the last listing. More requests could lock the account.
    pub is_refused: bool,
}

impl Tracked {
    pub fn lookup(&self) -> Option<&Lookup> {
        self.lookup.as_ref().map(|(lookup, _)| lookup)
    }
}

impl Tracker {
    /// Forgets what no longer holds for the Node as it is now, or for its absence.
    pub fn observe(&mut self, name: &str, node: Option<&Node>, now: Instant) {
        let subject = node.map(|node| (node.metadata.uid.clone(), node.system_uuid.clone()));
        if self.nodes.get(name).is_some_and(|tracked| Some(&tracked.subject) != subject.as_ref()) {
            self.set_lookup(name, None);
            if let Some(due) = self.nodes.remove(name).and_then(|tracked| tracked.due) {
                self.queue.remove(&(due, name.to_owned()));
            }
        }
        let (Some(node), Some(subject)) = (node, subject) else { return };
        let new =
            || Tracked { subject, ready: node.ready, provider_id: node.provider_id.clone(), ..Tracked::default() };
        let tracked = self.nodes.entry(name.to_owned()).or_insert_with(new);
        if std::mem::replace(&mut tracked.ready, node.ready) != node.ready {
            (tracked.confirmation, tracked.withheld, tracked.lookups) = (Confirmation::default(), None, 0);
            tracked.pretended.clear();
            let is_expected = node.ready == Ready::True && tracked.lookup().is_some_and(Lookup::is_running);
            tracked.next_lookup = (!is_expected).then_some(now);
        }
        if tracked.provider_id != node.provider_id {
            tracked.provider_id.clone_from(&node.provider_id);
            let expected = tracked.lookup().and_then(Lookup::instance).and_then(|it| it.desired.provider_id.as_ref());
            if expected != Some(&node.provider_id) {
                self.set_lookup(name, None);
            }
        }
    }

    pub fn set_lookup(&mut self, name: &str, lookup: Option<(Lookup, Instant)>) {
        let Some(tracked) = self.nodes.get_mut(name) else { return };
        let entry = |tracked: &Tracked| Some((tracked.lookup()?.id.clone()?, name.to_owned()));
        entry(tracked).map(|entry| self.by_instance.remove(&entry));
        tracked.lookup = lookup;
        self.by_instance.extend(entry(tracked));
    }

    /// The other Nodes of this Node's instance.
    pub fn duplicates<'a>(&'a self, name: &'a str, lookup: &'a Lookup) -> impl Iterator<Item = &'a str> {
        let from = (lookup.id.clone().unwrap_or_default(), String::new());
        let same = self.by_instance.range(from..).take_while(|(id, _)| Some(id) == lookup.id.as_ref());
        same.map(|(_, other)| other.as_str()).filter(move |other| *other != name)
    }

    /// Has the Node reconciled at `time`, unless it is due sooner.
    pub fn schedule(&mut self, name: &str, time: Instant) {
        let Some(tracked) = self.nodes.get_mut(name).filter(|it| it.due.is_none_or(|due| time < due)) else { return };
        if let Some(later) = tracked.due.replace(time) {
            self.queue.remove(&(later, name.to_owned()));
        }
        self.queue.insert((time, name.to_owned()));
    }

    /// The next Node that is not among the `busy`, and when it is due.
    pub fn next(&self, busy: &BTreeSet<String>) -> Option<(Instant, String)> {
        self.queue.iter().find(|(_, name)| !busy.contains(name)).cloned()
    }

    pub fn take(&mut self, entry: &(Instant, String)) {
        self.queue.remove(entry);
        self.nodes.entry(entry.1.clone()).and_modify(|tracked| tracked.due = None);
    }
}
