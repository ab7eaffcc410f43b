//! The Node's list of addresses.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::interfaces::is_routable;
use super::labels::clean_node_name;
use super::{Facts, Interfaces, NodeOptions};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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

    /// The kind of an address on one of the instance's NICs, or `None` if it is dropped.
    pub(super) fn classify(&self, facts: &Facts, ip: IpAddr) -> Option<AddressType> {
        let nic = facts.nics.items().iter().find(|nic| nic.addresses.contains(&ip));
        let Some(network) = nic.and_then(|nic| nic.network.as_ref()) else { return Some(AddressType::InternalIp) };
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

/// The addresses that the cloud gave to the instance's NICs. A metadata service omits some, so those
/// that an API named earlier count too, while an interface holds them.
pub(super) fn named_by_cloud(facts: &Facts, local: Option<&Interfaces>) -> Vec<IpAddr> {
    let on_nics = facts.nics.items().iter().flat_map(|nic| &nic.addresses);
    let still_held =
        on_nics.filter(|ip| !facts.fixed_ips.items().contains(ip) && local.is_some_and(|local| local.holds(**ip)));
    facts.fixed_ips.items().iter().chain(still_held).copied().collect()
}

pub(super) fn list(
    facts: &Facts,
    named: &[IpAddr],
    node_ips: &[IpAddr],
    rules: &AddressRules,
    options: &NodeOptions,
) -> Vec<NodeAddress> {
    let own = named.iter().filter_map(|ip| Some((rules.classify(facts, *ip)?, *ip)));
    let external = facts.external_ips.items().iter().filter(|ip| rules.classify(facts, **ip).is_some());
    let mut others: Vec<_> = own
        .chain(external.map(|ip| (AddressType::ExternalIp, *ip)))
        .filter(|(_, ip)| rules.admit(options, *ip))
        .collect();
    // Sorted in full, because clouds list networks in an order that changes between replies.
    others.sort_by_key(|(kind, ip)| (rules.sort_key(*ip), *kind == AddressType::ExternalIp, *ip));

    let first = node_ips.iter().map(|ip| (rules.classify(facts, *ip).unwrap_or(AddressType::InternalIp), *ip));
    let hostname = facts.hostname_address.value().filter(|name| clean_node_name(name).eq_ignore_ascii_case(name));
    let mut addresses = Vec::new();
    for (kind, address) in first
        .chain(others)
        .map(|(kind, ip)| (kind, ip.to_string()))
        .chain(hostname.map(|name| (AddressType::Hostname, name.clone())))
    {
        let address = NodeAddress { kind, address };
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    addresses
}
