//! The view of the controller and `audit`: every Node, beside all that the cloud's API has said.

mod answers;
mod approver;
mod census;
mod instance;
mod lookup;
mod reconcile;
mod review;
mod tracked;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

pub use self::answers::{Answer, Answers, Fault, Question, Urgency};
pub use self::approver::{Approval, ApprovalStep, Approver};
use self::census::Census;
pub use self::instance::Instance;
use self::lookup::Ids;
pub use self::lookup::State;
pub(super) use self::lookup::{Down, Lookup};
pub use self::review::Review;
pub(super) use self::review::Subject;
use self::tracked::Tracked;
use super::duties::is_control_plane;
use super::{FindingKind, Node, Withheld};
use crate::cloud::Cloud;
use crate::config::Settings;

/// What does not change while the controller runs.
#[derive(Clone)]
pub struct Rules {
    pub settings: Arc<Settings>,
    pub cloud: &'static Cloud,
    /// The region that the credentials are for, as a label's value.
    pub region: Option<String>,
    /// The Node that the controller runs on.
    pub own_node: Option<String>,
}

impl Rules {
    pub(super) fn is_own_node(&self, node: &Node) -> bool {
        self.own_node.as_deref() == Some(node.name())
    }
}

pub struct Cluster {
    pub(super) rules: Rules,
    nodes: BTreeMap<String, Box<Tracked>>,
    /// Each id that a Node's VM may have, with that Node's name.
    ids: BTreeSet<(String, String)>,
    /// The same for each address of a Node. Only `approve-serving-certs` needs it.
    ips: BTreeSet<(IpAddr, String)>,
    control_plane: BTreeSet<String>,
    /// Another cloud controller renews its Lease.
    pub cloud_controller_runs: bool,
    pub(super) next_turn: Option<Instant>,
    pub(super) last_deletion: Option<Instant>,
    census: Cell<Option<(Census, Instant)>>,
}

impl Cluster {
    pub fn new(rules: Rules) -> Self {
        let (nodes, ids, ips, control_plane, census) = Default::default();
        let (next_turn, last_deletion) = (None, None);
        Self { rules, nodes, ids, ips, control_plane, cloud_controller_runs: false, next_turn, last_deletion, census }
    }

    /// Takes a version of a Node, and gives the other Nodes that it may concern.
    pub fn observe(&mut self, node: Arc<Node>, now: Instant) -> Vec<String> {
        let is_old = self.nodes.get(node.name()).is_some_and(|it| it.is_selected && node.is_no_newer_than(&it.node));
        if is_old { Vec::new() } else { self.replace(node, now) }
    }

    /// Takes the watch's copy of a Node in place of an equal one, so that a Node is not held twice after a write.
    pub fn share(&mut self, node: &Arc<Node>) {
        if let Some(tracked) = self.nodes.get_mut(node.name()).filter(|tracked| tracked.node == *node) {
            tracked.node = node.clone();
        }
    }

    fn replace(&mut self, node: Arc<Node>, now: Instant) -> Vec<String> {
        let name = node.name().to_owned();
        let mut concerned = self.related(&name);
        let (earlier, ids) = (self.remove(&name), Ids::of(&node, &self.rules));
        let is_same_machine =
            |old: &Node| (&old.metadata.uid, &old.system_uuid) == (&node.metadata.uid, &node.system_uuid);
        let tracked = match earlier.filter(|earlier| earlier.is_selected && is_same_machine(&earlier.node)) {
            Some(mut tracked) => {
                tracked.update(node, ids, now);
                tracked
            }
            None => Tracked::new(node, ids, now).into(),
        };
        self.insert(tracked);
        concerned.extend(self.related(&name));
        concerned
    }

    /// Takes the deletion of a Node, and gives the other Nodes that it may concern.
    pub fn forget(&mut self, name: &str) -> Vec<String> {
        let concerned = self.related(name);
        self.remove(name);
        concerned
    }

    /// Takes a whole list of the selected Nodes. Their versions may have gone back, as after a restore of etcd.
    pub fn observe_all(&mut self, nodes: impl Iterator<Item = Arc<Node>>, now: Instant) {
        let mut gone: BTreeSet<String> = self.names().cloned().collect();
        for node in nodes {
            gone.remove(node.name());
            self.replace(node, now);
        }
        gone.iter().for_each(|name| _ = self.remove(name));
    }

    /// Takes the control-plane Nodes of the whole cluster. They count towards its quorum, selected or not.
    pub fn observe_control_plane(&mut self, nodes: Vec<Arc<Node>>, now: Instant) {
        let unselected = self.nodes.iter().filter(|(_, tracked)| !tracked.is_selected);
        unselected.map(|(name, _)| name.clone()).collect::<Vec<_>>().iter().for_each(|name| _ = self.remove(name));
        for node in nodes {
            if !self.nodes.contains_key(node.name()) {
                let ids = Ids::of(&node, &self.rules);
                let mut tracked = Tracked::new(node, ids, now);
                tracked.is_selected = false;
                self.insert(tracked.into());
            }
        }
    }

    fn insert(&mut self, tracked: Box<Tracked>) {
        let name = tracked.node.name().to_owned();
        self.ids.extend(tracked.ids.all().map(|id| (id.clone(), name.clone())));
        if self.rules.settings.cluster.approve_serving_certs {
            self.ips.extend(tracked.node.ips().map(|ip| (ip, name.clone())));
        }
        self.control_plane.extend(is_control_plane(&tracked.node).then(|| name.clone()));
        self.nodes.insert(name, tracked);
    }

    fn remove(&mut self, name: &str) -> Option<Box<Tracked>> {
        let tracked = self.nodes.remove(name)?;
        tracked.ids.all().for_each(|id| _ = self.ids.remove(&(id.clone(), name.to_owned())));
        tracked.node.ips().for_each(|ip| _ = self.ips.remove(&(ip, name.to_owned())));
        self.control_plane.remove(name);
        Some(tracked)
    }

    fn related(&self, name: &str) -> Vec<String> {
        let ids = self.nodes.get(name).into_iter().flat_map(|tracked| tracked.ids.all());
        ids.flat_map(|id| self.concerned_by(id)).filter(|other| other != name).collect()
    }

    fn nodes_with_id<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a str> {
        let from = self.ids.range((id.to_owned(), String::new())..);
        from.take_while(move |(other, _)| other == id).map(|(_, name)| name.as_str())
    }

    pub(super) fn nodes_with_ip(&self, ip: IpAddr) -> impl Iterator<Item = &str> {
        let from = self.ips.range((ip, String::new())..);
        from.take_while(move |(other, _)| *other == ip).map(|(_, name)| name.as_str())
    }

    /// Whether any Node's VM may have this id.
    pub fn wants(&self, id: &str) -> bool {
        self.nodes_with_id(id).next().is_some()
    }

    /// The Nodes that an answer about this VM may concern.
    pub fn concerned_by(&self, id: &str) -> Vec<String> {
        let mut names: Vec<String> = self.nodes_with_id(id).map(str::to_owned).collect();
        if names.iter().any(|name| self.control_plane.contains(name)) {
            names.extend(self.control_plane.iter().cloned());
        }
        names
    }

    /// The selected Nodes.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.nodes.iter().filter(|(_, tracked)| tracked.is_selected).map(|(name, _)| name)
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.get(name).map(|tracked| &*tracked.node)
    }

    pub fn has_control_plane(&self) -> bool {
        !self.control_plane.is_empty()
    }

    pub(super) fn control_plane(&self) -> impl Iterator<Item = &Node> {
        self.control_plane.iter().filter_map(|name| self.node(name))
    }

    pub fn lookup<'a>(&'a self, name: &str, answers: &'a Answers) -> Option<Lookup<'a>> {
        Some(self.nodes.get(name)?.lookup(answers, &self.rules))
    }

    /// The kinds of a Node's findings and the reason for a withheld action, as last reported.
    pub fn reported(&self, name: &str) -> (&[FindingKind], Option<Withheld>) {
        self.nodes.get(name).map_or((&[], None), |tracked| (&tracked.findings, tracked.withheld))
    }
}
