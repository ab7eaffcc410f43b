//! Nova's metadata, which the service, the drive and cloud-init all carry.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;
use serde_json::Value;

use crate::cloud::common::lenient::{Addresses, List, Map, Text, lenient_structs};
use crate::model::{Facts, Known, Mac, parse_uuid};

pub const NETWORK_DATA: &str = "openstack/latest/network_data.json";

pub const META_FIELDS: &[&str] =
    &["uuid", "name", "hostname", "availability_zone", "project_id", "launch_index", "meta.hostname", "meta.*"];
pub const NETWORK_FIELDS: &[&str] = &["links.ethernet_mac_address", "networks.ip_address"];
pub const EC2_FIELDS: &[&str] = &["instance-type", "local-ipv4", "public-ipv4"];

lenient_structs! {
    pub struct MetaData {
        pub uuid: Option<String>,
        name: Text,
        pub hostname: Text,
        pub availability_zone: Option<String>,
        project_id: Text,
        /// A number. It is a string in oVirt's imitation, which has a random `uuid` and a made-up zone.
        launch_index: Value,
        meta: Map<String>,
    }

    struct NetworkData { links: List<Link>, networks: List<Network> }
    struct Link { ethernet_mac_address: Text }
    struct Network { ip_address: Addresses }
    struct Ec2Tree { instance_type: Text, local_ipv4: Addresses, public_ipv4: Addresses }
}

/// cloud-init has written a document's keys with hyphens and with underscores, and it hides some values.
pub fn parse<T: DeserializeOwned + Default>(document: &Value) -> T {
    let fields = document.as_object().into_iter().flatten().filter(|(_, value)| *value != "redacted for non-root user");
    let fields: BTreeMap<_, _> = fields.rev().map(|(key, value)| (key.replace('-', "_"), value)).collect();
    T::deserialize(MapDeserializer::new(fields.into_iter())).unwrap_or_default()
}

/// Other platforms write a `meta_data.json` too, but without these.
pub fn is_novas(meta: &Value) -> bool {
    let MetaData { launch_index, project_id, .. } = parse(meta);
    !launch_index.is_string() && (launch_index.is_number() || project_id.get().is_some())
}

/// From `meta_data.json`, `network_data.json` and the EC2 tree. The last two may be null.
pub fn facts(meta: MetaData, network: &Value, ec2: &Value) -> Result<Facts, &'static str> {
    if meta.launch_index.is_string() {
        return Err("its meta_data.json was not written by Nova, and its uuid is not an instance's");
    }
    let id = meta.uuid.as_deref().and_then(parse_uuid).ok_or("it has no meta_data.json with a valid uuid")?;
    let mut facts = Facts {
        name: meta.name.known(),
        hostname: meta.hostname.known(),
        zone: Known::text(meta.availability_zone),
        project_id: meta.project_id.known(),
        hostname_address: Known::or_nothing(Known::text(meta.meta.0.get("hostname")).value().cloned()),
        metadata: Known::Value(meta.meta.0),
        instance_id: Some(id),
        ..ec2_facts(ec2)
    };

    // A port that gets its IPv4 address by DHCP is listed without it, so an empty list proves nothing.
    let NetworkData { links, networks } = parse(network);
    let mut fixed = facts.fixed_ips.items().to_vec();
    fixed.extend(networks.iter().flat_map(|network| network.ip_address.get()));
    let mut seen = BTreeSet::new();
    fixed.retain(|ip| seen.insert(*ip));
    facts.fixed_ips = Known::or_unknown(Some(fixed).filter(|ips| !ips.is_empty()));
    let macs = links.iter().filter_map(|link| Mac::parse(link.ethernet_mac_address.get()?)).collect();
    facts.macs = Known::or_unknown(network.is_object().then_some(macs));
    Ok(facts)
}

/// What only the EC2 tree has. Its `instance-id` is not the server's id.
pub fn ec2_facts(ec2: &Value) -> Facts {
    let Ec2Tree { instance_type, local_ipv4, public_ipv4 } = parse(ec2);
    let (fixed, floating) = (local_ipv4.get(), public_ipv4.get());
    // An empty `public-ipv4` says that there is no floating address.
    let says_none = matches!(&public_ipv4, Addresses::One(text) if text.get().is_none());
    Facts {
        instance_type: instance_type.known(),
        fixed_ips: Known::or_unknown(Some(fixed).filter(|ips| !ips.is_empty())),
        external_ips: Known::or_unknown((says_none || !floating.is_empty()).then_some(floating)),
        ..Facts::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_of_50_000_addresses_is_kept_once_and_in_order() {
        let addresses = Vec::from_iter((1..=50_000).rev().map(|number| format!("2001:db8::{number:x}")));
        let meta = parse(&json!({"uuid": "11111111-2222-4333-8444-555555555555"}));
        let network = json!({"networks": [{"ip_address": addresses}, {"ip_address": "2001:db8::1"}]});
        let facts = facts(meta, &network, &json!({"local-ipv4": addresses[..25_000]})).unwrap();
        assert!(facts.fixed_ips.items().iter().map(ToString::to_string).eq(addresses));
    }
}
