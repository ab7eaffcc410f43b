//! An engine's description of a VM, in API v4 or v3, as our record of it.

use std::net::IpAddr;

use super::types::{Device, Machine, Number, Topology, VersionedStatus, VmNic};
use crate::model::text::excerpt;
use crate::model::{Facts, Known, Mac, Nic, Resources, Vm, VmState, is_routable, parse_uuid};

/// What the VM's own document tells without any link followed. `None` if it is no VM.
pub fn record(vm: &Machine) -> Option<Vm> {
    let (VersionedStatus::V3 { state: status } | VersionedStatus::V4(status)) = vm.status.as_ref()?;
    let status = excerpt(status.get()?);
    let state = match status.as_str() {
        "up" | "migrating" => VmState::Running,
        // A VM that is being started is no longer `down`.
        "down" => VmState::Off,
        _ => VmState::Other,
    };
    let memory_mib = vm.memory.map(|Number(bytes)| bytes >> 20);
    let resources = Resources { vcpus: vcpus(&vm.cpu.topology), memory_mib, ..Resources::default() };
    let facts = Facts {
        name: vm.name.known(),
        hostname: Known::text(vm.fqdn.get().or(vm.guest_info.fqdn.get())),
        host_id: vm.host.id.known(),
        resources: Known::or_unknown(resources.if_any()),
        ..Facts::with_id(parse_uuid(vm.id.get()?)?)
    };
    Some(Vm::new(facts, state, status))
}

fn vcpus(topology: &Topology) -> Option<u64> {
    topology.sockets?.0.checked_mul(topology.cores?.0)?.checked_mul(topology.threads.map_or(1, |threads| threads.0))
}

/// A NIC with the addresses that the guest reports under its MAC, which leaves out bridges for pods.
pub fn nic(nic: &VmNic, devices: &[Device]) -> Nic {
    let mac = nic.mac.address.get().and_then(Mac::parse);
    let is_this_nic = |device: &&Device| mac.is_some() && device.mac.address.get().and_then(Mac::parse) == mac;
    let devices = devices.iter().chain(nic.reported_devices.reported_device.iter());
    Nic { mac, network: None, addresses: addresses(devices.filter(is_this_nic)) }
}

/// IPv4 first, and each once.
pub fn addresses<'a>(devices: impl IntoIterator<Item = &'a Device>) -> Vec<IpAddr> {
    let reported = devices.into_iter().flat_map(|device| device.ips.ip.iter()).flat_map(|ip| ip.address.get());
    let mut seen = std::collections::BTreeSet::new();
    let mut addresses: Vec<IpAddr> = reported.filter(|ip| is_routable(*ip) && seen.insert(*ip)).collect();
    addresses.sort_by_key(IpAddr::is_ipv6);
    addresses
}
