//! Interfaces, addresses and default routes, from the kernel.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;

use ipnet::IpNet;
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;

use super::Host;
use crate::model::{DefaultRoute, Failure, Interface, Interfaces, LocalAddress, Mac};

// From <linux/if_addr.h> and <linux/route.h>.
const TEMPORARY: u32 = 0x01;
const DAD_FAILED: u32 = 0x08;
const DEPRECATED: u32 = 0x20;
const TENTATIVE: u32 = 0x40;
const PERMANENT: u32 = 0x80;
const ROUTE_UP: u32 = 0x0001;
const ROUTE_REJECT: u32 = 0x0200;

impl Host {
    pub fn interfaces(&self) -> Result<Interfaces, Failure> {
        self.recorder.observe_now("interfaces", read_interfaces)
    }
}

fn read_interfaces() -> Result<Interfaces, Failure> {
    let entries: Vec<InterfaceAddress> = getifaddrs()
        .map_err(|error| {
            Failure::Fatal(format!("cannot list the network interfaces: {error}; allow AF_NETLINK sockets"))
        })?
        .filter(|entry| entry.flags.contains(InterfaceFlags::IFF_UP))
        .collect();
    let mut links: Vec<Interface> = entries.iter().filter_map(link).collect();
    let ipv6_flags = rows("if_inet6", ipv6_flags);
    for entry in &entries {
        let (name, label) = entry.interface_name.split_once(':').unwrap_or((&entry.interface_name, ""));
        let (Some(net), Some(link)) = (network(entry), links.iter_mut().find(|link| link.name == name)) else {
            continue;
        };
        let flags = ipv6_flags
            .iter()
            .find(|(ip, index, _)| *ip == net.addr() && *index == link.index)
            .map_or(PERMANENT, |(_, _, flags)| *flags);
        link.addresses.push(LocalAddress {
            net,
            alias: !label.is_empty(),
            dynamic: flags & PERMANENT == 0,
            unstable: flags & (TEMPORARY | DAD_FAILED | DEPRECATED | TENTATIVE) != 0,
        });
    }
    let mut routes = rows("route", ipv4_default_route);
    routes.extend(rows("ipv6_route", ipv6_default_route));
    routes.retain(|(_, route)| route.interface != "lo" && links.iter().any(|link| link.name == route.interface));
    routes.sort_by_key(|(metric, route)| (route.gateway.is_ipv6(), *metric));
    Ok(Interfaces { links, default_routes: routes.into_iter().map(|(_, route)| route).collect() })
}

fn link(entry: &InterfaceAddress) -> Option<Interface> {
    let name = &entry.interface_name;
    // A link without a hardware address, such as a tunnel, has an entry with no address at all.
    let (index, mac) = match &entry.address {
        Some(address) => address
            .as_link_addr()
            .map(|link| (link.ifindex() as u32, link.addr().filter(|mac| *mac != [0; 6]).map(Mac)))?,
        None => (nix::net::if_::if_nametoindex(name.as_str()).ok()?, None),
    };
    let hardware = Path::new("/sys/class/net").join(name).join("device").exists();
    Some(Interface { name: name.clone(), index, mac, hardware, addresses: Vec::new() })
}

fn network(entry: &InterfaceAddress) -> Option<IpNet> {
    let ip = |address: &SockaddrStorage| {
        address
            .as_sockaddr_in()
            .map(|a| IpAddr::V4(a.ip()))
            .or_else(|| address.as_sockaddr_in6().map(|a| IpAddr::V6(a.ip())))
    };
    IpNet::with_netmask(ip(entry.address.as_ref()?)?, ip(entry.netmask.as_ref()?)?).ok()
}

/// Reads one of the kernel's tables line by line, since a routing table can be very long.
fn rows<T>(table: &str, parse: fn(&[&str]) -> Option<T>) -> Vec<T> {
    use std::io::BufRead;
    let Ok(file) = std::fs::File::open(Path::new("/proc/self/net").join(table)) else { return Vec::new() };
    std::io::BufReader::new(file)
        .lines()
        .map_while(Result::ok)
        .filter_map(|line| parse(&line.split_whitespace().collect::<Vec<_>>()))
        .collect()
}

fn hex(text: &str) -> Option<u32> {
    u32::from_str_radix(text, 16).ok()
}

fn hex_ipv6(text: &str) -> Option<IpAddr> {
    u128::from_str_radix(text, 16).ok().map(|bits| Ipv6Addr::from_bits(bits).into())
}

fn ipv6_flags(row: &[&str]) -> Option<(IpAddr, u32, u32)> {
    let [address, index, _prefix, _scope, flags, ..] = row else { return None };
    Some((hex_ipv6(address)?, hex(index)?, hex(flags)?))
}

fn ipv4_default_route(row: &[&str]) -> Option<(u32, DefaultRoute)> {
    let [interface, "00000000", gateway, flags, _, _, metric, "00000000", ..] = row else { return None };
    let gateway = Ipv4Addr::from(hex(gateway)?.to_ne_bytes()).into();
    usable_route(interface, gateway, hex(flags)?, metric.parse().unwrap_or(u32::MAX))
}

fn ipv6_default_route(row: &[&str]) -> Option<(u32, DefaultRoute)> {
    let [_destination, "00", _source, _, gateway, metric, _, _, flags, interface] = row else { return None };
    usable_route(interface, hex_ipv6(gateway)?, hex(flags)?, hex(metric)?)
}

fn usable_route(interface: &str, gateway: IpAddr, flags: u32, metric: u32) -> Option<(u32, DefaultRoute)> {
    (flags & (ROUTE_UP | ROUTE_REJECT) == ROUTE_UP)
        .then(|| (metric, DefaultRoute { interface: interface.to_owned(), gateway }))
}
