//! The Node's list of addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::interfaces::is_routable;
use super::labels::clean_node_name;
use super::{Facts, Family, Interfaces, IpFamily, NodeIpSource, NodeOptions};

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
    /// The node IP is sought in these first, on any interface.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preferred_subnets: Vec<IpNet>,
    /// And then on this network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preferred_network: Option<String>,
    /// The node IP is in none of these, though an external address may be.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub avoided_subnets: Vec<IpNet>,
}

impl AddressRules {
    /// Whether the rules name networks, which only an API can tell apart.
    pub fn name_networks(&self) -> bool {
        !self.public_networks.is_empty() || !self.internal_networks.is_empty()
    }

    /// Whether only its name, and no setting, makes this network public.
    fn is_public_by_default(&self, network: &String) -> bool {
        self.public_networks.is_empty()
            && self.usual_public_network == Some(network)
            && !self.internal_networks.contains(network)
    }

    /// The kind of an address on this network, or `None` if it is dropped.
    pub(super) fn classify(&self, network: Option<&String>) -> Option<AddressType> {
        let Some(network) = network else { return Some(AddressType::InternalIp) };
        if self.public_networks.contains(network) || self.is_public_by_default(network) {
            Some(AddressType::ExternalIp)
        } else {
            (self.internal_networks.is_empty() || self.internal_networks.contains(network))
                .then_some(AddressType::InternalIp)
        }
    }

    /// Addresses that the sort order names come first, ascending within one CIDR, which is what the setting means
    /// to OpenStack's controller. The rest compare equal.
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

/// For an instance that is not this machine: the addresses that `node-ip-from` names by CIDR or by network.
pub(super) fn matching_node_ip_from(facts: &Facts, rules: &AddressRules, options: &NodeOptions) -> Vec<IpAddr> {
    let networks = networks(facts);
    let matches = |source: &NodeIpSource, ip: &IpAddr| match source {
        NodeIpSource::Cidr(net) => net.contains(ip),
        NodeIpSource::Name(name) => networks.get(ip) == Some(&name),
    };
    let first_of = |family: Option<Family>| {
        let own = facts.fixed_ips.items().iter().copied().filter(|ip| rules.admit(options, *ip));
        let own = own.filter(|ip| family.is_none_or(|family| family == Family::of(*ip)));
        options.node_ip_from.iter().find_map(|source| {
            own.clone().filter(|ip| matches(source, ip)).min_by_key(|ip| (rules.sort_key(*ip), ip.is_ipv6()))
        })
    };
    match &options.ip_family {
        IpFamily::Auto => Vec::from_iter(first_of(None)),
        IpFamily::Each(families) => families.iter().filter_map(|family| first_of(Some(*family))).collect(),
    }
}

pub(super) struct AddressList {
    pub addresses: Vec<NodeAddress>,
    pub external_by_default: Vec<IpAddr>,
    pub ordered_by_rule: bool,
}

/// The `leading` addresses, and then the others in the cloud's own order, internal before external.
pub(super) fn list(
    facts: &Facts,
    named: &[IpAddr],
    leading: &[IpAddr],
    rules: &AddressRules,
    options: &NodeOptions,
) -> AddressList {
    use AddressType::{ExternalIp, InternalIp};
    let networks = networks(facts);
    let named: Vec<IpAddr> = named.iter().copied().filter(|ip| rules.admit(options, *ip)).collect();
    let is_public_by_default = |ip: &IpAddr| networks.get(ip).is_some_and(|name| rules.is_public_by_default(name));
    // A network's name alone must not leave a VM without an InternalIP, nor make its node IP external.
    let has_no_other = !rules.name_networks() && named.iter().all(is_public_by_default);
    let classify = |ip: &IpAddr| match is_public_by_default(ip) && (has_no_other || leading.contains(ip)) {
        true => Some(InternalIp),
        false => rules.classify(networks.get(ip).copied()),
    };
    let own = named.iter().filter_map(|ip| Some((classify(ip)?, *ip)));
    let external = facts.external_ips.items().iter().filter(|ip| classify(ip).is_some() && rules.admit(options, **ip));
    let mut others: Vec<_> = own.chain(external.map(|ip| (ExternalIp, *ip))).collect();
    others.sort_by_key(|(kind, ip)| (rules.sort_key(*ip), *kind == ExternalIp));

    let first = leading.iter().map(|ip| (classify(ip).unwrap_or(InternalIp), *ip));
    let mut seen = BTreeSet::new();
    let ips: Vec<_> = first.chain(others).filter(|address| seen.insert(*address)).collect();

    let internal: Vec<IpAddr> = ips.iter().filter(|(kind, _)| *kind == InternalIp).map(|(_, ip)| *ip).collect();
    let ordered_by_rule = internal.first().is_some_and(|first| {
        let rules_leave_one_network = rules.name_networks()
            && named.iter().any(|ip| classify(ip) != Some(InternalIp))
            && internal.iter().all(|ip| networks.get(ip) == networks.get(first));
        (!options.node_ip_from.is_empty() && leading.contains(first))
            || rules.sort_key(*first).1.is_some()
            || rules_leave_one_network
    });
    let hostname = facts.hostname_address.value().filter(|name| clean_node_name(name).eq_ignore_ascii_case(name));
    let all = ips.iter().map(|(kind, ip)| (*kind, ip.to_string()));
    let all = all.chain(hostname.map(|name| (AddressType::Hostname, name.clone())));
    let is_external_by_default = |ip: &IpAddr| is_public_by_default(ip) && classify(ip) == Some(ExternalIp);
    AddressList {
        addresses: all.map(|(kind, address)| NodeAddress { kind, address }).collect(),
        external_by_default: named.iter().copied().filter(is_external_by_default).collect(),
        ordered_by_rule,
    }
}
