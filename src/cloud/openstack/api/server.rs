//! Nova's description of a server, as facts.

use std::net::IpAddr;

use serde_json::Value;

use crate::cloud::common::api::plain_tag;
use crate::cloud::common::document::Lookup;
use crate::model::{Facts, InstanceState, Known, Mac, Nic, Resources};

#[derive(Clone, Default)]
pub struct Flavor {
    name: Option<String>,
    resources: Option<Resources>,
}

impl Flavor {
    /// From a flavor's own document, or the copy inside a server since microversion 2.47.
    pub fn parse(flavor: &Value) -> Self {
        let amount = |key| flavor.at(key).as_u64();
        let resources = Resources {
            vcpus: amount("vcpus"),
            memory_mib: amount("ram"),
            disk_gb: amount("disk"),
            // Before microversion 2.75, a flavor's own document has "" for no swap.
            swap_mib: amount("swap").or((flavor.at("swap") == "").then_some(0)),
            rxtx_factor: flavor.at("rxtx_factor").as_f64(),
        };
        Self {
            name: ["original_name", "name", "id"].into_iter().find_map(|key| flavor.text(key)).map(str::to_owned),
            resources: resources.if_any(),
        }
    }
}

pub fn is_deleted(server: &Value) -> bool {
    matches!(server.text("status"), Some("DELETED" | "SOFT_DELETED"))
}

pub fn facts(id: String, server: &Value, flavor: Flavor) -> Facts {
    let metadata = server.at("metadata").as_object();
    // Nova gives this word for the zone of a server whose cell it cannot reach.
    let is_placeholder = |zone: &&str| *zone == "UNKNOWN" && server.text("status") == Some("UNKNOWN");
    let zone = server.text("OS-EXT-AZ:availability_zone").filter(|zone| !is_placeholder(zone));
    let zone = zone.or(server.text("metadata.availability_zone"));
    let tag = |tag: &Value| tag.as_str().map(plain_tag);
    let mut facts = Facts {
        name: Known::text(server.text("name")),
        zone: Known::text(zone),
        instance_type: Known::text(flavor.name),
        resources: Known::or_unknown(flavor.resources),
        project_id: Known::text(server.text("tenant_id")),
        host_id: Known::text(server.text("hostId")),
        state: Known::or_unknown(server.text("status").map(state)),
        hostname_address: Known::or_nothing(server.text("metadata.hostname").map(str::to_owned)),
        metadata: Known::or_unknown(metadata.map(|entries| {
            entries.iter().filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
        })),
        tags: Known::or_unknown(server.at("tags").as_array().map(|tags| tags.iter().filter_map(tag).collect())),
        ..Facts::with_id(id)
    };
    if server.at("addresses").is_object() {
        let (nics, floating) = addresses(server.at("addresses"));
        facts.set_nics(nics);
        facts.external_ips = Known::Value([floating, server.ips("accessIPv4"), server.ips("accessIPv6")].concat());
    }
    facts
}

fn state(status: &str) -> InstanceState {
    match status {
        "ACTIVE" | "MIGRATING" | "PASSWORD" => InstanceState::Running,
        "SHUTOFF" => InstanceState::Stopped,
        _ => InstanceState::Other,
    }
}

/// The NICs, and the floating addresses. Both are sorted, since Nova's order can change between replies.
fn addresses(networks: &Value) -> (Vec<Nic>, Vec<IpAddr>) {
    let (mut nics, mut floating) = (Vec::<Nic>::new(), Vec::new());
    for (network, entries) in networks.as_object().into_iter().flatten() {
        for entry in entries.as_array().into_iter().flatten() {
            let (ips, mac) = (entry.ips("addr"), entry.text("OS-EXT-IPS-MAC:mac_addr").and_then(Mac::parse));
            if entry.text("OS-EXT-IPS:type") == Some("floating") {
                floating.extend(ips);
            } else if let Some(nic) =
                nics.iter_mut().find(|nic| nic.mac == mac && nic.network.as_ref() == Some(network))
            {
                nic.addresses.extend(ips);
            } else {
                nics.push(Nic { mac, network: Some(network.clone()), addresses: ips });
            }
        }
    }
    nics.sort_by(|a, b| a.network.cmp(&b.network));
    floating.sort();
    (nics, floating)
}
