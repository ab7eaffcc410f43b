//! Each `kubectl` command that a remedy or `nodemeta/status` gives is typed as it stands, and ends the matter.

use serde_json::json;
use testkit::*;

use super::operator::{STATUS, follow};
use super::{EAGER, OUT_OF_SERVICE, SHUTDOWN, Scene, condition, joining, openstack};
use crate::kube::cluster::{Node, cluster};
use crate::kube::{NOT_READY, UNINITIALIZED};

const CINDER_ZONE: &str = "topology.cinder.csi.openstack.org/zone";

/// A plain `kubectl drain` refuses such a Node, and nearly every real one is such.
fn run_a_daemonsets_pod_on(node: Node) {
    let (labels, spec) =
        (json!({"app": "drained"}), json!({"nodeName": node.0, "containers": [{"name": "a", "image": "a"}]}));
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "drained", "uid": "1", "controller": true});
    let objects = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}},
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "drained"},
         "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}},
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "drained", "ownerReferences": [owner]}, "spec": spec},
    ]});
    let script = r#"kubectl create namespace drained && kubectl -n drained create -f - <<<"$1""#;
    cluster().sh(script, &[&objects.to_string()]);
}

#[test]
fn the_commands_in_audits_remedies_work() {
    let (scene, api) = Scene::on_openstack("remedy");
    api.cloud().deleted.push(ID.into());
    api.cloud().servers[2]["status"] = json!("ACTIVE");
    let tainted = scene.node("tainted", &openstack(SERVER1), "True");
    tainted.patch(json!({
        "metadata": {"annotations": {"nodemeta/taints": format!("{SHUTDOWN},{OUT_OF_SERVICE}")}},
        "spec": {"taints": [
            {"key": SHUTDOWN, "effect": "NoSchedule"},
            {"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"},
        ]},
    }));
    tainted.set_label(CINDER_ZONE, Some("zone-b"));
    let renamed = scene.node("k3s", "k3s://worker-2", "True");
    renamed.set_status(json!({"nodeInfo": {"systemUUID": SERVER2}}));
    run_a_daemonsets_pod_on(renamed);
    let former = scene.node("former", &openstack(SERVER3), "Unknown");
    scene.node("present", &openstack(SERVER3), "True");
    let deleted = scene.node("deleted", &openstack(ID), "Unknown");
    let unseen = scene.node("unseen", &openstack(&OpenStack::other_id(1)), "Unknown");
    let metal = scene.create("metal", joining(&OpenStack::other_id(2)));

    let audit = scene.audit_ids();
    assert_eq!(audit.kinds(former.0), ["duplicate-instance", "kubelet-silent"]);
    follow(audit.remedy(former.0, "duplicate-instance"));
    let expected: [(_, &[_]); 5] = [
        (tainted, &["stale-taint", "stale-taint", "storage-zone-differs"]),
        (renamed, &["provider-id-differs"]),
        (deleted, &["instance-deleted"]),
        (unseen, &["instance-unseen"]),
        (metal, &["uninitialized"]),
    ];
    let storage = json!({"key": CINDER_ZONE, "node": "zone-b", "cloud": "zone-a"});
    assert_fields(audit.finding(tainted.0, "storage-zone-differs"), storage);
    for (node, kinds) in expected {
        assert_eq!(audit.kinds(node.0), kinds);
        audit.node(node.0)["findings"].as_array().unwrap().iter().for_each(|it| follow(it["remedy"].as_str().unwrap()));
    }
    // The storage plugin restarts.
    assert_eq!(tainted.label(CINDER_ZONE), None);
    tainted.set_label(CINDER_ZONE, Some("zone-a"));
    let table = scene.nodemeta.run(&["audit", "--publish", "provider-id"]).success().stdout;
    assert!(table.ends_with("0 findings in 3 Nodes, 1 foreign, 2 running\n"), "{table}");
}

#[test]
fn each_of_several_remedies_names_its_nodes_and_a_dry_run_asks_for_no_setting_that_it_has() {
    let (scene, _api) = Scene::on_openstack("which");
    for (name, id) in [("a", SERVER1), ("b", SERVER2), ("metal", ID)] {
        scene.create(name, joining(id));
    }
    let table = scene.nodemeta.run(&["audit"]).exits(5).stdout;
    for start in ["which-a and 1 other: run the controller", "which-metal: these credentials", "  run the agent"] {
        assert!(table.contains(start), "{table}");
    }
    let controller = scene.controller(&["--initialize-node", "--dry-run"]);
    controller.wait_for_log("Node which-a: uninitialized; run the controller without dry-run");
    assert!(!controller.stop().success().stderr.contains("with sync-node"));
}

#[test]
fn no_remedy_deletes_a_ready_node_of_another_project_or_an_etcd_member() {
    let (scene, api) = Scene::on_openstack("safe");
    api.cloud().deleted.push(ID.into());
    let elsewhere = scene.node("elsewhere", &openstack(&OpenStack::other_id(1)), "True");
    let recreated = scene.node("etcd", &openstack(ID), "True");
    recreated.set_label("node-role.kubernetes.io/etcd", Some("true"));
    recreated.set_status(json!({"nodeInfo": {"systemUUID": SERVER1}}));
    let audit = scene.audit_ids();
    for (node, kind, words) in
        [(elsewhere, "instance-unseen", "another project"), (recreated, "provider-id-differs", "etcd membership")]
    {
        let remedy = audit.remedy(node.0, kind);
        assert!(remedy.contains(words) && !remedy.contains("kubectl"), "{remedy}");
    }
    recreated.delete();
}

#[test]
fn the_commands_in_a_nodes_status_work() {
    let (scene, api) = Scene::on_openstack("status");
    api.cloud().deleted.push(ID.into());
    let metal = scene.create("metal", joining(&OpenStack::other_id(2)));
    let unseen = scene.node("unseen", &openstack(&OpenStack::other_id(1)), "Unknown");
    let master = scene.node("master", &openstack(ID), "Unknown");
    master.set_label("node-role.kubernetes.io/control-plane", Some(""));
    let paused = scene.create("paused", joining(SERVER1));
    paused.patch(json!({"metadata": {"annotations": {"nodemeta/paused": "true"}}}));
    let controller = scene.controller(&[&EAGER[..], &["--initialize-node"]].concat());

    follow(&metal.wait_for_status(&controller, "the Node stays uninitialized"));
    metal.set_status(condition("True"));
    metal.wait(&controller, "the status to go", |node| node.annotation_text(STATUS).is_empty());
    assert_eq!(metal.taints(), [NOT_READY]);

    for (node, cause) in [(unseen, "nothing proves"), (master, "remove its etcd member")] {
        follow(&node.wait_for_status(&controller, cause));
        assert!(!node.exists());
    }

    // Nothing is written to a paused Node, so only the log has the remedy.
    let marker = format!("Node {}: uninitialized;", paused.0);
    controller.wait_for_log(&marker);
    follow(controller.stderr().lines().find(|line| line.contains(&marker)).unwrap());
    paused.wait(&controller, "the taint to go", |node| !node.has_taint(UNINITIALIZED));
}

/// In a year long past, so that only the change shows that the kubelet runs.
fn renew_lease(node: Node, second: usize) {
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": node.0},
        "spec": {"renewTime": format!("2020-01-01T00:{:02}:{:02}.000000Z", second / 60 % 60, second % 60)},
    });
    cluster().sh(r#"kubectl -n kube-node-lease apply --server-side -f - <<<"$1""#, &[&lease.to_string()]);
}

#[test]
fn a_kubelet_that_contradicted_the_cloud_keeps_its_node_until_the_operator_says_otherwise() {
    let (scene, api) = Scene::on_openstack("contradicted");
    api.cloud().deleted.push(ID.into());
    let node = scene.node("a", &openstack(ID), "True");
    let controller = scene.controller(&EAGER);
    let mut seconds = 0..;
    controller.wait_until("the contradiction", || {
        renew_lease(node, seconds.next().unwrap());
        node.annotation_text("nodemeta/contradicted") == "true"
    });
    controller.stop().success();

    node.set_status(condition("Unknown"));
    let controller = scene.controller(&EAGER);
    let status = node.wait_for_status(&controller, "its kubelet reported while the cloud said so");
    let command = |text: &str| text[text.find("kubectl").unwrap()..].to_owned();
    assert_eq!(command(scene.audit_ids().remedy(node.0, "instance-contradicted")), command(&status));
    assert_eq!(node.taints(), [NOT_READY]);
    follow(&status);
    node.wait(&controller, "the deletion", |node| !node.exists());
}
