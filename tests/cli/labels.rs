//! Label values and keys: always ones that the kubelet accepts.

use serde_json::json;
use testkit::*;

use crate::support::*;

#[test]
fn labels_is_one_sorted_line_of_the_four_defaults() {
    let root = Root::sample("cloud-init/openstack-24.4").cloud_conf(REGION_ONE);
    let output = Nodemeta::offline(&root).run(&["labels"]).success();
    assert_eq!(
        output.line(),
        "node.kubernetes.io/instance-type=m1.large,nodemeta/cloud=openstack,\
         topology.kubernetes.io/region=RegionOne,topology.kubernetes.io/zone=az1"
    );
    assert!(output.stderr.lines().all(|line| line.contains("there is no node IP")), "{output}");
}

#[test]
fn a_value_is_cleaned_no_more_than_it_must_be_and_stays_raw_in_json() {
    let long = "a".repeat(62);
    for (raw, clean) in [
        ("Rack Row 2", "Rack-Row-2"),
        ("Dev-Internal_1.a", "Dev-Internal_1.a"),
        ("Basic Plan (8 GB / 4 CPU)", "Basic-Plan-8-GB-4-CPU"),
        ("a - b", "a---b"),
        ("_x.", "x"),
        ("Zürich 1", "Z-rich-1"),
        (&"a".repeat(70), &"a".repeat(63)),
        (&format!("{long} b"), &long),
    ] {
        let identity = Nodemeta::offline(&nova_guest(json!({"availability_zone": raw}))).show();
        assert_eq!(identity["zone"], raw);
        assert_eq!(identity["labels"][ZONE_LABEL], clean);
    }
}

#[test]
fn a_value_with_nothing_legal_is_left_out_with_a_warning() {
    let root = nova_guest(json!({"availability_zone": "☁ / ☁"}));
    let node = Nodemeta::offline(&root);
    let output = node.run(&["labels"]).success().says(ZONE_LABEL);
    assert_eq!(output.line(), "nodemeta/cloud=openstack");
    assert_eq!(node.get("zone"), "☁ / ☁");
}

#[test]
fn a_key_that_the_kubelet_would_refuse_reaches_no_output() {
    let root = nova_guest(json!({}));
    for key in ["node-role.kubernetes.io/worker", "kubernetes.io/role", "x.k8s.io/y"] {
        let refused = format!("{key}=true");
        let node = Nodemeta::offline(&root).with(&["--label", &refused, "--label", "example.org/pool=blue"]);
        let output = node.run(&["labels"]).success().says(key);
        assert!(output.stdout.contains("example.org/pool=blue") && !output.stdout.contains(key), "{output}");
        assert!(node.show()["labels"][key].is_null());
        node.run(&["write"]).success();
        assert!(!node.output_file("kubelet.env").contains(key));
    }
}

#[test]
fn keys_that_the_kubelet_allows_under_kubernetes_io_are_kept() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root).with(&["--label", "node.kubernetes.io/pool=blue"]);
    assert_eq!(labels(&node)["node.kubernetes.io/pool"], "blue");
}

#[test]
fn only_the_tags_that_are_named_become_labels_or_are_shown() {
    let tags = json!({"pool": "Deep Blue", "role": "worker", "join-token": "CANARY"});
    let root = nova_guest(json!({"meta": tags}));
    assert!(Nodemeta::offline(&root).show()["tags"].is_null());

    let node = Nodemeta::offline(&root)
        .with(&["--label-from-tag", "pool", "--label-from-tag", "role=example.org/role"])
        .with(&["--label-from-tag", "absent", "--log", "trace"]);
    let identity = node.run(&["show", "-o", "json"]).success().never_shows("CANARY").json();
    assert_eq!(identity["tags"], json!({"pool": "Deep Blue", "role": "worker"}));
    let expected = json!({"tag.nodemeta/pool": "Deep-Blue", "example.org/role": "worker", "tag.nodemeta/absent": null});
    assert_fields(&identity["labels"], expected);
}

#[test]
fn beta_labels_repeat_the_current_ones() {
    let root = Root::sample("cloud-init/openstack-24.4").cloud_conf(REGION_ONE);
    let labels = labels(&Nodemeta::offline(&root).with(&["--beta-labels"]));
    assert_eq!(labels["failure-domain.beta.kubernetes.io/zone"], "az1");
    assert_eq!(labels["failure-domain.beta.kubernetes.io/region"], "RegionOne");
    assert_eq!(labels["beta.kubernetes.io/instance-type"], "m1.large");
    assert_eq!(labels.len(), 7);
}

#[test]
fn a_skipped_label_is_left_out_but_its_value_is_still_reported() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root).with(&["--skip-label", ZONE_LABEL]);
    assert_fields(&node.show(), json!({"zone": "zone-a", "labels": {"nodemeta/cloud": "openstack"}}));
}

#[test]
fn names_that_cleaning_would_merge_stay_apart_and_others_stay_as_they_were() {
    let root = nova_guest(json!({}));
    let value = |name: &str| labels(&Nodemeta::offline(&root).with(&["--zone", name])).remove(ZONE_LABEL).unwrap();
    for (name, expected) in [
        ("华东1区", "1-8ea52d79".to_owned()),
        ("华北1区", "1-3ef9083b".into()),
        ("Москва", "eb63f79a".into()),
        (&format!("{}区", "a".repeat(70)), format!("{}-e1e7cfd1", "a".repeat(54))),
        ("1", "1".into()),
        ("Zürich 1", "Z-rich-1".into()),
        ("Zu\u{308}rich 😀", "Zu-rich".into()),
        ("Zone １", "Zone-59ee2fd9".into()),
        ("Zone ２", "Zone-0183bccf".into()),
        ("Zone Ⅰ", "Zone-94c1392d".into()),
        ("Zone Ⅱ", "Zone-53bf9c6d".into()),
        ("Hall Å", "Hall-40fd51cf".into()),
        ("Hall Ö", "Hall-14ec2d52".into()),
        ("Hall A\u{30a}", "Hall-A-7abb0695".into()),
        ("Åre 1", "re-1-0ce7ab17".into()),
    ] {
        assert_eq!(value(name), expected);
    }
}
