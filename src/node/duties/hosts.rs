//! A physical host whose loss would end the control plane's quorum.

use super::Duty;
use crate::node::cluster::Subject;
use crate::node::{Cluster, FindingKind, Node, Review};

pub(super) const DUTY: Duty = Duty::reviewing(review);

const ETCD: &str = "node-role.kubernetes.io/etcd";
/// Each marks a control-plane or etcd Node, as a label or a taint.
pub const MEMBER_LABELS: [&str; 5] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/master",
    ETCD,
    "node.kubernetes.io/microk8s-controlplane",
];

pub(in crate::node) fn is_control_plane(node: &Node) -> bool {
    MEMBER_LABELS.iter().any(|key| node.label(key).is_some() || node.has_taint(key))
}

/// The Nodes that make up the quorum. Fewer than three have none to protect.
fn members(cluster: &Cluster) -> Vec<&Node> {
    let mut members: Vec<_> = cluster.control_plane().collect();
    if members.iter().any(|node| node.label(ETCD).is_some()) {
        members.retain(|node| node.label(ETCD).is_some());
    }
    if members.len() < 3 { Vec::new() } else { members }
}

fn review(review: &mut Review, subject: &Subject) {
    if !is_control_plane(subject.node) {
        return;
    }
    let members = members(subject.cluster);
    if !members.iter().any(|member| member.name() == subject.node.name()) {
        return;
    }
    // A host's id is unique only within its project, cluster or vCenter.
    let place = |node: &Node| {
        let instance = subject.cluster.lookup(node.name(), subject.answers)?.running()?;
        Some((&instance.region, &instance.project, instance.host.as_ref()?))
    };
    let is_off = |node: &Node| {
        let lookup = subject.cluster.lookup(node.name(), subject.answers);
        lookup.is_some_and(|lookup| lookup.instance().is_some() && lookup.running().is_none())
    };
    review.host_is_unknown = members.iter().any(|member| place(member).is_none() && !is_off(member));
    let Some(own) = place(subject.node) else { return };
    let together = members.iter().filter(|member| place(member) == Some(own)).count();
    if together >= members.len().div_ceil(2) {
        let remedy = "the loss of this host would end etcd's quorum; migrate one of the VMs, and keep them apart \
                      with the cloud's anti-affinity rule";
        let share = format!("{together} of {} members", members.len());
        review.find(FindingKind::ControlPlaneOnOneHost, remedy).on_node(&share).in_cloud(own.2);
    }
}
