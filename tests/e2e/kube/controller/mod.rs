//! `audit` and `controller` against a real kube-apiserver. Each test selects Nodes of its own, and has its own Lease.

mod addresses;
mod audit;
mod events;
mod findings;
mod incidents;
mod lifecycle;
pub mod manual;
mod nova;
mod operator;
mod placement;
mod proxmox;
mod proxmox_hosts;
mod remedies;
mod serving_certs;
mod slow;
mod sync;
mod takeover;
mod vsphere;

use serde_json::{Value, json};
use testkit::*;

use super::cluster::{Node, cluster};
use super::{NOT_READY, UNINITIALIZED};

const SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
/// As eager to delete as the settings allow.
const EAGER: [&str; 8] =
    ["--lifecycle", "delete", "--min-node-age", "0s", "--confirm-for", "200ms", "--refresh", "300ms"];

struct Scene {
    name: &'static str,
    root: Root,
    nodemeta: Nodemeta,
}

impl Scene {
    /// `root` holds the cloud's credentials.
    fn new(name: &'static str, root: Root) -> Self {
        root.write("kubeconfig", cluster().read("admin.kubeconfig"));
        let (selector, lease) = (format!("test={name}"), format!("default/{name}"));
        let nodemeta = Nodemeta::without_metadata(&root).with(&["--node-selector", &selector, "--lease", &lease]);
        Self { name, nodemeta: nodemeta.env("KUBECONFIG", &root.arg("kubeconfig")), root }
    }

    fn on_openstack(name: &'static str) -> (Self, OpenStackApi) {
        let api = OpenStackApi::start();
        (Self::new(name, Root::empty().cloud_conf(&api.cloud_conf())), api)
    }

    fn on<C: MockCloud>(name: &'static str) -> (Self, CloudApi<C>) {
        let api = CloudApi::start();
        (Self::new(name, api.workstation()), api)
    }

    fn create(&self, name: &str, mut object: Value) -> Node {
        object["metadata"]["labels"]["test"] = json!(self.name);
        Node(format!("{}-{name}", self.name).leak()).create(object)
    }

    /// `ready` is `True`, `False` or `Unknown`.
    fn node(&self, name: &str, provider_id: &str, ready: &str) -> Node {
        self.create(name, json!({"spec": {"providerID": provider_id}, "status": condition(ready)}))
    }

    fn controller(&self, flags: &[&str]) -> Running {
        self.nodemeta.spawn(&[&["controller", "--log", "debug"], flags].concat())
    }
}

fn condition(ready: &str) -> Value {
    json!({"conditions": [{"type": "Ready", "status": ready}]})
}

fn openstack(id: &str) -> String {
    format!("openstack:///{id}")
}

/// Lets a controller that refreshes often end this many listings more.
#[track_caller]
fn listings(controller: &Running, count: usize) {
    let ended = || controller.stderr().matches("a listing has ended").count();
    let goal = ended() + count;
    controller.wait_until("listings", || ended() >= goal);
}

/// The Nodes exist and have no taint of ours, long after an [`EAGER`] controller could have acted.
#[track_caller]
fn assert_untouched(controller: &Running, nodes: &[Node]) {
    listings(controller, 8);
    for node in nodes {
        assert!(node.exists(), "{}: {}", node.0, controller.stderr());
        assert_eq!(node.taints(), [NOT_READY], "{}: {}", node.0, controller.stderr());
    }
}

impl Node {
    fn exists(self) -> bool {
        cluster().request(None, "GET", &self.path(), &Value::Null)["kind"] == "Node"
    }

    fn set_status(self, status: Value) {
        cluster().admin("PATCH", &format!("{}/status", self.path()), &json!({"status": status}));
    }

    fn has_taint(self, key: &str) -> bool {
        self.taints().contains(&key.into())
    }
}

/// As a kubelet with `--cloud-provider=external` registers it.
fn joining(system_uuid: &str) -> Value {
    json!({
        "spec": {"taints": [{"key": UNINITIALIZED, "value": "true", "effect": "NoSchedule"}]},
        "status": {"nodeInfo": {"systemUUID": system_uuid}},
    })
}
