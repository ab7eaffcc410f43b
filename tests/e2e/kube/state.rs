//! What the saved state, the kubelet's flags and the Node may do to each other.

use serde_json::json;
use testkit::{ID, Reply, Signal, Systemd};

use super::cluster::Node;
use super::machine::{FLAVOR, Machine, nova_with};
use super::{TYPE, ZONE};

#[test]
fn a_label_that_our_flag_put_on_the_node_is_ours_although_the_cloud_has_moved_on() {
    let node = Node("flagged");
    let machine = Machine::of(node);
    let nodemeta = machine.agent();
    nodemeta.run(&["write"]).success();
    machine.metadata.set_handler(nova_with(FLAVOR, "zone-c"));
    let agent = nodemeta.spawn(&["run"]);
    agent.wait_until("the new zone", || nodemeta.has_written("kubelet.env", "zone-c"));
    agent.stop().success();

    let agent = nodemeta.spawn(&["run"]);
    node.create(json!({"metadata": {"labels": {ZONE: "zone-b", TYPE: "theirs"}}}));
    node.wait_for_label(&agent, ZONE, "zone-c");
    assert_eq!(node.label(TYPE).unwrap(), "theirs");
}

#[test]
fn saved_state_replaces_no_label_neither_directly_nor_through_the_flags() {
    let record = json!({ZONE: "zone-c"}).to_string();
    let metadata = json!({"labels": {ZONE: "zone-c"}, "annotations": {"nodemeta/managed-labels": record}});
    let node = Node("older-state").create(json!({"metadata": metadata}));
    let machine = Machine::of(node);
    let (nodemeta, systemd) = Systemd::supervise(machine.agent().with(&["--live-wait", "60s"]));
    nodemeta.run(&["write"]).success();
    std::fs::remove_dir_all(nodemeta.output_dir()).unwrap();
    machine.metadata.set_handler(|_| Reply::status(302));

    let mut agent = nodemeta.spawn(&["run", "--log", "debug", "--overwrite-labels"]);
    systemd.until("READY=1");
    assert!(!nodemeta.output_file("kubelet.env").contains(ZONE));
    node.wait_for_label(&agent, TYPE, FLAVOR);
    node.wait_until_reconciled(&agent);
    assert_eq!(node.label(ZONE).unwrap(), "zone-c");

    machine.metadata.set_handler(nova_with(FLAVOR, "zone-d"));
    agent.signal(Signal::Hup);
    node.wait_for_label(&agent, ZONE, "zone-d");
    agent.wait_until("the zone", || nodemeta.has_written("kubelet.env", "zone-d"));
}

#[test]
fn another_instances_node_has_no_say_in_our_files() {
    let labels = json!({ZONE: "theirs", TYPE: "theirs"});
    let spec = json!({"providerID": format!("openstack:///{ID}")});
    let node = Node("namesake").create(json!({"metadata": {"labels": labels}, "spec": spec}));
    let machine = Machine::of(node);
    let (nodemeta, systemd) = Systemd::supervise(machine.agent().with(&["--live-wait", "60s"]));
    let agent = nodemeta.spawn(&["run"]);
    systemd.until("READY=1");
    agent.wait_for_log("nothing is written");
    let flags = nodemeta.output_file("kubelet.env");
    assert!(flags.contains("zone=zone-b") && flags.contains(FLAVOR), "{flags}");
}

#[test]
fn a_zone_that_an_earlier_release_spelt_without_its_hash_stays_until_overwritten() {
    let record = json!({ZONE: "1"}).to_string();
    let metadata = json!({"labels": {ZONE: "1"}, "annotations": {"nodemeta/managed-labels": record}});
    let node = Node("former-zone").create(json!({"metadata": metadata}));
    let machine = Machine::of(node);
    machine.metadata.set_handler(nova_with(FLAVOR, "华东1区"));
    let (nodemeta, systemd) = Systemd::supervise(machine.agent().with(&["--live-wait", "60s"]));
    let agent = nodemeta.spawn(&["run"]);
    systemd.until("READY=1");
    assert!(!nodemeta.output_file("kubelet.env").contains(ZONE));
    node.wait(&agent, "the report", |node| node.events("NodeDiffers").concat().contains("an earlier release"));
    assert_eq!(node.label(ZONE).unwrap(), "1");
    agent.stop().success();

    node.wait_for_label(&nodemeta.spawn(&["run", "--overwrite-labels"]), ZONE, "1-8ea52d79");
}

#[test]
fn while_the_node_cannot_be_read_the_saved_state_stays_out_of_the_flags() {
    let machine = Machine::of(Node("unread"));
    let (nodemeta, systemd) = Systemd::supervise(machine.agent());
    nodemeta.run(&["write"]).success();
    machine.metadata.set_handler(|_| Reply::status(503));
    machine.relay.cut();
    let agent = nodemeta.spawn(&["run"]);
    systemd.until("READY=1");
    let flags = nodemeta.output_file("kubelet.env");
    assert!(flags.contains("--provider-id=") && !flags.contains(ZONE), "{flags}");

    // There is no such Node, so the state fills the gap.
    machine.relay.restore();
    agent.wait_until("the zone", || nodemeta.has_written("kubelet.env", "zone=zone-b"));
}
