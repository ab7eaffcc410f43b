//! Decides what to write to a Node. Pure: no clock, no network.

mod addresses;
mod labels;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Desired, Node, Options};
use crate::model::same_uuid;
use crate::model::text::join;
pub use addresses::provided_node_ips;

pub const PAUSED: &str = "nodemeta/paused";
pub const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
/// k3s, RKE2 and KubeKey make a provider ID from the Node's name.
const NAME_ONLY_SCHEMES: [&str; 3] = ["k3s", "rke2", "kk"];

/// Each keeps its own record of labels.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Writer {
    #[default]
    Agent,
    /// `restricted` are the keys that it is to set, though a kubelet may not.
    Controller { restricted: BTreeSet<String> },
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// Why this is not our Node. If set, it has no say in anything else.
    pub refusal: Option<String>,
    pub paused: bool,
    /// In the order in which to send them. Each is valid for this version of the Node only.
    pub writes: Vec<Write>,
    pub differences: Vec<Difference>,
    /// Wanted labels that hold another value, which stays.
    pub foreign_labels: BTreeSet<String>,
    /// Some agent has been here: the Node has a record of managed labels.
    pub labelled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ProviderId,
    /// Labels and annotations.
    Labels,
    Addresses,
    Taint,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::ProviderId => "provider-id",
            Kind::Labels => "labels",
            Kind::Addresses => "addresses",
            Kind::Taint => "taint",
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Write {
    pub kind: Kind,
    /// A JSON merge patch, with the Node's version as its precondition.
    pub patch: Value,
    /// Empty when only our own record changes.
    pub changes: Vec<Change>,
}

#[derive(Debug, PartialEq)]
pub struct Change {
    /// Such as `label topology.kubernetes.io/zone`.
    pub subject: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

/// Something that is not as we would have it, and is left alone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    pub subject: String,
    pub message: String,
}

impl Write {
    /// What it does, such that a repeat is recognised and a new value is not one.
    pub fn keys(&self) -> Vec<String> {
        if self.changes.is_empty() {
            return vec![self.patch["metadata"]["annotations"].to_string()];
        }
        self.changes.iter().map(|change| format!("{}={:?}", change.subject, change.new)).collect()
    }

    pub fn subjects(&self) -> String {
        if self.changes.is_empty() {
            return "the record of managed labels".to_owned();
        }
        join(self.changes.iter().map(|change| &change.subject), ", ")
    }
}

impl Change {
    pub fn new(subject: impl Into<String>, old: Option<&str>, new: Option<&str>) -> Self {
        Self { subject: subject.into(), old: old.map(str::to_owned), new: new.map(str::to_owned) }
    }
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let subject = &self.subject;
        match (&self.old, &self.new) {
            (Some(old), Some(new)) => write!(f, "set {subject} to {new:?} (was {old:?})"),
            (None, Some(new)) => write!(f, "set {subject} to {new:?}"),
            (_, None) => write!(f, "remove {subject}"),
        }
    }
}

impl Plan {
    fn write(&mut self, node: &Node, kind: Kind, mut patch: Value, changes: Vec<Change>) {
        patch["metadata"]["resourceVersion"] = json!(node.metadata.resource_version);
        self.writes.push(Write { kind, patch, changes });
    }

    fn differ(&mut self, subject: &str, rest: String) {
        self.differences.push(Difference { subject: subject.to_owned(), message: format!("{subject} {rest}") });
    }
}

pub fn plan(node: &Node, desired: &Desired, options: &Options) -> Plan {
    let mut plan = Plan { refusal: refusal(node, desired), paused: node.is_paused(), ..Plan::default() };
    provider_id(&mut plan, node, desired);
    labels::plan(&mut plan, node, desired, options);
    if options.initialize {
        addresses::plan(&mut plan, node, desired);
        taint(&mut plan, node, desired);
    }
    if plan.refusal.is_some() {
        plan.writes.clear();
        plan.differences.clear();
        plan.foreign_labels.clear();
    }
    plan
}

fn refusal(node: &Node, desired: &Desired) -> Option<String> {
    let name = &node.metadata.name;
    let theirs = &node.system_uuid;
    if let Some(ours) = &desired.machine_uuid
        && !theirs.is_empty()
        && !theirs.eq_ignore_ascii_case(ours)
        && !same_uuid(theirs, ours)
    {
        return Some(format!(
            "Node {name} is another machine's: its systemUUID is {theirs:?} and this machine's \
             is {ours:?}; nothing is written; check node-name"
        ));
    }
    let theirs = &node.provider_id;
    names_another_instance(node, desired).then(|| {
        let ours = desired.provider_id.as_ref().unwrap_or(&desired.instance_id);
        format!(
            "Node {name} has the provider ID {theirs:?}, but this instance is {ours:?}; nothing \
             is written; check node-name, or, as a provider ID cannot be changed, delete the \
             Node and restart the kubelet so that it is registered again"
        )
    })
}

fn names_another_instance(node: &Node, desired: &Desired) -> bool {
    let provider_id = node.provider_id.as_str();
    if desired.provider_id.as_deref() == Some(provider_id) {
        return false;
    }
    let is_ours = |id: &str| id.eq_ignore_ascii_case(&desired.instance_id);
    if let Some(id) = (desired.parse_provider_id)(provider_id) {
        return !is_ours(&id);
    }
    // A form of this cloud's that holds no id, such as one with a VM's number, leaves it to the firmware.
    let scheme = provider_id.split("://").next().unwrap_or_default();
    if is_ours(&node.system_uuid) && (desired.parse_provider_id)(&format!("{scheme}://{}", node.system_uuid)).is_some()
    {
        return false;
    }
    // Another cloud's form, or an operator's own. A bare word names nothing.
    provider_id.split_once("://").is_some_and(|(scheme, path)| {
        !NAME_ONLY_SCHEMES.contains(&scheme) && !path.trim_matches('/').is_empty() && !path.split('/').any(is_ours)
    })
}

fn provider_id(plan: &mut Plan, node: &Node, desired: &Desired) {
    let (current, Some(wanted)) = (&node.provider_id, &desired.provider_id) else {
        return;
    };
    if current.is_empty() {
        let change = Change::new("provider ID", None, Some(wanted));
        let patch = json!({"spec": {"providerID": wanted}});
        plan.write(node, Kind::ProviderId, patch, vec![change]);
    } else if current != wanted {
        plan.differ("provider ID", format!("is {current:?}, not {wanted:?}; only a new registration can change it"));
    }
}

fn taint(plan: &mut Plan, node: &Node, desired: &Desired) {
    let taints = &node.taints;
    let others: Vec<_> = taints.iter().filter(|t| t.key != UNINITIALIZED).collect();
    if others.len() == taints.len() {
        return;
    }
    let subject = format!("taint {UNINITIALIZED}");
    if desired.zone_pending {
        let why = "stays while the zone is unknown; `nodemeta doctor` shows which source fails";
        plan.differ(&subject, why.to_owned());
    } else {
        let patch = json!({"spec": {"taints": others}});
        plan.write(node, Kind::Taint, patch, vec![Change::new(subject, None, None)]);
    }
}
