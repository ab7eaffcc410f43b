//! Proxmox VE: hosts that do not answer.

use serde_json::json;
use testkit::*;

use super::operator::{SEEN_BY, wait_for_metric};
use super::{EAGER, SHUTDOWN, Scene, assert_untouched, condition};
use crate::kube::cluster::Node;

/// Ready Nodes for the VMs from 100 on.
fn cluster_of<const N: usize>(name: &'static str) -> (Scene, CloudApi<Proxmox>, [Node; N]) {
    let (scene, api) = Scene::on::<Proxmox>(name);
    let nodes = std::array::from_fn(|number| {
        let id = if number == 0 { ID.to_owned() } else { Proxmox::other_id(number) };
        (number > 0).then(|| api.cloud().add(&id, &format!("other-{number}")));
        scene.node(&number.to_string(), &format!("proxmox://{id}"), "True")
    });
    (scene, api, nodes)
}

#[test]
fn a_host_that_is_off_and_holds_only_a_template_holds_up_no_node() {
    let (scene, api, [_, stopped, destroyed]) = cluster_of("pve-template");
    let mut cloud = api.cloud();
    cloud.add(&Proxmox::other_id(9), "template");
    (cloud.vms[3].entry["node"], cloud.vms[3].entry["template"]) = (json!("pve2"), json!(1));
    cloud.down_hosts.push("pve2");
    drop(cloud);
    let controller = scene.controller(&EAGER);
    destroyed.wait(&controller, "the record", |node| !node.annotation_text(SEEN_BY).is_empty());
    api.cloud().apply(&Proxmox::other_id(1), VmEvent::Stop);
    api.cloud().apply(&Proxmox::other_id(2), VmEvent::Delete);
    [stopped, destroyed].iter().for_each(|node| node.set_status(condition("Unknown")));
    stopped.wait(&controller, "the taint", |node| node.has_taint(SHUTDOWN));
    destroyed.wait(&controller, "the deletion", |node| !node.exists());
}

#[test]
fn a_host_that_answers_595_hides_only_its_own_vms_and_is_seldom_asked() {
    let (scene, api, nodes) = cluster_of::<12>("pve-595");
    let mut cloud = api.cloud();
    cloud.vms[1].entry["status"] = json!("stopped");
    cloud.vms[2..].iter_mut().for_each(|vm| vm.entry["node"] = json!("pve2"));
    cloud.unreachable_hosts.push("pve2");
    drop(cloud);
    nodes[1..].iter().for_each(|node| node.set_status(condition("Unknown")));
    let asked = || api.server.paths().iter().filter(|path| path.contains("/nodes/pve2/")).count();

    let audit = scene.audit_ids();
    assert_fields(audit.node(nodes[0].0), json!({"instance": "running", "findings": []}));
    assert_eq!(audit.kinds(nodes[1].0), ["instance-stopped"]);
    for node in nodes[2..].iter().map(|node| audit.node(node.0)) {
        assert!(node["instance"] == "unknown" && node["error"].as_str().unwrap().contains("pve2"), "{node}");
    }
    let by_audit = asked();
    assert!(by_audit <= 10, "{by_audit}");

    let controller = scene.controller(&[&EAGER[..], &["--listen", "127.0.0.1:0"]].concat());
    nodes[1].wait(&controller, "the taint", |node| node.has_taint(SHUTDOWN));
    wait_for_metric(&controller, r#"withheld{reason="no-answer"}"#, 10);
    assert_untouched(&controller, &nodes[2..]);
    assert!(asked() - by_audit <= 30, "{}", asked() - by_audit);
}
