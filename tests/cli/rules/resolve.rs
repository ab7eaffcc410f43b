use SourceName::*;

use super::*;
use crate::support::OTHER;

fn resolved(reports: &[Report]) -> Resolved {
    resolve(reports, false, &machine(&["eth0 192.0.2.10/24"], &[])).unwrap()
}

fn trusted(trust: Trust, mut report: Report) -> Report {
    report.outcome.as_mut().unwrap().trust = trust;
    report
}

#[test]
fn the_highest_source_that_knows_a_field_wins_it() {
    let ranked = [Override, Api, MetadataService, State, ConfigDrive, CloudInit];
    for first in 0..ranked.len() {
        let mut reports: Vec<_> = ranked[first..].iter().map(|each| answer(*each, described(each.name()))).collect();
        reports.push(id_only(Dmi, ID));
        let resolved = resolved(&reports);
        assert_eq!(resolved.facts.zone, Known::Value(ranked[first].name().into()));
        assert_eq!(resolved.sources[&Fact::Zone], ranked[first]);
    }
}

#[test]
fn knowing_that_there_is_none_hides_a_lower_value_and_not_knowing_does_not() {
    for (live, expected) in [(Known::Nothing, None), (Known::Unknown, Some("old"))] {
        let reports = [answer(Api, Facts { zone: live, ..described("") }), answer(ConfigDrive, described("old"))];
        assert_eq!(resolved(&reports).facts.zone.value().map(String::as_str), expected);
    }
}

#[test]
fn an_id_is_sure_only_when_this_boot_gives_it() {
    let stale = || trusted(Trust::MaybeStale, id_only(CloudInit, ID));
    for (reports, id, sure, warnings) in [
        (vec![id_only(Dmi, ID)], Some(ID), true, vec![]),
        (vec![id_only(State, ID)], None, false, vec![]),
        (vec![stale()], Some(ID), false, vec![Warning::UnconfirmedId(CloudInit)]),
        (vec![stale(), id_only(ConfigDrive, ID)], Some(ID), true, vec![]),
    ] {
        let resolved = resolved(&reports);
        assert_eq!(
            (resolved.facts.instance_id.as_deref(), resolved.id_is_sure, resolved.warnings),
            (id, sure, warnings)
        );
    }
}

#[test]
fn the_firmware_settles_a_disagreement_and_nothing_else_does() {
    let (ours, theirs) = (id_only(ConfigDrive, ID), id_only(MetadataService, OTHER));
    assert!(resolve(&[ours.clone(), theirs.clone()], false, &Interfaces::default()).is_err());
    let settled = resolved(&[ours, theirs, id_only(Dmi, ID)]);
    assert_eq!(settled.accepted, [ConfigDrive, Dmi]);
    assert!(matches!(settled.warnings[..], [Warning::OtherInstance { from: MetadataService, authority: Dmi, .. }]));

    let contradicted = resolved(&[id_only(Override, OTHER), id_only(Dmi, ID)]);
    assert!(!contradicted.id_is_sure && contradicted.warnings.contains(&Warning::IdContradictsFirmware));
}

#[test]
fn a_service_that_was_searched_for_needs_a_local_address_or_a_local_id() {
    for (address, beside, accepted) in [
        ("192.0.2.10", None, true),
        ("198.51.100.10", None, false),
        ("198.51.100.10", Some(CloudInit), false),
        ("198.51.100.10", Some(Dmi), true),
    ] {
        let facts = Facts { fixed_ips: Known::Value(ips(address)), ..described("a") };
        let mut reports = vec![trusted(Trust::Unverified, answer(MetadataService, facts))];
        reports.extend(beside.map(|source| id_only(source, ID)));
        assert_eq!(resolved(&reports).accepted.contains(&MetadataService), accepted, "{address} {beside:?}");
    }
}
