//! Facts into what Kubernetes wants: labels, addresses and a provider ID.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::node_ip::Chooser;
use super::{
    AddressType, Conventions, Fact, Field, Identity, Interfaces, Nic, NodeOptions, ProviderIdFormat, Resolved,
    SourceName, Warning, addresses, labels,
};

const SCHEMA_VERSION: u32 = 1;

/// `local` is `None` for an instance that is not this machine.
pub fn project(
    resolved: &Resolved,
    conventions: &Conventions,
    local: Option<&Interfaces>,
    options: &NodeOptions,
    earlier_node_ips: &[IpAddr],
) -> Identity {
    let mut resolved = resolved.clone();
    if conventions.region_is_zone
        && resolved.facts.region.is_unknown()
        && let Some(source) = resolved.sources.get(&Fact::Zone).copied()
    {
        resolved.facts.region = resolved.facts.zone.clone();
        resolved.sources.insert(Fact::Region, source);
    }
    let mut warnings = std::mem::take(&mut resolved.warnings);
    let (facts, rules) = (&resolved.facts, &conventions.addresses);

    let format =
        options.provider_id_format.clone().unwrap_or(ProviderIdFormat::built_in(conventions.provider_id_format));
    let provider_id = resolved
        .id_is_sure
        .then(|| format.fill(facts))
        .and_then(|made| or_warn(made, Warning::NoProviderId, &mut warnings));

    if rules.name_networks() && facts.nics.is_unknown() {
        warnings.push(Warning::NetworkNamesIgnored);
    }
    let named = addresses::named_by_cloud(facts, local);
    let chosen = local.map(|local| Chooser::new(facts, &named, local, rules, options).choose(earlier_node_ips));
    let node_ips = chosen.and_then(|chosen| or_warn(chosen, Warning::NoNodeIp, &mut warnings)).unwrap_or_default();
    let leading =
        if local.is_some() { node_ips.clone() } else { addresses::matching_node_ip_from(facts, rules, options) };
    let list = addresses::list(facts, &named, &leading, rules, options);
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
        vmid: facts.vmid.value().cloned(),
        host_id: facts.host_id.value().cloned(),
        state: facts.state.value().copied(),
        resources: facts.resources.value().cloned(),
        addresses: list.addresses,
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
        external_by_default: list.external_by_default,
        addresses_ordered_by_rule: list.ordered_by_rule,
    };
    identity.sources = sources_of_values(&identity, &resolved);
    identity
}

fn or_warn<T>(result: Result<T, String>, warning: fn(String) -> Warning, warnings: &mut Vec<Warning>) -> Option<T> {
    result.map_err(|why| warnings.push(warning(why))).ok()
}

/// The source of each value that the identity shows.
fn sources_of_values(identity: &Identity, resolved: &Resolved) -> BTreeMap<Fact, SourceName> {
    let source_of = |fact: Fact| resolved.sources.get(&fact).copied();
    let simple = Field::ALL
        .into_iter()
        .filter(|field| identity.get(*field).is_some())
        .filter_map(Field::source_key)
        .map(|key| (key, source_of(key)));
    let has = |kind| identity.addresses.iter().any(|address| address.kind == kind);
    let own_addresses = source_of(Fact::Addresses).filter(|_| !resolved.facts.fixed_ips.items().is_empty());
    let others = [
        (Fact::State, identity.state.is_some(), source_of(Fact::State)),
        (Fact::Resources, identity.resources.is_some(), source_of(Fact::Resources)),
        (Fact::NodeIps, !identity.node_ips.is_empty(), Some(SourceName::Host)),
        (Fact::Addresses, has(AddressType::InternalIp), own_addresses.or(Some(SourceName::Host))),
        (Fact::ExternalAddresses, has(AddressType::ExternalIp), source_of(Fact::ExternalAddresses).or(own_addresses)),
        (Fact::HostnameAddress, has(AddressType::Hostname), source_of(Fact::HostnameAddress)),
        (Fact::Interfaces, !identity.interfaces.is_empty(), source_of(Fact::Interfaces).or(source_of(Fact::Macs))),
        (Fact::Tags, !identity.tags.is_empty(), source_of(Fact::Metadata).or(source_of(Fact::Tags))),
    ];
    let others = others.into_iter().filter(|(_, shown, _)| *shown).map(|(key, _, source)| (key, source));
    simple.chain(others).filter_map(|(key, source)| Some((key, source?))).collect()
}
