//! The chart's controller, with its own arguments and RBAC, between the real Nova and a real control plane.

use std::process::Command;

use serde_json::{Value, json};
use testkit::*;

use super::{OUT_OF_SERVICE, SHUTDOWN, condition, joining};
use crate::kube::chart::render;
use crate::kube::cluster::Cluster;
use crate::kube::nova::{Server, admin_cloud_conf};
use crate::kube::relay::Relay;
use crate::kube::{UNINITIALIZED, ZONE};

#[test]
fn a_stopped_vms_pod_is_freed_a_deleted_vms_node_goes_and_another_projects_stays() {
    let lab = OpenStackLab::shared();
    // Of its own, since the controller manager would taint every other test's Nodes.
    let cluster = Cluster::start(&["--port", "16446"]);
    let mut manager = Command::new(format!("{}/bin/kube-controller-manager", std::env::var("KUBE_TOOLS").unwrap()));
    manager.arg("--kubeconfig").arg(cluster.path("admin.kubeconfig"));
    manager.args([
        "--leader-elect=false",
        "--secure-port=0",
        "--controllers=nodelifecycle,podgc,taint-eviction-controller",
    ]);
    manager.args(["--node-monitor-period=1s", "--node-monitor-grace-period=5s", "--node-startup-grace-period=5s"]);
    let _manager = Running::start(manager);

    let values = "agent.enabled=false,controller.enabled=true,controller.credentialsSecret=cloud,\
                  controller.initializeNode=true,controller.lifecycle=delete,\
                  controller.settings.min-node-age=0s,controller.settings.confirm-for=2s,controller.settings.refresh=5s";
    let applied = cluster.sh(r#"kubectl apply --validate=strict -o json -f - <<<"$1""#, &[&render(&["--set", values])]);
    let applied: Value = serde_json::from_str(&applied).unwrap();
    let of_kind = |kind: &str| applied["items"].as_array().unwrap().iter().find(|object| object["kind"] == kind);
    assert_eq!(of_kind("DaemonSet"), None);
    let container = &of_kind("Deployment").unwrap()["spec"]["template"]["spec"]["containers"][0];
    let args: Vec<_> = container["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()).collect();

    let (stopped, deleted) = (Server::boot(lab, "41"), Server::boot(lab, "41"));
    for (name, id) in [("stopped", &stopped.id), ("deleted", &deleted.id)] {
        let mut node = joining(id);
        node["metadata"] = json!({"name": name});
        cluster.admin("POST", "nodes", &node);
    }
    cluster.sh("pod_token default work stopped", &[]);
    let ccm = r#"{apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {renewTime: "2099-01-01T00:00:00.000000Z"},
        metadata: {name: cloud-controller-manager, namespace: kube-system}}"#;
    cluster.sh(r#"kubectl create -f - <<<"---"$'\n'"$1""#, &[ccm]);

    let kubeconfig =
        cluster.sh(r#"token_kubeconfig "$(kubectl -n kube-system create token nodemeta-controller)""#, &[]);
    let _relay = Relay::start(&lab.netns, cluster.address());
    let start = |root: &Root| Nodemeta::inside(root, &lab.netns).with(&["--kubeconfig", &root.arg("kubeconfig")]);
    let root = Root::empty().file("kubeconfig", &kubeconfig).cloud_conf(&admin_cloud_conf(lab));
    let nodemeta = start(&root);
    let controller = nodemeta.spawn(&args);
    let get = |path: &str| cluster.request(None, "GET", path, &Value::Null);
    let wait = |what: &str, done: &dyn Fn() -> bool| {
        controller.wait_until(what, || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            done()
        });
    };
    let has_taint = |name: &str, key: &str| get(&format!("nodes/{name}"))["spec"]["taints"].to_string().contains(key);
    wait("both to be initialised", &|| !has_taint("stopped", UNINITIALIZED) && !has_taint("deleted", UNINITIALIZED));
    assert_eq!(get("nodes/stopped")["metadata"]["labels"][ZONE], "zone-a");

    stopped.act(&json!({"os-stop": null}));
    deleted.delete();
    wait("the taints", &|| has_taint("stopped", SHUTDOWN) && has_taint("stopped", OUT_OF_SERVICE));
    wait("the Node to go", &|| get("nodes/deleted")["reason"] == "NotFound");
    wait("the Pod to go", &|| get("namespaces/default/pods/work-stopped")["reason"] == "NotFound");

    stopped.wait_for("SHUTOFF");
    stopped.act(&json!({"os-start": null}));
    stopped.wait_for("ACTIVE");
    wait("the taints to go", &|| {
        cluster.admin("PATCH", "nodes/stopped/status", &json!({"status": condition("True")}));
        !has_taint("stopped", SHUTDOWN) && !has_taint("stopped", OUT_OF_SERVICE)
    });
    let log = controller.stop().success().stderr;
    assert!(log.contains("a cloud controller renews") && !log.contains("may not") && !log.contains("403"), "{log}");

    // To a member of another project, that VM gets the same 404 as a deleted one.
    let root = Root::empty().file("kubeconfig", &kubeconfig);
    let nodemeta = start(&root).with(&["--cloud-config", lab.var("LAB_CLOUD_CONF"), "--log", "debug"]);
    let controller = nodemeta.spawn(&args);
    controller.wait_until("the Node to fall silent", || {
        get("nodes/stopped")["status"]["conditions"][0]["status"] == "Unknown"
    });
    controller.wait_for_log("nothing proves that it was deleted");
    super::listings(&controller, 2);
    assert!(get("nodes/stopped")["kind"] == "Node" && !has_taint("stopped", OUT_OF_SERVICE));
}
