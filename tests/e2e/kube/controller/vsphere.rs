//! vSphere, against VMware's simulator.

use serde_json::json;
use testkit::*;

use super::{EAGER, OUT_OF_SERVICE, Scene, assert_untouched, condition, joining};
use crate::kube::cluster::Node;
use crate::kube::{UNINITIALIZED, ZONE};

/// The Nodes of `worker-1`, `worker-2` and `no-tools`, which a controller has initialised and recorded.
fn joined(name: &'static str) -> (Scene, VSphereLab, [Node; 3], Running) {
    let lab = VSphereLab::up(&["--page", "2"]);
    let scene = Scene::new(name, lab.credentials(Root::empty()));
    let controller = scene.controller(&[&EAGER[..], &["--initialize-node"]].concat());
    let nodes = [1, 2, 3].map(|number| {
        // One cluster can have both byte orders.
        let uuid = VSphereLab::uuid(number);
        let mut object = joining(&if number == 1 { uuid } else { VSphere::swapped(&uuid).to_uppercase() });
        object["status"]["conditions"] = condition("True")["conditions"].clone();
        object["metadata"]["annotations"]["alpha.kubernetes.io/provided-node-ip"] = json!(format!("192.0.2.1{number}"));
        scene.create(&number.to_string(), object)
    });
    for node in nodes {
        let is_recorded = |node: Node| node.get()["metadata"]["annotations"].to_string().contains("vm-");
        node.wait(&controller, "the initialisation", |node| !node.has_taint(UNINITIALIZED) && is_recorded(node));
    }
    (scene, lab, nodes, controller)
}

#[test]
fn nodes_get_what_vspheres_own_controller_gives_and_the_zone_follows_a_migration() {
    let (scene, lab, nodes, controller) = joined("vsphere-joins");
    for ((node, number), zone) in nodes.into_iter().zip(1..).zip(["zone-a", "zone-b", "zone-b"]) {
        let object = node.get();
        assert_eq!(object["spec"]["providerID"], format!("vsphere://{}", VSphereLab::uuid(number)));
        assert_eq!(
            object["status"]["addresses"][0],
            json!({"type": "InternalIP", "address": format!("192.0.2.1{number}")})
        );
        assert_eq!(node.label(ZONE).unwrap(), zone);
        assert_eq!(node.label("topology.kubernetes.io/region").unwrap(), "region-1");
        assert_eq!(node.label("node.kubernetes.io/instance-type").unwrap(), "vsphere-vm.cpu-2.mem-4gb.os-ubuntu");
    }
    assert_eq!((lab.count("Login"), lab.count("POST session")), (1, 1));
    assert!(scene.nodemeta.run(&["audit"]).success().stdout.contains("0 findings in 3 Nodes, 3 running"));

    lab.migrate(1, "DC0_C1/DC0_C1_H0");
    nodes[0].wait_for_label(&controller, ZONE, "zone-b");
    controller.stop().success();
    assert_eq!(lab.count("Login"), lab.count("Logout"));
    assert_eq!(lab.count("POST session"), lab.count("DELETE session"));
}

#[test]
fn a_stopped_vms_node_is_evicted_and_a_destroyed_ones_deleted_even_by_a_new_leader() {
    let (scene, lab, [witness, first, second], controller) = joined("vsphere-goes");
    for (number, node) in [(2, first), (3, second)] {
        lab.change(number, "PowerOffVM_Task", "");
        node.set_status(condition("Unknown"));
        node.wait(&controller, "the eviction", |node| node.has_taint(OUT_OF_SERVICE));
    }
    lab.change(2, "Destroy_Task", "");
    first.wait(&controller, "the deletion", |node| !node.exists());

    controller.stop().success();
    lab.change(3, "Destroy_Task", "");
    let controller = scene.controller(&EAGER);
    second.wait(&controller, "the deletion", |node| !node.exists());
    assert_untouched(&controller, &[witness]);
}

#[test]
fn a_suspended_vm_a_disconnected_host_and_an_ended_login_cost_no_node() {
    let (_scene, lab, nodes, controller) = joined("vsphere-stays");
    lab.change(1, "SuspendVM_Task", "");
    lab.set(2, "runtime.connectionState", "disconnected");
    lab.change(2, "PowerOffVM_Task", "");
    nodes.iter().for_each(|node| node.set_status(condition("Unknown")));
    assert_untouched(&controller, &nodes);
    for _ in 0..2 {
        lab.end_logins();
        let logins = lab.count("Login");
        assert_untouched(&controller, &nodes);
        assert!(lab.count("Login") <= logins + 1);
    }
    assert_eq!(lab.count("TerminateSession"), 2);
}
