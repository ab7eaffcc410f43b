//! Flags, variables and the settings file.

use serde_json::json;
use testkit::*;

use crate::support::*;

const FILE: &str = "etc/nodemeta/nodemeta.conf";

fn guest_with(settings: &str) -> Root {
    nova_guest(json!({})).file(FILE, settings)
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file_which_beats_cloud_conf() {
    let root = nova_guest(json!({})).cloud_conf(REGION_ONE);
    let node = Nodemeta::offline(&root);
    assert_eq!(node.get("region"), "RegionOne");
    root.write(FILE, "region = file\n");
    assert_eq!(node.get("region"), "file");
    let node = node.env("NODEMETA_REGION", "variable");
    assert_eq!(node.get("region"), "variable");
    assert_eq!(node.with(&["--region", "flag"]).get("region"), "flag");
}

#[test]
fn flags_stand_before_or_after_the_command() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root);
    let output = node.run(&["--zone=z", "--label", "a=1", "labels", "--region", "r", "--label", "b=2"]);
    assert_eq!(
        output.success().line(),
        "a=1,b=2,nodemeta/cloud=openstack,topology.kubernetes.io/region=r,topology.kubernetes.io/zone=z"
    );
}

#[test]
fn switches_and_lists_work_from_the_file_and_from_variables() {
    let from_file = guest_with("beta-labels = true\nlabel = a=1\nlabel = b=2\n");
    let plain = nova_guest(json!({}));
    let from_variables = Nodemeta::offline(&plain).env("NODEMETA_BETA_LABELS", "true").env("NODEMETA_LABEL", "a=1,b=2");
    let expected = labels(&Nodemeta::offline(&plain).with(&["--beta-labels", "--label=a=1", "--label=b=2"]));
    assert_eq!(expected.len(), 5);
    assert_eq!(labels(&Nodemeta::offline(&from_file)), expected);
    assert_eq!(labels(&from_variables), expected);
}

#[test]
fn a_variable_can_turn_off_what_the_file_turned_on() {
    let root = guest_with("beta-labels = true\n");
    let node = Nodemeta::offline(&root).env("NODEMETA_BETA_LABELS", "false");
    assert_eq!(labels(&node).len(), 2);
}

#[test]
fn the_config_setting_replaces_the_default_file() {
    let root = guest_with("zone = default\nregion = default\n").file("other.conf", "zone = other\n");
    let node = Nodemeta::offline(&root).with(&["--config", &root.arg("other.conf")]);
    assert_fields(&node.show(), json!({"zone": "other", "region": null}));
}

#[test]
fn a_named_file_that_is_missing_is_an_error() {
    let root = nova_guest(json!({}));
    for flag in ["--config", "--cloud-config"] {
        let output = Nodemeta::offline(&root).run(&["show", flag, &root.arg("absent.conf")]);
        output.fails(2).says("absent.conf");
    }
}

#[test]
fn a_bad_value_is_exit_2_and_names_the_setting_and_where_it_came_from() {
    for (name, value) in [
        ("provider", "aws"),
        ("api", "sometimes"),
        ("timeout", "soon"),
        ("live-wait", "5 parsecs"),
        ("require", "colour"),
        ("publish", "everything"),
        ("provider-id-format", "openstack:///{uuid}"),
        ("label", "no-value"),
        ("exclude-address", "192.0.2.0/33"),
        ("host-label-key", "a b"),
        ("host-label-key", "topology.kubernetes.io/host"),
        ("host-label-key", "topology.kubernetes.io/zone"),
        ("host-label-key", "kubernetes.io/hostname"),
        ("serving-cert-domain", "*.example.org"),
        ("serving-cert-subnet", "example.org"),
        ("ip-family", "ipv5"),
        ("target", "k4s"),
        ("metadata-url", "not a url"),
    ] {
        let (flag, variable) = (format!("--{name}"), format!("NODEMETA_{}", name.to_uppercase().replace('-', "_")));
        let root = nova_guest(json!({}));
        Nodemeta::offline(&root).run(&["show", &flag, value]).fails(2).says(&flag);
        Nodemeta::offline(&root).env(&variable, value).run(&["show"]).fails(2).says(&variable);
        root.write(FILE, format!("{name} = {value}\n"));
        Nodemeta::offline(&root).run(&["show"]).fails(2).says("nodemeta.conf").says(name);
    }
}

#[test]
fn bad_usage_is_exit_2() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root);
    for args in
        [&["shwo"][..], &["show", "--zoen=a"], &["show", "-o", "xml"], &["get"], &["get", "colour"], &["capture"]]
    {
        node.run(args).fails(2);
    }
}

#[test]
fn help_and_version_work_on_no_cloud() {
    let root = Root::empty();
    let node = Nodemeta::offline(&root);
    assert!(node.run(&["--help"]).success().stdout.contains("labels"));
    assert!(node.run(&["--version"]).success().stdout.contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_provider_id_has_three_slashes_unless_another_form_is_asked_for() {
    let root = nova_guest(json!({})).cloud_conf(REGION_ONE);
    assert_eq!(Nodemeta::offline(&root).get("provider-id"), format!("openstack:///{ID}"));
    for (format, expected) in [
        ("openstack://{region}/{id}", format!("openstack://RegionOne/{ID}")),
        ("x:///{zone}/{id}", format!("x:///zone-a/{ID}")),
    ] {
        let node = Nodemeta::offline(&root).with(&["--provider-id-format", format]);
        assert_eq!(node.get("provider-id"), expected);
    }
}

#[test]
fn each_field_of_the_provider_id_format_is_required() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root).with(&["--provider-id-format", "openstack://{region}/{id}"]);
    node.run(&["labels"]).fails(1).says("region");
}
