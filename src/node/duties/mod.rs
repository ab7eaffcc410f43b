//! The jobs that are done for a Node. Each has a file, and a line in [`ALL`].

pub(super) mod addresses;
mod hosts;
pub(super) mod initialization;
mod instance;
pub(super) mod labels;
pub(super) mod lifecycle;
mod polling;
mod provider_id;
pub(super) mod serving_certs;
pub(super) mod status;
mod storage;

pub use hosts::MEMBER_LABELS;
pub(super) use hosts::is_control_plane;
pub(super) use provider_id::refusal;
pub use storage::storage_zones;

use super::cluster::Subject;
use super::{Desired, Node, Options, PAUSED, Plan, Review};
use crate::config::Settings;

/// Edits are made in this order, and a duty sees what those before it have found.
pub(super) const ALL: [Duty; 11] = [
    addresses::DUTY,
    provider_id::DUTY,
    labels::DUTY,
    lifecycle::DUTY,
    initialization::DUTY,
    instance::DUTY,
    hosts::DUTY,
    storage::DUTY,
    serving_certs::DUTY,
    polling::DUTY,
    status::DUTY,
];

pub const NODE_LEASES: &str = "kube-node-lease";

pub(super) struct Duty {
    /// What to write so that the Node says what is desired. The agent, `doctor` and the controller call it.
    pub plan: fn(&mut Plan, &Node, &Desired, &Options),
    /// Findings, actions, and when to look again, from the cloud's API. `audit` and the controller call it.
    pub review: fn(&mut Review, &Subject),
    /// What the controller's account needs for it.
    pub rights: fn(&Settings) -> Vec<Right>,
}

impl Duty {
    const fn reviewing(review: fn(&mut Review, &Subject)) -> Self {
        Self { plan: |_, _, _, _| (), review, rights: |_| Vec::new() }
    }
}

/// A rule of Kubernetes' RBAC. An empty field narrows nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub verb: &'static str,
    pub group: &'static str,
    /// With its subresource, as in `nodes/status`.
    pub resource: &'static str,
    pub namespace: &'static str,
    pub name: &'static str,
}

impl Right {
    const PATCH_NODES: Self = Self::to("patch", "nodes");

    const fn to(verb: &'static str, resource: &'static str) -> Self {
        Self { verb, group: "", resource, namespace: "", name: "" }
    }

    fn only_if(self, is_needed: bool) -> Vec<Self> {
        Vec::from_iter(is_needed.then_some(self))
    }
}

pub fn rights(settings: &Settings) -> std::collections::BTreeSet<Right> {
    let events = Right { namespace: "default", ..Right::to("create", "events") };
    ALL.iter().flat_map(|duty| (duty.rights)(settings)).chain([events]).collect()
}

/// The remedy for a label or a provider ID that is missing.
fn turn_on_sync(subject: &Subject) -> String {
    match subject.settings().sync.enabled {
        true => let_it_write(subject),
        false => "run the agent or the controller with sync-node (chart: controller.syncNode=true)".into(),
    }
}

/// The remedy for what the settings allow the controller to put right, while it does not.
fn let_it_write(subject: &Subject) -> String {
    if subject.node.is_paused() {
        resume(subject.node)
    } else if subject.settings().dry_run {
        "run the controller without dry-run".into()
    } else {
        "the controller's log says what keeps it from writing to this Node".into()
    }
}

fn resume(node: &Node) -> String {
    format!("run kubectl annotate node {} {PAUSED}-", node.name())
}

/// The remedy that registers a Node anew, with what it costs.
fn register_again(node: &Node) -> String {
    let name = node.name();
    if is_control_plane(node) {
        format!(
            "{name} is a control-plane or etcd Node, and deleting it can cost its etcd membership, so replace it by \
             your installer's procedure"
        )
    } else {
        format!(
            "run kubectl drain {name} --ignore-daemonsets --delete-emptydir-data and kubectl delete node {name}, \
             which restarts its Pods elsewhere and loses their emptyDir volumes and the labels and taints that were \
             set by hand; then restart its kubelet"
        )
    }
}
