//! The chart's controller, with its own arguments and RBAC, between the real Nova and a real control plane.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testkit::*;

use super::operator::{Audit, STATUS, commands_in};
use super::{OUT_OF_SERVICE, SHUTDOWN, condition, joining, listings, openstack};
use crate::kube::chart::render;
use crate::kube::cluster::Cluster;
use crate::kube::nova::{Server, admin_token};
use crate::kube::relay::Relay;
use crate::kube::{UNINITIALIZED, ZONE};

/// The cloud's administrator.
struct Admin {
    lab: &'static OpenStackLab,
    token: String,
}

impl Admin {
    fn call(&self, method: &str, url: &str, body: &Value) -> Value {
        let token = format!("X-Auth-Token: {}", self.token);
        let more = ["-X", method, "-H", &token, "-H", "OpenStack-API-Version: compute 2.11"];
        serde_json::from_str(&self.lab.curl(url, body, &more)).unwrap_or_default()
    }

    /// An application credential that reads only the admin's project: its URL, and a cloud config.
    fn new_credential(&self, name: &str) -> (String, String) {
        let keystone = self.lab.var("OS_AUTH_URL");
        let user = self.call("GET", &format!("{keystone}/users?name=admin"), &Value::Null)["users"][0]["id"].take();
        let url = format!("{keystone}/users/{}/application_credentials", user.as_str().unwrap());
        let wish = json!({"application_credential": {"name": name, "secret": "fake-b", "roles": [{"name": "reader"}]}});
        let id = self.call("POST", &url, &wish)["application_credential"]["id"].as_str().unwrap().to_owned();
        let login = format!("application-credential-id = {id}\napplication-credential-secret = fake-b");
        (format!("{url}/{id}"), format!("[Global]\nauth-url = {keystone}\nregion = RegionOne\n{login}\n"))
    }

    /// Zone B's only host, on which no other test boots a server.
    fn force_down_host(&self, is_down: bool) {
        let url = format!("{}/os-services/force-down", self.lab.var("LAB_COMPUTE_URL"));
        self.call("PUT", &url, &json!({"host": "compute-2", "binary": "nova-compute", "forced_down": is_down}));
    }

    /// Types the remedy's command as it stands.
    fn follow(&self, remedy: &str) {
        let mut shell = self.lab.netns.command("sh");
        shell.envs([("OS_USERNAME", "admin"), ("OS_PROJECT_NAME", "admin"), ("no_proxy", "*")]);
        shell.env("OS_PASSWORD", self.lab.var("LAB_ADMIN_PASSWORD"));
        run_tool(shell.args(["-c", commands_in(remedy, "openstack")[0]]));
    }
}

#[test]
fn stopped_vms_are_evicted_and_return_deleted_ones_lose_their_nodes_and_another_projects_stays() {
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
                  controller.settings.min-node-age=0s,controller.settings.confirm-for=2s";
    let applied = cluster.sh(r#"kubectl apply --validate=strict -o json -f - <<<"$1""#, &[&render(&["--set", values])]);
    let applied: Value = serde_json::from_str(&applied).unwrap();
    let of_kind = |kind: &str| applied["items"].as_array().unwrap().iter().find(|object| object["kind"] == kind);
    assert_eq!(of_kind("DaemonSet"), None);
    let container = &of_kind("Deployment").unwrap()["spec"]["template"]["spec"]["containers"][0];
    let args: Vec<_> = container["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()).collect();

    let admin = Admin { lab, token: admin_token(lab) };
    let [stopped, shelved, deleted, deleted_on_shelf] = [(); 4].map(|()| Server::boot(lab, "41"));
    let on_dead_host = Server::boot_in(lab, "41", "zone-b");
    let ccm = r#"{apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {renewTime: "2099-01-01T00:00:00.000000Z"},
        metadata: {name: cloud-controller-manager, namespace: kube-system}}"#;
    let kubeconfig =
        cluster.sh(r#"token_kubeconfig "$(kubectl -n kube-system create token nodemeta-controller)""#, &[]);
    let _relay = Relay::start(&lab.netns, cluster.address());
    let (old_credential, old_config) = admin.new_credential("old");
    let root = Root::empty().file("kubeconfig", &kubeconfig).cloud_conf(&old_config);
    let nodemeta = Nodemeta::inside(&root, &lab.netns).with(&["--kubeconfig", &root.arg("kubeconfig")]);
    let start = |refresh| nodemeta.spawn(&[&args[..], &["--log", "debug", "--refresh", refresh]].concat());
    let get = |path: &str| cluster.request(None, "GET", path, &Value::Null);
    let has_taint = |name: &str, key: &str| get(&format!("nodes/{name}"))["spec"]["taints"].to_string().contains(key);
    let wait = |controller: &Running, what: &str, done: &dyn Fn() -> bool| {
        controller.wait_until(what, || {
            std::thread::sleep(Duration::from_millis(500));
            done()
        });
    };

    // No listing comes to the aid of the Nodes that join during the rotation.
    let controller = start("1h");
    controller.wait_for_log("a listing has ended");
    root.write("etc/kubernetes/cloud.conf", admin.new_credential("new").1);
    admin.call("DELETE", &old_credential, &Value::Null);
    let servers = [
        ("stopped", &stopped),
        ("shelved", &shelved),
        ("deleted", &deleted),
        ("deleted-on-shelf", &deleted_on_shelf),
        ("on-dead-host", &on_dead_host),
    ];
    for (name, server) in servers {
        let mut node = joining(&server.id);
        node["metadata"] = json!({"name": name});
        cluster.admin("POST", "nodes", &node);
        let joined = Instant::now();
        wait(&controller, "the taint to go", &|| !has_taint(name, UNINITIALIZED));
        println!("after the rotation, Node {name} waited {:.1?}", joined.elapsed());
    }
    assert_eq!(get("nodes/stopped")["metadata"]["labels"][ZONE], "zone-a");
    cluster.sh("pod_token default work stopped", &[]);
    cluster.sh(r#"kubectl create -f - <<<"---"$'\n'"$1""#, &[ccm]);
    // To these credentials, it gets the same 404 as a deleted server.
    let spec = json!({"providerID": openstack(lab.server(1, "ID"))});
    cluster.admin("POST", "nodes", &json!({"metadata": {"name": "other-project"}, "spec": spec}));

    stopped.act(&json!({"os-stop": null}));
    deleted.delete();
    [&shelved, &deleted_on_shelf].iter().for_each(|server| server.act(&json!({"shelve": null})));
    [&shelved, &deleted_on_shelf].iter().for_each(|server| server.wait_for("SHELVED_OFFLOADED"));
    deleted_on_shelf.delete();
    admin.force_down_host(true);
    on_dead_host.delete();
    admin.force_down_host(false);
    controller.wait_for_log("the cloud accepts the new credentials");
    let mut log = controller.stop().success().stderr;

    let controller = start("3s");
    for name in ["stopped", "shelved"] {
        wait(&controller, "the taints", &|| has_taint(name, SHUTDOWN) && has_taint(name, OUT_OF_SERVICE));
    }
    for path in
        ["nodes/deleted", "nodes/deleted-on-shelf", "nodes/on-dead-host", "namespaces/default/pods/work-stopped"]
    {
        wait(&controller, &format!("{path} to go"), &|| get(path)["reason"] == "NotFound");
    }

    let audit = Audit::of(&nodemeta, &["--publish", "provider-id"]);
    for (name, server) in [("stopped", &stopped), ("shelved", &shelved)] {
        admin.follow(audit.remedy(name, "instance-stopped"));
        server.wait_for("ACTIVE");
        wait(&controller, "the taints to go", &|| {
            cluster.admin("PATCH", &format!("nodes/{name}/status"), &json!({"status": condition("True")}));
            !has_taint(name, SHUTDOWN) && !has_taint(name, OUT_OF_SERVICE)
        });
    }

    listings(&controller, 1);
    assert_eq!(audit.kinds("other-project"), ["instance-unseen"]);
    let node = get("nodes/other-project");
    assert_eq!(node["status"]["conditions"][0]["status"], "Unknown");
    assert!(node["metadata"]["annotations"][STATUS].as_str().unwrap().contains("nothing proves that it was deleted"));
    assert!(!has_taint("other-project", OUT_OF_SERVICE));
    log += &controller.stop().success().stderr;
    assert!(log.contains("a cloud controller renews") && !log.contains("may not") && !log.contains(" 403"), "{log}");
}
