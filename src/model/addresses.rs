//! The Node's list of addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::interfaces::is_routable;
use super::labels::clean_node_name;
use super::{Facts, Interfaces, NodeOptions};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum AddressType {
    #[serde(rename = "InternalIP")]
    InternalIp,
    #[serde(rename = "ExternalIP")]
    ExternalIp,
    Hostname,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeAddress {
    #[serde(rename = "type")]
    pub kind: AddressType,
    pub address: String,
}

/// How the cloud config sorts an instance's addresses into kinds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AddressRules {
    /// Networks whose addresses are external.
    pub public_networks: Vec<String>,
    /// The network that is public when none is configured.
    #[serde(skip)]
    pub usual_public_network: Option<&'static str>,
    /// When any are listed, addresses on other networks are dropped.
    pub internal_networks: Vec<String>,
    pub ipv6_disabled: bool,
    pub sort_order: Vec<IpNet>,
}

impl AddressRules {
    /// Whether the rules name networks, which only an API can tell apart.
    pub fn name_networks(&self) -> bool {
        !self.public_networks.is_empty() || !self.internal_networks.is_empty()
    }

    /// The kind of an address on this network, or `None` if it is dropped.
    pub(super) fn classify(&self, network: Option<&String>) -> Option<AddressType> {
        let Some(network) = network else { return Some(AddressType::InternalIp) };
        if self.public_networks.contains(network)
            || (self.public_networks.is_empty()
                && self.usual_public_network == Some(network)
                && !self.internal_networks.contains(network))
        {
            Some(AddressType::ExternalIp)
        } else {
            (self.internal_networks.is_empty() || self.internal_networks.contains(network))
                .then_some(AddressType::InternalIp)
        }
    }

    /// Addresses that the sort order names come first, ascending within one CIDR. The rest compare equal.
    pub(super) fn sort_key(&self, ip: IpAddr) -> (usize, Option<IpAddr>) {
        self.sort_order.iter().position(|net| net.contains(&ip)).map_or((usize::MAX, None), |rank| (rank, Some(ip)))
    }

    pub(super) fn admit(&self, options: &NodeOptions, ip: IpAddr) -> bool {
        is_routable(ip) && !options.excludes(ip) && !(self.ipv6_disabled && ip.is_ipv6())
    }
}

/// The name of each address's network, where an API has told it. The first NIC that has the address counts.
pub(super) fn networks(facts: &Facts) -> BTreeMap<IpAddr, &String> {
    let nics = facts.nics.items().iter().rev().filter_map(|nic| Some((&nic.addresses, nic.network.as_ref()?)));
    let mut networks = BTreeMap::new();
    networks.extend(nics.flat_map(|(ips, network)| ips.iter().map(move |ip| (*ip, network))));
    networks
}

/// The addresses that the cloud gave to the instance's NICs. A metadata service omits some, so those
/// that an API named earlier count too, while an interface holds them.
pub(super) fn named_by_cloud(facts: &Facts, local: Option<&Interfaces>) -> Vec<IpAddr> {
    let on_nics = facts.nics.items().iter().flat_map(|nic| &nic.addresses).copied();
    let mut still_held = local.map(|local| local.held_among(on_nics.clone())).unwrap_or_default();
    facts.fixed_ips.items().iter().for_each(|ip| _ = still_held.remove(ip));
    facts.fixed_ips.items().iter().copied().chain(on_nics.filter(|ip| still_held.contains(ip))).collect()
}

pub(super) fn list(
    facts: &Facts,
    named: &[IpAddr],
    node_ips: &[IpAddr],
    rules: &AddressRules,
    options: &NodeOptions,
) -> Vec<NodeAddress> {
    let networks = networks(facts);
    let classify = |ip: &IpAddr| rules.classify(networks.get(ip).copied());
    let own = named.iter().filter_map(|ip| Some((classify(ip)?, *ip)));
    let external = facts.external_ips.items().iter().filter(|ip| classify(ip).is_some());
    let mut others: Vec<_> = own
        .chain(external.map(|ip| (AddressType::ExternalIp, *ip)))
        .filter(|(_, ip)| rules.admit(options, *ip))
        .collect();
    // Sorted in full, because clouds list networks in an order that changes between replies.
    others.sort_by_key(|(kind, ip)| (rules.sort_key(*ip), *kind == AddressType::ExternalIp, *ip));

    let first = node_ips.iter().map(|ip| (classify(ip).unwrap_or(AddressType::InternalIp), *ip));
    let hostname = facts.hostname_address.value().filter(|name| clean_node_name(name).eq_ignore_ascii_case(name));
    let mut seen = BTreeSet::new();
    let ips = first.chain(others).filter(|address| seen.insert(*address)).map(|(kind, ip)| (kind, ip.to_string()));
    let all = ips.chain(hostname.map(|name| (AddressType::Hostname, name.clone())));
    all.map(|(kind, address)| NodeAddress { kind, address }).collect()
}
