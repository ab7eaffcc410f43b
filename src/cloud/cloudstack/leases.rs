//! The DHCP servers named in the lease files of the common clients.
//!
//! The router's leases never expire, so dates say nothing: each server is only a candidate.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use crate::host::Host;
use crate::model::Interfaces;
use crate::net::dhcp::parse_ack;

const LIMIT: u64 = 1 << 20;
const MOST_CANDIDATES: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub server: Ipv4Addr,
    /// The address that was leased.
    pub address: Option<Ipv4Addr>,
}

type Wanted = fn(&str) -> bool;

const NAMED_BY_INDEX: Wanted = |name| name.bytes().all(|b| b.is_ascii_digit());
const NAMED_LEASE: Wanted = |name| name.ends_with(".lease") || name.ends_with(".leases");

/// Those under /run belong to this boot, so they come first.
const FOLDERS: [(&str, Wanted); 9] = [
    ("/run/systemd/netif/leases", NAMED_BY_INDEX),
    ("/run/NetworkManager/devices", NAMED_BY_INDEX),
    ("/run/NetworkManager", NAMED_LEASE),
    ("/run", |name| name == "dhclient.lease"),
    ("/var/lib/dhcp", NAMED_LEASE),
    ("/var/lib/dhclient", NAMED_LEASE),
    ("/var/lib/NetworkManager", NAMED_LEASE),
    ("/var/lib/dhcpcd", NAMED_LEASE),
    ("/var/lib/dhcpcd5", NAMED_LEASE),
];

/// The likeliest first: that of the default route's interface, then of other held addresses, then stale ones.
pub(super) fn servers(host: &Host, local: &Interfaces) -> Vec<Ipv4Addr> {
    let mut leases = Vec::new();
    for (folder, wanted) in FOLDERS {
        let files = host.folder(folder, wanted).into_iter();
        let in_files =
            files.filter_map(|name| host.file(&format!("{folder}/{name}"), LIMIT, |bytes| Ok(parse(bytes))).ok());
        leases.extend(in_files.flatten());
    }
    let links = local.by_preference();
    let rank = |lease: &Lease| {
        links.iter().position(|link| link.usable_ips().any(|ip| Some(ip) == lease.address.map(Into::into)))
    };
    leases.sort_by_key(|lease| rank(lease).unwrap_or(usize::MAX));
    distinct(leases.into_iter().map(|lease| lease.server))
}

/// The leases in a file of any client, the newest first.
pub fn parse(bytes: &[u8]) -> Vec<Lease> {
    if let Some(ack) = parse_ack(bytes) {
        return vec![Lease { server: ack.server, address: Some(ack.address) }];
    }
    // dhclient appends blocks; the other clients write one lease a file.
    distinct(String::from_utf8_lossy(bytes).rsplit("lease {").filter_map(parse_block))
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if kept.len() < MOST_CANDIDATES && !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

fn parse_block(block: &str) -> Option<Lease> {
    // A line without its end may have been cut inside the address.
    let whole_lines = || block.split_inclusive(['\n', ';']).filter(|line| line.ends_with(['\n', ';']));
    let value = |keys: [&str; 3]| {
        whole_lines().find_map(|line| {
            keys.iter().find_map(|key| line.trim().trim_end_matches(';').strip_prefix(key)?.trim().parse().ok())
        })
    };
    Some(Lease {
        server: value(["option dhcp-server-identifier ", "SERVER_ADDRESS=", "dhcp4.dhcp_server_identifier="])?,
        address: value(["fixed-address ", "ADDRESS=", "dhcp4.ip_address="]),
    })
}
