//! Whether to taint, evict or delete a Node. Pure: the caller brings the evidence and the time.

#[cfg(test)]
mod tests;

use std::time::Duration;

use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};
use strum::{IntoStaticStr, VariantArray};
use tokio::time::Instant;

use super::lookup::{Answer, Lookup};
use crate::cluster::lookup::Power;
use crate::config::{ClusterSettings, Lifecycle};
use crate::kube::Node;
use crate::kube::node::Ready;

pub const SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
/// The keys of the taints that we added.
const OUR_TAINTS: &str = "nodemeta/taints";
/// Which endpoint, account and project have seen the Node's instance.
pub const SEEN_BY: &str = "nodemeta/seen-by";
const CONTROL_PLANE: [&str; 5] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/etcd",
    "node.kubernetes.io/microk8s-controlplane",
];
const AGREEING_ANSWERS: u32 = 3;
/// A kubelet renews its Lease every 10 s, for this long.
const HEARTBEAT_SECONDS: i64 = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    Taint,
    Evict,
    Delete,
    Untaint,
}

/// Why an action that `lifecycle` allows is not taken. The text completes "nothing is done, as".
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray, thiserror::Error)]
#[strum(serialize_all = "kebab-case")]
pub enum Withheld {
    #[error("the cloud gives no usable answer")]
    NoAnswer,
    #[error("it has no provider ID of this cloud")]
    NoProviderId,
    #[error("its systemUUID names a live instance, and its provider ID another")]
    OtherMachine,
    #[error("it is paused by nodemeta/paused")]
    Paused,
    #[error("this controller runs on it")]
    OwnNode,
    #[error("its instance is not found, but nothing proves that it was deleted")]
    NoProof,
    #[error("its instance was deleted, but can be restored")]
    Recoverable,
    #[error("these credentials see no Ready Node's instance, or have lost sight of one")]
    BlindCredentials,
    #[error("too many instances are not found at once")]
    TooMany,
    #[error("its instance is off, but a task is under way")]
    Busy,
    #[error("its kubelet may still report")]
    Heartbeat,
    #[error("it is younger than min-node-age")]
    TooYoung,
    #[error("the cloud's answer has not yet held for confirm-for")]
    Confirming,
    #[error("it is a control-plane or etcd Node; see delete-control-plane")]
    ControlPlane,
    #[error("Nodes are deleted one at a time")]
    OneAtATime,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Nothing,
    Act(Action),
    Withhold(Withheld),
}

/// The last renewal of a Node's Lease.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Heartbeat {
    Unknown,
    Never,
    /// In seconds since 1970, by the node's clock.
    At(i64),
}

/// What stands in for proof on a cloud that can give none.
#[derive(Debug, Clone, Copy, Default)]
pub struct View {
    /// The same endpoint, account and project saw this instance earlier.
    pub saw_it: bool,
    /// They see a Ready Node's instance now, and miss none that they saw earlier.
    pub sees_others: bool,
    pub unseen_nodes: usize,
    pub own_nodes: usize,
}

impl View {
    pub fn misses_too_many(&self) -> bool {
        self.unseen_nodes > (self.own_nodes / 10).max(1)
    }
}

/// All that was learnt about a Node just now.
pub struct Evidence<'a> {
    pub node: &'a Node,
    pub lookup: &'a Lookup,
    pub heartbeat: Heartbeat,
    pub view: View,
    pub is_own_node: bool,
    /// No other Node was deleted a moment ago.
    pub may_delete: bool,
    pub now: Instant,
    /// In seconds since 1970.
    pub clock: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Vm {
    Off,
    Deleted,
    /// Not found, by credentials that should find it.
    Vanished,
}

/// The answers so far that agree. A new leader starts with none.
#[derive(Debug, Default)]
pub struct Confirmation(Option<Streak>);

#[derive(Debug)]
struct Streak {
    /// The Node's uid and provider ID, and what was found.
    subject: (String, String, Vm, Heartbeat),
    since: Instant,
    answers: u32,
}

/// Takes one fresh look-up of a Node that is not Ready.
pub fn decide(settings: &ClusterSettings, evidence: &Evidence, confirmation: &mut Confirmation) -> Decision {
    // Only an answer that reaches the count below continues it.
    let earlier = confirmation.0.take();
    let Evidence { node, lookup, heartbeat, .. } = *evidence;
    let is_off = lookup.instance().is_some_and(|instance| instance.power != Power::NotOff);
    let needed = match lookup.answer {
        _ if node.ready == Ready::True || node.is_being_deleted => return Decision::Nothing,
        Answer::Foreign => return Decision::Nothing,
        Answer::Present(_) if !is_off => return Decision::Nothing,
        Answer::Present(_) | Answer::Unknown(_) => Lifecycle::Taint,
        Answer::Deleted | Answer::Recoverable | Answer::Unseen => Lifecycle::Evict,
    };
    if settings.lifecycle < needed {
        return Decision::Nothing;
    } else if let Err(reason) = is_ours_to_judge(evidence) {
        return Decision::Withhold(reason);
    } else if is_off && !node.has_taint(SHUTDOWN) {
        return Decision::Act(Action::Taint);
    } else if settings.lifecycle < Lifecycle::Evict || (is_off && node.has_taint(OUT_OF_SERVICE)) {
        return Decision::Nothing;
    }
    let vm = match vm(settings, evidence) {
        Ok(vm) => vm,
        Err(reason) => return Decision::Withhold(reason),
    };
    let is_silent = match heartbeat {
        Heartbeat::Unknown => false,
        Heartbeat::Never => true,
        Heartbeat::At(renewed) => evidence.clock - renewed > HEARTBEAT_SECONDS,
    };
    if node.ready != Ready::Unknown || !is_silent {
        return Decision::Withhold(Withheld::Heartbeat);
    }
    // A node's clock may be wrong, so its Lease must also stay unchanged for the whole time.
    let subject = (node.metadata.uid.clone(), node.provider_id.clone(), vm, heartbeat);
    let earlier = earlier.filter(|streak| streak.subject == subject);
    let streak = confirmation.0.insert(earlier.unwrap_or(Streak { subject, since: evidence.now, answers: 0 }));
    streak.answers = streak.answers.saturating_add(1);
    let age = node.created.map_or(0, |created| evidence.clock - created);
    if Duration::from_secs(age.max(0).unsigned_abs()) < settings.min_node_age {
        Decision::Withhold(Withheld::TooYoung)
    } else if streak.answers < AGREEING_ANSWERS || evidence.now - streak.since < settings.confirm_for {
        Decision::Withhold(Withheld::Confirming)
    } else if vm != Vm::Vanished && !node.has_taint(OUT_OF_SERVICE) {
        Decision::Act(Action::Evict)
    } else if settings.lifecycle < Lifecycle::Delete {
        Decision::Nothing
    } else if is_control_plane(node) && !settings.delete_control_plane {
        Decision::Withhold(Withheld::ControlPlane)
    } else if !evidence.may_delete {
        Decision::Withhold(Withheld::OneAtATime)
    } else {
        Decision::Act(Action::Delete)
    }
}

fn is_ours_to_judge(Evidence { node, lookup, is_own_node, .. }: &Evidence) -> Result<(), Withheld> {
    let reasons = [
        (matches!(lookup.answer, Answer::Unknown(_)), Withheld::NoAnswer),
        (!lookup.by_provider_id, Withheld::NoProviderId),
        (lookup.other_machine.is_some(), Withheld::OtherMachine),
        (node.is_paused(), Withheld::Paused),
        (*is_own_node, Withheld::OwnNode),
    ];
    reasons.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, reason)| Err(reason))
}

fn vm(settings: &ClusterSettings, Evidence { lookup, view, .. }: &Evidence) -> Result<Vm, Withheld> {
    match &lookup.answer {
        Answer::Present(instance) if instance.power == Power::OffWithNoTask => Ok(Vm::Off),
        Answer::Present(_) => Err(Withheld::Busy),
        Answer::Deleted => Ok(Vm::Deleted),
        Answer::Recoverable => Err(Withheld::Recoverable),
        Answer::Unseen if !view.saw_it || settings.lifecycle < Lifecycle::Delete => Err(Withheld::NoProof),
        Answer::Unseen if !view.sees_others => Err(Withheld::BlindCredentials),
        Answer::Unseen if view.misses_too_many() => Err(Withheld::TooMany),
        Answer::Unseen => Ok(Vm::Vanished),
        Answer::Unknown(_) | Answer::Foreign => Err(Withheld::NoAnswer),
    }
}

fn is_control_plane(node: &Node) -> bool {
    CONTROL_PLANE.iter().any(|key| node.metadata.labels.contains_key(*key) || node.has_taint(key))
}

/// Whether a Node is Ready again and still has taints of ours, or their record. That needs no word from the cloud.
pub fn needs_untaint(settings: &ClusterSettings, node: &Node) -> bool {
    settings.lifecycle >= Lifecycle::Taint
        && node.ready == Ready::True
        && node.annotation(OUR_TAINTS).is_some()
        && !node.is_paused()
}

/// Whether a Node whose VM is off has all the taints that `lifecycle` gives it.
pub fn is_fully_tainted(settings: &ClusterSettings, node: &Node) -> bool {
    (settings.lifecycle < Lifecycle::Taint || node.has_taint(SHUTDOWN))
        && (settings.lifecycle < Lifecycle::Evict || node.has_taint(OUT_OF_SERVICE))
}

fn taint_for(action: Action) -> Option<(&'static str, Taint)> {
    let (key, value, effect) = match action {
        Action::Taint => (SHUTDOWN, None, "NoSchedule"),
        Action::Evict => (OUT_OF_SERVICE, Some("nodeshutdown".into()), "NoExecute"),
        Action::Untaint | Action::Delete => return None,
    };
    Some((key, Taint { key: key.into(), value, effect: effect.into(), time_added: None }))
}

/// The Node as a dry run takes it to be after an action.
pub fn as_after(mut node: Node, action: Action) -> Node {
    node.taints.extend(taint_for(action).map(|(_, taint)| taint));
    node.is_being_deleted |= action == Action::Delete;
    node
}

/// The merge patch for an action other than deletion. It holds for this version of the Node only.
pub fn taint_patch(node: &Node, action: Action) -> Value {
    let recorded = node.annotation(OUR_TAINTS).unwrap_or_default().split(',');
    // A kubelet may edit the record, and must not shed any other taint through it.
    let mut ours: Vec<&str> =
        recorded.filter(|key| [SHUTDOWN, OUT_OF_SERVICE].contains(key) && node.has_taint(key)).collect();
    let mut taints = node.taints.clone();
    if let Some((key, taint)) = taint_for(action) {
        taints.push(taint);
        ours.push(key);
    } else {
        taints.retain(|taint| !ours.contains(&taint.key.as_str()));
        ours.clear();
    }
    let record = (!ours.is_empty()).then(|| ours.join(","));
    json!({
        "metadata": {"resourceVersion": node.metadata.resource_version, "annotations": {OUR_TAINTS: record}},
        "spec": {"taints": taints},
    })
}
