//! Facts into what Kubernetes wants: labels, addresses and a provider ID.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::node_ip::Chooser;
use super::{
    AddressType, Conventions, Field, Identity, Interfaces, Nic, NodeOptions, ProviderIdFormat, Resolved, SourceName,
    addresses, labels,
};

const SCHEMA_VERSION: u32 = 1;

/// `local` is `None` for an instance that is not this machine. `current_node_ips` are kept while they are held.
pub fn project(
    resolved: &Resolved,
    conventions: &Conventions,
    local: Option<&Interfaces>,
    options: &NodeOptions,
    current_node_ips: &[IpAddr],
) -> Identity {
    let mut resolved = resolved.clone();
    if conventions.region_is_zone
        && resolved.facts.region.is_unknown()
        && let Some(source) = resolved.sources.get("zone").copied()
    {
        resolved.facts.region = resolved.facts.zone.clone();
        resolved.sources.insert("region", source);
    }
    let mut warnings = std::mem::take(&mut resolved.warnings);
    let (facts, rules) = (&resolved.facts, &conventions.addresses);

    let format =
        options.provider_id_format.clone().unwrap_or(ProviderIdFormat::built_in(conventions.provider_id_format));
    let provider_id = resolved
        .id_is_sure
        .then(|| format.fill(facts))
        .and_then(|made| or_warn(made, Identity::NO_PROVIDER_ID, &mut warnings));

    if rules.name_networks() && facts.nics.is_unknown() {
        warnings.push("the cloud config's network names were not applied: only the cloud's API knows them".into());
    }
    let named = addresses::named_by_cloud(facts, local);
    let chosen = local.map(|local| Chooser { facts, named: &named, local, rules, options }.choose(current_node_ips));
    let node_ips = chosen.and_then(|chosen| or_warn(chosen, Identity::NO_NODE_IP, &mut warnings)).unwrap_or_default();
    let (labels, label_certainty) = labels::build(&resolved, conventions.cloud, options, &mut warnings);

    let by_mac = || facts.macs.items().iter().map(|mac| Nic { mac: Some(*mac), ..Nic::default() }).collect();
    let mut interfaces: Vec<Nic> = facts.nics.value().cloned().unwrap_or_else(by_mac);
    interfaces.iter_mut().for_each(|nic| nic.addresses.retain(|ip| !options.excludes(*ip)));
    let mut identity = Identity {
        schema_version: SCHEMA_VERSION,
        cloud: conventions.cloud,
        instance_id: facts.instance_id.clone(),
        provider_id,
        name: facts.name.value().cloned(),
        hostname: facts.hostname.value().cloned(),
        node_name: facts.name.value().map(|name| labels::clean_node_name(name)).filter(|name| !name.is_empty()),
        region: facts.region.value().cloned(),
        zone: facts.zone.value().cloned(),
        instance_type: facts.instance_type.value().cloned(),
        project_id: facts.project_id.value().cloned(),
        host_id: facts.host_id.value().cloned(),
        state: facts.state.value().copied(),
        resources: facts.resources.value().cloned(),
        addresses: addresses::list(facts, &named, &node_ips, rules, options),
        node_ips,
        interfaces,
        tags: options
            .wanted_tags()
            .into_iter()
            .filter_map(|key| facts.tag(&key).cloned().map(|value| (key, value)))
            .collect(),
        labels,
        sources: BTreeMap::new(),
        warnings,
        label_certainty,
    };
    identity.sources = sources_of_values(&identity, &resolved);
    identity
}

fn or_warn<T>(result: Result<T, String>, consequence: &str, warnings: &mut Vec<String>) -> Option<T> {
    result.map_err(|why| warnings.push(format!("{consequence}: {why}"))).ok()
}

/// The source of each value that the identity shows.
fn sources_of_values(identity: &Identity, resolved: &Resolved) -> BTreeMap<&'static str, SourceName> {
    let won = |key: &str| resolved.sources.get(key).copied();
    let simple = Field::ALL
        .into_iter()
        .filter(|field| identity.get(*field).is_some())
        .filter_map(Field::source_key)
        .map(|key| (key, won(key)));
    let has = |kind| identity.addresses.iter().any(|address| address.kind == kind);
    let own_addresses = won("addresses").filter(|_| !resolved.facts.fixed_ips.items().is_empty());
    let others = [
        ("state", identity.state.is_some(), won("state")),
        ("resources", identity.resources.is_some(), won("resources")),
        ("nodeIps", !identity.node_ips.is_empty(), Some(SourceName::Host)),
        ("addresses", has(AddressType::InternalIp), own_addresses.or(Some(SourceName::Host))),
        ("externalAddresses", has(AddressType::ExternalIp), won("externalAddresses").or(own_addresses)),
        ("hostnameAddress", has(AddressType::Hostname), won("hostnameAddress")),
        ("interfaces", !identity.interfaces.is_empty(), won("interfaces").or(won("macs"))),
        ("tags", !identity.tags.is_empty(), won("metadata").or(won("tags"))),
    ];
    let others = others.into_iter().filter(|(_, shown, _)| *shown).map(|(key, _, source)| (key, source));
    simple.chain(others).filter_map(|(key, source)| Some((key, source?))).collect()
}
