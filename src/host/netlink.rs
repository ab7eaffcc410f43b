//! Links, addresses and default routes as the kernel sends them, in dumps and in notifications.
//!
//! This uses rtnetlink's socket and messages without its background task, so that a reader always
//! gets all that the kernel has sent so far.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use nix::libc;
use rtnetlink::packet_core::{
    NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer, NetlinkMessage, NlasIterator,
    Parseable,
};
use rtnetlink::packet_route::address::{AddressAttribute, AddressHeaderFlags, AddressMessage};
use rtnetlink::packet_route::link::{LinkFlags, LinkHeader};
use rtnetlink::packet_route::route::{
    RouteAddress, RouteAttribute, RouteHeader, RouteMessage, RouteNextHopFlags, RouteType,
};
use rtnetlink::packet_route::{AddressFamily, RouteNetlinkMessage};
use rtnetlink::sys::protocols::NETLINK_ROUTE;
use rtnetlink::sys::{Socket, SocketAddr};

use crate::model::{LocalAddress, Mac};

/// The most that the kernel puts in one datagram of a dump.
const DATAGRAM: usize = 32 << 10;

pub(super) enum Message {
    Link {
        index: u32,
        name: String,
        mac: Option<Mac>,
        is_up: bool,
    },
    LinkRemoved(u32),
    Address(u32, LocalAddress),
    AddressRemoved(u32, IpNet),
    /// Added, changed or removed. One for each next hop.
    DefaultRoute(Vec<Route>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Route {
    pub link: u32,
    pub gateway: IpAddr,
    pub metric: u32,
    pub in_main_table: bool,
}

pub(super) fn subscribe() -> io::Result<Socket> {
    let addresses = libc::RTMGRP_IPV4_IFADDR | libc::RTMGRP_IPV6_IFADDR;
    let groups = libc::RTMGRP_LINK | addresses | libc::RTMGRP_IPV4_ROUTE | libc::RTMGRP_IPV6_ROUTE;
    let mut socket = Socket::new(NETLINK_ROUTE)?;
    socket.bind(&SocketAddr::new(0, groups as u32))?;
    socket.set_non_blocking(true)?;
    Ok(socket)
}

/// Takes all notifications that are waiting. An error means that some were lost.
pub(super) fn drain(socket: &Socket, mut take: impl FnMut(Message)) -> io::Result<()> {
    let mut datagram = Vec::with_capacity(DATAGRAM);
    loop {
        datagram.clear();
        match socket.recv(&mut datagram, 0) {
            Ok(_) => messages(&datagram).for_each(&mut take),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

/// Returns whether the table held still while it was read. If not, an entry may have been skipped.
pub(super) fn dump(request: RouteNetlinkMessage, mut take: impl FnMut(Message)) -> io::Result<bool> {
    let mut request = NetlinkMessage::from(request);
    request.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    request.finalize();
    let mut datagram = vec![0; request.buffer_len()];
    request.serialize(&mut datagram);
    let socket = Socket::new(NETLINK_ROUTE)?;
    socket.send(&datagram, 0)?;
    let (mut datagram, mut held_still) = (Vec::with_capacity(DATAGRAM), true);
    loop {
        datagram.clear();
        socket.recv(&mut datagram, 0)?;
        for buffer in split(&datagram) {
            held_still &= buffer.flags() & NLM_F_DUMP_INTR == 0;
            match buffer.message_type() {
                NLMSG_DONE => return Ok(held_still),
                NLMSG_ERROR => return Err(io::Error::other("the kernel refused the request")),
                _ => parse(&buffer).into_iter().for_each(&mut take),
            }
        }
    }
}

pub(super) fn messages(datagram: &[u8]) -> impl Iterator<Item = Message> {
    split(datagram).filter_map(|buffer| parse(&buffer))
}

fn split(mut datagram: &[u8]) -> impl Iterator<Item = NetlinkBuffer<&[u8]>> {
    std::iter::from_fn(move || {
        let buffer = NetlinkBuffer::new_checked(datagram).ok()?;
        datagram = datagram.get((buffer.length() as usize).next_multiple_of(4)..).unwrap_or_default();
        Some(buffer)
    })
}

fn parse(buffer: &NetlinkBuffer<&[u8]>) -> Option<Message> {
    let payload = buffer.payload();
    match buffer.message_type() {
        // A bridge reports its ports with the same types, under its own family.
        libc::RTM_NEWLINK | libc::RTM_DELLINK if payload.first() != Some(&0) => None,
        libc::RTM_NEWLINK => link(payload),
        libc::RTM_DELLINK => Some(Message::LinkRemoved(LinkHeader::parse(payload).ok()?.index)),
        libc::RTM_NEWADDR => address(payload).map(|(link, address)| Message::Address(link, address)),
        libc::RTM_DELADDR => address(payload).map(|(link, address)| Message::AddressRemoved(link, address.net)),
        libc::RTM_NEWROUTE | libc::RTM_DELROUTE => default_route(payload).map(Message::DefaultRoute),
        _ => None,
    }
}

/// Only two attributes are read: the others are many, and a new kernel's may not parse.
fn link(payload: &[u8]) -> Option<Message> {
    let header = LinkHeader::parse(payload).ok()?;
    let attributes = payload.get(size_of::<libc::ifinfomsg>()..)?;
    let attribute = |kind| NlasIterator::new(attributes).map_while(Result::ok).find(|each| each.kind() == kind);
    let name = String::from_utf8_lossy(attribute(libc::IFLA_IFNAME)?.value()).trim_end_matches('\0').to_owned();
    let mac = attribute(libc::IFLA_ADDRESS).and_then(|mac| mac.value().try_into().ok()).filter(|mac| *mac != [0; 6]);
    Some(Message::Link { index: header.index, name, mac: mac.map(Mac), is_up: header.flags.contains(LinkFlags::Up) })
}

fn address(payload: &[u8]) -> Option<(u32, LocalAddress)> {
    let AddressMessage { header, attributes, .. } = AddressMessage::parse(payload).ok()?;
    let (mut ip, mut alias) = (None, false);
    for attribute in attributes {
        match attribute {
            // On a point-to-point link, `Address` is the peer's.
            AddressAttribute::Local(local) => ip = Some(local),
            AddressAttribute::Address(address) => ip = ip.or(Some(address)),
            AddressAttribute::Label(label) => alias = label.contains(':'),
            _ => {}
        }
    }
    let net = IpNet::new(ip?, header.prefix_len).ok()?;
    // For IPv6, the bit of a secondary address marks a temporary one.
    let unstable = AddressHeaderFlags::Secondary
        | AddressHeaderFlags::Dadfailed
        | AddressHeaderFlags::Deprecated
        | AddressHeaderFlags::Tentative;
    let unstable = net.addr().is_ipv6() && header.flags.intersects(unstable);
    let dynamic = !header.flags.contains(AddressHeaderFlags::Permanent);
    Some((header.index, LocalAddress { net, alias, dynamic, unstable, was_failover: false }))
}

fn default_route(payload: &[u8]) -> Option<Vec<Route>> {
    // The header is enough to pass over the others, of which there may be a million.
    let header = RouteHeader::parse(payload).ok().filter(|header| header.destination_prefix_length == 0)?;
    let no_gateway: IpAddr = match header.address_family {
        AddressFamily::Inet => Ipv4Addr::UNSPECIFIED.into(),
        AddressFamily::Inet6 => Ipv6Addr::UNSPECIFIED.into(),
        _ => return None,
    };
    let in_main_table = header.table == RouteHeader::RT_TABLE_MAIN;
    let apply = |mut route: Route, attribute: &RouteAttribute| {
        match attribute {
            RouteAttribute::Oif(link) => route.link = *link,
            RouteAttribute::Priority(metric) => route.metric = *metric,
            RouteAttribute::Gateway(RouteAddress::Inet(ip)) => route.gateway = (*ip).into(),
            RouteAttribute::Gateway(RouteAddress::Inet6(ip)) => route.gateway = (*ip).into(),
            _ => {}
        }
        route
    };
    let attributes = RouteMessage::parse(payload).ok()?.attributes;
    let route = attributes.iter().fold(Route { link: 0, gateway: no_gateway, metric: 0, in_main_table }, apply);
    let multipath = attributes.iter().find_map(|each| match each {
        RouteAttribute::MultiPath(hops) => Some(hops),
        _ => None,
    });
    Some(match multipath {
        _ if header.kind != RouteType::Unicast => Vec::new(),
        None => vec![route],
        Some(hops) => (hops.iter().filter(|hop| !hop.flags.contains(RouteNextHopFlags::Dead)))
            .map(|hop| hop.attributes.iter().fold(Route { link: hop.interface_index, ..route }, apply))
            .collect(),
    })
}
