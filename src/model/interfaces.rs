//! This machine's network interfaces.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{Facts, Family};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Mac(pub [u8; 6]);

impl Mac {
    pub fn parse(text: &str) -> Option<Self> {
        let octet = |pair: &str| u8::from_str_radix(pair, 16).ok().filter(|_| pair.len() == 2);
        let octets: Vec<u8> = text.trim().split([':', '-']).map(octet).collect::<Option<_>>()?;
        octets.try_into().ok().map(Self)
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.map(|octet| format!("{octet:02x}")).join(":"))
    }
}

impl From<Mac> for String {
    fn from(mac: Mac) -> Self {
        mac.to_string()
    }
}

impl TryFrom<String> for Mac {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a MAC address")
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalAddress {
    /// The address itself, with its prefix length.
    pub net: IpNet,
    /// Added under a label such as `eth0:1`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub alias: bool,
    /// It has a lifetime, as from DHCP or a router's advertisement.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dynamic: bool,
    /// Temporary, tentative or deprecated.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unstable: bool,
    /// It looked like a failover address at an earlier reading, and has been held since.
    #[serde(skip)]
    pub was_failover: bool,
}

impl LocalAddress {
    pub fn ip(&self) -> IpAddr {
        self.net.addr()
    }

    pub fn is_usable(&self) -> bool {
        !self.unstable && is_routable(self.ip())
    }
}

/// Whether another node could reach this address.
pub fn is_routable(ip: IpAddr) -> bool {
    let link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local() || ip.is_broadcast(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    !(link_local || ip.is_loopback() || ip.is_unspecified() || ip.is_multicast())
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interface {
    pub name: String,
    pub index: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mac: Option<Mac>,
    /// Backed by a device, unlike a bridge or a pod's veth.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hardware: bool,
    /// In the kernel's order, which puts a subnet's primary IPv4 address first.
    #[serde(default)]
    pub addresses: Vec<LocalAddress>,
}

impl Interface {
    pub fn usable_ips(&self) -> impl Iterator<Item = IpAddr> + '_ {
        self.addresses.iter().filter(|address| address.is_usable()).map(LocalAddress::ip)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DefaultRoute {
    pub interface: String,
    /// Unspecified for a route with no gateway, which still tells the family.
    pub gateway: IpAddr,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Interfaces {
    /// Those that are up.
    pub links: Vec<Interface>,
    /// IPv4 before IPv6, and within each the lowest metric first.
    pub default_routes: Vec<DefaultRoute>,
}

impl Interfaces {
    pub fn named(&self, name: &str) -> Option<&Interface> {
        self.links.iter().find(|link| link.name == name)
    }

    /// The interface of this family's default route, else of the other's.
    pub fn default_link(&self, family: Family) -> Option<&Interface> {
        let route = self.default_routes.iter().find(|route| Family::of(route.gateway) == family);
        self.named(&route.or(self.default_routes.first())?.interface)
    }

    /// All interfaces, those with a default route first.
    pub fn by_preference(&self) -> Vec<&Interface> {
        let mut links: Vec<_> = self.links.iter().collect();
        let rank = |link: &&Interface| self.default_routes.iter().position(|route| route.interface == link.name);
        links.sort_by_key(|link| rank(link).unwrap_or(usize::MAX));
        links
    }

    /// The interfaces on which the cloud may be sought, best first. A pod could answer on the others.
    pub fn uplinks(&self) -> Vec<&Interface> {
        const MOST: usize = 8;
        let is_uplink =
            |link: &Interface| link.hardware || self.default_routes.iter().any(|route| route.interface == link.name);
        let none_stands_out = !self.links.iter().any(is_uplink);
        self.by_preference()
            .into_iter()
            .filter(|link| link.mac.is_some() && (none_stands_out || is_uplink(link)))
            .take(MOST)
            .collect()
    }

    pub fn usable_ips(&self) -> impl Iterator<Item = IpAddr> + '_ {
        self.links.iter().flat_map(Interface::usable_ips)
    }

    /// Those of `ips` that an interface holds.
    pub fn held_among(&self, ips: impl IntoIterator<Item = IpAddr>) -> BTreeSet<IpAddr> {
        let ips = BTreeSet::from_iter(ips);
        self.usable_ips().filter(|ip| ips.contains(ip)).collect()
    }

    /// Whether the instance and this machine both have NICs to compare, and share none.
    pub fn contradict(&self, instance: &Facts) -> bool {
        let has_nics = !instance.macs.items().is_empty() || !instance.fixed_ips.items().is_empty();
        has_nics && !self.uplinks().is_empty() && !self.belong_to(instance)
    }

    /// Whether the instance has one of this machine's addresses or MACs.
    pub fn belong_to(&self, instance: &Facts) -> bool {
        let macs = BTreeSet::from_iter(instance.macs.items());
        !self.held_among(instance.fixed_ips.items().iter().copied()).is_empty()
            || self.links.iter().filter_map(|link| link.mac.as_ref()).any(|mac| macs.contains(mac))
    }
}
