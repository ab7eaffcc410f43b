//! CloudStack's description of a VM, as facts.

use serde_json::Value;

use crate::cloud::common::document::Lookup;
use crate::model::{Facts, InstanceState, Known, Mac, Nic, Resources};

/// Only an administrator's key sees these.
pub fn is_deleted(machine: &Value) -> bool {
    matches!(machine.text("state"), Some("Destroyed" | "Expunging" | "Expunged"))
}

pub fn facts(id: String, machine: &Value, instance_type: Option<String>) -> Facts {
    let resources = Resources {
        vcpus: machine.at("cpunumber").as_u64(),
        memory_mib: machine.at("memory").as_u64(),
        ..Resources::default()
    };
    let tag = |tag: &Value| Some((tag.text("key")?.to_owned(), tag.text("value").unwrap_or("true").to_owned()));
    let mut facts = Facts {
        name: Known::text(machine.text("name")),
        hostname: Known::text(machine.text("name")),
        zone: Known::text(machine.text("zonename")),
        instance_type: Known::text(instance_type),
        project_id: Known::text(machine.text("projectid")),
        // The hypervisor, by the name that the router gives too.
        host_id: Known::text(machine.text("hostname")),
        state: Known::or_unknown(machine.text("state").map(state)),
        resources: Known::or_unknown(resources.if_any()),
        external_ips: Known::Value(machine.ips("publicip")),
        tags: Known::Value(machine.each("tags").iter().filter_map(tag).collect()),
        ..Facts::with_id(id)
    };
    if machine.at("nic").is_array() {
        facts.set_nics(nics(machine));
    }
    facts
}

fn state(state: &str) -> InstanceState {
    match state {
        "Running" | "Migrating" => InstanceState::Running,
        "Stopped" | "Shutdown" | "Shutdowned" => InstanceState::Stopped,
        _ => InstanceState::Other,
    }
}

/// The default NIC first. Secondary addresses are left out: they are reserved for failover and for pods.
fn nics(machine: &Value) -> Vec<Nic> {
    let mut nics: Vec<&Value> = machine.each("nic").iter().collect();
    nics.sort_by_key(|nic| (nic.at("isdefault") != true, nic.text("deviceid"), nic.text("macaddress")));
    let nic = |nic: &Value| Nic {
        mac: nic.text("macaddress").and_then(Mac::parse),
        network: nic.text("networkname").map(str::to_owned),
        addresses: [nic.ips("ipaddress"), nic.ips("ip6address")].concat(),
    };
    nics.into_iter().map(nic).collect()
}
