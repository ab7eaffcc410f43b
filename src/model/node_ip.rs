//! Which local address the kubelet is told to use.

use std::net::IpAddr;

use super::text::join;
use super::{
    AddressRules, AddressType, Facts, Family, Interface, Interfaces, IpFamily, LocalAddress, NodeIpSource, NodeOptions,
};

const BOTH: [Family; 2] = [Family::V4, Family::V6];

pub(super) struct Chooser<'a> {
    pub facts: &'a Facts,
    /// The addresses that the cloud gave to the instance's NICs.
    pub named: &'a [IpAddr],
    pub local: &'a Interfaces,
    pub rules: &'a AddressRules,
    pub options: &'a NodeOptions,
}

impl Chooser<'_> {
    /// The node IPs, or why there is no safe choice. `current` ones stay while an interface holds them.
    pub fn choose(&self, current: &[IpAddr]) -> Result<Vec<IpAddr>, String> {
        if !current.is_empty() && current.iter().all(|ip| self.local.holds(*ip)) {
            return Ok(current.to_vec());
        }
        match &self.options.ip_family {
            IpFamily::Auto => self.first_of(&BOTH).map(|ip| vec![ip]),
            IpFamily::Each(families) => families.iter().map(|family| self.first_of(&[*family])).collect(),
        }
    }

    fn first_of(&self, families: &[Family]) -> Result<IpAddr, String> {
        let sources = &self.options.node_ip_from;
        let of_family = if let [family] = families { format!("{family} ") } else { String::new() };
        if !sources.is_empty() {
            let pick = |source| self.preferred(families.iter().filter_map(|family| self.matching(source, *family)));
            return sources.iter().find_map(pick).ok_or_else(|| {
                format!(
                    "no local {of_family}address matches node-ip-from ({}); check that setting and ip-family",
                    join(sources, ", ")
                )
            });
        }
        if !self.rules.internal_networks.is_empty()
            && self.facts.nics.is_unknown()
            && self.facts.macs.items().len() != 1
        {
            return Err(
                "the cloud config names an internal network, and only the cloud's API knows which NIC is on it; \
                        set node-ip-from to an interface or a CIDR"
                    .into(),
            );
        }
        let remedy = if of_family.is_empty() { "set node-ip-from" } else { "check ip-family, or set node-ip-from" };
        self.automatic(families).ok_or_else(|| match self.local.default_routes.first() {
            None => "there is no default route; set node-ip-from".into(),
            Some(route) => {
                format!("{} has no {of_family}address that is safe to publish; {remedy}", route.interface)
            }
        })
    }

    fn automatic(&self, families: &[Family]) -> Option<IpAddr> {
        let on_default_route =
            families.iter().filter_map(|family| self.best_on(self.local.default_link(*family)?, *family, |_| true));
        // The cloud config may send the node IP to another NIC, as it would with the cloud's own controller.
        let steered = |ip: &IpAddr| self.rules.name_networks() || self.rules.sort_key(*ip).1.is_some();
        let mut elsewhere: Vec<IpAddr> =
            families.iter().flat_map(|family| self.held_named(*family)).filter(steered).collect();
        elsewhere.sort();
        let candidates: Vec<IpAddr> = on_default_route.chain(elsewhere).collect();
        if !self.rules.name_networks() || self.facts.nics.is_unknown() {
            return self.preferred(candidates.into_iter());
        }
        let of_kind = |kind| {
            let known_as_kind =
                |ip: &IpAddr| self.named.contains(ip) && self.rules.classify(self.facts, *ip) == Some(kind);
            self.preferred(candidates.iter().copied().filter(known_as_kind))
        };
        of_kind(AddressType::InternalIp).or_else(|| of_kind(AddressType::ExternalIp))
    }

    /// The first, unless the cloud config's sort order prefers another.
    fn preferred(&self, candidates: impl Iterator<Item = IpAddr>) -> Option<IpAddr> {
        candidates.min_by_key(|ip| self.rules.sort_key(*ip))
    }

    fn held_named(&self, family: Family) -> impl Iterator<Item = IpAddr> + '_ {
        self.named
            .iter()
            .copied()
            .filter(move |ip| Family::of(*ip) == family && self.local.holds(*ip) && self.rules.admit(self.options, *ip))
    }

    fn matching(&self, source: &NodeIpSource, family: Family) -> Option<IpAddr> {
        match source {
            NodeIpSource::Cidr(net) => self.held_named(family).find(|ip| net.contains(ip)).or_else(|| {
                self.local
                    .by_preference()
                    .into_iter()
                    .find_map(|link| self.best_on(link, family, |ip| net.contains(&ip)))
            }),
            NodeIpSource::Name(name) => match self.local.named(name) {
                Some(link) => self.best_on(link, family, |_| true),
                None => {
                    let nics = self.facts.nics.items().iter().filter(|nic| nic.network.as_ref() == Some(name));
                    let on_network: Vec<IpAddr> = nics.flat_map(|nic| nic.addresses.clone()).collect();
                    self.held_named(family).find(|ip| on_network.contains(ip))
                }
            },
        }
    }

    /// The address of `link` that the cloud names, else its primary one.
    fn best_on(&self, link: &Interface, family: Family, fits: impl Fn(IpAddr) -> bool) -> Option<IpAddr> {
        if let Some(named) = self.held_named(family).find(|ip| fits(*ip) && link.usable_ips().any(|held| held == *ip)) {
            return Some(named);
        }
        let siblings = siblings(link, family);
        let candidates: Vec<&LocalAddress> = (0..siblings.len())
            .filter(|at| !looks_like_failover(&siblings, *at))
            .map(|at| siblings[at])
            .filter(|a| {
                fits(a.ip())
                    && self.rules.admit(self.options, a.ip())
                    && !self.facts.external_ips.items().contains(&a.ip())
            })
            .collect();
        let primary = match family {
            Family::V4 => {
                let faces_gateway =
                    |a: &&&LocalAddress| self.local.default_routes.iter().any(|route| a.net.contains(&route.gateway));
                candidates.iter().find(faces_gateway).or(candidates.first())
            }
            // IPv6 has no primary address, so among several static ones any could be a failover address.
            Family::V6 => candidates
                .iter()
                .filter(|a| a.dynamic)
                .min_by_key(|a| a.ip())
                .or(candidates.first().filter(|_| candidates.len() == 1)),
        };
        primary.map(|address| address.ip())
    }
}

impl Interface {
    /// The addresses that are this machine's to keep: no temporary or failover ones.
    pub fn lasting_ips(&self) -> Vec<IpAddr> {
        let of_family = |family| {
            let siblings = siblings(self, family);
            let lasting = (0..siblings.len()).filter(|at| !looks_like_failover(&siblings, *at));
            lasting.map(|at| siblings[at].ip()).collect::<Vec<_>>()
        };
        BOTH.into_iter().flat_map(of_family).collect()
    }
}

fn siblings(link: &Interface, family: Family) -> Vec<&LocalAddress> {
    link.addresses.iter().filter(|a| a.is_usable() && Family::of(a.ip()) == family).collect()
}

/// Failover daemons add an alias, a lone host address, or a further address in a subnet that is already there.
fn looks_like_failover(siblings: &[&LocalAddress], at: usize) -> bool {
    let address = siblings[at];
    let host_only = address.net.prefix_len() == address.net.max_prefix_len() && !address.dynamic && siblings.len() > 1;
    let secondary =
        address.ip().is_ipv4() && siblings[..at].iter().any(|earlier| earlier.net.trunc() == address.net.trunc());
    address.alias || host_only || secondary
}
