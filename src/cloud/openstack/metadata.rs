//! Nova's metadata, which the service, the drive and cloud-init all carry.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::cloud::common::document::Lookup;
use crate::model::{Facts, Known, Mac, parse_uuid};

pub const NETWORK_DATA: &str = "openstack/latest/network_data.json";

pub const META_FIELDS: &[&str] =
    &["uuid", "name", "hostname", "availability_zone", "project_id", "launch_index", "meta.hostname", "meta.*"];
pub const NETWORK_FIELDS: &[&str] = &["links.ethernet_mac_address", "networks.ip_address"];
pub const EC2_FIELDS: &[&str] = &["instance-type", "local-ipv4", "public-ipv4"];

/// Other platforms write a `meta_data.json` too, but without these.
pub fn is_novas(meta: &Value) -> bool {
    !is_imitation(meta) && (meta.at("launch_index").is_number() || meta.text("project_id").is_some())
}

/// oVirt's imitation has a random `uuid` and a made-up zone. Its launch index is a string.
fn is_imitation(meta: &Value) -> bool {
    meta.at("launch_index").is_string()
}

/// From `meta_data.json`, `network_data.json` and the EC2 tree. The last two may be null.
pub fn facts(meta: &Value, network: &Value, ec2: &Value) -> Result<Facts, &'static str> {
    if is_imitation(meta) {
        return Err("its meta_data.json was not written by Nova, and its uuid is not an instance's");
    }
    let id = meta.text("uuid").and_then(parse_uuid).ok_or("it has no meta_data.json with a valid uuid")?;
    let user_keys = meta.at("meta").as_object().into_iter().flatten();
    let metadata: BTreeMap<_, _> =
        user_keys.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect();
    let mut facts = Facts {
        name: Known::text(meta.text("name")),
        hostname: Known::text(meta.text("hostname")),
        zone: Known::text(meta.text("availability_zone")),
        project_id: Known::text(meta.text("project_id")),
        hostname_address: Known::or_nothing(meta.text("meta.hostname").map(str::to_owned)),
        metadata: Known::Value(metadata),
        instance_id: Some(id),
        ..ec2_facts(ec2)
    };

    // A port that gets its IPv4 address by DHCP is listed without it, so an empty list proves nothing.
    let mut fixed = facts.fixed_ips.items().to_vec();
    fixed.extend(
        network
            .each("networks")
            .iter()
            .flat_map(|entry| entry.ips("ip_address"))
            .filter(|ip| !facts.fixed_ips.items().contains(ip)),
    );
    facts.fixed_ips = Known::or_unknown(Some(fixed).filter(|ips| !ips.is_empty()));
    let macs = network.each("links").iter().filter_map(|link| Mac::parse(link.text("ethernet_mac_address")?)).collect();
    facts.macs = Known::or_unknown(network.is_object().then_some(macs));
    Ok(facts)
}

/// What only the EC2 tree has. Its `instance-id` is not the server's id.
pub fn ec2_facts(ec2: &Value) -> Facts {
    let floating = ec2.ips("public-ipv4");
    // An empty `public-ipv4` says that there is no floating address.
    let says_none = ec2.at("public-ipv4").as_str() == Some("");
    Facts {
        instance_type: Known::text(ec2.text("instance-type")),
        fixed_ips: Known::or_unknown(Some(ec2.ips("local-ipv4")).filter(|ips| !ips.is_empty())),
        external_ips: Known::or_unknown((says_none || !floating.is_empty()).then_some(floating)),
        ..Facts::default()
    }
}
