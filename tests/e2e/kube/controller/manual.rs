//! What the manual shows of a cluster is real.

use std::path::Path;

use serde_json::{Value, json};
use testkit::*;

use super::operator::{WholeCluster, wait_for_metric};
use super::{EAGER, condition, joining};
use crate::kube::{REGION, TYPE, ZONE};

/// The block of text after `marker`, in each page of the folder that has one.
fn examples(folder: &Path, marker: &str) -> Vec<String> {
    let in_path = |path: &Path| {
        if path.is_dir() {
            return examples(path, marker);
        }
        let page = std::fs::read_to_string(path).unwrap_or_default();
        let blocks = page.split(marker).skip(1).map(|rest| rest.split("```").nth(1).unwrap());
        blocks.map(|block| block.split_once('\n').unwrap().1.to_owned()).collect()
    };
    std::fs::read_dir(folder).unwrap().flat_map(|entry| in_path(&entry.unwrap().path())).collect()
}

/// Without times, ages and alignment, and in any order, as kubectl has for the Events of one second.
fn comparable(text: &str) -> Vec<String> {
    let is_time = |word: &&str| word.starts_with(char::is_numeric) && (word.contains(':') || word.ends_with('s'));
    let words = |line: &str| Vec::from_iter(line.split_whitespace().filter(|word| !is_time(word))).join(" ");
    let mut lines: Vec<_> = text.trim_end().lines().map(words).filter(|line| !line.starts_with("--")).collect();
    lines.sort();
    lines
}

/// The blocks that the manual marks with this name, of which there must be some.
#[track_caller]
pub fn shown(name: &str) -> Vec<String> {
    let blocks = examples(&repo("docs"), &format!("<!-- tested: {name} -->"));
    assert!(!blocks.is_empty(), "the manual has no example \"{name}\"");
    blocks
}

#[track_caller]
fn assert_shown(name: &str, real: &str) {
    let is_right = shown(name).iter().all(|block| comparable(block) == comparable(real));
    assert!(is_right, "the example \"{name}\" should be:\n{real}");
}

/// These parts of what `kubectl describe` prints.
fn excerpt(description: &str, headings: &[&str]) -> String {
    let mut is_wanted = false;
    let lines = description.split_inclusive('\n').filter(|line| {
        if !line.starts_with(' ') {
            is_wanted = headings.iter().any(|heading| line.starts_with(heading));
        }
        is_wanted
    });
    lines.collect()
}

#[test]
fn the_manuals_examples_are_what_an_operator_sees() {
    let (cluster, api) = (WholeCluster::take(), OpenStackApi::start());
    api.cloud().servers[2]["status"] = json!("ACTIVE");
    for (name, id) in [("worker-1", SERVER1), ("worker-2", SERVER2), ("worker-3", SERVER3)] {
        let mut node = joining(id);
        node["status"]["conditions"] = condition("True")["conditions"].take();
        cluster.create(name, node);
    }
    let root = Root::empty().cloud_conf(&api.cloud_conf());
    let nodemeta = cluster.nodemeta(&root);
    let flags = ["controller", "--initialize-node", "--listen", "127.0.0.1:0", "--confirm-for", "2s"];
    let controller = nodemeta.spawn(&[&flags[..], &EAGER[..4], &EAGER[6..]].concat());
    let events = r#"writes_total{kind="event",result="ok"}"#;
    wait_for_metric(&controller, events, 3);
    cluster.0.admin("DELETE", "namespaces/default/events", &Value::Null);

    // What Kubernetes does about a kubelet that has fallen silent.
    let unreachable = json!([{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]);
    cluster.0.admin("PATCH", "nodes/worker-3", &json!({"spec": {"taints": unreachable}}));
    api.cloud().servers[2]["status"] = json!("SHUTOFF");
    wait_for_metric(&controller, events, 4);
    cluster.0.admin("PATCH", "nodes/worker-3/status", &json!({"status": condition("Unknown")}));
    wait_for_metric(&controller, events, 7);
    controller.wait_until("the status", || cluster.get("worker-3").to_string().contains("is evicted until"));
    controller.stop().success();
    let description = cluster.0.sh("kubectl describe node worker-3", &[]);

    cluster.0.admin("PATCH", "nodes/worker-2", &json!({"metadata": {"labels": {ZONE: "zone-a"}}}));
    assert_shown("audit", &nodemeta.run(&["audit"]).exits(5).stdout);
    assert_shown("describe node", &excerpt(&description, &["Name:", "Annotations:", "Taints:", "Events:"]));
}

#[test]
fn the_manuals_previews_are_what_an_operator_sees() {
    let (cluster, api) = (WholeCluster::take(), OpenStackApi::start());
    api.cloud().servers.truncate(1);
    let root = Root::empty().cloud_conf(&api.cloud_conf());
    let nodemeta = cluster.nodemeta(&root);
    assert_shown("instance list", &nodemeta.run(&["instance", "list"]).success().stdout);

    // As a cloud controller has left it, before a resize.
    let labels = json!({ZONE: "zone-a", REGION: "RegionOne", TYPE: "m1.small"});
    let mut status = condition("True");
    status["addresses"] = json!([
        {"type": "InternalIP", "address": "192.0.2.10"},
        {"type": "Hostname", "address": "worker-1.novalocal"},
    ]);
    let spec = json!({"providerID": format!("openstack:///{SERVER1}")});
    cluster.create("worker-1", json!({"metadata": {"labels": labels}, "spec": spec, "status": status}));
    let controller = nodemeta.spawn(&["controller", "--initialize-node", "--lifecycle", "delete", "--dry-run"]);
    controller.wait_for_log("dry run: would");
    assert_shown("dry run", &controller.stop().success().stderr);

    let labels = json!({TYPE: "m1.large", "nodemeta/cloud": "openstack"});
    cluster.0.admin("PATCH", "nodes/worker-1", &json!({"metadata": {"labels": labels}}));
    assert_shown("audit of certificates", &nodemeta.run(&["audit", "--approve-serving-certs"]).exits(5).stdout);
}
