//! The kernel's messages about links, addresses and routes, and the node IP that is chosen from them.

use nodemeta::host::interfaces_in;
use nodemeta::model::{Conventions, Facts, NodeOptions, Resolved, project};
use testkit::ID;

use super::Target;

pub const TARGET: Target = Target { name: "netlink", seeds, run };

fn seeds() -> Vec<Vec<u8>> {
    let index = 2_u32.to_ne_bytes();
    let ipv6 = "2001:db8::1".parse::<std::net::Ipv6Addr>().unwrap().octets();
    let link_header = [[0; 4], index, 1_u32.to_ne_bytes(), [0; 4]].concat();
    let link = [link_header, attribute(3, b"eth0\0"), attribute(1, &[2, 0, 0, 0, 0, 1])].concat();
    let address =
        |family, ip: &[u8]| [&[family, 24, 0x80, 0], &index[..], &attribute(2, ip), &attribute(3, b"eth0\0")].concat();
    let route = |family, rest: &[Vec<u8>]| [vec![family, 0, 0, 0, 254, 3, 0, 1, 0, 0, 0, 0], rest.concat()].concat();
    let gateway = attribute(5, &[198, 51, 100, 1]);
    let hop = [&16_u16.to_ne_bytes(), &[0; 2], &index[..], &gateway].concat();
    let new = [
        message(16, &link),
        message(20, &address(2, &[198, 51, 100, 10])),
        message(20, &address(10, &ipv6)),
        message(24, &route(2, &[attribute(9, &hop)])),
        message(24, &route(10, &[attribute(4, &index), attribute(5, &ipv6), attribute(6, &index)])),
    ]
    .concat();
    let found = interfaces_in(&new);
    assert_eq!((found.usable_ips().count(), found.default_routes.len()), (2, 2));
    let removed = [new.clone(), message(21, &address(10, &ipv6)), message(17, &link)].concat();
    // Each kind of attribute has a decoder of its own.
    let others = (1..32).flat_map(|kind| {
        let other = attribute(kind, &[0; 16]);
        [message(20, &[address(10, &ipv6), other.clone()].concat()), message(24, &route(2, &[other]))]
    });
    [new, removed].into_iter().chain(others).collect()
}

fn message(kind: u16, payload: &[u8]) -> Vec<u8> {
    [&(16 + payload.len() as u32).to_ne_bytes()[..], &kind.to_ne_bytes(), &[0; 10], payload].concat()
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn run(input: &[u8]) {
    let local = interfaces_in(input);
    let resolved = Resolved { facts: Facts::with_id(ID.into()), ..Resolved::default() };
    let identity = project(&resolved, &Conventions::default(), Some(&local), &NodeOptions::default(), &[]);
    assert!(identity.node_ips.iter().all(|ip| local.usable_ips().any(|held| held == *ip)), "{identity:?}");
}
