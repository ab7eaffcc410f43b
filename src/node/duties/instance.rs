//! Findings about a VM that does not run, and about a kubelet that is silent on one that does.

use super::lifecycle::CONTRADICTED;
use super::{Duty, is_control_plane, resume};
use crate::config::Lifecycle;
use crate::model::VmState;
use crate::node::cluster::Subject;
use crate::node::{FindingKind, Instance, Node, Ready, Review, STATUS, State};

pub(super) const DUTY: Duty = Duty::reviewing(review);

fn review(review: &mut Review, subject: &Subject) {
    let (node, lookup) = (subject.node, subject.lookup);
    if lookup.other_machine.is_some() {
        return;
    }
    let (instance, lifecycle, name) = (lookup.instance(), subject.settings().cluster.lifecycle, node.name());
    let is_restorable = instance.is_some_and(|instance| instance.state == VmState::Restorable);
    let (kind, remedy) = match lookup.state() {
        State::Foreign | State::Unknown => return,
        State::Running if node.ready != Ready::Unknown => return,
        State::Other if node.ready == Ready::True => return,
        State::Running => (
            FindingKind::KubeletSilent,
            "check the VM's console, kubelet and network; a cloud also calls the VMs of a dead hypervisor running"
                .to_owned(),
        ),
        State::Other => (FindingKind::InstanceOther, start(instance)),
        _ if subject.is_contradicted() => (
            FindingKind::InstanceContradicted,
            format!(
                "its kubelet reported while the cloud said this, so the provider ID may name another machine; once \
                 you know that this one is off, run kubectl annotate node {name} {CONTRADICTED}-"
            ),
        ),
        State::Stopped if lifecycle < Lifecycle::Evict => (
            FindingKind::InstanceStopped,
            format!("{}, or free its Pods with lifecycle = evict (chart: controller.lifecycle=evict)", start(instance)),
        ),
        State::Stopped => (FindingKind::InstanceStopped, start(instance)),
        State::Deleted if node.is_paused() && lifecycle == Lifecycle::Delete => {
            (FindingKind::InstanceDeleted, format!("the Node is paused; to have it deleted, {}", resume(node)))
        }
        State::Deleted if node.ready != Ready::True && lifecycle == Lifecycle::Delete => {
            (FindingKind::InstanceDeleted, format!("its annotation {STATUS} says when the Node will be deleted"))
        }
        State::Deleted if node.ready != Ready::True && !is_control_plane(node) => (
            FindingKind::InstanceDeleted,
            format!("{}, or use lifecycle = delete (chart: controller.lifecycle=delete)", delete(node)),
        ),
        State::Deleted => (FindingKind::InstanceDeleted, delete(node)),
        State::Unseen if is_restorable => (
            FindingKind::InstanceUnseen,
            format!("the VM is deleted, but can be restored: {}; or else {}", start(instance), delete(node)),
        ),
        State::Unseen if node.ready == Ready::True => (
            FindingKind::InstanceUnseen,
            "the Node is Ready, so its VM may be in another project or region; check the credentials' rights, or \
             leave the Node out with node-selector"
                .to_owned(),
        ),
        State::Unseen => (
            FindingKind::InstanceUnseen,
            format!("check the credentials' project, region and rights; if the VM is gone, {}", delete(node)),
        ),
    };
    review.find(kind, remedy).cloud = instance.map(|instance| instance.status.clone());
}

fn start(instance: Option<&Instance>) -> String {
    match instance.and_then(|instance| instance.start_command.as_ref()) {
        Some(command) => format!("run {command}"),
        None => "repair or start the VM in the cloud".to_owned(),
    }
}

/// The remedy for a Node whose VM is gone.
pub(super) fn delete(node: &Node) -> String {
    let name = node.name();
    if node.ready == Ready::True {
        "wait until the Node is no longer Ready: deleting it now would stop Pods that may still run".to_owned()
    } else if is_control_plane(node) {
        format!("remove its etcd member by your installer's procedure, and only then run kubectl delete node {name}")
    } else {
        format!("run kubectl delete node {name}")
    }
}
