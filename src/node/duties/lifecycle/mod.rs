//! Whether to taint, evict or delete the Node of a VM that is off or gone.

mod decision;
mod evidence;
mod taints;
mod withheld;

use strum::{IntoStaticStr, VariantArray};

pub(in crate::node) use self::decision::is_kept_on_purpose;
use self::decision::{Decision, decide};
pub use self::evidence::Heartbeat;
pub(in crate::node) use self::evidence::{Evidence, FRESH};
pub use self::withheld::Withheld;
use super::{Duty, NODE_LEASES, Right};
use crate::config::{Lifecycle, Settings};
use crate::node::cluster::{Down, Subject};
use crate::node::time::time_of_day;
use crate::node::{Edit, FindingKind, OUT_OF_SERVICE, Op, Ready, Review, SHUTDOWN, State, WriteKind};

pub(super) const DUTY: Duty = Duty { rights, ..Duty::reviewing(review) };

/// A hash of the endpoint, account and project that have seen the Node's VM.
pub(in crate::node) const SEEN_BY: &str = "nodemeta/seen-by";
/// What the cloud needs to find the VM again, as JSON.
pub(in crate::node) const LOCATOR: &str = "nodemeta/locator";
/// The kubelet reported while the cloud called its VM off or gone.
pub(in crate::node) const CONTRADICTED: &str = "nodemeta/contradicted";

#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    Taint,
    Evict,
    Delete,
    Untaint,
}

impl Action {
    pub(in crate::node) fn event_reason(self) -> &'static str {
        match self {
            Self::Taint => "NodeShutdown",
            Self::Evict => "NodeOutOfService",
            Self::Delete => "DeletingNode",
            Self::Untaint => "NodeReturned",
        }
    }

    fn participle(self) -> &'static str {
        match self {
            Self::Taint => "tainted",
            Self::Evict => "evicted",
            Self::Delete => "deleted",
            Self::Untaint => "untainted",
        }
    }
}

fn rights(settings: &Settings) -> Vec<Right> {
    let leases = Right { group: "coordination.k8s.io", namespace: NODE_LEASES, ..Right::to("get", "leases") };
    let needs = [
        (Lifecycle::Taint, Right::PATCH_NODES),
        (Lifecycle::Evict, leases),
        (Lifecycle::Delete, Right::to("delete", "nodes")),
    ];
    needs.into_iter().filter(|(level, _)| settings.cluster.lifecycle >= *level).map(|(_, right)| right).collect()
}

fn review(review: &mut Review, subject: &Subject) {
    lift_stale_taints(review, subject);
    if subject.settings().cluster.lifecycle == Lifecycle::Report || subject.node.is_being_deleted {
        return;
    }
    keep_records(review, subject);
    // Only two answers, each with the Lease, can show that a kubelet runs on a VM that is said to be down.
    if subject.watches_lease() && subject.node.ready != Ready::Unknown {
        review.ask_by_id(subject.next_poll(subject.lookup.looked_up));
    }
    let (node, cloud_says) = (subject.node, || subject.cloud_says());
    match decide(review, subject) {
        Decision::Nothing => {}
        Decision::Wait => review.wait(),
        Decision::Done => {
            let taints =
                [(OUT_OF_SERVICE, "evicted until its kubelet reports"), (SHUTDOWN, "tainted until it is Ready")];
            let state = taints.into_iter().find(|(key, _)| node.has_taint(key));
            review.status = state.map(|(_, state)| format!("{}; the Node is {state} again", cloud_says()));
            review.withheld =
                (subject.lookup.state() == State::Unknown).then_some(Withheld::NoAnswer).filter(|_| state.is_some());
        }
        Decision::Withhold(action, reason, time) => {
            let (done, why) = (action.participle(), reason.explain(node));
            review.withheld = Some(reason);
            review.status = Some(match time.map(time_of_day) {
                Some(time) => format!("{}; the Node will be {done} at about {time} ({why})", cloud_says()),
                None => format!("{}; the Node is not {done}, because {why}", cloud_says()),
            });
        }
        Decision::Act(action) => {
            let (ops, words) = match action {
                Action::Taint => (taints::add(node, SHUTDOWN), format!("add the taint {SHUTDOWN}")),
                Action::Evict => (taints::add(node, OUT_OF_SERVICE), format!("add the taint {OUT_OF_SERVICE}")),
                _ => (vec![Op::Delete], format!("delete the Node of {}", node.provider_id)),
            };
            let action = Some((action, format!("{words}, because {}", cloud_says())));
            review.edits.push(Edit { kind: WriteKind::Lifecycle, ops, action });
        }
    }
}

fn lift_stale_taints(review: &mut Review, subject: &Subject) {
    let (node, stale) = (subject.node, taints::stale(subject.node));
    for key in stale.iter().filter(|_| node.ready == Ready::True && !subject.lookup.is_foreign()) {
        let remedy = format!("run kubectl taint node {} {key}-, or use lifecycle = taint or above", node.name());
        review.find(FindingKind::StaleTaint, remedy).key(key);
    }
    let ops = taints::remove(node, &stale);
    if subject.settings().cluster.lifecycle >= Lifecycle::Taint && !ops.is_empty() {
        let words = || format!("remove the taint {}, because its kubelet reports again", stale.join(" and "));
        let action = (!stale.is_empty()).then(|| (Action::Untaint, words()));
        review.edits.push(Edit { kind: WriteKind::Lifecycle, ops, action });
    }
}

/// A new leader goes on from these.
fn keep_records(review: &mut Review, subject: &Subject) {
    let (node, mut ops) = (subject.node, Vec::new());
    if subject.lookup.running().is_some() {
        ops.extend(Op::annotate(node, CONTRADICTED, None));
    } else if subject.is_contradicted() {
        ops.extend(Op::annotate(node, CONTRADICTED, Some("true")));
    }
    let lifecycle = subject.settings().cluster.lifecycle;
    if let Some(instance) = subject.own_instance().filter(|_| lifecycle >= Lifecycle::Evict)
        && let Some(seen_by) = &instance.seen_by
    {
        ops.extend(Op::annotate(node, SEEN_BY, Some(seen_by)).filter(|_| lifecycle == Lifecycle::Delete));
        // A VM that does not run may be a copy of the one that was recorded.
        if !instance.locator.is_empty() && (subject.lookup.running().is_some() || node.annotation(LOCATOR).is_none()) {
            ops.extend(Op::annotate(node, LOCATOR, Some(&serde_json::json!(instance.locator).to_string())));
        }
    }
    review.edits.extend((!ops.is_empty()).then_some(Edit { kind: WriteKind::Record, ops, action: None }));
}

impl Subject<'_> {
    pub(in crate::node) fn is_contradicted(&self) -> bool {
        self.tracked.evidence.is_contradicted || self.node.annotation(CONTRADICTED).is_some()
    }

    /// Whether these very credentials saw the VM that they now miss.
    pub(in crate::node) fn has_seen_vm(&self) -> bool {
        self.lookup.was_seen(self.node)
    }

    /// Whether the VM's state could lead to an eviction or a deletion, so that the kubelet's Lease matters.
    pub(in crate::node) fn watches_lease(&self) -> bool {
        let lifecycle = self.settings().cluster.lifecycle;
        let could_act = match self.lookup.down() {
            None | Some(Down::OffWithTask) => false,
            Some(Down::Missing) => lifecycle == Lifecycle::Delete && self.has_seen_vm(),
            Some(_) => lifecycle >= Lifecycle::Evict,
        };
        could_act && self.lookup.by_provider_id && self.lookup.other_machine.is_none() && !self.is_contradicted()
    }
}
