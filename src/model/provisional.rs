//! What becomes of an id that counts only while nothing contradicts it.

use super::{Failure, Interfaces, Report, SourceName, Trust, same_uuid};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Confirmed,
    Unchallenged,
    ContradictedBy(SourceName),
}

/// The state speaks for the API while that is silent, so that an outage does not undo its word.
pub(super) fn standing(source: SourceName, id: &str, reports: &[&Report], local: &Interfaces) -> Standing {
    let report = |source| reports.iter().find(|report| report.source == source);
    let answer = |source| {
        let answer = report(source)?.answer()?;
        Some((answer, same_uuid(answer.facts.instance_id.as_ref()?, id)))
    };
    let disowns = |source: &SourceName| {
        let failure = report(*source).and_then(|report| report.failure());
        matches!(failure, Some(Failure::NotThisMachine { id: other, .. }) if same_uuid(other, id))
    };
    match (answer(SourceName::Override), answer(SourceName::Api), answer(SourceName::State)) {
        (Some(_), ..) | (_, Some((_, true)), _) => Standing::Confirmed,
        (_, Some((_, false)), _) => Standing::ContradictedBy(SourceName::Api),
        // A clone inherits the state with the disk's files, but gets other firmware and NICs.
        (.., Some((state, true))) if source == SourceName::Dmi || local.belong_to(&state.facts) => Standing::Confirmed,
        (.., Some((state, true))) if local.contradict(&state.facts) => Standing::ContradictedBy(SourceName::State),
        (.., Some((state, false))) if state.trust == Trust::Remembered || local.belong_to(&state.facts) => {
            Standing::ContradictedBy(SourceName::State)
        }
        _ => [SourceName::Api, SourceName::State]
            .into_iter()
            .find(disowns)
            .map_or(Standing::Unchallenged, Standing::ContradictedBy),
    }
}
