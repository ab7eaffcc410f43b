//! CloudStack's description of a VM, as our record of it.

use crate::cloud::common::lenient::{Addresses, List, Text, lenient_structs};
use crate::model::text::excerpt;
use crate::model::{Facts, Known, Mac, Nic, Resources, Vm, VmState};

lenient_structs! {
    pub struct Machine {
        pub id: Text,
        pub serviceofferingid: Text,
        pub serviceofferingname: Text,
        name: Text,
        state: Text,
        zonename: Text,
        projectid: Text,
        /// The hypervisor, by the name that the router gives too.
        hostname: Text,
        cpunumber: Option<u64>,
        memory: Option<u64>,
        publicip: Addresses,
        tags: List<Tag>,
        nic: Option<List<MachineNic>>,
    }

    struct Tag { key: Text, value: Text }

    /// Secondary addresses are left out: they are reserved for failover and for pods.
    struct MachineNic {
        isdefault: bool,
        deviceid: Text,
        macaddress: Text,
        networkname: Text,
        ipaddress: Addresses,
        ip6address: Addresses,
    }
}

impl Machine {
    pub fn vm(&self, id: String, instance_type: Option<String>) -> Vm {
        let status = self.state.get().map_or_else(|| "Unknown".into(), excerpt);
        let start = format!("cmk start virtualmachine id={id}");
        let (state, start_command) = match status.as_str() {
            "Running" | "Migrating" => (VmState::Running, None),
            // A VM that is being started has a state of its own.
            "Stopped" | "Shutdown" | "Shutdowned" => (VmState::Off, Some(start)),
            // Only an administrator's key sees these.
            "Destroyed" => (VmState::Restorable, Some(format!("cmk recover virtualmachine id={id} && {start}"))),
            "Expunging" | "Expunged" => (VmState::Deleted, None),
            _ => (VmState::Other, None),
        };
        Vm { start_command, ..Vm::new(self.facts(id, instance_type), state, status) }
    }

    fn facts(&self, id: String, instance_type: Option<String>) -> Facts {
        let resources = Resources { vcpus: self.cpunumber, memory_mib: self.memory, ..Resources::default() };
        let tag = |tag: &Tag| Some((tag.key.owned()?, tag.value.get().unwrap_or("true").to_owned()));
        let mut facts = Facts {
            name: self.name.known(),
            hostname: self.name.known(),
            zone: self.zonename.known(),
            instance_type: Known::text(instance_type),
            former_type: self.serviceofferingname.known(),
            project_id: self.projectid.known(),
            host_id: self.hostname.known(),
            resources: Known::or_unknown(resources.if_any()),
            external_ips: Known::Value(self.publicip.get()),
            tags: Known::Value(self.tags.iter().filter_map(tag).collect()),
            ..Facts::with_id(id)
        };
        if let Some(nics) = &self.nic {
            facts.set_nics(default_first(nics));
        }
        facts
    }
}

fn default_first(nics: &[MachineNic]) -> Vec<Nic> {
    let mut nics: Vec<&MachineNic> = nics.iter().collect();
    nics.sort_by_key(|nic| (!nic.isdefault, nic.deviceid.get().and_then(|id| id.parse::<u32>().ok())));
    let nic = |nic: &MachineNic| Nic {
        mac: nic.macaddress.get().and_then(Mac::parse),
        network: nic.networkname.owned(),
        addresses: [nic.ipaddress.get(), nic.ip6address.get()].concat(),
    };
    nics.into_iter().map(nic).collect()
}
