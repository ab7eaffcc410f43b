//! Taints, deletion and the Lease.

use std::time::{Duration, Instant};

use serde_json::json;
use testkit::*;

use super::{EAGER, OUT_OF_SERVICE, SHUTDOWN, Scene, assert_untouched, condition, joining, listings, openstack};
use crate::kube::cluster::cluster;
use crate::kube::{NOT_READY, UNINITIALIZED};

fn metrics(controller: &Running) -> String {
    controller.wait_for_log("listening on ");
    let log = controller.stderr();
    let address = log.split("listening on ").nth(1).unwrap().lines().next().unwrap();
    run_tool(std::process::Command::new("curl").args(["-sS", "--noproxy", "*", &format!("http://{address}/metrics")]))
}

#[test]
fn by_default_and_in_a_dry_run_it_only_reports() {
    let (scene, api) = Scene::on_openstack("report");
    api.cloud().deleted.push(ID.into());
    let nodes = [scene.node("gone", &openstack(ID), "Unknown"), scene.node("off", &openstack(SERVER3), "Unknown")];
    let dry = scene.controller(&[&EAGER[..], &["--dry-run", "--sync-node"]].concat());
    for text in ["would add the taint", "would set label", "would delete the Node"] {
        dry.wait_for_log(text);
    }
    assert_untouched(&dry, &nodes);
    assert_eq!(nodes[0].events("NodeDiffers"), [""; 0]);

    let controller = scene.controller(&[&EAGER[2..], &["--listen", "127.0.0.1:0"]].concat());
    assert_untouched(&controller, &nodes);
    nodes[0].wait(&controller, "the Event", |node| node.events("NodeDiffers").len() == 1);
    assert_eq!(nodes.map(|node| node.writes().len()), [0, 0]);
    let page = metrics(&controller);
    for line in [
        "leader 1",
        r#"nodes{state="deleted"} 1"#,
        r#"findings{kind="label-missing"} 1"#,
        r#"actions_total{action="delete"} 0"#,
    ] {
        assert!(page.contains(&format!("\nnodemeta_controller_{line}\n")), "{line}: {page}");
    }
    // The manual lists every metric, and the alert rules use no other.
    let read = |path| std::fs::read_to_string(repo(path)).unwrap();
    let served: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    assert!(served.iter().all(|name| read("docs/reference/metrics.md").contains(name)), "{served:?}");
    let rules = read("packaging/kubernetes/alerts.yaml");
    let words = rules.split(|c: char| !c.is_alphanumeric() && c != '_');
    for used in words.filter(|word| word.starts_with("nodemeta_controller_")) {
        assert!(served.iter().any(|name| used.starts_with(name)), "{used}");
    }
}

#[test]
fn a_stopped_vm_is_evicted_only_at_rest_and_when_its_kubelet_is_silent() {
    let (scene, api) = Scene::on_openstack("stopped");
    api.cloud().servers[2]["OS-EXT-STS:task_state"] = json!("powering-on");
    let node = scene.node("a", &openstack(SERVER3), "Unknown");
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": node.0},
        "spec": {"renewTime": "2099-01-01T00:00:00.000000Z"},
    });
    cluster().sh(r#"kubectl -n kube-node-lease create -f - <<<"$1""#, &[&lease.to_string()]);
    let controller = scene.controller(&EAGER);
    controller.wait_for_log("a task is under way");
    api.cloud().servers[2]["OS-EXT-STS:task_state"] = json!(null);
    controller.wait_for_log("its kubelet may still report");
    listings(&controller, 4);
    assert_eq!(node.taints(), [NOT_READY, SHUTDOWN]);

    cluster().sh(r#"kubectl -n kube-node-lease delete lease "$1""#, &[node.0]);
    node.wait(&controller, "the eviction", |node| node.has_taint(OUT_OF_SERVICE));
    assert_eq!(
        node.get()["spec"]["taints"][2],
        json!({"key": OUT_OF_SERVICE, "value": "nodeshutdown", "effect": "NoExecute"})
    );

    // Lifting them needs no word from the cloud.
    api.nova.set_handler(|_| Reply::status(403));
    node.set_status(condition("True"));
    node.wait(&controller, "the taints to go", |node| node.taints() == [NOT_READY]);
    assert!(node.get()["metadata"]["annotations"].is_null());
}

#[test]
fn a_proven_deletion_takes_the_node_but_no_control_plane_paused_or_own_one() {
    let (scene, api) = Scene::on_openstack("deleted");
    api.cloud().deleted.push(ID.into());
    let [worker, master, paused, own] =
        ["worker", "master", "paused", "own"].map(|name| scene.node(name, &openstack(ID), "Unknown"));
    master.set_label("node-role.kubernetes.io/control-plane", Some(""));
    paused.patch(json!({"metadata": {"annotations": {"nodemeta/paused": "true"}}}));
    let uid = worker.get()["metadata"]["uid"].take();
    let controller = scene.controller(&[&EAGER[..], &["--node-name", own.0, "--listen", "127.0.0.1:0"]].concat());
    // An expired token is replaced.
    listings(&controller, 1);
    api.cloud().tokens.clear();
    worker.wait(&controller, "the deletion", |node| node.events("DeletingNode").len() == 1);
    controller.wait_for_log("see delete-control-plane");
    assert_untouched(&controller, &[paused, own]);
    assert!(master.exists() && !worker.exists());
    let preconditions = worker.writes().pop().unwrap()["requestObject"]["preconditions"].take();
    assert!(preconditions["uid"] == uid && preconditions["resourceVersion"].is_string(), "{preconditions}");
    assert!(metrics(&controller).contains(r#"withheld{reason="control-plane"} 1"#));
}

#[test]
fn where_there_can_be_no_proof_a_vm_that_was_seen_and_is_missed_loses_its_node() {
    let (scene, api) = Scene::on::<Ovirt>("missed");
    api.cloud().add(&Ovirt::other_id(1), "other");
    let witness = scene.node("witness", &format!("ovirt://{ID}"), "True");
    let node = scene.node("a", &format!("ovirt://{}", Ovirt::other_id(1)), "True");
    let controller = scene.controller(&EAGER);
    node.wait(&controller, "the record", |node| node.get()["metadata"]["annotations"]["nodemeta/seen-by"].is_string());
    api.cloud().vms.truncate(1);
    node.set_status(condition("Unknown"));
    node.wait(&controller, "the deletion", |node| !node.exists());
    assert!(!json!(node.writes()).to_string().contains(OUT_OF_SERVICE));
    assert_untouched(&controller, &[witness]);
}

#[test]
fn a_leader_whose_lease_was_taken_does_nothing() {
    let (scene, api) = Scene::on_openstack("ousted");
    api.cloud().deleted.push(ID.into());
    let nodes = [scene.node("gone", &openstack(ID), "True"), scene.node("off", &openstack(SERVER3), "True")];
    let controller = scene.controller(&EAGER);
    listings(&controller, 1);
    let taken = r#"{"spec": {"holderIdentity": "another", "renewTime": "2099-01-01T00:00:00.000000Z"}}"#;
    cluster().sh(r#"kubectl patch lease ousted --type merge -p "$1""#, &[taken]);
    nodes.iter().for_each(|node| node.set_status(condition("Unknown")));
    controller.wait_for_log("has lost the Lease");
    assert_eq!(nodes.map(|node| node.writes().len()), [0, 0]);
}

#[test]
fn when_the_leader_is_killed_another_acts() {
    let (scene, api) = Scene::on_openstack("failover");
    let mut first = scene.controller(&["--initialize-node"]);
    listings(&first, 1);
    let second = scene.controller(&["--initialize-node", "--listen", "127.0.0.1:0"]);
    second.wait_until("readiness", || metrics(&second).contains("controller_ready 1"));
    assert!(metrics(&second).contains("controller_leader 0"));
    assert_eq!(api.requests(), (1, 1));

    first.signal(Signal::Kill);
    let (killed, node) = (Instant::now(), scene.create("a", joining(SERVER1)));
    node.wait(&second, "the taint to go", |node| !node.has_taint(UNINITIALIZED));
    assert!(killed.elapsed() > Duration::from_secs(5), "it did not wait for the Lease to expire");
    second.stop().success();
    assert_eq!(cluster().sh("kubectl get lease failover -o jsonpath={.spec.holderIdentity}", &[]), "");
}
