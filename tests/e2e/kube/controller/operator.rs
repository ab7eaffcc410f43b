//! What an operator reads and types.

use std::process::Command;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use serde_json::{Value, json};
use testkit::*;

use super::Scene;
use crate::kube::cluster::{Cluster, Node, cluster};

pub const STATUS: &str = "nodemeta/status";
pub const SEEN_BY: &str = "nodemeta/seen-by";
/// Leaves labels and addresses out of the comparison, for Nodes that have none.
pub const IDS_ONLY: [&str; 2] = ["--publish", "provider-id"];

/// `audit -o json`, with any exit code that comes with a report.
pub struct Audit(pub Value);

impl Audit {
    #[track_caller]
    pub fn of(nodemeta: &Nodemeta, flags: &[&str]) -> Self {
        Self(nodemeta.run(&[&["audit", "-o", "json"], flags].concat()).json())
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> &Value {
        let nodes = self.0["nodes"].as_array().unwrap();
        nodes.iter().find(|node| node["name"] == name).unwrap_or_else(|| panic!("no Node {name} in {}", self.0))
    }

    #[track_caller]
    pub fn kinds(&self, name: &str) -> Vec<&str> {
        self.node(name)["findings"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
    }

    #[track_caller]
    pub fn finding(&self, name: &str, kind: &str) -> &Value {
        let index = self.kinds(name).iter().position(|it| *it == kind);
        &self.node(name)["findings"][index.unwrap_or_else(|| panic!("no {kind} in {}", self.node(name)))]
    }

    #[track_caller]
    pub fn remedy(&self, name: &str, kind: &str) -> &str {
        self.finding(name, kind)["remedy"].as_str().unwrap()
    }
}

impl Scene {
    #[track_caller]
    pub fn audit_ids(&self) -> Audit {
        Audit::of(&self.nodemeta, &IDS_ONLY)
    }
}

impl Node {
    /// Empty if it has none.
    pub fn annotation_text(self, key: &str) -> String {
        self.get()["metadata"]["annotations"][key].as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn wait_for_status(self, controller: &Running, words: &str) -> String {
        let mut status = String::new();
        controller.wait_until(&format!("{words:?} in the status of {}", self.0), || {
            std::thread::sleep(std::time::Duration::from_millis(150));
            status = self.annotation_text(STATUS);
            status.contains(words)
        });
        status
    }
}

/// The commands of `program` in a sentence, of which there must be some.
#[track_caller]
pub fn commands_in<'a>(text: &'a str, program: &str) -> Vec<&'a str> {
    let clauses = text.split([',', ';']).flat_map(|clause| clause.split(" and "));
    let commands: Vec<_> = clauses.filter_map(|clause| Some(&clause[clause.find(&format!("{program} "))?..])).collect();
    assert!(!commands.is_empty(), "no {program} command in {text:?}");
    commands
}

/// Types each `kubectl` command of a remedy as it stands.
#[track_caller]
pub fn follow(remedy: &str) {
    commands_in(remedy, "kubectl").into_iter().for_each(|command| drop(cluster().sh(command, &[])));
}

/// The value of a series, of a controller that has `--listen`.
#[track_caller]
pub fn metric(controller: &Running, series: &str) -> Option<u64> {
    controller.wait_for_log("listening on ");
    let log = controller.stderr();
    let address = log.split("listening on ").nth(1).unwrap().lines().next().unwrap();
    let page = run_tool(Command::new("curl").args(["-sS", "--noproxy", "*", &format!("http://{address}/metrics")]));
    page.lines().find_map(|line| line.strip_prefix("nodemeta_controller_")?.strip_prefix(series)?.trim().parse().ok())
}

#[track_caller]
pub fn wait_for_metric(controller: &Running, series: &str, value: u64) {
    controller.wait_until(&format!("{series} to be {value}"), || {
        std::thread::sleep(std::time::Duration::from_millis(150));
        metric(controller, series) == Some(value)
    });
}

/// A second API server, lent to one test at a time, for what no selector keeps from other tests' controllers.
pub struct WholeCluster(pub MutexGuard<'static, Cluster>);

impl WholeCluster {
    pub fn take() -> Self {
        static CLUSTER: OnceLock<Mutex<Cluster>> = OnceLock::new();
        let cluster = CLUSTER.get_or_init(|| Mutex::new(Cluster::start(&["--port", "16457"])));
        let whole = Self(cluster.lock().unwrap_or_else(PoisonError::into_inner));
        whole.clear();
        whole
    }

    pub fn clear(&self) {
        for collection in ["nodes", "namespaces/default/events"] {
            self.0.admin("DELETE", collection, &Value::Null);
        }
    }

    /// `root` holds the cloud's credentials.
    pub fn nodemeta(&self, root: &Root) -> Nodemeta {
        root.write("kubeconfig", self.0.read("admin.kubeconfig"));
        Nodemeta::without_metadata(root).env("KUBECONFIG", &root.arg("kubeconfig")).with(&["--lease", "none"])
    }

    pub fn create(&self, name: &str, mut node: Value) {
        node["metadata"]["name"] = json!(name);
        self.0.admin("POST", "nodes", &node);
    }

    pub fn get(&self, name: &str) -> Value {
        self.0.admin("GET", &format!("nodes/{name}"), &Value::Null)
    }
}
