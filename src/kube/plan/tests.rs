use std::collections::BTreeMap;

use proptest::prelude::*;

use super::addresses::PROVIDED_NODE_IP;
use super::labels::{CONTROLLER_LABELS, MANAGED_LABELS};
use super::*;
use crate::kube::node::address;
use crate::model::{AddressType, NodeAddress};

const ID: &str = "11111111-2222-4333-8444-555555555555";
const ZONE: &str = "topology.kubernetes.io/zone";
const BETA: &str = "failure-domain.beta.kubernetes.io/zone";

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn map(pairs: Pairs) -> BTreeMap<String, String> {
    pairs.iter().map(|&(k, v)| (k.into(), v.into())).collect()
}

pub(crate) fn wanting(labels: Pairs) -> Desired {
    Desired {
        instance_id: ID.into(),
        provider_id: None,
        parse_provider_id: |text| Some(text.strip_prefix("cloud://")?.rsplit('/').next()?.into()),
        machine_uuid: None,
        labels: map(labels),
        fill_only: BTreeSet::new(),
        undecided: BTreeSet::new(),
        given_to_kubelet: BTreeMap::new(),
        former_values: BTreeMap::new(),
        skipped: BTreeSet::new(),
        annotations: BTreeMap::new(),
        addresses: Vec::new(),
        addresses_may_be_stale: false,
        held_ips: BTreeSet::new(),
        former_node_ips: Vec::new(),
        zone_pending: false,
    }
}

fn node(labels: Pairs, record: Pairs) -> Node {
    let mut node = Node::default();
    node.metadata.resource_version = "7".into();
    node.metadata.labels = map(labels);
    if !record.is_empty() {
        node.metadata.annotations = map(&[(MANAGED_LABELS, &json!(map(record)).to_string())]);
    }
    node
}

fn options(initialize: bool, overwrite_labels: bool) -> Options {
    Options { initialize, overwrite_labels, ..Options::default() }
}

/// The Node after its label patch, which must leave nothing more to do.
fn settle(mut node: Node, desired: &Desired, overwrite: bool) -> (Node, Plan) {
    let options = options(false, overwrite);
    for write in plan(&node, desired, &options).writes {
        let metadata = &mut node.metadata;
        for (name, map) in [("labels", &mut metadata.labels), ("annotations", &mut metadata.annotations)] {
            for (key, value) in write.patch["metadata"][name].as_object().unwrap() {
                match value.as_str() {
                    Some(value) => map.insert(key.clone(), value.into()),
                    None => map.remove(key),
                };
            }
        }
    }
    let after = plan(&node, desired, &options);
    assert_eq!(after.writes, [], "{node:?}");
    (node, after)
}

/// The zone on the Node and in the record, before and after. An empty text is no zone.
#[track_caller]
fn zone_goes(desired: &Desired, overwrite: bool, from: [&str; 2], to: [&str; 2]) -> Plan {
    let with = |values: [&str; 2]| {
        let [label, record] = values.map(|v| if v.is_empty() { vec![] } else { vec![(ZONE, v)] });
        node(&label, &record)
    };
    let (after, plan) = settle(with(from), desired, overwrite);
    assert_eq!(after, with(to));
    plan
}

#[test]
fn our_labels_are_filled_adopted_updated_and_put_back() {
    let desired = wanting(&[(ZONE, "new")]);
    for from in [["", ""], ["new", ""], ["old", "old"], ["", "old"], ["new", "old"]] {
        let plan = zone_goes(&desired, false, from, ["new", "new"]);
        assert!(plan.differences.is_empty() && plan.foreign_labels.is_empty());
    }
}

#[test]
fn another_value_is_reported_and_stays_unless_overwritten() {
    let desired = wanting(&[(ZONE, "new")]);
    for from in [["theirs", ""], ["theirs", "old"]] {
        let plan = zone_goes(&desired, false, from, from);
        assert!(plan.differences[0].message.contains(r#"is "theirs", not "new""#));
        assert!(plan.foreign_labels.contains(ZONE));
        zone_goes(&desired, true, from, ["new", "new"]);
    }
}

#[test]
fn a_value_that_our_flag_gave_the_kubelet_is_ours() {
    let mut desired = wanting(&[(ZONE, "new")]);
    desired.given_to_kubelet.insert(ZONE.into(), vec!["given".into()]);
    zone_goes(&desired, false, ["given", ""], ["new", "new"]);
    zone_goes(&desired, false, ["given", "new"], ["new", "new"]);
    zone_goes(&desired, false, ["theirs", ""], ["theirs", ""]);
}

#[test]
fn an_earlier_releases_value_for_the_same_name_stays_until_overwritten() {
    let mut desired = wanting(&[(ZONE, "1-0123abcd")]);
    desired.former_values.insert(ZONE.into(), "1".into());
    for from in [["1", "1"], ["1", ""]] {
        let plan = zone_goes(&desired, false, from, from);
        assert!(plan.differences[0].message.contains("an earlier release") && plan.foreign_labels.contains(ZONE));
        zone_goes(&desired, true, from, ["1-0123abcd"; 2]);
    }
    zone_goes(&desired, false, ["2", "2"], ["1-0123abcd"; 2]);
}

#[test]
fn only_our_labels_are_removed_when_no_longer_wanted() {
    zone_goes(&wanting(&[]), true, ["old", "old"], ["", ""]);
    zone_goes(&wanting(&[]), true, ["theirs", "old"], ["theirs", ""]);
    zone_goes(&wanting(&[]), true, ["theirs", ""], ["theirs", ""]);
}

#[test]
fn an_outage_removes_nothing() {
    let mut desired = wanting(&[]);
    desired.undecided.insert(ZONE.into());
    zone_goes(&desired, true, ["old", "old"], ["old", "old"]);
    zone_goes(&desired, true, ["", "old"], ["old", "old"]);
    zone_goes(&desired, true, ["theirs", "old"], ["theirs", "old"]);
}

#[test]
fn a_snapshot_fills_a_gap_and_replaces_nothing() {
    let mut desired = wanting(&[(ZONE, "snapshot")]);
    desired.fill_only.insert(ZONE.into());
    zone_goes(&desired, true, ["", ""], ["snapshot", "snapshot"]);
    zone_goes(&desired, true, ["", "live"], ["live", "live"]);
    zone_goes(&desired, true, ["theirs", ""], ["theirs", ""]);
    let plan = zone_goes(&desired, true, ["live", "live"], ["live", "live"]);
    assert!(plan.foreign_labels.contains(ZONE), "nor through the kubelet");
}

#[test]
fn a_skipped_label_is_handed_over() {
    let mut desired = wanting(&[(ZONE, "new")]);
    desired.skipped.insert(ZONE.into());
    zone_goes(&desired, true, ["old", "old"], ["old", ""]);
    zone_goes(&desired, true, ["", "old"], ["", ""]);
}

#[test]
fn a_beta_twin_changes_in_the_same_patch_and_is_not_adopted() {
    // The second Node's kubelet has restarted with the new zone.
    for zone in ["old", "new"] {
        let before = node(&[(ZONE, zone), (BETA, "old")], &[(ZONE, "old")]);
        let (after, _) = settle(before, &wanting(&[(ZONE, "new")]), false);
        assert_eq!(after, node(&[(ZONE, "new"), (BETA, "new")], &[(ZONE, "new")]));
    }
}

#[test]
fn anothers_beta_twin_is_reported_or_overwritten() {
    let before = node(&[(ZONE, "new"), (BETA, "theirs")], &[(ZONE, "new")]);
    let desired = wanting(&[(ZONE, "new")]);
    let (after, plan) = settle(before.clone(), &desired, false);
    assert_eq!((&after, plan.differences.len()), (&before, 1));
    assert_eq!(settle(before, &desired, true).0.metadata.labels[BETA], "new");
}

#[test]
fn no_twin_is_made_that_a_controller_would_copy_over_anothers_label() {
    let before = node(&[(ZONE, "theirs")], &[]);
    let (after, plan) = settle(before.clone(), &wanting(&[(ZONE, "a"), (BETA, "a")]), false);
    assert_eq!(after, before);
    assert!(plan.foreign_labels.contains(BETA));
}

#[test]
fn a_forged_or_damaged_record_gives_no_power() {
    let (admin, role) = ("node-restriction.kubernetes.io/pci", "node-role.kubernetes.io/a");
    let mut desired = wanting(&[]);
    desired.undecided = [role.into(), ZONE.into()].into();
    let forged = node(&[(admin, "no")], &[(admin, "no"), (role, ""), (ZONE, "not valid")]);
    assert_eq!(settle(forged, &desired, true).0, node(&[(admin, "no")], &[]));

    let mut damaged = node(&[(ZONE, "a")], &[]);
    damaged.metadata.annotations = map(&[(MANAGED_LABELS, "{")]);
    let (after, _) = settle(damaged, &wanting(&[(ZONE, "a")]), false);
    assert_eq!(after, node(&[(ZONE, "a")], &[(ZONE, "a")]));
}

#[test]
fn annotations_are_set() {
    let mut desired = wanting(&[]);
    desired.annotations = map(&[("example.org/id", "i-1")]);
    let (after, _) = settle(node(&[], &[]), &desired, false);
    assert_eq!(after.metadata.annotations, desired.annotations);
}

fn with_provider_id(current: &str) -> Plan {
    let (mut node, mut desired) = (node(&[], &[]), wanting(&[(ZONE, "a")]));
    node.provider_id = current.into();
    desired.provider_id = Some(format!("cloud:///{ID}"));
    plan(&node, &desired, &Options::default())
}

fn kinds(plan: &Plan) -> Vec<Kind> {
    plan.writes.iter().map(|write| write.kind).collect()
}

#[test]
fn an_empty_provider_id_is_filled_in_a_patch_of_its_own() {
    let expected = json!({
        "spec": {"providerID": format!("cloud:///{ID}")},
        "metadata": {"resourceVersion": "7"},
    });
    assert_eq!(with_provider_id("").writes[0].patch, expected);
    let equal = with_provider_id(&format!("cloud:///{ID}"));
    assert_eq!((kinds(&equal), equal.differences), (vec![Kind::Labels], vec![]));
}

#[test]
fn a_provider_id_for_this_instance_or_for_none_is_only_reported() {
    let (regional, custom) = (format!("cloud://r/{ID}"), format!("own://{ID}"));
    for current in ["k3s://a", "rke2://a", "kk://cluster/a", "external-cloud", "other:///", &regional, &custom] {
        let plan = with_provider_id(current);
        assert_eq!((kinds(&plan), plan.differences.len()), (vec![Kind::Labels], 1), "{current}");
    }
}

#[test]
fn an_installers_placeholder_type_is_replaced_and_any_other_stays() {
    let (main, beta) = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type");
    let mut desired = wanting(&[(main, "m1.small")]);
    for (before, after) in [("k3s", "m1.small"), ("rke2", "m1.small"), ("k3s-large", "k3s-large")] {
        let (node, _) = settle(node(&[(main, before), (beta, before)], &[]), &desired, false);
        assert_eq!(node.metadata.labels, map(&[(main, after), (beta, after)]));
    }
    desired.labels.clear();
    assert_eq!(plan(&node(&[(main, "k3s"), (beta, "k3s")], &[]), &desired, &options(false, false)).writes, []);
}

#[test]
fn another_instances_node_is_not_written() {
    for current in ["cloud:///other", "aws:///eu-west-1a/i-0123"] {
        let plan = with_provider_id(current);
        assert_eq!(plan.writes, []);
        let refusal = plan.refusal.unwrap();
        assert!([current, ID, "delete the Node"].iter().all(|s| refusal.contains(s)));
    }
}

#[test]
fn the_system_uuid_must_be_this_machines_in_any_byte_order() {
    let mut desired = wanting(&[(ZONE, "a")]);
    desired.machine_uuid = Some("0a0b0c0d-0102-0304-8444-555555555555".into());
    let swapped = "0D0C0B0A-0201-0403-8444-555555555555";
    for (uuid, writes) in [("", 1), (swapped, 1), (ID, 0)] {
        let mut node = node(&[], &[]);
        node.system_uuid = uuid.into();
        let plan = plan(&node, &desired, &Options::default());
        assert_eq!((plan.writes.len(), plan.refusal.is_some()), (writes, writes == 0));
    }
}

fn uninitialized() -> (Node, Desired) {
    let (mut node, mut desired) = (node(&[], &[]), wanting(&[(ZONE, "a")]));
    node.taints =
        serde_json::from_value(json!([{"key": UNINITIALIZED}, {"key": "a", "timeAdded": "2026-01-01T00:00:00Z"}]))
            .unwrap();
    node.addresses = vec![address(AddressType::Hostname, "worker-1".into())];
    desired.provider_id = Some(format!("cloud:///{ID}"));
    let addresses = [
        (AddressType::InternalIp, "192.0.2.10"),
        (AddressType::InternalIp, "2001:db8::10"),
        (AddressType::ExternalIp, "203.0.113.7"),
    ];
    let address = |(kind, address): (_, &str)| NodeAddress { kind, address: address.into() };
    desired.addresses = addresses.map(address).into();
    (node, desired)
}

fn planned_addresses(plan: &Plan) -> Vec<&str> {
    let list = plan.writes[2].patch["status"]["addresses"].as_array().unwrap();
    list.iter().map(|a| a["address"].as_str().unwrap()).collect()
}

#[test]
fn only_initializing_writes_addresses_and_last_the_taint() {
    let (node, desired) = uninitialized();
    let plain = plan(&node, &desired, &Options::default());
    assert_eq!(kinds(&plain), [Kind::ProviderId, Kind::Labels]);

    let plan = plan(&node, &desired, &options(true, false));
    assert_eq!(kinds(&plan)[2..], [Kind::Addresses, Kind::Taint]);
    let expected = ["192.0.2.10", "2001:db8::10", "203.0.113.7", "worker-1"];
    assert_eq!(planned_addresses(&plan), expected);
    assert_eq!(plan.writes[3].patch["spec"]["taints"], json!([node.taints[1]]));
}

#[test]
fn the_kubelets_node_ip_comes_first() {
    let (mut node, desired) = uninitialized();
    node.metadata.annotations = map(&[(PROVIDED_NODE_IP, "2001:DB8:0::10,192.0.2.99")]);
    let plan = plan(&node, &desired, &options(true, false));
    assert_eq!(planned_addresses(&plan)[..2], ["2001:db8::10", "192.0.2.10"]);
    assert!(plan.differences[0].message.contains("192.0.2.99"));
}

#[test]
fn a_node_ip_that_only_the_machine_knows_is_kept() {
    let (mut node, mut desired) = uninitialized();
    node.metadata.annotations = map(&[(PROVIDED_NODE_IP, "198.51.100.9")]);
    desired.held_ips = ["198.51.100.9".parse().unwrap()].into();
    let plan = plan(&node, &desired, &options(true, false));
    assert_eq!(planned_addresses(&plan)[..2], ["198.51.100.9", "192.0.2.10"]);
    assert_eq!(plan.differences, []);
}

#[test]
fn stale_addresses_serve_only_a_new_node_or_a_new_local_address() {
    let (mut node, mut desired) = uninitialized();
    let writes =
        |node: &Node, desired: &Desired| kinds(&plan(node, desired, &options(true, false))).contains(&Kind::Addresses);
    desired.addresses_may_be_stale = true;
    desired.held_ips = ["192.0.2.10".parse().unwrap()].into();
    node.addresses.insert(0, address(AddressType::InternalIp, "192.0.2.10".into()));
    assert!(writes(&node, &desired));
    node.taints.clear();
    assert!(!writes(&node, &desired));
    desired.held_ips.insert("2001:db8::10".parse().unwrap());
    assert!(writes(&node, &desired));
}

#[test]
fn a_pending_zone_keeps_the_taint_and_no_addresses_erase_none() {
    let (node, mut desired) = uninitialized();
    desired.zone_pending = true;
    desired.addresses.clear();
    let plan = plan(&node, &desired, &options(true, false));
    assert_eq!(kinds(&plan), [Kind::ProviderId, Kind::Labels]);
    assert!(plan.differences[0].message.contains("zone is unknown"));
}

#[test]
fn an_initialised_node_keeps_its_first_address_while_that_is_valid() {
    let (mut node, mut desired) = uninitialized();
    node.taints.clear();
    desired.held_ips = ["198.51.100.9".parse().unwrap()].into();
    for (first, stays) in [("2001:db8::10", true), ("203.0.113.7", true), ("198.51.100.9", true), ("192.0.2.99", false)]
    {
        node.addresses = vec![address(AddressType::InternalIp, first.into())];
        let plan = plan(&node, &desired, &options(true, false));
        assert_eq!(planned_addresses(&plan)[0], if stays { first } else { "192.0.2.10" });
    }
}

#[test]
fn a_value_in_the_controllers_record_is_neither_overwritten_nor_removed() {
    for (wanted, record) in [(&[(ZONE, "stale")][..], "stale"), (&[], "new")] {
        let mut before = node(&[(ZONE, "new")], &[(ZONE, record)]);
        before.metadata.annotations.insert(CONTROLLER_LABELS.into(), json!({ZONE: "new"}).to_string());
        assert_eq!(settle(before, &wanting(wanted), true).0.metadata.labels[ZONE], "new");
    }
}

fn any_labels() -> impl Strategy<Value = BTreeMap<String, String>> {
    prop::collection::btree_map(any_key(), "[abc]", 0..4)
}

fn any_key() -> impl Strategy<Value = String> {
    prop::sample::select(&[ZONE, BETA, "pool"][..]).prop_map(String::from)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn one_patch_settles_any_node_and_spares_others_labels(
        (labels, record, wanted) in (any_labels(), any_labels(), any_labels()),
        [fill_only, undecided, skipped] in
            prop::array::uniform3(prop::collection::btree_set(any_key(), 0..2)),
        overwrite: bool,
    ) {
        let mut desired = Desired { labels: wanted, fill_only, undecided, skipped, ..wanting(&[]) };
        // Twins are made from one fact.
        if let (Some(zone), true) = (desired.labels.get(ZONE), desired.labels.contains_key(BETA)) {
            desired.labels.insert(BETA.into(), zone.clone());
        }
        let mut before = node(&[], &[]);
        before.metadata.labels = labels.clone();
        before.metadata.annotations = map(&[(MANAGED_LABELS, &json!(record).to_string())]);
        let after = settle(before, &desired, overwrite).0.metadata.labels;
        for (key, value) in &labels {
            let as_twin = key == BETA && record.get(ZONE) == Some(value);
            let ours = record.get(key) == Some(value) || as_twin;
            if desired.skipped.contains(key) || !(ours || overwrite) {
                prop_assert_eq!(after.get(key), Some(value));
            }
        }
    }
}

#[test]
fn a_stand_in_for_the_node_ip_does_not_stay_first() {
    let (own, stand_in) = ("192.0.2.10", "2001:db8::10");
    let mut desired = wanting(&[]);
    desired.addresses = vec![NodeAddress { kind: AddressType::InternalIp, address: own.into() }];
    desired.held_ips = [own, stand_in].map(|ip| ip.parse().unwrap()).into();
    desired.former_node_ips = vec![stand_in.parse().unwrap()];
    let node = Node { addresses: vec![address(AddressType::InternalIp, stand_in.into())], ..node(&[], &[]) };
    let writes = plan(&node, &desired, &options(true, false)).writes;
    assert_eq!(writes[0].patch["status"]["addresses"], json!([{"type": "InternalIP", "address": own}]));
}
