//! On Proxmox VE the zone is the host, so it follows a live migration.

use serde_json::json;
use testkit::*;

use super::cluster::Node;
use super::machine::Machine;
use super::{REGION, ZONE};

/// Returns the Node's provider ID afterwards.
fn follow_a_migration(node: Node, provider_id: &str) -> serde_json::Value {
    node.create(json!({"spec": {"providerID": provider_id}, "status": {"nodeInfo": {"systemUUID": ID}}}));
    let mut machine = Machine::bare();
    machine.root = Proxmox::guest();
    machine.join(node);
    let api = machine.vm.guest.enter(CloudApi::<Proxmox>::start);
    api.cloud().vms[0].config["net0"] = "virtio=FA:16:3E:00:02:02,bridge=vmbr0".into();
    machine.root.write(Proxmox::CONFIG_PATH, api.config());
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--refresh", "1s"]);
    node.wait_for_label(&agent, ZONE, "pve1");
    api.cloud().migrate("pve2");
    node.wait_for_label(&agent, ZONE, "pve2");
    assert_eq!(node.label(REGION).unwrap(), "cluster-1");
    agent.stop().success().never_shows("CANARY");
    node.get()["spec"]["providerID"].take()
}

#[test]
fn the_agent_fills_the_provider_id_and_follows_a_live_migration() {
    assert_eq!(follow_a_migration(Node("proxmox"), ""), format!("proxmox://{ID}"));
}

#[test]
fn the_agent_follows_it_on_a_node_with_the_cloud_controllers_provider_id() {
    let provider_id = "proxmox://cluster-1/100";
    assert_eq!(follow_a_migration(Node("proxmox-vmid"), provider_id), provider_id);
}
