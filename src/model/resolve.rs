//! Many reports into one set of facts about one instance.

use std::collections::BTreeMap;

use super::provisional::{Standing, standing};
use super::{Answer, Fact, Facts, Interfaces, Report, SourceName, Trust, Warning, same_uuid};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Resolved {
    pub facts: Facts,
    /// Which source won each field.
    pub sources: BTreeMap<Fact, SourceName>,
    /// The sources that describe this instance.
    pub accepted: Vec<SourceName>,
    /// Whether the id is sure enough to go into a provider ID.
    pub id_is_sure: bool,
    /// Whether it rests on a provisional answer that the API has not confirmed.
    pub id_is_provisional: bool,
    /// Whether a source, and not only a setting or this host, told more than the id.
    pub described: bool,
    /// Whether a live source failed, so that a missing value may only be out of reach.
    pub outage: bool,
    pub warnings: Vec<Warning>,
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
struct SourceAnswer<'a> {
    source: SourceName,
    answer: &'a Answer,
    /// Only for a provisional answer.
    standing: Option<Standing>,
}

impl<'a> SourceAnswer<'a> {
    fn id(self) -> Option<&'a str> {
        self.answer.facts.instance_id.as_deref()
    }

    fn is_of_this_boot(self) -> bool {
        !matches!(self.answer.trust, Trust::MaybeStale | Trust::Remembered)
            && !matches!(self.standing, Some(Standing::ContradictedBy(_)))
    }

    fn names_other_than(self, id: &str) -> bool {
        self.id().is_some_and(|own| !same_uuid(own, id))
    }
}

/// The result does not depend on the order of `reports`.
pub fn resolve(reports: &[Report], cloud_init_above_state: bool, local: &Interfaces) -> Result<Resolved, Conflict> {
    let is_of_this_boot = |report: &Report| report.answer().is_none_or(|answer| answer.trust != Trust::MaybeStale);
    let mut reports: Vec<&Report> = reports.iter().collect();
    reports.sort_by_key(|report| match report.source {
        // Just below the live sources.
        SourceName::CloudInit if cloud_init_above_state && is_of_this_boot(report) => (SourceName::MetadataService, 1),
        source => (source, 0),
    });
    let mut resolved = Resolved::default();
    for report in &reports {
        if let Some(error) = report.error() {
            resolved.outage |= report.source.is_live();
            resolved.warnings.push(Warning::SourceFailed(report.source, error.clone()));
        }
    }
    let source_answer = |source, answer| {
        let plain = SourceAnswer { source, answer, standing: None };
        let provisional_id = plain.id().filter(|_| answer.trust == Trust::Provisional);
        SourceAnswer { standing: provisional_id.map(|id| standing(source, id, &reports, local)), ..plain }
    };
    let mut answers: Vec<SourceAnswer> =
        reports.iter().filter_map(|report| Some(source_answer(report.source, report.answer()?))).collect();
    refuse_unverified(&mut answers, local, &mut resolved.warnings);
    resolved.id_is_sure = keep_one_instance(&mut answers, &mut resolved.warnings)?;
    resolved.id_is_provisional = answers.iter().any(|each| each.standing.is_some_and(|it| it != Standing::Confirmed));

    // The firmware may hold the id in another byte order, so any other spelling comes first.
    let with_id = answers.iter().filter(|each| each.id().is_some());
    if let Some(each) = with_id.min_by_key(|each| each.source == SourceName::State) {
        let remembered =
            answers.iter().find(|other| other.source == SourceName::State && each.source == SourceName::Dmi);
        resolved.facts.instance_id = remembered.unwrap_or(each).id().map(str::to_owned);
        resolved.sources.insert(Fact::InstanceId, each.source);
    }
    for SourceAnswer { source, answer, .. } in answers {
        resolved.accepted.push(source);
        resolved.described |=
            answer.facts.describe_instance() && !matches!(source, SourceName::Override | SourceName::Host);
        for field in resolved.facts.fill_from(&answer.facts) {
            resolved.sources.insert(field, source);
        }
    }
    Ok(resolved)
}

fn refuse_unverified(answers: &mut Vec<SourceAnswer>, local: &Interfaces, warnings: &mut Vec<Warning>) {
    // cloud-init asked the same service, so it confirms nothing.
    let attached = [SourceName::Dmi, SourceName::ConfigDrive, SourceName::Override];
    let local_ids: Vec<&str> = answers.iter().filter(|c| attached.contains(&c.source)).filter_map(|c| c.id()).collect();
    answers.retain(|each| {
        let Answer { facts, trust, incomplete } = each.answer;
        let confirmed = each.id().is_some_and(|id| local_ids.iter().any(|local_id| same_uuid(local_id, id)));
        let nothing_to_check =
            incomplete.is_none() && facts.fixed_ips.items().is_empty() && facts.macs.items().is_empty();
        let accepted = *trust != Trust::Unverified || confirmed || nothing_to_check || local.belong_to(facts);
        if !accepted {
            warnings.push(Warning::NotThisMachine { from: each.source, id: facts.instance_id.clone() });
        }
        accepted
    });
}

/// Drops what is about another instance, and tells whether the remaining id is sure.
fn keep_one_instance(answers: &mut Vec<SourceAnswer>, warnings: &mut Vec<Warning>) -> Result<bool, Conflict> {
    let current: Vec<(SourceName, &str)> = answers
        .iter()
        .filter(|each| each.is_of_this_boot())
        .filter_map(|each| Some((each.source, each.id()?)))
        .collect();
    let said_by = |source| current.iter().copied().find(|(name, _)| *name == source);
    let firmware = said_by(SourceName::Dmi);
    let remembered = answers.iter().find(|each| each.answer.trust == Trust::Remembered);
    let others = current.first().copied().or(remembered.and_then(|each| Some((each.source, each.id()?))));
    let Some((authority, id)) = said_by(SourceName::Override).or(firmware).or(others) else {
        answers.retain(|each| each.source != SourceName::State);
        warnings.extend(answers.iter().find_map(|each| {
            let (from, id) = (each.source, each.id()?.to_owned());
            Some(match each.standing {
                Some(Standing::ContradictedBy(by)) => Warning::ContradictedId { from, id, by },
                _ => Warning::UnconfirmedId(from),
            })
        }));
        return Ok(false);
    };
    if !matches!(authority, SourceName::Override | SourceName::Dmi)
        && let Some((other, other_id)) = current.iter().find(|(_, other_id)| !same_uuid(id, other_id))
    {
        return Err(Conflict { first: (authority, id.into()), second: (*other, (*other_id).into()) });
    }
    answers.retain(|each| {
        let foreign = each.names_other_than(id);
        if foreign {
            let (other_id, own_id) = (each.id().unwrap_or_default().to_owned(), id.to_owned());
            warnings.push(Warning::OtherInstance { from: each.source, id: other_id, authority, own_id });
        }
        !foreign
    });
    let contradicted = firmware.is_some_and(|(_, firmware_id)| !same_uuid(firmware_id, id));
    if contradicted {
        warnings.push(Warning::IdContradictsFirmware);
    }
    Ok(!contradicted)
}
