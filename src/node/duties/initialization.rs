//! The `uninitialized` taint, which keeps pods off a Node until it has its identity.

use std::time::Duration;

use super::provider_id::names_an_instance;
use super::{Duty, Right, let_it_write};
use crate::node::cluster::Subject;
use crate::node::{Desired, FindingKind, Node, Op, Options, Plan, Review, State, UNINITIALIZED, WriteKind};

pub(super) const DUTY: Duty =
    Duty { plan, review, rights: |settings| Right::PATCH_NODES.only_if(settings.sync.initialize) };

/// How long a joining Node is left to whoever else may initialise it.
pub(in crate::node) const GRACE: Duration = Duration::from_secs(20);

fn plan(plan: &mut Plan, node: &Node, desired: &Desired, options: &Options) {
    if !options.initialize || !node.is_joining() {
        return;
    }
    if desired.zone_pending {
        let why = "stays while the zone is unknown; `nodemeta doctor` shows which source fails";
        plan.differ(&format!("taint {UNINITIALIZED}"), why.to_owned());
    } else {
        plan.edit(WriteKind::Taint, vec![Op::RemoveTaint(UNINITIALIZED)]);
    }
}

fn review(review: &mut Review, subject: &Subject) {
    let (node, settings) = (subject.node, subject.settings());
    let is_another_clouds = !subject.lookup.by_provider_id && subject.lookup.instance().is_none();
    if !node.is_joining() || (is_another_clouds && names_an_instance(&node.provider_id)) {
        return;
    }
    let (cause, remedy) = cause_and_remedy(subject);
    review.status = Some(format!("{}; the Node stays uninitialized; {remedy}", subject.cloud_says()));
    review.find(FindingKind::Uninitialized, remedy).cloud = cause;

    // An agent, a cloud controller or another project's controller may be about to do it.
    let is_left_to_others = !settings.sync.initialize || subject.own_instance().is_none();
    let grace = if subject.is_left_to_cloud_controller() { GRACE } else { GRACE.min(settings.refresh) };
    let end = subject.tracked.first_seen + grace;
    if (is_left_to_others || subject.is_left_to_cloud_controller()) && subject.now.instant < end {
        review.wait_until(end);
    }
}

fn cause_and_remedy(subject: &Subject) -> (Option<String>, String) {
    let (name, cloud) = (subject.node.name(), subject.cluster.rules.cloud.name);
    let by_hand = format!("kubectl taint node {name} {UNINITIALIZED}-");
    let remedy = match subject.lookup.state() {
        State::Foreign | State::Unseen | State::Deleted => {
            let remedy = format!(
                "these credentials see no such VM on {cloud}: run a controller for its project or region, or set \
                 its provider ID with nodemeta setup; if it is a physical machine, run {by_hand}"
            );
            return (Some("not found".into()), remedy);
        }
        State::Unknown => {
            let remedy = "the cloud gives no usable answer about its VM; the log has the error";
            return (Some("no answer".into()), remedy.into());
        }
        _ if subject.lookup.other_machine.is_some() => "see its finding provider-id-differs",
        _ if !subject.settings().sync.initialize => {
            "run the controller or the DaemonSet with initialize-node (chart: controller.initializeNode=true)"
        }
        _ if subject.own_instance().is_some_and(|instance| instance.desired.zone_pending) => {
            "the cloud gives its VM no zone yet; it is initialised once the VM runs"
        }
        _ => return (None, let_it_write(subject)),
    };
    (None, remedy.into())
}
