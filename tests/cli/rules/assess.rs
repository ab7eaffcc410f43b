use SourceName::*;

use super::*;

fn assessed(reports: &[Report], options: &NodeOptions, change: impl Fn(&mut Criteria)) -> Assessment {
    let (conventions, local) = (conventions(), machine(&["eth0 192.0.2.10/24"], &["eth0 192.0.2.1"]));
    let mut criteria = Criteria {
        conventions: &conventions,
        options,
        required: &[Field::InstanceId],
        scope: Scope::ALL,
        may_ask_api: true,
        always_ask_api: false,
        local: &local,
        earlier_node_ips: &[],
        is_refresh: false,
        state_is_fresh: false,
    };
    change(&mut criteria);
    assess(&[reports, &[id_only(Dmi, ID)]].concat(), criteria).unwrap()
}

#[test]
fn the_api_is_needed_when_no_current_source_knows_enough() {
    let (plain, with_host) = (NodeOptions::default(), NodeOptions { host_label: true, ..NodeOptions::default() });
    let by_network = NodeOptions { node_ip_from: vec![NodeIpSource::Name("private".into())], ..Default::default() };
    for (source, is_refresh, options, expected) in [
        (MetadataService, true, &plain, ApiNeed::None),
        (ConfigDrive, false, &plain, ApiNeed::None),
        (ConfigDrive, true, &plain, ApiNeed::Fallback),
        (State, false, &plain, ApiNeed::Fallback),
        (MetadataService, false, &with_host, ApiNeed::Fallback),
        (MetadataService, false, &by_network, ApiNeed::Certain),
    ] {
        let need =
            assessed(&[answer(source, described("a"))], options, |criteria| criteria.is_refresh = is_refresh).api;
        assert_eq!(need, expected, "{source}, {is_refresh}, {options:?}");
    }
}

#[test]
fn enough_is_more_than_the_id_with_every_required_field() {
    let (drive, plain) = ([answer(ConfigDrive, described("a"))], NodeOptions::default());
    assert!(!assessed(&[], &plain, |_| ()).is_enough());
    assert!(assessed(&drive, &plain, |_| ()).is_enough());
    let no_region = assessed(&drive, &plain, |criteria| criteria.required = &[Field::Zone, Field::Region]);
    assert!(!no_region.is_enough() && no_region.missing_fields == [Field::Region]);
}

#[test]
fn an_explicit_node_ip_is_awaited_only_at_the_start() {
    let options = NodeOptions { ip_family: IpFamily::Each(vec![Family::V6]), ..NodeOptions::default() };
    for is_refresh in [false, true] {
        let drive = [answer(ConfigDrive, described("a"))];
        assert_eq!(assessed(&drive, &options, |criteria| criteria.is_refresh = is_refresh).is_enough(), is_refresh);
    }
}

#[test]
fn the_state_suffices_only_with_the_networks_that_a_setting_names() {
    let by_network = NodeOptions { node_ip_from: vec![NodeIpSource::Name("private".into())], ..Default::default() };
    let nics = |last| Known::Value(vec![Nic { mac: Some(Mac([2, 0, 0, 0, 0, last])), ..Nic::default() }]);
    for (nics, options, expected) in [
        (Known::Unknown, &NodeOptions::default(), true),
        (Known::Unknown, &by_network, false),
        (nics(9), &by_network, false),
        (nics(0), &by_network, true),
    ] {
        assert_eq!(
            assessed(&[answer(State, Facts { nics, ..described("a") })], options, |_| ()).state_suffices,
            expected
        );
    }
}
