//! `doctor`, but for what it says of the Node.

use serde_json::json;
use testkit::*;

use crate::support::*;

/// The words of the first line of the report that begins with `start` and holds `text`.
#[track_caller]
fn line(report: &Output, start: &str, text: &str) -> String {
    let found = report.stdout.lines().find(|line| line.starts_with(start) && line.contains(text));
    let found = found.unwrap_or_else(|| panic!("no line {start} … {text}\n{report}"));
    found.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A test process may have no route, and so no node IP.
fn doctor(node: &Nodemeta) -> Output {
    node.run(&["doctor", "--publish", "labels,provider-id", "--timeout", "5s"])
}

#[test]
fn a_healthy_node_shows_its_evidence_and_each_sources_result_and_changes_nothing() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::openstack(SERVER1).cloud_conf(REGION_ONE).drive(nova_drive("server1", "iso"));
    let (node, before) = (Nodemeta::loopback(&root, &service.url()), files_in(root.path()));
    let report = doctor(&node).success();
    line(&report, "openstack", "OpenStack Nova");
    assert_eq!(line(&report, "ovirt", ""), "ovirt none");
    for source in ["metadata-service", "config-drive", "dmi"] {
        assert!(line(&report, source, "answered").contains(" ms instance-id"));
    }
    line(&report, "cloud-init", "absent");
    line(&report, "ok", "cloud.conf is well-formed");
    line(&report, "skipped", "--kubeconfig");
    assert!(files_in(&node.path("")).is_empty() && files_in(root.path()) == before);
}

#[test]
fn a_failed_source_is_a_problem_with_a_remedy() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::openstack(SERVER1).drive(&nova_drive("server1", "iso")[..40_000]);
    let report = doctor(&Nodemeta::loopback(&root, &service.url())).exits(1).says("found 1 problem");
    line(&report, "problem", "config-drive");
    line(&report, " ", "remedy: run as root");
}

#[test]
fn a_dead_service_beside_a_good_drive_is_only_a_warning() {
    let root = Root::openstack(SERVER1).drive(nova_drive("server1", "iso"));
    let report = doctor(&Nodemeta::without_metadata(&root)).success();
    line(&report, "metadata-service", "failed");
    line(&report, " ", "will not show a resize");
}

#[test]
fn sources_that_disagree_are_shown_with_both_values() {
    let service = Mock::start(nova_metadata("server3"));
    let root = Root::openstack(SERVER3).drive(nova_drive("server3", "iso"));
    let report = doctor(&Nodemeta::loopback(&root, &service.url()).with(&["--live-wait", FOREVER])).success();
    line(&report, "warning", "\"m1.large\" from metadata-service, but config-drive says \"m1.small\"");
}

#[test]
fn another_instances_drive_is_a_problem() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::openstack(SERVER1).drive(nova_drive("server2", "iso"));
    let report = doctor(&Nodemeta::loopback(&root, &service.url())).exits(1);
    line(&report, "config-drive", "not used");
    line(&report, "problem", SERVER2);
}

#[test]
fn credentials_are_tried_before_the_day_they_are_needed() {
    let (api, service) = (OpenStackApi::start(), Mock::start(nova_metadata("server1")));
    let root = Root::openstack(SERVER1).cloud_conf(&api.cloud_conf());
    let node = Nodemeta::loopback(&root, &service.url());
    line(&doctor(&node).success(), "ok", "credentials work");
    api.cloud().password = "rotated".into();
    line(&doctor(&node).exits(1).never_shows(OpenStackApi::CANARY), "problem", "401");
    doctor(&node.with(&["--api", "never"])).success();
}

#[test]
fn no_cloud_and_a_bad_cloud_config_keep_their_exit_codes() {
    let report = doctor(&Nodemeta::offline(&Root::empty())).exits(4);
    assert_eq!(line(&report, "openstack", ""), "openstack none");
    let root = nova_guest(json!({})).cloud_conf("[Global]\nauth_url = x\n");
    line(&doctor(&Nodemeta::offline(&root)).exits(2), "problem", "line 2");
}

#[test]
fn a_kubelet_env_that_is_out_of_date_is_noticed() {
    let root = nova_guest(json!({}));
    let node = Nodemeta::offline(&root);
    node.run(&["write", "--publish", "labels,provider-id"]).success();
    line(&doctor(&node).success(), "ok", "kubelet.env is current");
    line(&doctor(&node.with(&["--region", "new"])), "warning", "kubelet.env differs");
}

#[test]
fn text_from_the_cloud_adds_no_line_and_no_escape() {
    let root = nova_guest(json!({"availability_zone": "a\nproblem\u{1b}[2J"}));
    let report = doctor(&Nodemeta::offline(&root).with(&["--zone", "b"])).success().never_shows("\u{1b}");
    assert!(!report.stdout.contains("\nproblem"), "{report}");
}

#[test]
fn each_missing_label_is_named_with_the_setting_that_supplies_it() {
    let root = nova_guest(json!({}));
    let report = doctor(&Nodemeta::offline(&root).with(&["--label-from-tag", "rack"])).success();
    for (key, setting) in [
        ("topology.kubernetes.io/region", "set region"),
        (TYPE_LABEL, "set instance-type"),
        ("tag.nodemeta/rack", "set label = tag.nodemeta/rack="),
    ] {
        line(&report, "warning", &format!("the label {key} is missing"));
        assert!(line(&report, " ", setting).ends_with(&format!("skip-label = {key}")));
    }
    let node = Nodemeta::offline(&root).with(&["--region", "north", "--skip-label", TYPE_LABEL]);
    doctor(&node).success().never_shows("is missing");
}

#[test]
fn the_example_shows_no_path_of_the_machine_that_made_it() {
    Nodemeta::replay(&repo("examples/openstack")).run(&["doctor"]).success().never_shows("/tmp/nodemeta-test");
}
