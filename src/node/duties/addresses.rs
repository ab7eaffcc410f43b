//! The Node's addresses, where no cloud controller writes them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use k8s_openapi::api::core::v1::NodeAddress as Address;

use super::{Duty, Right};
use crate::model::AddressType;
use crate::model::text::join;
use crate::node::cluster::Subject;
use crate::node::object::{address, is_internal, is_ip};
use crate::node::{Desired, FindingKind, Instance, Node, Op, Options, Plan, Review, WriteKind};

pub(super) const DUTY: Duty =
    Duty { plan, review, rights: |settings| Right::to("patch", "nodes/status").only_if(settings.sync.initialize) };

pub const PROVIDED_NODE_IP: &str = "alpha.kubernetes.io/provided-node-ip";

fn plan(plan: &mut Plan, node: &Node, desired: &Desired, options: &Options) {
    if !options.initialize || !desired.writes_addresses {
        return;
    }
    let (current, provided) = (&node.addresses, provided_node_ips(node));
    let mut wanted = from_cloud(node, desired, &provided);
    if !(node.is_joining() && desired.first_address_is_chosen) {
        keep_their_order(node, desired, &mut wanted);
        keep_the_first(node, desired, &mut wanted);
    }
    lead_with_the_kubelets(plan, &provided, desired, &mut wanted);

    let is_held = |address: &&Address| address.address.parse().is_ok_and(|ip| desired.held_ips.contains(&ip));
    let listed: BTreeSet<_> = current.iter().map(key).collect();
    let misses_a_held_one = wanted.iter().filter(is_held).any(|address| !listed.contains(&key(address)));
    if wanted == *current || (desired.addresses_may_be_stale && !node.is_joining() && !misses_a_held_one) {
        return;
    }
    if options.written_addresses.as_ref().is_some_and(|ours| ours != current) && are_a_kubelets_own(node) {
        let why = "are left to the kubelet, which rewrites them because it runs without --cloud-provider=external; \
                   give it that flag, or turn initialize-node off for this Node";
        return plan.differ("the addresses", why.to_owned());
    }
    plan.edit(WriteKind::Addresses, vec![Op::Addresses(wanted)]);
}

/// Where the cloud knows no address, the Node's own stand in.
fn from_cloud(node: &Node, desired: &Desired, provided: &[IpAddr]) -> Vec<Address> {
    let is_internal = |ip| provided.contains(&ip) && desired.external_by_default.contains(&ip);
    let kind = |kind, text: &str| if text.parse().is_ok_and(is_internal) { AddressType::InternalIp } else { kind };
    let mut seen = BTreeSet::new();
    let listed = desired.addresses.iter().map(|it| (kind(it.kind, &it.address), &it.address));
    let mut wanted: Vec<_> =
        listed.filter(|it| seen.insert(*it)).map(|(kind, text)| address(kind, text.clone())).collect();
    if wanted.iter().all(is_hostname) {
        return node.addresses.clone();
    }
    // The kubelet's serving certificate is for the Hostname that it reported.
    if let Some(hostname) = node.addresses.iter().find(|address| is_hostname(address)) {
        wanted.retain(|address| !is_hostname(address));
        wanted.push(hostname.clone());
    }
    wanted
}

/// A cloud may list them in another order each time.
fn keep_their_order(node: &Node, desired: &Desired, wanted: &mut [Address]) {
    let is_former = |address: &Address| desired.former_node_ips.iter().any(|ip| is_ip(address, *ip));
    let present = node.addresses.iter().filter(|address| !is_hostname(address) && !is_former(address));
    let ranks: BTreeMap<_, _> = present.enumerate().map(|(rank, address)| (key(address), rank)).collect();
    let (places, mut kept): (Vec<_>, Vec<_>) = (wanted.iter().enumerate())
        .filter_map(|(place, address)| Some((place, (*ranks.get(&key(address))?, address.clone()))))
        .unzip();
    kept.sort_by_key(|(rank, _)| *rank);
    places.into_iter().zip(kept).for_each(|(place, (_, address))| wanted[place] = address);
}

/// The cluster reaches a Node at its first InternalIP, so that stays first while the machine has it.
fn keep_the_first(node: &Node, desired: &Desired, wanted: &mut Vec<Address>) {
    let Some(first) = node.addresses.iter().find(|address| is_internal(address)) else { return };
    let is_wanted = |ip| desired.held_ips.contains(&ip) || wanted.iter().any(|address| is_ip(address, ip));
    let is_first_already = wanted.iter().find(|address| is_internal(address)) == Some(first);
    if !is_first_already
        && first.address.parse().is_ok_and(|ip| is_wanted(ip) && !desired.former_node_ips.contains(&ip))
    {
        wanted.retain(|address| address != first);
        wanted.insert(0, first.clone());
    }
}

/// The kubelet's `--node-ip`.
pub(in crate::node) fn provided_node_ips(node: &Node) -> Vec<IpAddr> {
    let provided = node.annotation(PROVIDED_NODE_IP).unwrap_or_default().split(',');
    provided.filter_map(|ip| ip.trim().parse().ok()).filter(|ip: &IpAddr| !ip.is_unspecified()).collect()
}

/// The first address of a type is the one that the cluster uses, and the kubelet's `--node-ip` chooses it.
fn lead_with_the_kubelets(plan: &mut Plan, provided: &[IpAddr], desired: &Desired, wanted: &mut Vec<Address>) {
    for &ip in provided {
        if wanted.iter().any(|address| is_ip(address, ip)) {
            continue;
        }
        if desired.held_ips.contains(&ip) {
            // Such as a tunnel's, of which the cloud knows nothing.
            wanted.push(address(AddressType::InternalIp, ip.to_string()));
        } else {
            let why = "is left out, as it is excluded or no interface holds it; correct it and restart the kubelet";
            plan.differ("the kubelet's node IP", format!("{ip} {why}"));
        }
    }
    wanted.sort_by_key(|address| provided.iter().position(|ip| is_ip(address, *ip)).unwrap_or(usize::MAX));
}

/// What a kubelet without a cloud provider writes: its node IPs and its host name, and no annotation.
fn are_a_kubelets_own(node: &Node) -> bool {
    let others: Vec<_> = node.addresses.iter().filter(|address| !is_internal(address)).collect();
    matches!(others[..], [only] if is_hostname(only))
        && (2..=3).contains(&node.addresses.len())
        && node.annotation(PROVIDED_NODE_IP).is_none()
        && !node.is_joining()
}

fn review(review: &mut Review, subject: &Subject) {
    let Some(instance) = subject.own_instance() else { return };
    let node = subject.node;
    let lacks_address =
        instance.desired.writes_addresses && !node.is_joining() && !node.addresses.iter().any(is_internal);
    if lacks_address && instance.ips.is_empty() {
        let remedy = "the cloud knows no address of its VM, so it has no InternalIP; give its kubelet --node-ip";
        review.find(FindingKind::AddressDiffers, remedy).key("InternalIP");
    }
    for (kind, on_node) in wrong_addresses(node, instance) {
        let remedy = "correct the kubelet's --node-ip, or run the controller with initialize-node \
                      (chart: controller.initializeNode=true)";
        let in_cloud = join(&instance.ips, ",");
        review.find(FindingKind::AddressDiffers, remedy).key(kind).on_node(&on_node).in_cloud(&in_cloud);
    }
}

/// The type of each, and what the Node says.
pub(in crate::node) fn wrong_addresses(node: &Node, instance: &Instance) -> Vec<(&'static str, String)> {
    // A cloud may know no address of an instance, as when no guest agent runs.
    let desired = &instance.desired;
    if instance.ips.is_empty() || desired.addresses.is_empty() || !desired.writes_addresses || node.is_joining() {
        return Vec::new();
    }
    let of_type = |kind: &'static str| node.addresses.iter().filter(move |address| address.type_ == kind);
    let is_instances = |address| instance.ips.iter().any(|ip| is_ip(address, *ip));
    let mut wrong = Vec::new();
    if !of_type("InternalIP").any(is_instances) {
        wrong.push(("InternalIP", join(of_type("InternalIP").map(|address| &address.address), ",")));
    }
    if instance.external_ips_are_known {
        let gone = of_type("ExternalIP").filter(|address| !is_instances(address));
        wrong.extend(gone.map(|address| ("ExternalIP", address.address.clone())));
    }
    wrong
}

fn key(address: &Address) -> (&str, &str) {
    (&address.type_, &address.address)
}

fn is_hostname(address: &Address) -> bool {
    address.type_ == "Hostname"
}
