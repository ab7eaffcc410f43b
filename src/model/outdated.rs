//! Keeping the API's answer in force over a metadata service that misses changes.

use super::{Conventions, Facts, Failure, Known, Report, SourceName};

/// `reports` without the values that the API has corrected, or would have to confirm.
///
/// The API outranks the other sources, but the saved state does not. So the state notes which type was outdated,
/// and that type does not come back while the API is down, or before a new process has asked it.
pub fn without_outdated(reports: &[Report], conventions: &Conventions) -> Vec<Report> {
    let mut kept = reports.to_vec();
    let report = |source| reports.iter().find(|report| report.source == source);
    if !conventions.metadata_misses_changes
        || report(SourceName::Api).and_then(Report::failure).is_some_and(Failure::is_absent)
    {
        return kept;
    }
    let facts = |source| report(source)?.answer().map(|answer| &answer.facts);
    let (api, state) = (facts(SourceName::Api), facts(SourceName::State));
    let is_metadata = |source: SourceName| source == SourceName::MetadataService || source.is_snapshot();
    let metadata_type = [SourceName::MetadataService, SourceName::CloudInit, SourceName::ConfigDrive]
        .into_iter()
        .find_map(|source| facts(source)?.instance_type.value());

    for report in &mut kept {
        let Ok(answer) = &mut report.outcome else { continue };
        let own = &mut answer.facts;
        if report.source == SourceName::Api
            && let Some((actual, told)) = own.instance_type.value().zip(metadata_type)
        {
            own.outdated_type = Known::or_nothing((told != actual).then(|| told.clone()));
        } else if is_metadata(report.source) {
            if state.is_some_and(|state| has_outdated_type(own, state)) {
                own.instance_type = Known::Unknown;
            }
            // A service may hide the host that the API tells.
            if api.is_none() && own.host_id == Known::Nothing {
                own.host_id = Known::Unknown;
            }
        }
    }
    kept
}

fn has_outdated_type(facts: &Facts, state: &Facts) -> bool {
    facts.instance_id.as_ref().is_none_or(|id| state.instance_id.as_ref() == Some(id))
        && state.outdated_type.value().is_some_and(|outdated| facts.instance_type.value() == Some(outdated))
}
