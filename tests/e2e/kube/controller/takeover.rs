//! Nodes that another controller, or release 0.2.0, has written to.

use std::process::Command;

use serde_json::json;
use testkit::*;

use super::operator::{SEEN_BY, WholeCluster, metric};
use super::{EAGER, OUT_OF_SERVICE, SHUTDOWN, Scene, condition, joining, listings, openstack};
use crate::kube::{TYPE, UNINITIALIZED, ZONE};

#[test]
fn a_removed_cloud_controllers_shutdown_taint_goes_but_an_operators_out_of_service_stays() {
    let (scene, _api) = Scene::on_openstack("left");
    let node = scene.node("a", &openstack(SERVER1), "Unknown");
    let taints = json!([{"key": SHUTDOWN, "effect": "NoSchedule"}, {"key": OUT_OF_SERVICE, "effect": "NoExecute"}]);
    node.patch(json!({"spec": {"taints": taints}}));
    let controller = scene.controller(&["--lifecycle", "taint"]);
    node.wait_until_reconciled(&controller);
    assert!(node.has_taint(SHUTDOWN));
    node.set_status(condition("True"));
    node.wait(&controller, "the taint to go", |node| node.taints() == [OUT_OF_SERVICE]);
}

#[test]
fn a_joining_node_is_left_to_proxmoxs_own_controller_while_that_renews_its_lease() {
    let (cluster, api) = (WholeCluster::take(), CloudApi::<Proxmox>::start());
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": {"renewTime": "2099-01-01T00:00:00.000000Z"},
        "metadata": {"name": "cloud-controller-manager-proxmox", "namespace": "kube-system"},
    });
    let kubectl = |verb: &str| cluster.0.sh(r#"kubectl "$1" -f - <<<"$2""#, &[verb, &lease.to_string()]);
    kubectl("create");
    cluster.create("worker-1", joining(ID));
    let root = api.workstation();
    let flags = ["controller", "--initialize-node", "--refresh", "300ms", "--log", "debug", "--listen", "127.0.0.1:0"];
    let nodemeta = cluster.nodemeta(&root);
    let controller = nodemeta.spawn(&flags);
    controller.wait_for_log("a cloud controller renews the Lease kube-system/cloud-controller-manager-proxmox");
    listings(&controller, 2);
    assert!(cluster.get("worker-1")["spec"]["taints"].to_string().contains(UNINITIALIZED));
    assert_eq!(metric(&controller, "cloud_controller "), Some(1));
    kubectl("delete");
}

#[test]
fn the_taints_and_labels_that_release_0_2_0_recorded_are_ours() {
    let (scene, _api) = Scene::on_openstack("earlier");
    let node = scene.node("a", &openstack(SERVER1), "True");
    let record = json!({TYPE: "m1.small", ZONE: "zone-a", "pool": "blue"});
    node.patch(json!({
        "metadata": {"labels": record, "annotations": {
            "nodemeta/controller-labels": record.to_string(), "nodemeta/taints": format!("{SHUTDOWN},{OUT_OF_SERVICE}"),
        }},
        "spec": {"taints": [
            {"key": SHUTDOWN, "effect": "NoSchedule"},
            {"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"},
        ]},
    }));
    let controller = scene.controller(&["--sync-node", "--lifecycle", "evict"]);
    node.wait_for_label(&controller, TYPE, "m1.large");
    node.wait(&controller, "the taints to go", |node| node.taints().is_empty());
    assert_eq!((node.label("pool"), node.annotation_text("nodemeta/taints")), (None, String::new()));
}

/// `nodemeta/seen-by`, as release 0.2.0 computes it.
fn seen_by(account: &str, id: &str) -> String {
    let script = r#"printf '%s %s' "$0" "$1" | sha256sum"#;
    run_tool(Command::new("sh").args(["-c", script, account, id]))[..24].to_owned()
}

#[test]
fn a_vm_that_release_0_2_0_saw_counts_as_seen() {
    /// `account` gets the mock's URL.
    fn check<C: VmEvents>(name: &'static str, scheme: &str, account: fn(String) -> String, is_gone_already: bool) {
        let (scene, api) = Scene::on::<C>(name);
        let (account, gone) = (account(api.server.url()), C::other_id(1));
        api.cloud().add(&gone, "worker-2");
        let [witness, node] = [("witness", ID), ("a", &gone)].map(|(name, id)| {
            let node = scene.node(name, &format!("{scheme}{id}"), "True");
            node.patch(json!({"metadata": {"annotations": {SEEN_BY: seen_by(&account, id)}}}));
            node
        });
        let vanish = || {
            api.cloud().apply(&gone, VmEvent::Delete);
            node.set_status(condition("Unknown"));
        };
        is_gone_already.then(vanish);
        let controller = scene.controller(&EAGER);
        listings(&controller, 2);
        (!is_gone_already).then(vanish);
        node.wait(&controller, "the deletion", |node| !node.exists());
        assert_eq!(witness.annotation_text(SEEN_BY), seen_by(&account, ID));
    }
    check::<CloudStack>(
        "saw-cloudstack",
        "cloudstack:///",
        |url| format!("{url}/client/api CANARY-api-key None"),
        true,
    );
    check::<Ovirt>("saw-ovirt", "ovirt://", |url| format!("{url}/ovirt-engine/api admin@internal"), true);
    // That release kept a VM's number only in memory, so the VM must be seen once more.
    check::<Proxmox>("saw-proxmox", "proxmox://", |url| format!("{url}/api2/json nodemeta@pve!reader"), false);
}
