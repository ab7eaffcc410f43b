//! Many reports into one set of facts about one instance.

use std::collections::BTreeMap;

use super::{Answer, Facts, Interfaces, Report, SourceName, Trust, same_uuid};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Resolved {
    pub facts: Facts,
    /// Which source won each field.
    pub sources: BTreeMap<&'static str, SourceName>,
    /// The sources that describe this instance.
    pub accepted: Vec<SourceName>,
    /// Whether the id is sure enough to go into a provider ID.
    pub id_is_sure: bool,
    /// Whether a source, and not only a setting or this host, told more than the id.
    pub described: bool,
    /// Whether a live source failed, so that a missing value may only be out of reach.
    pub outage: bool,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{} says that this is instance {}, but {} says {}, and the firmware does not settle it; \
     remove the stale one, or set instance-id",
    first.0, first.1, second.0, second.1
)]
pub struct Conflict {
    pub first: (SourceName, String),
    pub second: (SourceName, String),
}

#[derive(Clone, Copy)]
struct Claim<'a> {
    source: SourceName,
    answer: &'a Answer,
}

impl<'a> Claim<'a> {
    fn id(self) -> Option<&'a str> {
        self.answer.facts.instance_id.as_deref()
    }

    fn names_other_than(self, id: &str) -> bool {
        self.id().is_some_and(|own| !same_uuid(own, id))
    }
}

/// The result does not depend on the order of `reports`.
pub fn resolve(reports: &[Report], cloud_init_above_state: bool, local: &Interfaces) -> Result<Resolved, Conflict> {
    let mut reports: Vec<&Report> = reports.iter().collect();
    reports.sort_by_key(|report| match report.source {
        // Just below the live sources.
        SourceName::CloudInit if cloud_init_above_state => (SourceName::MetadataService, 1),
        source => (source, 0),
    });
    let mut resolved = Resolved::default();
    for report in &reports {
        if let Some(fault) = report.error() {
            resolved.outage |= report.source.is_live();
            resolved.warnings.push(format!("{}: {fault}", report.source));
        }
    }
    let mut claims: Vec<Claim> =
        reports.iter().filter_map(|report| Some(Claim { source: report.source, answer: report.answer()? })).collect();
    refuse_overheard(&mut claims, local, &mut resolved.warnings);
    resolved.id_is_sure = keep_one_instance(&mut claims, &mut resolved.warnings)?;

    // The firmware may hold the id in another byte order, so any other spelling comes first.
    if let Some(claim) = claims.iter().find(|claim| claim.id().is_some() && claim.source != SourceName::State) {
        let remembered =
            claims.iter().find(|other| other.source == SourceName::State && claim.source == SourceName::Dmi);
        resolved.facts.instance_id = remembered.unwrap_or(claim).id().map(str::to_owned);
        resolved.sources.insert("instanceId", claim.source);
    }
    for Claim { source, answer } in claims {
        resolved.accepted.push(source);
        resolved.described |=
            answer.facts.describe_instance() && !matches!(source, SourceName::Override | SourceName::Host);
        for field in resolved.facts.fill_from(&answer.facts) {
            resolved.sources.insert(field, source);
        }
    }
    Ok(resolved)
}

fn refuse_overheard(claims: &mut Vec<Claim>, local: &Interfaces, warnings: &mut Vec<String>) {
    // cloud-init asked the same service, so its word adds nothing.
    let attached = [SourceName::Dmi, SourceName::ConfigDrive, SourceName::Override];
    let witnesses: Vec<&str> = claims.iter().filter(|c| attached.contains(&c.source)).filter_map(|c| c.id()).collect();
    claims.retain(|claim| {
        let Answer { facts, trust, incomplete } = claim.answer;
        let confirmed = claim.id().is_some_and(|id| witnesses.iter().any(|witness| same_uuid(witness, id)));
        let nothing_to_check =
            incomplete.is_none() && facts.fixed_ips.items().is_empty() && facts.macs.items().is_empty();
        let accepted = *trust != Trust::Unverified || confirmed || nothing_to_check || local.belong_to(facts);
        if !accepted {
            warnings.push(format!(
                "{} was refused: it describes instance {}, which has none of this machine's addresses or MACs; \
                 if that is this machine, set metadata-url",
                claim.source,
                claim.id().unwrap_or("without an id"),
            ));
        }
        accepted
    });
}

/// Drops what is about another instance, and tells whether the remaining id is sure.
fn keep_one_instance(claims: &mut Vec<Claim>, warnings: &mut Vec<String>) -> Result<bool, Conflict> {
    let current: Vec<(SourceName, &str)> = claims
        .iter()
        .filter(|claim| claim.answer.trust != Trust::MaybeStale)
        .filter_map(|claim| Some((claim.source, claim.id()?)))
        .collect();
    let said_by = |source| current.iter().copied().find(|(name, _)| *name == source);
    let firmware = said_by(SourceName::Dmi);
    let Some((judge, id)) = said_by(SourceName::Override).or(firmware).or(current.first().copied()) else {
        claims.retain(|claim| claim.source != SourceName::State);
        if let Some(claim) = claims.iter().find(|claim| claim.id().is_some()) {
            warnings.push(format!(
                "only {}'s files from an earlier boot give the instance id, and a clone would inherit them; \
                 there is no provider ID until another source confirms it",
                claim.source
            ));
        }
        return Ok(false);
    };
    if !matches!(judge, SourceName::Override | SourceName::Dmi)
        && let Some((other, other_id)) = current.iter().find(|(_, other_id)| !same_uuid(id, other_id))
    {
        return Err(Conflict { first: (judge, id.into()), second: (*other, (*other_id).into()) });
    }
    claims.retain(|claim| {
        let foreign = claim.names_other_than(id);
        if foreign {
            let other_id = claim.id().unwrap_or_default();
            warnings
                .push(format!("{} was dropped: it describes instance {other_id}, but {judge} says {id}", claim.source));
        }
        !foreign
    });
    let contradicted = firmware.is_some_and(|(_, firmware_id)| !same_uuid(firmware_id, id));
    if contradicted {
        warnings.push(
            "there is no provider ID while the instance-id setting contradicts the firmware; correct or remove it"
                .into(),
        );
    }
    Ok(!contradicted)
}
