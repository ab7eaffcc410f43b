//! QingCloud's description of an instance, as facts.

use serde::Deserialize;

use crate::cloud::Presence;
use crate::cloud::common::api::plain_tag;
use crate::cloud::common::lenient::{Addresses, List, Text, lenient_structs};
use crate::model::{Facts, InstanceState, Known, Mac, Nic, Resources};

lenient_structs! {
    /// As the API and `metadata.json` give it.
    pub struct Instance {
        pub instance_id: Text,
        pub instance_name: Text,
        pub instance_type: Text,
        pub zone_id: Text,
        status: Option<Status>,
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

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Running,
    Stopped,
    Terminated,
    Ceased,
    #[serde(other)]
    Other,
}

impl Instance {
    /// A deleted instance is still listed.
    pub fn presence(&self, id: String) -> Presence {
        match self.status {
            Some(Status::Terminated) => Presence::Recoverable,
            Some(Status::Ceased) => Presence::Deleted,
            _ => Presence::of(Some(self.facts(id)), self.transition_status.as_deref() == Some("")),
        }
    }

    pub fn facts(&self, id: String) -> Facts {
        let resources =
            Resources { vcpus: self.vcpus_current, memory_mib: self.memory_current, ..Resources::default() };
        let state = self.status.map(|status| match status {
            Status::Running => InstanceState::Running,
            Status::Stopped => InstanceState::Stopped,
            Status::Terminated | Status::Ceased | Status::Other => InstanceState::Other,
        });
        let mut facts = Facts {
            name: Known::or_nothing(self.instance_name.owned()),
            zone: self.zone_id.known(),
            instance_type: Known::or_nothing(self.instance_type.owned()),
            state: Known::or_unknown(state),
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
