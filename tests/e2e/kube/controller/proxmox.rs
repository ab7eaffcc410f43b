//! Proxmox VE, whose lists hide what a token may not see, and whose VM ids are reused.

use serde_json::json;
use testkit::*;

use super::operator::Audit;
use super::{EAGER, OUT_OF_SERVICE, Scene, assert_untouched, condition, joining};
use crate::kube::ZONE;
use crate::kube::cluster::Node;

/// A Ready Node for VM 100, and one for VM 101, which a controller has seen.
fn seen(name: &'static str) -> (Scene, CloudApi<Proxmox>, [Node; 2], Running) {
    let (scene, api) = Scene::on::<Proxmox>(name);
    let other = Proxmox::other_id(1);
    api.cloud().add(&other, "worker-2");
    let witness = scene.node("witness", &format!("proxmox://{ID}"), "True");
    let node = scene.node("a", "proxmox://cluster-1/101", "True");
    node.set_status(json!({"nodeInfo": {"systemUUID": other}}));
    let controller = scene.controller(&[&EAGER[..], &["--sync-node"]].concat());
    node.wait(&controller, "the record", |node| node.get()["metadata"]["annotations"]["nodemeta/seen-by"].is_string());
    (scene, api, [witness, node], controller)
}

#[test]
fn both_forms_of_the_provider_id_are_right_and_the_zone_follows_a_live_migration() {
    let (scene, api, nodes, controller) = seen("pve-moves");
    for (node, address) in nodes.into_iter().zip(["192.0.2.10", "192.0.2.20"]) {
        node.set_status(json!({"addresses": [{"type": "InternalIP", "address": address}]}));
        node.wait_for_label(&controller, ZONE, "pve1");
    }
    assert!(scene.nodemeta.run(&["audit"]).success().stdout.ends_with("\n0 findings in 2 Nodes, 2 running\n"));
    api.cloud().migrate("pve2");
    nodes[0].wait_for_label(&controller, ZONE, "pve2");
    assert_eq!(nodes[1].label(ZONE).unwrap(), "pve1");

    api.cloud().vms[1].entry["vmid"] = json!(102);
    api.cloud().vms[1].entry["id"] = json!("qemu/102");
    let report = scene.nodemeta.run(&["audit", "-o", "json"]).exits(5).json();
    assert_eq!(report["nodes"][0]["findings"][0]["kind"], "provider-id-differs");
}

#[test]
fn a_joining_node_gets_no_stopped_vms_number_and_has_a_finding_if_it_ends_up_with_no_address() {
    let (scene, api) = Scene::on::<Proxmox>("pve-number");
    api.cloud().apply(ID, VmEvent::Stop);
    let node = scene.create("a", joining(ID));
    let format = ["--provider-id-format", "proxmox://{region}/{vmid}"];
    let controller = scene.controller(&[&format[..], &["--initialize-node", "--refresh", "1s"]].concat());
    controller.wait_for_log("nothing is written until its VM runs");
    assert!(node.get()["spec"]["providerID"].is_null());

    api.cloud().vms[0].entry["status"] = json!("running");
    api.cloud().vms[0].live_status = Some("running");
    controller.wait_for_log("so it has no InternalIP");
    assert_eq!(node.get()["spec"]["providerID"], "proxmox://cluster-1/100");
    assert!(Audit::of(&scene.nodemeta, &format).remedy(node.0, "address-differs").ends_with("--node-ip"));
}

#[test]
fn a_stopped_vm_is_evicted_only_when_its_host_confirms_it() {
    let (_scene, api, [_, node], controller) = seen("pve-stopped");
    api.cloud().vms[1].live_status = Some("running");
    api.cloud().vms[1].entry["status"] = json!("stopped");
    node.set_status(condition("Unknown"));
    assert_untouched(&controller, &[node]);
    api.cloud().vms[1].live_status = None;
    node.wait(&controller, "the eviction", |node| node.has_taint(OUT_OF_SERVICE));
}

#[test]
fn lost_rights_a_dead_host_a_lost_quorum_and_any_other_500_cost_no_node() {
    type Fault = fn(&mut Proxmox);
    let faults: [(_, Fault, _); 4] = [
        ("pve-hidden", |cloud| cloud.vms[1].is_visible = false, "VM.Audit"),
        ("pve-down", |cloud| cloud.down_hosts.push("pve1"), "is down"),
        ("pve-split", |cloud| (cloud.has_quorum, cloud.vms) = (false, cloud.vms[..1].to_vec()), "no quorum"),
        ("pve-500", |cloud| (cloud.fault, cloud.vms) = (Some("I/O error"), cloud.vms[..1].to_vec()), "I/O error"),
    ];
    for (name, fault, cause) in faults {
        let (_scene, api, nodes, controller) = seen(name);
        fault(&mut api.cloud());
        nodes[1].set_status(condition("Unknown"));
        controller.wait_for_log(cause);
        assert_untouched(&controller, &nodes);
    }
}

#[test]
fn a_new_leader_and_a_stopped_copy_cost_a_hidden_vm_no_node() {
    let (scene, api, nodes, controller) = seen("pve-copy");
    controller.stop().success();
    api.cloud().vms[1].is_visible = false;
    nodes[1].set_status(condition("Unknown"));
    let controller = scene.controller(&EAGER);
    controller.wait_for_log("VM.Audit");
    assert_untouched(&controller, &nodes);

    let mut cloud = api.cloud();
    cloud.add(&Proxmox::other_id(1), "restored");
    cloud.vms[2].entry["status"] = json!("stopped");
    drop(cloud);
    controller.wait_for_log("provider-id-differs");
    assert_untouched(&controller, &nodes);
}

#[test]
fn a_deleted_vm_loses_its_node_wherever_the_server_puts_its_words() {
    for (name, is_old) in [("pve-gone", false), ("pve-gone-old", true)] {
        let (_scene, api, [_, node], controller) = seen(name);
        api.cloud().is_old = is_old;
        api.cloud().vms.truncate(1);
        node.set_status(condition("Unknown"));
        node.wait(&controller, "the deletion", |node| !node.exists());
    }
}

#[test]
fn a_new_leader_with_rights_on_a_pool_deletes_the_node_of_a_destroyed_vm_while_another_host_is_down() {
    let (scene, api, [witness, node], controller) = seen("pve-pool");
    controller.stop().success();
    let mut cloud = api.cloud();
    cloud.add(&Proxmox::other_id(2), "template");
    (cloud.vms[2].entry["node"], cloud.vms[2].entry["template"]) = (json!("pve2"), json!(1));
    (cloud.rights_come_from_pool, cloud.down_hosts) = (true, vec!["pve2"]);
    cloud.apply(&Proxmox::other_id(1), VmEvent::Delete);
    drop(cloud);
    node.set_status(condition("Unknown"));
    let controller = scene.controller(&EAGER);
    node.wait(&controller, "the deletion", |node| !node.exists());
    assert_untouched(&controller, &[witness]);
}

#[test]
fn a_vm_that_has_lost_its_uuid_keeps_its_node() {
    let (_scene, api, nodes, controller) = seen("pve-no-uuid");
    api.cloud().apply(&Proxmox::other_id(1), VmEvent::Stop);
    api.cloud().vms[1].config["smbios1"] = json!("sku=large");
    nodes[1].set_status(condition("Unknown"));
    controller.wait_for_log("qm set 101 --smbios1");
    assert_untouched(&controller, &nodes);
}

#[test]
fn a_new_vm_under_a_deleted_ones_number_does_not_keep_its_node() {
    let (_scene, api, [witness, node], controller) = seen("pve-reused");
    api.cloud().vms.truncate(1);
    super::listings(&controller, 2);
    api.cloud().add(&Proxmox::other_id(2), "worker-2");
    node.set_status(condition("Unknown"));
    node.wait(&controller, "the deletion", |node| !node.exists());
    assert!(!json!(node.writes()).to_string().contains(OUT_OF_SERVICE));
    assert_untouched(&controller, &[witness]);
}
