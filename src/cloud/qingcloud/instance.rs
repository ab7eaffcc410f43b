//! QingCloud's description of an instance, as facts.

use crate::cloud::common::api::plain_tag;
use crate::cloud::common::lenient::{Addresses, List, Text, lenient_structs};
use crate::model::text::excerpt;
use crate::model::{Facts, Known, Mac, Nic, Resources, Vm, VmState};

lenient_structs! {
    /// As the API and `metadata.json` give it.
    pub struct Instance {
        pub instance_id: Text,
        pub instance_name: Text,
        pub instance_type: Text,
        pub zone_id: Text,
        status: Text,
        transition_status: Option<String>,
        vcpus_current: Option<u64>,
        memory_current: Option<u64>,
        eip: Eip,
        tags: List<Tag>,
        vxnets: Option<List<Vxnet>>,
    }

    struct Eip { eip_addr: Addresses }

    struct Tag { tag_name: Text }

    struct Vxnet {
        nic_id: Text,
        vxnet_name: Text,
        private_ip: Addresses,
        ipv6_address: Addresses,
        role: Option<u64>,
    }
}

impl Instance {
    /// A deleted instance is still listed.
    pub fn vm(&self, id: String) -> Vm {
        let status = self.status.get().map_or_else(|| "unknown".into(), excerpt);
        let is_at_rest = self.transition_status.as_deref() == Some("");
        let is_changing = self.transition_status.as_deref().is_some_and(|transition| !transition.is_empty());
        let state = match status.as_str() {
            "running" => VmState::Running,
            "stopped" if is_at_rest => VmState::Off,
            "stopped" => VmState::OffWithTask,
            // It may be on its way back.
            "terminated" if is_changing => VmState::Other,
            "terminated" => VmState::Restorable,
            "ceased" => VmState::Deleted,
            _ => VmState::Other,
        };
        let start_command = (status == "stopped").then(|| format!("qingcloud iaas start-instances --instances {id}"));
        Vm { start_command, ..Vm::new(self.facts(id), state, status) }
    }

    pub fn facts(&self, id: String) -> Facts {
        let resources =
            Resources { vcpus: self.vcpus_current, memory_mib: self.memory_current, ..Resources::default() };
        let mut facts = Facts {
            name: Known::or_nothing(self.instance_name.owned()),
            zone: self.zone_id.known(),
            instance_type: Known::or_nothing(self.instance_type.owned()),
            resources: Known::or_unknown(resources.if_any()),
            external_ips: Known::Value(self.eip.eip_addr.get()),
            tags: Known::Value(self.tags.iter().filter_map(|tag| tag.tag_name.get()).map(plain_tag).collect()),
            ..Facts::with_id(id)
        };
        if self.vxnets.is_some() {
            facts.set_nics(self.own_nics());
        }
        facts
    }

    /// NICs of role 0 are added for pods. An old cloud gives no role.
    pub fn own_nics(&self) -> Vec<Nic> {
        let nic = |nic: &Vxnet| Nic {
            mac: nic.nic_id.get().and_then(Mac::parse),
            network: nic.vxnet_name.owned(),
            addresses: [nic.private_ip.get(), nic.ipv6_address.get()].concat(),
        };
        self.vxnets.as_deref().unwrap_or_default().iter().filter(|nic| nic.role != Some(0)).map(nic).collect()
    }
}
