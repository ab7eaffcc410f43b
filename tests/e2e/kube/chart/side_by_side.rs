//! Several releases in one cluster, with the values that the manual gives.

use serde_json::{Value, json};
use testkit::*;

use super::{CONTROLLER, Release, helm};
use crate::kube::UNINITIALIZED;
use crate::kube::cluster::{Node, cluster};
use crate::kube::controller::manual::shown;

/// Installs the manual's values file `NAME.yaml`, made eager.
/// Both releases select the same Nodes, so that only the controllers themselves keep them apart.
fn install(name: &'static str) -> Release {
    let page = std::fs::read_to_string(repo("docs/guide/mixed-clusters.md")).unwrap();
    let (_, rest) = page.split_once(&format!("```yaml\n# {name}.yaml\n")).unwrap();
    let root = Root::empty().file("values.yaml", rest.split_once("```").unwrap().0);
    let settings = json!({"node-selector": "test=mixed", "min-node-age": 0, "confirm-for": "200ms", "refresh": "1s"});
    root.write("eager.yaml", json!({"controller": {"settings": settings}}).to_string());
    Release::install(name, &["--values", &root.arg("values.yaml"), "--values", &root.arg("eager.yaml")])
}

fn join(name: &'static str, scheme: &str, id: &str) -> Node {
    Node(name).create(json!({
        "metadata": {"labels": {"test": "mixed"}},
        "spec": {
            "providerID": format!("{scheme}{id}"),
            "taints": [{"key": UNINITIALIZED, "value": "true", "effect": "NoSchedule"}],
        },
        "status": {"nodeInfo": {"systemUUID": id}, "conditions": [{"type": "Ready", "status": "True"}]},
    }))
}

/// The accounts that have written to the Node.
fn writers(node: Node) -> Vec<Value> {
    let mut accounts = Vec::from_iter(node.writes().iter().map(|write| write["user"]["username"].clone()));
    accounts.dedup();
    accounts
}

#[test]
fn two_clouds_controllers_each_initialise_and_delete_only_their_own_nodes() {
    let (nova, proxmox) = (OpenStackApi::start(), CloudApi::<Proxmox>::start());
    let second_vm = Proxmox::other_id(1);
    proxmox.cloud().add(&second_vm, "worker-2");
    let releases = [install("openstack"), install("proxmox")];
    let roots = [Root::empty().cloud_conf(&nova.cloud_conf()), proxmox.workstation()];
    let runners = [0, 1].map(|n| releases[n].nodemeta(&roots[n]));
    let controllers = [0, 1].map(|n| runners[n].spawn(&releases[n].args()));

    let kept = [join("mixed-a", "openstack:///", SERVER1), join("mixed-b", "proxmox://", ID)];
    let doomed = [join("mixed-c", "openstack:///", SERVER2), join("mixed-d", "proxmox://", &second_vm)];
    for (n, controller) in controllers.iter().enumerate() {
        for node in [kept[n], doomed[n]] {
            node.wait(controller, "the taint to go", |node| !node.taints().contains(&UNINITIALIZED.into()));
            node.wait_for_label(controller, "nodemeta/cloud", releases[n].name);
        }
    }
    let is_recorded = |node: Node| node.get()["metadata"]["annotations"]["nodemeta/seen-by"].is_string();
    doomed[1].wait(&controllers[1], "the record that its VM was seen", is_recorded);

    nova.cloud().servers.retain(|server| server["id"] != SERVER2);
    nova.cloud().deleted.push(SERVER2.into());
    proxmox.cloud().vms.truncate(1);
    for node in doomed {
        let silent = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
        cluster().admin("PATCH", &format!("{}/status", node.path()), &silent);
    }
    for (n, controller) in controllers.iter().enumerate() {
        let is_gone = |node: Node| cluster().request(None, "GET", &node.path(), &Value::Null)["code"] == 404;
        doomed[n].wait(controller, "the deletion", is_gone);
    }
    for (n, controller) in controllers.into_iter().enumerate() {
        let log = controller.stop().success().stderr;
        assert!(!log.contains("may not"), "{log}");
        let account = format!("system:serviceaccount:default:{}-nodemeta-controller", releases[n].name);
        assert_eq!([writers(kept[n]), writers(doomed[n])], [[json!(account)], [json!(account)]]);
        assert_eq!(kept[n].get()["kind"], "Node");
    }
}

#[test]
fn whole_releases_install_side_by_side_and_the_notes_name_a_shared_port() {
    let install = |name: &str, port: u16| {
        let values = format!("{CONTROLLER},grafanaDashboard.enabled=true,controller.listen.port={port}");
        helm(cluster(), &["install", name, "chart", "--namespace=regions", "--create-namespace", "--set", &values])
    };
    let warning = "Give each release its own controller.listen.port";
    assert!(!install("north", 19744).contains(warning));
    assert!(!install("south", 19745).contains(warning));
    let notes = install("west", 19744);
    assert!(notes.contains(warning) && notes.contains("north-nodemeta-controller has port 19744"), "{notes}");
}

#[test]
fn each_command_in_the_notes_works() {
    let values = format!("{CONTROLLER},controller.approveServingCerts=true");
    let notes = helm(cluster(), &["install", "noted", "chart", "--set", &values]);
    let commands = Vec::from_iter(notes.lines().filter(|line| line.starts_with("  kubectl ")));
    assert_eq!(commands.len(), 7, "{notes}");
    // Nothing runs the pods here, so nothing else makes the Lease or ends the rollout.
    let lease = "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: noted-nodemeta-controller}}";
    cluster().sh(r#"kubectl create -f - <<<"---"$'\n'"$1""#, &[lease]);
    cluster().sh(&commands.join("\n").replace("rollout status", "rollout status --watch=false"), &[]);
}

#[test]
fn the_notes_in_the_manual_are_helms() {
    for name in ["nodemeta", "openstack"] {
        let install = ["install", name, "chart", "--namespace=kube-system", "--dry-run=client", "--set", CONTROLLER];
        let notes = helm(cluster(), &install);
        for block in shown(&format!("notes of {name}")) {
            assert!(notes.contains(&block), "Helm does not print:\n{block}");
        }
    }
}
