//! What `doctor` says of the Node, which it finds through the kubelet's usual kubeconfig.

use serde_json::json;
use testkit::{Nodemeta, Output};

use super::cluster::Node;
use super::machine::{FLAVOR, Machine, PROVIDER_ID};
use super::{TYPE, ZONE};

fn doctor(machine: &Machine) -> Output {
    Nodemeta::inside(&machine.root, &machine.vm.guest).run(&["doctor"])
}

#[track_caller]
fn assert_problem(report: &Output, words: &[&str]) {
    let fits = |line: &str| line.starts_with("problem") && words.iter().all(|word| line.contains(word));
    assert!(report.stdout.lines().any(fits), "no problem with {words:?}\n{report}");
}

#[test]
fn labels_that_differ_are_problems_a_storage_plugins_too_and_nothing_is_written() {
    let plugins = "topology.cinder.csi.openstack.org/zone";
    let labels = json!({
        "nodemeta/cloud": "openstack", "topology.kubernetes.io/region": "RegionOne",
        ZONE: "zone-b", TYPE: FLAVOR, plugins: "zone-b",
    });
    let node = Node("examined").create(json!({"metadata": {"labels": labels}, "spec": {"providerID": PROVIDER_ID}}));
    let machine = Machine::of(node);
    assert!(doctor(&machine).success().stdout.contains("Node examined agrees"));

    node.patch(json!({"metadata": {"labels": {TYPE: "43", ZONE: null, plugins: "zone-a"}}}));
    let report = doctor(&machine).exits(1).says("found 3 problems");
    assert_problem(&report, &[TYPE, "43", FLAVOR]);
    assert_problem(&report, &[ZONE, "still to do"]);
    assert_problem(&report, &[plugins, "zone-a", "zone-b"]);
    assert!(node.writes().is_empty());
}

#[test]
fn another_instances_provider_id_is_a_problem() {
    let theirs = format!("openstack:///{}", testkit::ID);
    let node = Node("examined-twin").create(json!({"spec": {"providerID": theirs}}));
    assert_problem(&doctor(&Machine::of(node)).exits(1), &[&theirs, PROVIDER_ID, "kubectl delete node examined-twin"]);
}

#[test]
fn what_initialize_node_would_change_is_shown_while_it_is_off() {
    let addresses = json!([{"type": "InternalIP", "address": "192.0.2.99"}]);
    let node = Node("previewed").create(json!({"status": {"addresses": addresses}}));
    let report = doctor(&Machine::of(node)).stdout;
    let words = ["initialize-node", "would set addresses to \"InternalIP=192.0.2.20,", "InternalIP=192.0.2.99"];
    assert!(report.lines().any(|line| words.iter().all(|word| line.contains(word))), "{report}");
}
