//! Where the Node differs from what is known here.

use tokio::time::timeout;

use super::{Finding, Verdict};
use crate::context::Context;
use crate::kube::{self, Options};
use crate::kubelet::NodeAccess;
use crate::model::Identity;
use crate::node::{self, Desired, Node, UNINITIALIZED, WriteKind, plan, storage_zones};

pub(super) async fn findings(context: &Context, desired: &Desired, identity: &Identity) -> Vec<Finding> {
    let Context { net, settings, .. } = context;
    let skipped = |why: &str| vec![Finding::from_message(Verdict::Skipped, &format!("the Node was not read: {why}"))];
    if net.may_send().is_err() {
        return skipped("offline");
    }
    // What someone else wrote is to be shown as such, whatever the agent would do about it.
    let mut options = Options { overwrite_labels: false, ..Options::new(context) };
    if options.kubeconfig.is_none() && !settings.sync.enabled {
        options.kubeconfig = Some(NodeAccess::find(context).kubeconfig).filter(|path| path.exists());
        if options.kubeconfig.is_none() {
            return skipped("no kubelet's kubeconfig was found; name one with --kubeconfig");
        }
    }
    if let Some(path) = options.kubeconfig.as_ref().filter(|path| path.try_exists().is_ok_and(|exists| !exists)) {
        let text = format!("the Node was not read: there is no {}", path.display());
        return vec![Finding::new(Verdict::Warning, text, "join the cluster, or correct kubeconfig")];
    }
    let read = timeout(settings.timeout, kube::read_node(&options)).await;
    match read.unwrap_or_else(|_| Err("the API server gave no answer in time".into())) {
        Ok(node) => [vec![watched(&node, &options)], compare(&node, desired, options.planning(), identity)].concat(),
        Err(why) => {
            let was_asked_for = settings.sync.enabled || settings.sync.kubeconfig.is_some();
            let verdict = if was_asked_for { Verdict::Problem } else { Verdict::Warning };
            let remedy = "if the node has only just joined, try again; otherwise run as root, and check kubeconfig, \
                          kube-api-server and node-name";
            vec![Finding::new(verdict, format!("the Node cannot be read: {why}"), remedy)]
        }
    }
}

fn watched(node: &Node, options: &Options) -> Finding {
    let login =
        options.kubeconfig.as_ref().map_or("the pod's service account".into(), |path| path.display().to_string());
    Finding::ok(format!("the agent's Node is {}, which it watches with {login}", node.metadata.name))
}

/// A kubelet's credential can never remove it.
fn uninitialized(node: &Node) -> Option<Finding> {
    node.has_taint(UNINITIALIZED).then(|| {
        Finding::new(
            Verdict::Problem,
            format!("Node {} has the taint {UNINITIALIZED}, which keeps pods off it", node.metadata.name),
            "run the cloud's controller, or the DaemonSet or nodemeta controller with initialize-node; \
             else register the kubelet without --cloud-provider=external",
        )
    })
}

fn compare(node: &Node, desired: &Desired, options: node::Options, identity: &Identity) -> Vec<Finding> {
    let (name, now) = (node.name(), plan(node, desired, &options));
    let differs = |message: &String| Finding::from_message(Verdict::Problem, &format!("Node {name}: {message}"));
    if let Some(refusal) = &now.refusal {
        return vec![differs(refusal)];
    }
    let mut findings: Vec<Finding> = now.differences.iter().map(|difference| differs(&difference.message)).collect();
    let remedy = if node.is_paused() {
        "remove the Node's annotation nodemeta/paused"
    } else {
        "run the agent with sync-node, as nodemeta setup arranges; if it runs, see its log"
    };
    let pending = now.edits.iter().filter(|edit| edit.kind != WriteKind::Taint).flat_map(|edit| edit.describe(node));
    findings.extend(
        pending.map(|change| Finding::new(Verdict::Problem, format!("Node {name}: still to do: {change}"), remedy)),
    );
    findings.extend(uninitialized(node));
    for stale in identity.zone.iter().flat_map(|zone| storage_zones(node, zone)) {
        let [key, value, zone] = [stale.key, stale.node, stale.cloud].map(Option::unwrap_or_default);
        let text = format!("Node {name}: the storage plugin's label {key} is {value:?}, not {zone:?}");
        findings.push(Finding::new(Verdict::Problem, text, &*stale.remedy));
    }
    if findings.is_empty() {
        findings.push(Finding::ok(format!("Node {name} agrees")));
    }
    if !options.initialize {
        let edits = plan(node, desired, &node::Options { initialize: true, ..options }).edits;
        let changes =
            edits.iter().filter(|edit| edit.kind >= WriteKind::Addresses).flat_map(|edit| edit.describe(node));
        findings.extend(
            changes.map(|change| Finding::ok(format!("Node {name}: initialize-node is off; it would {change}"))),
        );
    }
    findings
}
