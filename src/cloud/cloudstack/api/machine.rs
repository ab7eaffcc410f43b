//! CloudStack's description of a VM, as facts.

use serde::Deserialize;

use crate::cloud::common::lenient::{Addresses, List, Text, lenient_structs};
use crate::model::{Facts, InstanceState, Known, Mac, Nic, Resources};

lenient_structs! {
    pub struct Machine {
        pub id: Text,
        pub serviceofferingid: Text,
        pub serviceofferingname: Text,
        name: Text,
        state: Option<State>,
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

#[derive(Clone, Copy, Deserialize)]
enum State {
    #[serde(alias = "Migrating")]
    Running,
    #[serde(alias = "Shutdown", alias = "Shutdowned")]
    Stopped,
    Destroyed,
    #[serde(alias = "Expunged")]
    Expunging,
    #[serde(other)]
    Other,
}

impl Machine {
    /// Only an administrator's key sees these.
    pub fn is_deleted(&self) -> bool {
        matches!(self.state, Some(State::Destroyed | State::Expunging))
    }

    pub fn can_be_restored(&self) -> bool {
        matches!(self.state, Some(State::Destroyed))
    }

    pub fn facts(&self, id: String, instance_type: Option<String>) -> Facts {
        let resources = Resources { vcpus: self.cpunumber, memory_mib: self.memory, ..Resources::default() };
        let tag = |tag: &Tag| Some((tag.key.owned()?, tag.value.get().unwrap_or("true").to_owned()));
        let state = self.state.map(|state| match state {
            State::Running => InstanceState::Running,
            State::Stopped => InstanceState::Stopped,
            State::Destroyed | State::Expunging | State::Other => InstanceState::Other,
        });
        let mut facts = Facts {
            name: self.name.known(),
            hostname: self.name.known(),
            zone: self.zonename.known(),
            instance_type: Known::text(instance_type),
            project_id: self.projectid.known(),
            host_id: self.hostname.known(),
            state: Known::or_unknown(state),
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
    nics.sort_by_key(|nic| (!nic.isdefault, nic.deviceid.get(), nic.macaddress.get()));
    let nic = |nic: &MachineNic| Nic {
        mac: nic.macaddress.get().and_then(Mac::parse),
        network: nic.networkname.owned(),
        addresses: [nic.ipaddress.get(), nic.ip6address.get()].concat(),
    };
    nics.into_iter().map(nic).collect()
}
