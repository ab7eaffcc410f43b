//! An engine's description of a VM, in API v4 or v3, as facts.

use std::net::IpAddr;

use serde_json::Value;

use crate::cloud::common::document::Lookup;
use crate::model::{Facts, InstanceState, Interfaces, Known, Mac, Nic, Resources, is_routable, parse_uuid};

/// What the VM's own document tells without any link followed. `None` if it is no VM.
pub fn facts(vm: &Value) -> Option<Facts> {
    let status = vm.text("status").or(vm.text("status.state"))?;
    let threads = number(vm, "cpu.topology.threads").unwrap_or(1);
    let cores = number(vm, "cpu.topology.sockets").zip(number(vm, "cpu.topology.cores"));
    let resources = Resources {
        vcpus: cores.and_then(|(sockets, cores)| sockets.checked_mul(cores)?.checked_mul(threads)),
        memory_mib: number(vm, "memory").map(|bytes| bytes >> 20),
        ..Resources::default()
    };
    Some(Facts {
        name: Known::text(vm.text("name")),
        hostname: Known::text(vm.text("fqdn").or(vm.text("guest_info.fqdn"))),
        host_id: Known::text(vm.text("host.id")),
        state: Known::Value(state(status)),
        resources: Known::or_unknown(resources.if_any()),
        ..Facts::with_id(parse_uuid(vm.text("id")?)?)
    })
}

/// The engine writes most numbers as strings.
fn number(vm: &Value, path: &str) -> Option<u64> {
    vm.at(path).as_u64().or_else(|| vm.text(path)?.parse().ok())
}

fn state(status: &str) -> InstanceState {
    match status {
        "up" | "migrating" => InstanceState::Running,
        "down" => InstanceState::Stopped,
        _ => InstanceState::Other,
    }
}

/// A NIC with the addresses that the guest reports under its MAC, which leaves out bridges for pods.
/// `devices` are the VM's; engines before 4.4 put them inside the NIC.
pub fn nic(nic: &Value, devices: &[Value]) -> Nic {
    let mac_of = |device: &Value| device.text("mac.address").and_then(Mac::parse);
    let mac = mac_of(nic);
    let devices = devices.iter().chain(nic.each("reported_devices.reported_device"));
    Nic { mac, network: None, addresses: addresses(devices.filter(|device| mac.is_some() && mac_of(device) == mac)) }
}

/// IPv4 first, and each once.
pub fn addresses<'a>(devices: impl IntoIterator<Item = &'a Value>) -> Vec<IpAddr> {
    let reported = devices.into_iter().flat_map(|device| device.each("ips.ip")).flat_map(|ip| ip.ips("address"));
    let mut seen = std::collections::BTreeSet::new();
    let mut addresses: Vec<IpAddr> = reported.filter(|ip| is_routable(*ip) && seen.insert(*ip)).collect();
    addresses.sort_by_key(IpAddr::is_ipv6);
    addresses
}

/// The engine only repeats what the guest told it, failover addresses and all, and the guest knows better.
pub fn keep_lasting(nic: &mut Nic, local: &Interfaces) {
    let links: Vec<_> = local.links.iter().filter(|link| nic.mac.is_some() && link.mac == nic.mac).collect();
    if !links.is_empty() {
        let lasting: Vec<IpAddr> = links.into_iter().flat_map(|link| link.lasting_ips()).collect();
        nic.addresses.retain(|ip| lasting.contains(ip));
    }
}
