//! What the sources' reports amount to: the identity, whether it is enough, and whether to ask the API.

use std::net::IpAddr;

use super::external_ips::hold_external_ips;
use super::outdated::without_outdated;
use super::{
    Conflict, Conventions, Fact, Facts, Failure, Field, Identity, Interface, Interfaces, NodeIpSource, NodeOptions,
    Report, Resolved, Scope, SourceName, Warning, labels, project, resolve,
};

/// All that counts beside the reports.
#[derive(Clone, Copy)]
pub struct Criteria<'a> {
    pub conventions: &'a Conventions,
    pub options: &'a NodeOptions,
    pub required: &'a [Field],
    pub scope: Scope,
    pub may_ask_api: bool,
    pub always_ask_api: bool,
    pub local: &'a Interfaces,
    /// Oldest first. Of each family, the first that an interface holds is kept.
    pub earlier_node_ips: &'a [IpAddr],
    /// Whether an earlier discovery has succeeded.
    pub is_refresh: bool,
    /// Whether the saved state comes from a live answer to this process.
    pub state_is_fresh: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ApiNeed {
    #[default]
    None,
    /// Once the other sources have had their chance.
    Fallback,
    /// As soon as the id is sure.
    Certain,
}

#[derive(Debug, Clone, Default)]
pub struct Assessment {
    /// The reports, less the values that do not count.
    pub reports: Vec<Report>,
    pub resolved: Resolved,
    pub identity: Identity,
    /// The required fields that have no value.
    pub missing_fields: Vec<Field>,
    /// At boot an interface may get its address late. Later, the agent notices when it does.
    pub awaits_node_ip: bool,
    pub api: ApiNeed,
    /// The saved state is this instance's, and with it all that the kubelet is told is known.
    pub state_suffices: bool,
}

impl Assessment {
    /// Whether nothing is worth a retry or a long wait.
    pub fn is_enough(&self) -> bool {
        self.resolved.described && self.missing_fields.is_empty() && !self.awaits_node_ip
    }
}

pub fn assess(reports: &[Report], criteria: Criteria) -> Result<Assessment, Conflict> {
    let Criteria { conventions, options, required, local, .. } = criteria;
    let mut reports = without_outdated(reports, conventions);
    hold_external_ips(&mut reports, criteria.may_ask_api);
    // cloud-init's copy is as old as this boot, so a live answer since then is newer.
    let resolved = resolve(&reports, conventions.cloud_init_is_fresh && !criteria.state_is_fresh, local)?;
    let mut identity = project(&resolved, conventions, Some(local), options, criteria.earlier_node_ips);
    identity.warnings.extend(unanswered(&reports, &identity, criteria));
    let has_addresses = criteria.scope.has_any(Scope::ADDRESSES);
    identity.warnings.retain(|warning| has_addresses || !matches!(warning, Warning::NoNodeIp(_)));
    let missing_fields: Vec<Field> = required.iter().copied().filter(|field| identity.get(*field).is_none()).collect();
    let wants_node_ip = has_addresses && (options.node_ip_is_explicit() || required.contains(&Field::NodeIp));
    Ok(Assessment {
        awaits_node_ip: wants_node_ip && identity.node_ips.is_empty() && !criteria.is_refresh,
        api: api_need(&reports, &resolved, &missing_fields, criteria),
        state_suffices: resolved.accepted.contains(&SourceName::State)
            && identity.provider_id.is_some()
            && (!needs_networks(criteria) || knows_networks(&resolved.facts, local))
            && has_all_labels(&resolved.facts, options, Scope::ALL),
        reports,
        resolved,
        identity,
        missing_fields,
    })
}

fn api_need(reports: &[Report], resolved: &Resolved, missing_fields: &[Field], criteria: Criteria) -> ApiNeed {
    let Criteria { conventions, options, .. } = criteria;
    let checks_metadata = conventions.metadata_misses_changes && criteria.is_refresh;
    if criteria.always_ask_api || checks_metadata || needs_networks(criteria) {
        return ApiNeed::Certain;
    }
    let is_current = |source: SourceName| {
        resolved.accepted.contains(&source)
            && !matches!(source, SourceName::State | SourceName::Host)
            && !(criteria.is_refresh && source.is_snapshot())
    };
    let mut current = Facts::default();
    for answer in reports.iter().filter(|report| is_current(report.source)).filter_map(Report::answer) {
        current.fill_from(&answer.facts);
    }
    // What a working service was not asked for is not missing.
    let scope = if is_current(SourceName::MetadataService) { criteria.scope } else { Scope::ALL };
    let only_the_api_can_confirm = resolved.sources.get(&Fact::ExternalAddresses) == Some(&SourceName::State)
        && resolved.facts.external_ips.items().len() > 1;
    let lacks_addresses = current.fixed_ips.is_unknown() || only_the_api_can_confirm;
    let is_complete = resolved.id_is_sure
        && !resolved.id_is_provisional
        && has_all_labels(&current, options, scope)
        && !(lacks_addresses && scope.has_any(Scope::ADDRESSES))
        && missing_fields.iter().all(|field| *field == Field::NodeIp);
    if is_complete { ApiNeed::None } else { ApiNeed::Fallback }
}

/// Whether a setting names a network, which only an API knows.
fn needs_networks(Criteria { conventions, options, local, .. }: Criteria) -> bool {
    let is_network = |source: &NodeIpSource| matches!(source, NodeIpSource::Name(name) if local.named(name).is_none());
    let rules = &conventions.addresses;
    rules.name_networks() || rules.preferred_network.is_some() || options.node_ip_from.iter().any(is_network)
}

fn knows_networks(facts: &Facts, local: &Interfaces) -> bool {
    let is_known = |link: &&Interface| facts.nics.items().iter().any(|nic| nic.mac == link.mac);
    !facts.nics.is_unknown() && local.uplinks().iter().all(is_known)
}

fn has_all_labels(facts: &Facts, options: &NodeOptions, scope: Scope) -> bool {
    !(facts.zone.is_unknown()
        || (facts.instance_type.is_unknown() && scope.has_any(&[Field::InstanceType]))
        || (options.host_label && facts.host_id.is_unknown())
        || options.tag_labels.iter().any(|wanted| facts.tag(&wanted.tag).is_none()))
}

/// The warning about what was wanted but is not known.
fn unanswered(reports: &[Report], identity: &Identity, criteria: Criteria) -> Option<Warning> {
    let api = reports.iter().find(|report| report.source == SourceName::Api);
    let api_absence: Option<Failure> = api.and_then(Report::failure).filter(|failure| failure.is_absent()).cloned();
    // Many clouds have no regions.
    let fields: Vec<Field> = labels::field_keys(criteria.options)
        .into_iter()
        .filter(|(field, key)| *field != Field::Region && identity.label_certainty.undecided.contains(*key))
        .map(|(field, _)| field)
        .filter(|field| *field != Field::InstanceType || criteria.scope.has_any(&[*field]))
        .collect();
    if fields.is_empty() {
        api_absence.filter(|_| criteria.always_ask_api).map(Warning::ApiNotAsked)
    } else {
        Some(Warning::UnknownFields { fields, api_absence })
    }
}
