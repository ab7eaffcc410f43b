//! The Node's addresses, where no cloud controller writes them.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::NodeAddress as Address;
use serde_json::json;

use super::{Change, Kind, Plan, UNINITIALIZED};
use crate::kube::node::{self, is_ip};
use crate::kube::{Desired, Node};
use crate::model::AddressType;

pub const PROVIDED_NODE_IP: &str = "alpha.kubernetes.io/provided-node-ip";

pub fn plan(plan: &mut Plan, node: &Node, desired: &Desired) {
    let current = &node.addresses;
    let mut seen = BTreeSet::new();
    let distinct = desired.addresses.iter().filter(|address| seen.insert((address.kind, &address.address)));
    let mut wanted: Vec<Address> =
        distinct.map(|address| node::address(address.kind, address.address.clone())).collect();
    if wanted.iter().all(is_hostname) {
        return;
    }
    // The kubelet's serving certificate is for the Hostname that it reported.
    if let Some(hostname) = current.iter().find(|address| is_hostname(address)) {
        wanted.retain(|address| !is_hostname(address));
        wanted.push(hostname.clone());
    }
    let is_new = node.has_taint(UNINITIALIZED);
    if !is_new {
        keep_the_first(node, desired, &mut wanted);
    }
    lead_with_the_kubelets(plan, node, desired, &mut wanted);

    let is_held = |address: &&Address| address.address.parse().is_ok_and(|ip| desired.held_ips.contains(&ip));
    let listed: BTreeSet<_> = current.iter().map(|address| (&address.type_, &address.address)).collect();
    let misses_a_held_one = wanted.iter().filter(is_held).any(|it| !listed.contains(&(&it.type_, &it.address)));
    if wanted == *current || (desired.addresses_may_be_stale && !is_new && !misses_a_held_one) {
        return;
    }
    let change = Change::new("addresses", text(current).as_deref(), text(&wanted).as_deref());
    plan.write(node, Kind::Addresses, json!({"status": {"addresses": wanted}}), vec![change]);
}

/// The cluster reaches a live Node at its first InternalIP, so that stays first while the machine has it.
fn keep_the_first(node: &Node, desired: &Desired, wanted: &mut Vec<Address>) {
    let Some(first) = node.addresses.iter().find(|address| address.type_ == "InternalIP") else { return };
    let is_wanted = |ip| desired.held_ips.contains(&ip) || wanted.iter().any(|address| is_ip(address, ip));
    if first.address.parse().is_ok_and(|ip| is_wanted(ip) && !desired.former_node_ips.contains(&ip)) {
        wanted.retain(|address| address != first);
        wanted.insert(0, first.clone());
    }
}

/// The kubelet's `--node-ip`.
pub fn provided_node_ips(node: &Node) -> Vec<IpAddr> {
    let provided = node.annotation(PROVIDED_NODE_IP).unwrap_or_default().split(',');
    provided.filter_map(|ip| ip.trim().parse().ok()).filter(|ip: &IpAddr| !ip.is_unspecified()).collect()
}

/// The first address of a type is the one that the cluster uses, and the kubelet's `--node-ip` chooses it.
fn lead_with_the_kubelets(plan: &mut Plan, node: &Node, desired: &Desired, wanted: &mut Vec<Address>) {
    let provided = provided_node_ips(node);
    for &ip in &provided {
        if wanted.iter().any(|address| is_ip(address, ip)) {
            continue;
        }
        if desired.held_ips.contains(&ip) {
            // Such as a tunnel's, of which the cloud knows nothing.
            wanted.push(node::address(AddressType::InternalIp, ip.to_string()));
        } else {
            let why = "is left out, as it is excluded or no interface holds it; correct it and restart the kubelet";
            plan.differ("the kubelet's node IP", format!("{ip} {why}"));
        }
    }
    wanted.sort_by_key(|address| provided.iter().position(|ip| is_ip(address, *ip)).unwrap_or(usize::MAX));
}

fn is_hostname(address: &Address) -> bool {
    address.type_ == "Hostname"
}

fn text(list: &[Address]) -> Option<String> {
    let items: Vec<_> = list.iter().map(|a| format!("{}={}", a.type_, a.address)).collect();
    (!items.is_empty()).then(|| items.join(","))
}
