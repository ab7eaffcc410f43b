//! Which local address the kubelet is told to use.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::addresses::networks;
use super::text::join;
use super::{
    AddressRules, AddressType, Facts, Family, Interface, Interfaces, IpFamily, LocalAddress, Nic, NodeIpSource,
    NodeOptions,
};

const BOTH: [Family; 2] = [Family::V4, Family::V6];

pub(super) struct Chooser<'a> {
    facts: &'a Facts,
    local: &'a Interfaces,
    rules: &'a AddressRules,
    options: &'a NodeOptions,
    /// The addresses that the cloud names, that an interface holds and that may be published, each with its place
    /// in the cloud's order.
    held_named: BTreeMap<IpAddr, usize>,
    /// Those that the cloud names and no interface holds, as while a lease is away.
    missing_named: Vec<IpAddr>,
    external: BTreeSet<IpAddr>,
}

impl<'a> Chooser<'a> {
    /// `named` are the addresses that the cloud gave to the instance's NICs.
    pub fn new(
        facts: &'a Facts,
        named: &[IpAddr],
        local: &'a Interfaces,
        rules: &'a AddressRules,
        options: &'a NodeOptions,
    ) -> Self {
        let admitted = named.iter().copied().filter(|ip| rules.admit(options, *ip));
        let mut held = local.held_among(admitted.clone());
        let missing_named = admitted.filter(|ip| !held.contains(ip)).collect();
        let held_named = named.iter().copied().filter(|ip| held.remove(ip)).zip(0..).collect();
        Self {
            facts,
            local,
            rules,
            options,
            held_named,
            missing_named,
            external: facts.external_ips.items().iter().copied().collect(),
        }
    }

    /// The node IPs, or why there is no safe choice. The oldest of the `earlier` ones that is held wins, so a node
    /// IP stays until it is lost, and its stand-in gives way when it returns.
    pub fn choose(&self, earlier: &[IpAddr]) -> Result<Vec<IpAddr>, String> {
        let mut held = self.local.held_among(earlier.iter().copied().filter(|ip| self.rules.admit(self.options, *ip)));
        // One that was chosen during an outage may turn out to be a floating one.
        let is_unfit = |ip: &IpAddr| self.external.contains(ip) || self.local.is_static_beside_lease(*ip);
        held.retain(|ip| self.held_named.contains_key(ip) || !is_unfit(ip));
        let one_of = |families: &[Family]| {
            let kept = earlier.iter().find(|ip| held.contains(ip) && families.contains(&Family::of(**ip)));
            kept.map_or_else(|| self.first_of(families), |ip| Ok(*ip))
        };
        match &self.options.ip_family {
            IpFamily::Auto => one_of(&BOTH).map(|ip| vec![ip]),
            IpFamily::Each(families) => families.iter().map(|family| one_of(&[*family])).collect(),
        }
    }

    fn first_of(&self, families: &[Family]) -> Result<IpAddr, String> {
        let sources = &self.options.node_ip_from;
        let of_family = if let [family] = families { format!("{family} ") } else { String::new() };
        let pick =
            |source: &NodeIpSource| self.preferred(families.iter().filter_map(|family| self.matching(source, *family)));
        if !sources.is_empty() {
            return sources.iter().find_map(pick).ok_or_else(|| {
                format!(
                    "no local {of_family}address matches node-ip-from ({}); check that setting and ip-family",
                    join(sources, ", ")
                )
            });
        }
        let subnets = self.rules.preferred_subnets.iter().copied().map(NodeIpSource::Cidr);
        let network = self.rules.preferred_network.clone().map(NodeIpSource::Name);
        if let Some(ip) = subnets.chain(network).find_map(|source| pick(&source)) {
            return Ok(ip);
        }
        let must_tell_nics_apart = (!self.rules.internal_networks.is_empty() && self.facts.macs.items().len() != 1)
            || (self.rules.preferred_network.is_some() && self.local.uplinks().len() > 1);
        if must_tell_nics_apart && self.facts.nics.is_unknown() {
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
        let elsewhere = families.iter().flat_map(|family| self.held_named(*family)).filter(steered);
        let candidates: Vec<IpAddr> = on_default_route.chain(elsewhere).collect();
        if !self.rules.name_networks() || self.facts.nics.is_unknown() {
            return self.preferred(candidates.into_iter());
        }
        let networks = networks(self.facts);
        let of_kind = |kind| {
            let known_as_kind = |ip: &IpAddr| {
                self.held_named.contains_key(ip) && self.rules.classify(networks.get(ip).copied()) == Some(kind)
            };
            self.preferred(candidates.iter().copied().filter(known_as_kind))
        };
        of_kind(AddressType::InternalIp).or_else(|| of_kind(AddressType::ExternalIp))
    }

    /// The first, unless the cloud config's sort order prefers another.
    fn preferred(&self, candidates: impl Iterator<Item = IpAddr>) -> Option<IpAddr> {
        candidates.min_by_key(|ip| self.rules.sort_key(*ip))
    }

    /// In the cloud's order.
    fn held_named(&self, family: Family) -> impl Iterator<Item = IpAddr> {
        let mut ips: Vec<_> = self.held_named.keys().copied().filter(|ip| Family::of(*ip) == family).collect();
        ips.sort_by_key(|ip| self.held_named[ip]);
        ips.into_iter()
    }

    /// The best that `fits` among those that the cloud names, on any interface.
    fn named_on_any(&self, family: Family, fits: impl Fn(IpAddr) -> bool) -> Option<IpAddr> {
        let first = self.held_named(family).find(|ip| fits(*ip))?;
        let link = self.local.links.iter().find(|link| link.usable_ips().any(|ip| ip == first))?;
        self.best_on(link, family, fits)
    }

    fn matching(&self, source: &NodeIpSource, family: Family) -> Option<IpAddr> {
        match source {
            NodeIpSource::Cidr(net) => self.named_on_any(family, |ip| net.contains(&ip)).or_else(|| {
                self.local
                    .by_preference()
                    .into_iter()
                    .find_map(|link| self.best_on(link, family, |ip| net.contains(&ip)))
            }),
            NodeIpSource::Name(name) => match self.local.named(name) {
                Some(link) => self.best_on(link, family, |_| true),
                None => {
                    let nics = self.facts.nics.items().iter().filter(|nic| nic.network.as_ref() == Some(name));
                    let on_network: BTreeSet<IpAddr> = nics.clone().flat_map(|nic| nic.addresses.clone()).collect();
                    // Some clouds know each NIC's network, but none of its addresses.
                    let mut macs = nics.filter(|nic| nic.addresses.is_empty()).filter_map(|nic| nic.mac);
                    let link_with = |mac| self.local.links.iter().filter(move |link| link.mac == Some(mac));
                    self.named_on_any(family, |ip| on_network.contains(&ip)).or_else(|| {
                        macs.find_map(|mac| link_with(mac).find_map(|link| self.best_on(link, family, |_| true)))
                    })
                }
            },
        }
    }

    /// Whether this is a failover address that would win only because the address beside it is away.
    fn only_stands_alone(&self, address: &LocalAddress, is_failover: bool) -> bool {
        let is_host_only = address.net.prefix_len() == address.net.max_prefix_len();
        let is_suspect = match self.held_named.contains_key(&address.ip()) {
            true => is_failover,
            // The operator may well name a tunnel, whose address looks the same.
            false => is_host_only && !address.dynamic && self.options.node_ip_from.is_empty(),
        };
        let would_be_beside = |ip: &IpAddr| match is_host_only {
            true => ip.is_ipv4() == address.ip().is_ipv4(),
            false => address.net.contains(ip),
        };
        is_suspect && self.missing_named.iter().any(would_be_beside)
    }

    /// The address of `link` that the cloud names, else its primary one. A leased one beats a static one.
    fn best_on(&self, link: &Interface, family: Family, fits: impl Fn(IpAddr) -> bool) -> Option<IpAddr> {
        let mut addresses = with_failover_marks(link, family);
        addresses.retain(|(address, is_failover)| fits(address.ip()) && !self.only_stands_alone(address, *is_failover));
        addresses.retain(|(address, _)| !self.rules.avoided_subnets.iter().any(|net| net.contains(&address.ip())));
        let rank = |(address, is_failover): &(&LocalAddress, bool)| {
            Some((!address.dynamic, *is_failover, self.held_named.get(&address.ip())?, address.ip()))
        };
        if let Some((.., named)) = addresses.iter().filter_map(rank).min() {
            return Some(named);
        }
        let candidates: Vec<&LocalAddress> = addresses
            .into_iter()
            .filter_map(|(address, is_failover)| (!is_failover).then_some(address))
            .filter(|a| self.rules.admit(self.options, a.ip()) && !self.external.contains(&a.ip()))
            .collect();
        let faces_gateway =
            |a: &LocalAddress| self.local.default_routes.iter().any(|route| a.net.contains(&route.gateway));
        let primary = match family {
            Family::V4 => candidates.iter().min_by_key(|a| (!a.dynamic, !faces_gateway(a))),
            // IPv6 has no primary address, so among several static ones any could be a failover address.
            Family::V6 => candidates
                .iter()
                .filter(|a| a.dynamic)
                // The kernel lists them newest first, which differs between boots.
                .min_by_key(|a| a.ip())
                .or(candidates.first().filter(|_| candidates.len() == 1)),
        };
        primary.map(|address| address.ip())
    }
}

impl Interfaces {
    /// A failover address stays one when the address beside it is lost. `None` if `earlier` had none.
    pub fn with_failover_marks_of(&self, earlier: &Self) -> Option<Self> {
        let all = earlier.links.iter().flat_map(|link| BOTH.map(|family| with_failover_marks(link, family))).flatten();
        let failover: BTreeSet<IpAddr> = all.filter(|(_, is_failover)| *is_failover).map(|(a, _)| a.ip()).collect();
        let mut marked = (!failover.is_empty()).then(|| self.clone())?;
        for address in marked.links.iter_mut().flat_map(|link| &mut link.addresses) {
            address.was_failover = failover.contains(&address.ip());
        }
        Some(marked)
    }

    /// As a VIP is that stood in while the lease was lost.
    fn is_static_beside_lease(&self, ip: IpAddr) -> bool {
        self.links.iter().any(|link| {
            let has = |test: &dyn Fn(&LocalAddress) -> bool| link.addresses.iter().any(|a| a.is_usable() && test(a));
            has(&|a| a.ip() == ip && !a.dynamic) && has(&|a| a.dynamic && a.ip().is_ipv4() && a.net.contains(&ip))
        })
    }
}

impl Nic {
    /// For an API that only repeats what this guest told it, failover addresses and all.
    pub fn keep_lasting(&mut self, local: &Interfaces) {
        let links: Vec<_> = local.links.iter().filter(|link| self.mac.is_some() && link.mac == self.mac).collect();
        if !links.is_empty() {
            let lasting: Vec<IpAddr> = links.into_iter().flat_map(Interface::lasting_ips).collect();
            self.addresses.retain(|ip| lasting.contains(ip));
        }
    }
}

impl Interface {
    /// The addresses that are this machine's to keep: no temporary or failover ones.
    pub fn lasting_ips(&self) -> Vec<IpAddr> {
        let all = BOTH.into_iter().flat_map(|family| with_failover_marks(self, family));
        all.filter(|(_, is_failover)| !is_failover).map(|(address, _)| address.ip()).collect()
    }
}

/// The usable addresses of one family, each with whether it looks like a failover address. Failover daemons add an
/// alias, a lone host address, or a static address in a subnet that has a leased or an earlier one.
fn with_failover_marks(link: &Interface, family: Family) -> Vec<(&LocalAddress, bool)> {
    let usable: Vec<_> = link.addresses.iter().filter(|a| a.is_usable() && Family::of(a.ip()) == family).collect();
    let mut subnets: BTreeSet<_> = usable.iter().filter(|a| a.dynamic).map(|a| a.net.trunc()).collect();
    let mut is_failover = |address: &LocalAddress| {
        let host_only = address.net.prefix_len() == address.net.max_prefix_len() && usable.len() > 1;
        let secondary = family == Family::V4 && !subnets.insert(address.net.trunc());
        address.alias || (!address.dynamic && (host_only || secondary || address.was_failover))
    };
    usable.iter().map(|address| (*address, is_failover(address))).collect()
}
