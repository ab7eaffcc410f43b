//! Nova's description of a server, as a record of a VM.

use std::collections::HashMap;
use std::net::IpAddr;

use serde::Deserialize;

use crate::cloud::common::api::plain_tag;
use crate::cloud::common::lenient::{Addresses, List, Map, OrderedMap, Text, lenient_structs};
use crate::model::text::excerpt;
use crate::model::{Facts, Known, Mac, Nic, Resources, Vm, VmState};

lenient_structs! {
    pub struct Server {
        pub id: Text,
        pub flavor: Flavor,
        name: Text,
        status: Text,
        #[serde(rename = "OS-EXT-STS:task_state")] task: Known<String>,
        tenant_id: Text,
        metadata: Option<Map<String>>,
        tags: Option<List<Text>>,
        /// By the network's name.
        addresses: Option<OrderedMap<List<Address>>>,
        #[serde(rename = "hostId")] host_id: Text,
        #[serde(rename = "OS-EXT-AZ:availability_zone")] zone: Text,
        #[serde(rename = "accessIPv4")] access_ipv4: Addresses,
        #[serde(rename = "accessIPv6")] access_ipv6: Addresses,
    }

    struct Address {
        addr: Addresses,
        #[serde(rename = "OS-EXT-IPS-MAC:mac_addr")] mac: Text,
        #[serde(rename = "OS-EXT-IPS:type")] kind: Text,
    }

    /// A flavor's own document, or the copy inside a server. Before microversion 2.47, that has only the id.
    pub struct Flavor {
        id: Text,
        name: Text,
        original_name: Text,
        vcpus: Option<u64>,
        ram: Option<u64>,
        disk: Option<u64>,
        swap: Option<Swap>,
        rxtx_factor: Option<f64>,
    }
}

/// Before microversion 2.75, a flavor's own document has "" for no swap.
#[derive(Clone, Copy, Deserialize)]
enum Swap {
    #[serde(rename = "")]
    None,
    #[serde(untagged)]
    Mib(u64),
}

impl Flavor {
    pub fn id_to_look_up(&self) -> Option<&str> {
        self.id.get().filter(|_| self.original_name.get().is_none())
    }

    fn resources(&self) -> Option<Resources> {
        let swap_mib = self.swap.map(|swap| if let Swap::Mib(size) = swap { size } else { 0 });
        let Self { vcpus, ram, disk, rxtx_factor, .. } = *self;
        Resources { vcpus, memory_mib: ram, disk_gb: disk, swap_mib, rxtx_factor }.if_any()
    }
}

impl Server {
    pub fn into_vm(self, id: String, flavor: &Flavor) -> Vm {
        let status = self.status.get().map_or_else(|| "UNKNOWN".into(), excerpt);
        // A server that is being started is still `SHUTOFF`.
        let off = if self.task == Known::Nothing { VmState::Off } else { VmState::OffWithTask };
        let (state, verb) = match status.as_str() {
            "ACTIVE" | "MIGRATING" | "PASSWORD" => (VmState::Running, None),
            "SHUTOFF" => (off, Some("start")),
            "SHELVED" | "SHELVED_OFFLOADED" => (off, Some("unshelve")),
            "PAUSED" => (VmState::Other, Some("unpause")),
            "SUSPENDED" => (VmState::Other, Some("resume")),
            "RESCUE" => (VmState::Other, Some("unrescue")),
            "ERROR" => (VmState::Other, Some("reboot --hard")),
            "SOFT_DELETED" => (VmState::Restorable, Some("restore")),
            "DELETED" => (VmState::Deleted, None),
            _ => (VmState::Other, None),
        };
        let start_command = verb.map(|verb| format!("openstack server {verb} {id}"));
        Vm { start_command, ..Vm::new(self.into_facts(id, flavor), state, status) }
    }

    fn into_facts(self, id: String, flavor: &Flavor) -> Facts {
        let metadata =
            |key| self.metadata.as_ref()?.0.get(key).map(String::as_str).filter(|text| !text.trim().is_empty());
        // Nova gives this word for the zone of a server whose cell it cannot reach.
        let zone = self.zone.get().filter(|zone| *zone != "UNKNOWN" || self.status.get() != Some("UNKNOWN"));
        let mut facts = Facts {
            name: self.name.known(),
            zone: Known::text(zone.or(metadata("availability_zone"))),
            instance_type: Known::text(flavor.original_name.get().or(flavor.name.get()).or(flavor.id.get())),
            resources: Known::or_unknown(flavor.resources()),
            project_id: self.tenant_id.known(),
            host_id: self.host_id.known(),
            hostname_address: Known::or_nothing(metadata("hostname").map(str::to_owned)),
            metadata: Known::or_unknown(self.metadata.map(|entries| entries.0)),
            tags: Known::or_unknown(self.tags.map(|tags| tags.iter().filter_map(Text::get).map(plain_tag).collect())),
            ..Facts::with_id(id)
        };
        if let Some(networks) = &self.addresses {
            let (nics, floating) = addresses(networks);
            facts.set_nics(nics);
            facts.external_ips = Known::Value([floating, self.access_ipv4.get(), self.access_ipv6.get()].concat());
        }
        facts
    }
}

/// The NICs, and the floating addresses. Both keep Nova's order, which is that of the server's ports.
fn addresses(networks: &OrderedMap<List<Address>>) -> (Vec<Nic>, Vec<IpAddr>) {
    let (mut nics, mut floating) = (Vec::<Nic>::new(), Vec::new());
    for (network, entries) in &networks.0 {
        let mut by_mac = HashMap::new();
        for entry in entries.iter() {
            let (ips, mac) = (entry.addr.get(), entry.mac.get().and_then(Mac::parse));
            if entry.kind.get() == Some("floating") {
                floating.extend(ips);
                continue;
            }
            let at = *by_mac.entry(mac.map(|Mac(bytes)| bytes)).or_insert(nics.len());
            if at == nics.len() {
                nics.push(Nic { mac, network: Some(network.clone()), addresses: Vec::new() });
            }
            nics[at].addresses.extend(ips);
        }
    }
    (nics, floating)
}
