//! The provider ID, which can be set only once, and whether a Node is this instance's at all.

use super::instance::delete;
use super::{Duty, Right, register_again, turn_on_sync};
use crate::model::same_uuid;
use crate::node::cluster::Subject;
use crate::node::{Desired, FindingKind, Node, Op, Options, Plan, Ready, Review, WriteKind};

pub(super) const DUTY: Duty =
    Duty { plan, review, rights: |settings| Right::PATCH_NODES.only_if(settings.sync.enabled) };

/// k3s, RKE2 and KubeKey make a provider ID from the Node's name.
const NAME_ONLY_SCHEMES: [&str; 3] = ["k3s", "rke2", "kk"];

fn plan(plan: &mut Plan, node: &Node, desired: &Desired, _: &Options) {
    let (current, Some(wanted)) = (&node.provider_id, &desired.provider_id) else { return };
    if current.is_empty() {
        plan.edit(WriteKind::ProviderId, vec![Op::ProviderId(wanted.clone())]);
    } else if current != wanted {
        plan.differ_in_value(
            "provider ID",
            format!("is {current:?}, not {wanted:?}; only a new registration can change it"),
        );
    }
}

fn review(review: &mut Review, subject: &Subject) {
    let (node, lookup) = (subject.node, subject.lookup);
    let mut differs = |wanted: &str| {
        let remedy = format!("a provider ID cannot be changed; {}", register_again(node));
        review.find(FindingKind::ProviderIdDiffers, remedy).on_node(&node.provider_id).in_cloud(wanted);
    };
    if let Some(machine) = &lookup.other_machine {
        return differs(machine);
    }
    // Each of the cloud's forms names the instance, so one is wrong only if the operator asks for another.
    let any_form_will_do = lookup.by_provider_id && subject.settings().node.provider_id_format.is_none();
    match subject.own_instance().and_then(|instance| instance.desired.provider_id.as_deref()) {
        Some(wanted) if node.provider_id.is_empty() => {
            review.find(FindingKind::ProviderIdMissing, turn_on_sync(subject)).in_cloud(wanted);
        }
        Some(wanted) if node.provider_id != wanted && !any_form_will_do => differs(wanted),
        _ => {}
    }
    if let Some((other, id)) = subject.duplicates().next().zip(lookup.id) {
        let remedy = match [node, other].map(|each| each.ready != Ready::Unknown) {
            [false, true] => format!("the machine now uses the Node {}; {}", other.name(), delete(node)),
            [true, false] => format!("the machine no longer uses the Node {}; {}", other.name(), delete(other)),
            _ => "find out which Node the machine's kubelet uses; a clone needs a UUID of its own".to_owned(),
        };
        review.find(FindingKind::DuplicateInstance, remedy).on_node(other.name()).in_cloud(id);
    }
}

/// Why nothing at all may be written to this Node.
pub(in crate::node) fn refusal(node: &Node, desired: &Desired) -> Option<String> {
    let theirs = &node.system_uuid;
    if let Some(ours) = &desired.machine_uuid
        && !theirs.is_empty()
        && !theirs.eq_ignore_ascii_case(ours)
        && !same_uuid(theirs, ours)
    {
        return Some(format!(
            "it is another machine's: its systemUUID is {theirs:?} and this machine's is {ours:?}; nothing is \
             written; check node-name"
        ));
    }
    names_another_instance(node, desired).then(|| {
        let (theirs, ours) = (&node.provider_id, desired.provider_id.as_ref().unwrap_or(&desired.instance_id));
        format!(
            "it has the provider ID {theirs:?}, but this instance is {ours:?}; nothing is written; check node-name, \
             or, as a provider ID cannot be changed: {}",
            register_again(node)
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
    // Another cloud's form, or an operator's own.
    names_an_instance(provider_id) && !provider_id.split('/').any(is_ours)
}

/// A bare word names none, and neither does an ID made from the Node's name.
pub(super) fn names_an_instance(provider_id: &str) -> bool {
    let parts = provider_id.split_once("://");
    parts.is_some_and(|(scheme, path)| !NAME_ONLY_SCHEMES.contains(&scheme) && !path.trim_matches('/').is_empty())
}
