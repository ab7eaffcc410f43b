//! What `plan` makes of one Node. The controller's rules are tested by the simulation.

mod addresses;

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::json;

use super::duties::labels::{CONTROLLER_LABELS, MANAGED_LABELS};
use super::*;

const ID: &str = "11111111-2222-4333-8444-555555555555";
const ZONE: &str = "topology.kubernetes.io/zone";
const BETA: &str = "failure-domain.beta.kubernetes.io/zone";

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn map(pairs: Pairs) -> BTreeMap<String, String> {
    pairs.iter().map(|&(k, v)| (k.into(), v.into())).collect()
}

fn wanting(labels: Pairs) -> Desired {
    let parse_provider_id = |text: &str| Some(text.strip_prefix("cloud://")?.rsplit('/').next()?.into());
    Desired { labels: map(labels), ..Desired::bare(ID.into(), parse_provider_id) }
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
    plan(&node, desired, &options).edits.iter().flat_map(|edit| &edit.ops).for_each(|op| op.apply(&mut node));
    let after = plan(&node, desired, &options);
    assert_eq!(after.edits, [], "{node:?}");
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

fn kinds(plan: &Plan) -> Vec<WriteKind> {
    plan.edits.iter().map(|edit| edit.kind).collect()
}

#[test]
fn an_empty_provider_id_is_filled() {
    assert_eq!(with_provider_id("").edits[0].ops, [Op::ProviderId(format!("cloud:///{ID}"))]);
    let equal = with_provider_id(&format!("cloud:///{ID}"));
    assert_eq!((kinds(&equal), equal.differences), (vec![WriteKind::Labels], vec![]));
}

#[test]
fn a_provider_id_for_this_instance_or_for_none_is_only_reported() {
    let (regional, custom) = (format!("cloud://r/{ID}"), format!("own://{ID}"));
    for current in ["k3s://a", "rke2://a", "kk://cluster/a", "external-cloud", "other:///", &regional, &custom] {
        let plan = with_provider_id(current);
        assert_eq!((kinds(&plan), plan.differences.len()), (vec![WriteKind::Labels], 1), "{current}");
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
    assert_eq!(plan(&node(&[(main, "k3s"), (beta, "k3s")], &[]), &desired, &options(false, false)).edits, []);
}

#[test]
fn another_instances_node_is_not_written() {
    for current in ["cloud:///other", "aws:///eu-west-1a/i-0123"] {
        let plan = with_provider_id(current);
        assert_eq!(plan.edits, []);
        let refusal = plan.refusal.unwrap();
        assert!([current, ID, "kubectl delete node"].iter().all(|s| refusal.contains(s)));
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
        assert_eq!((plan.edits.len(), plan.refusal.is_some()), (writes, writes == 0));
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
