//! The config's `nodes` rules, which say which of a guest's addresses are internal and which external.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::config::{CloudConfig, ConfigError};
use crate::model::text::excerpt;
use crate::model::{AddressRules, Facts, Family, Known, Nic};

/// A key in INI, and in YAML.
type Key = [&'static str; 2];

pub const INTERNAL_SUBNETS: Key = ["nodes.internal-network-subnet-cidr", "nodes.internalnetworksubnetcidr"];
pub const NOT_INTERNAL: Key = ["nodes.exclude-internal-network-subnet-cidr", "nodes.excludeinternalnetworksubnetcidr"];
pub const INTERNAL_NETWORK: Key = ["nodes.internal-vm-network-name", "nodes.internalvmnetworkname"];
const EXTERNAL_SUBNETS: Key = ["nodes.external-network-subnet-cidr", "nodes.externalnetworksubnetcidr"];
const NOT_EXTERNAL: Key = ["nodes.exclude-external-network-subnet-cidr", "nodes.excludeexternalnetworksubnetcidr"];
const EXTERNAL_NETWORK: Key = ["nodes.external-vm-network-name", "nodes.externalvmnetworkname"];

#[derive(Debug, Default)]
pub struct NodeRules {
    internal: Rule,
    external: Rule,
}

#[derive(Debug, Default)]
struct Rule {
    subnets: Vec<IpNet>,
    excluded: Vec<IpNet>,
    network: Option<String>,
}

impl NodeRules {
    pub fn read(config: &CloudConfig) -> Result<Self, ConfigError> {
        Ok(Self {
            internal: Rule::read(config, [INTERNAL_SUBNETS, NOT_INTERNAL, INTERNAL_NETWORK])?,
            external: Rule::read(config, [EXTERNAL_SUBNETS, NOT_EXTERNAL, EXTERNAL_NETWORK])?,
        })
    }

    /// The same rules for the choice of the node IP, which a node makes without the API too.
    pub fn for_node_ip(self) -> AddressRules {
        let Rule { subnets, excluded, network } = self.internal;
        AddressRules {
            preferred_subnets: subnets,
            preferred_network: network,
            avoided_subnets: excluded,
            ..AddressRules::default()
        }
    }

    /// Leaves each NIC its internal addresses, in the guest's order. A guest that reports none tells nothing.
    pub fn set_addresses(&self, mut nics: Vec<Nic>, facts: &mut Facts) {
        if nics.iter().all(|nic| nic.addresses.is_empty()) {
            return;
        }
        let (mut internal, mut external) = (BTreeSet::new(), Vec::new());
        for family in [Family::V4, Family::V6] {
            let named_external = self.external.named(&nics, family);
            internal.extend(self.internal_of(&nics, family, &named_external));
            external.extend(named_external);
        }
        for nic in &mut nics {
            nic.addresses.retain(|ip| internal.contains(ip));
            if self.internal.names_network_of(nic) {
                nic.network = self.internal.network.clone();
            }
        }
        facts.set_nics(nics);
        facts.external_ips = Known::Value(external);
    }

    /// Those that the rule names, else those that are not external, else all: a Node needs an InternalIP.
    fn internal_of(&self, nics: &[Nic], family: Family, external: &[IpAddr]) -> Vec<IpAddr> {
        let external: BTreeSet<_> = external.iter().collect();
        let all = self.internal.allowed(nics.iter(), family);
        let others = all.iter().copied().filter(|ip| !external.contains(ip)).collect();
        [self.internal.named(nics, family), others].into_iter().find(|ips| !ips.is_empty()).unwrap_or(all)
    }
}

impl Rule {
    fn read(config: &CloudConfig, keys: [Key; 3]) -> Result<Self, ConfigError> {
        let [subnets, excluded, network] = keys.map(|key| key[usize::from(config.is_yaml)]);
        let cidrs = |key| -> Result<Vec<IpNet>, ConfigError> {
            let text = config.string(key)?.unwrap_or_default();
            let bad = |cidr| config.error(key, &format!("\"{}\" is not a CIDR such as 10.0.0.0/24", excerpt(cidr)));
            let each = text.split(',').map(str::trim).filter(|cidr| !cidr.is_empty());
            each.map(|cidr| cidr.parse().map_err(|_| bad(cidr))).collect()
        };
        Ok(Self { subnets: cidrs(subnets)?, excluded: cidrs(excluded)?, network: config.string(network)? })
    }

    /// The addresses in the first subnet that has any, else those on the network.
    fn named(&self, nics: &[Nic], family: Family) -> Vec<IpAddr> {
        let all = self.allowed(nics.iter(), family);
        let in_subnet = |subnet: &IpNet| Vec::from_iter(all.iter().copied().filter(|ip| subnet.contains(ip)));
        let on_network = || self.allowed(nics.iter().filter(|nic| self.names_network_of(nic)), family);
        self.subnets.iter().map(in_subnet).find(|ips| !ips.is_empty()).unwrap_or_else(on_network)
    }

    fn allowed<'a>(&self, nics: impl Iterator<Item = &'a Nic>, family: Family) -> Vec<IpAddr> {
        let is_allowed = |ip: &IpAddr| Family::of(*ip) == family && !self.excluded.iter().any(|net| net.contains(ip));
        nics.flat_map(|nic| nic.addresses.iter().copied()).filter(is_allowed).collect()
    }

    fn names_network_of(&self, nic: &Nic) -> bool {
        self.network.as_ref().zip(nic.network.as_ref()).is_some_and(|(a, b)| a.to_lowercase() == b.to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::text::join;

    #[test]
    fn subnets_come_before_names_and_nothing_is_external_unless_named() {
        let nic = |network: &str, addresses: &[&str]| Nic {
            mac: None,
            network: Some(network.into()),
            addresses: addresses.iter().map(|ip| ip.parse().unwrap()).collect(),
        };
        let nics = vec![nic("Front", &["10.9.0.1", "fd00::9"]), nic("Back", &["10.1.0.1"])];
        for (rules, internal, external) in [
            ("", "10.9.0.1 fd00::9 10.1.0.1", ""),
            ("internalNetworkSubnetCidr: '10.5.0.0/16, 10.1.0.0/16,10.9.0.0/16'", "fd00::9 10.1.0.1", ""),
            ("internalNetworkSubnetCidr: 10.1.0.0/16, internalVmNetworkName: Front", "fd00::9 10.1.0.1", ""),
            ("internalNetworkSubnetCidr: 10.5.0.0/16, internalVmNetworkName: front", "10.9.0.1 fd00::9", ""),
            ("internalVmNetworkName: Other", "10.9.0.1 fd00::9 10.1.0.1", ""),
            ("excludeInternalNetworkSubnetCidr: '10.9.0.1/32,::/0'", "10.1.0.1", ""),
            ("externalNetworkSubnetCidr: 10.9.0.0/16", "fd00::9 10.1.0.1", "10.9.0.1"),
            ("externalVmNetworkName: FRONT, excludeExternalNetworkSubnetCidr: '::/0'", "fd00::9 10.1.0.1", "10.9.0.1"),
            ("externalNetworkSubnetCidr: 10.0.0.0/8", "10.9.0.1 fd00::9 10.1.0.1", "10.9.0.1 10.1.0.1"),
            ("internalVmNetworkName: Back, externalVmNetworkName: Back", "fd00::9 10.1.0.1", "10.1.0.1"),
        ] {
            let config = CloudConfig::parse("vsphere.conf", format!("nodes: {{{rules}}}").as_bytes()).unwrap();
            let mut facts = Facts::default();
            NodeRules::read(&config).unwrap().set_addresses(nics.clone(), &mut facts);
            let found = (join(facts.fixed_ips.items(), " "), join(facts.external_ips.items(), " "));
            assert_eq!(found, (internal.into(), external.into()), "{rules}");
        }
    }
}
