//! QingCloud's description of an instance, as facts.

use serde_json::Value;

use crate::cloud::common::api::plain_tag;
use crate::cloud::common::document::Lookup;
use crate::model::{Facts, InstanceState, Known, Mac, Nic, Resources};

/// A deleted instance is still listed.
pub fn is_deleted(instance: &Value) -> bool {
    matches!(instance.text("status"), Some("terminated" | "ceased"))
}

pub fn facts(id: String, instance: &Value) -> Facts {
    let text = |key| Known::or_nothing(instance.text(key).map(str::to_owned));
    let resources = Resources {
        vcpus: instance.at("vcpus_current").as_u64(),
        memory_mib: instance.at("memory_current").as_u64(),
        ..Resources::default()
    };
    let tags = instance.each("tags").iter().filter_map(|tag| tag.text("tag_name"));
    let mut facts = Facts {
        name: text("instance_name"),
        zone: Known::text(instance.text("zone_id")),
        instance_type: text("instance_type"),
        state: Known::or_unknown(instance.text("status").map(state)),
        resources: Known::or_unknown(resources.if_any()),
        external_ips: Known::Value(instance.ips("eip.eip_addr")),
        tags: Known::Value(tags.map(plain_tag).collect()),
        ..Facts::with_id(id)
    };
    if instance.at("vxnets").is_array() {
        facts.set_nics(own_nics(instance));
    }
    facts
}

fn state(status: &str) -> InstanceState {
    match status {
        "running" => InstanceState::Running,
        "stopped" => InstanceState::Stopped,
        _ => InstanceState::Other,
    }
}

/// NICs of role 0 are added for pods. An old cloud gives no role.
pub fn own_nics(instance: &Value) -> Vec<Nic> {
    let nic = |nic: &Value| Nic {
        mac: nic.text("nic_id").and_then(Mac::parse),
        network: nic.text("vxnet_name").map(str::to_owned),
        addresses: nic.ips("private_ip"),
    };
    instance.each("vxnets").iter().filter(|nic| nic.at("role").as_u64() != Some(0)).map(nic).collect()
}
