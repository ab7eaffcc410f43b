//! Labels, addresses and initialisation, alone and beside the agent.

use serde_json::json;
use testkit::*;

use super::{Scene, joining, listings, openstack};
use crate::kube::machine::{FLAVOR, Machine, nova_with};
use crate::kube::{TYPE, UNINITIALIZED, ZONE};

const ROLE: &str = "node-role.kubernetes.io/worker";

#[test]
fn a_new_node_is_initialised_with_one_request() {
    let (scene, api) = Scene::on_openstack("joins");
    api.cloud().servers[1]["metadata"]["kind"] = json!("big");
    let controller = scene.controller(&["--initialize-node", "--label-from-tag", &format!("kind={ROLE}")]);
    controller.wait_for_log("a listing has ended");
    let node = scene.create("a", joining(SERVER2));
    node.wait(&controller, "the taint to go", |node| !node.has_taint(UNINITIALIZED));
    node.wait_until_reconciled(&controller);
    let object = node.get();
    assert_eq!(object["spec"]["providerID"], openstack(SERVER2));
    assert_eq!([ZONE, TYPE, ROLE].map(|key| node.label(key).unwrap()), ["zone-b", FLAVOR, "big"]);
    assert!(object["status"]["addresses"].to_string().contains("203.0.113.20"));
    assert_eq!((api.requests(), node.writes().len()), ((1, 2), 2));
    assert_eq!(node.events("NodeDiffers"), [""; 0]);
    scene.nodemeta.run(&["audit"]).success();
}

#[test]
fn a_live_node_keeps_its_first_address_and_a_pass_costs_one_listing() {
    let (scene, api) = Scene::on_openstack("live");
    let node = scene.node("a", &openstack(SERVER2), "True");
    let first = json!({"type": "InternalIP", "address": "198.51.100.20"});
    node.set_status(json!({"addresses": [first]}));
    // A kubelet can forge our record, but gains nothing by it.
    let admins = "node-restriction.kubernetes.io/pci";
    let record = json!({admins: "no"}).to_string();
    node.patch(json!({"metadata": {"labels": {admins: "no"}, "annotations": {"nodemeta/controller-labels": record}}}));
    let controller = scene.controller(&["--initialize-node", "--refresh", "300ms"]);
    controller.wait_for_log("set addresses");
    listings(&controller, 4);
    let addresses = node.get()["status"]["addresses"].take();
    assert!(addresses[0] == first && addresses.to_string().contains("192.0.2.20"), "{addresses}");
    assert_eq!((node.label(admins).unwrap().as_str(), node.writes().len()), ("no", 2));
    assert!(api.nova.paths().iter().all(|path| path.contains("/servers/detail")), "{:?}", api.nova.paths());
}

#[test]
fn a_new_key_for_the_host_label_replaces_the_old_one() {
    let (scene, api) = Scene::on_openstack("host-key");
    let node = scene.node("a", &openstack(SERVER2), "True");
    let host = api.cloud().servers[1]["hostId"].as_str().unwrap().to_owned();
    let controller = scene.controller(&["--sync-node", "--host-label"]);
    node.wait_for_label(&controller, "nodemeta/host-id", &host);
    controller.stop().success();
    let key = "topology.openstack.org/host-id";
    let controller = scene.controller(&["--sync-node", "--host-label", "--host-label-key", key]);
    node.wait_for_label(&controller, key, &host);
    assert_eq!(node.label("nodemeta/host-id"), None);
}

#[test]
fn beside_the_agent_a_resize_arrives_and_then_both_stop_writing() {
    let (scene, api) = Scene::on_openstack("both");
    let node = scene.create("a", joining(SERVER2));
    let machine = Machine::of(node);
    let flags = ["--initialize-node", "--overwrite-labels", "--refresh", "1s"];
    let controller = scene.controller(&[&flags[..], &["--host-label"]].concat());
    node.wait(&controller, "the taint to go", |node| !node.has_taint(UNINITIALIZED));
    let nodemeta = machine.agent().with(&flags);
    let agent = nodemeta.spawn(&["run", "--label", "from=agent", "--ip-family", "ipv6,ipv4", "--log", "debug"]);
    node.wait_for_label(&agent, "from", "agent");
    let settle = || {
        machine.refreshes(&agent, 2);
        listings(&controller, 2);
        node.wait_until_reconciled(&agent);
        node.wait_until_reconciled(&controller);
        node.writes().len()
    };
    let before = settle();

    // The agent learns of it first, and the controller must not undo that.
    machine.metadata.set_handler(nova_with("m1.huge", "zone-b"));
    node.wait_for_label(&agent, TYPE, "m1.huge");
    assert_eq!(settle(), before + 1);
    api.cloud().servers[1]["flavor"]["original_name"] = json!("m1.huge");
    assert_eq!(settle(), before + 2);

    // And the other way round.
    api.cloud().servers[1]["flavor"]["original_name"] = json!("m1.tiny");
    node.wait_for_label(&controller, TYPE, "m1.tiny");
    assert_eq!(settle(), before + 3);
    machine.metadata.set_handler(nova_with("m1.tiny", "zone-b"));
    assert_eq!([settle(), settle()], [before + 4; 2]);
    assert!(node.label("nodemeta/host-id").is_some() && node.label("from").is_some());
}
