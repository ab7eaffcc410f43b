//! The pods on a fresh cluster, under the real scheduler and workload controllers. The test plays the kubelet.

use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use testkit::Running;

use super::{CONTROLLER, helm};
use crate::kube::cluster::Cluster;
use crate::kube::{NOT_READY, UNINITIALIZED};

fn control_plane(cluster: &Cluster, program: &str, options: &[&str]) -> Running {
    let mut command = Command::new(format!("{}/bin/{program}", std::env::var("KUBE_TOOLS").unwrap()));
    command.arg("--kubeconfig").arg(cluster.path("admin.kubeconfig"));
    command.args(["--leader-elect=false", "--secure-port=0"]).args(options);
    Running::start(command)
}

fn add_node(cluster: &Cluster, name: &str, taints: &[&str]) {
    let taints = Vec::from_iter(taints.iter().map(|key| json!({"key": key, "effect": "NoSchedule"})));
    let room = json!({"cpu": "2", "memory": "2Gi", "pods": "10"});
    let node = json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/os": "linux"}},
        "spec": {"taints": taints},
        "status": {"capacity": room, "allocatable": room},
    });
    cluster.admin("POST", "nodes", &node);
}

/// Starts and ends the pods that have a node. Returns those of the app `name` that run.
fn run_pods(cluster: &Cluster, name: &str) -> Vec<Value> {
    let list = cluster.admin("GET", "namespaces/default/pods?fieldSelector=spec.nodeName!%3D", &Value::Null);
    let mut running = Vec::new();
    for pod in list["items"].as_array().unwrap() {
        let path = format!("namespaces/default/pods/{}", pod["metadata"]["name"].as_str().unwrap());
        if pod["metadata"]["deletionTimestamp"].is_string() {
            cluster.request(None, "DELETE", &path, &json!({"gracePeriodSeconds": 0}));
        } else if pod["status"]["phase"] == "Pending" {
            let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            cluster.request(None, "PATCH", &format!("{path}/status"), &json!({"status": status}));
        } else if pod["metadata"]["labels"]["app.kubernetes.io/name"] == name {
            running.push(pod.clone());
        }
    }
    running
}

#[test]
fn on_one_tainted_node_both_pods_start_and_a_restart_replaces_them() {
    // Of its own, since these would make pods of every other test's workloads.
    let cluster = Cluster::start(&["--port", "16453"]);
    let controllers = "--controllers=deployment,replicaset,daemonset";
    let _manager = control_plane(&cluster, "kube-controller-manager", &[controllers]);
    let scheduler = control_plane(&cluster, "kube-scheduler", &[]);
    let fresh = [
        UNINITIALIZED,
        NOT_READY,
        "node-role.kubernetes.io/control-plane",
        "node.cilium.io/agent-not-ready",
        "node.cluster.x-k8s.io/uninitialized",
    ];
    add_node(&cluster, "fresh", &fresh);
    add_node(&cluster, "dead", &["node.kubernetes.io/unreachable"]);
    add_node(&cluster, "cordoned", &["node.kubernetes.io/unschedulable"]);
    helm(&cluster, &["install", "nodemeta", "chart", "--set", CONTROLLER]);

    let wait_for = |what: &str, name: &str, count: usize, wanted: &dyn Fn(&Value) -> bool| {
        scheduler.wait_until(what, || {
            std::thread::sleep(Duration::from_millis(150));
            let pods = run_pods(&cluster, name);
            pods.len() == count && pods.iter().all(wanted)
        });
    };
    let is_on_fresh = |pod: &Value| pod["spec"]["nodeName"] == "fresh";
    wait_for("one replica", "nodemeta-controller", 1, &is_on_fresh);
    wait_for("an agent on each node", "nodemeta", 3, &|_| true);

    cluster.sh("kubectl rollout restart deployment/nodemeta-controller daemonset/nodemeta", &[]);
    let is_new = |pod: &Value| pod["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string();
    wait_for("a new replica", "nodemeta-controller", 1, &|pod| is_new(pod) && is_on_fresh(pod));
    wait_for("new agents", "nodemeta", 3, &is_new);

    add_node(&cluster, "second", &fresh);
    wait_for("the second replica", "nodemeta-controller", 2, &is_new);
    cluster.sh("kubectl rollout status deployment/nodemeta-controller --timeout=60s", &[]);
}
