//! Holding the external addresses still while the cloud does.
//!
//! A metadata service names only the first of them, and an API names all. So the list would change whenever one of
//! the two stands in for the other. Instead, the state's list stays for as long as the answer agrees with it.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::{Facts, Failure, Known, Report, SourceName};

/// Takes those lists out of the live answers that would only restate the state's.
pub fn hold_external_ips(reports: &mut [Report], may_ask_api: bool) {
    let report = |source| reports.iter().find(|report| report.source == source);
    let state =
        report(SourceName::State).and_then(Report::answer).map(|answer| answer.facts.clone()).unwrap_or_default();
    let has_api = may_ask_api && !report(SourceName::Api).and_then(Report::failure).is_some_and(Failure::is_absent);
    let service_fails = report(SourceName::MetadataService).and_then(Report::error).is_some();
    let saved_by_service = state.only_first_external_ip == Known::Value(true);
    for report in reports.iter_mut().filter(|report| report.source.is_live()) {
        let Ok(answer) = &mut report.outcome else { continue };
        let (facts, is_api) = (&mut answer.facts, report.source == SourceName::Api);
        let agrees = match is_api {
            true => service_fails && saved_by_service && is_part(&state, facts),
            false => has_api && !saved_by_service && is_part(facts, &state),
        };
        if agrees && facts.instance_id == state.instance_id {
            facts.external_ips = Known::Unknown;
        } else if !facts.external_ips.items().is_empty() {
            facts.only_first_external_ip = Known::Value(!is_api);
        }
    }
}

fn is_part(part: &Facts, whole: &Facts) -> bool {
    let [part, whole] = [part, whole].map(|facts| BTreeSet::<&IpAddr>::from_iter(facts.external_ips.items()));
    !part.is_empty() && part.len() < whole.len() && part.is_subset(&whole)
}
