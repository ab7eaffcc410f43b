//! The PodMonitors, the alert rules and the dashboard.

use std::collections::BTreeSet;
use std::fs::read_to_string;
use std::process::Command;

use serde_json::{Value, json};
use testkit::{OpenStackApi, Root, repo, run_tool, temp_dir};

use super::{CONTROLLER, Release, accepted, of_kind, render, with_helm};
use crate::kube::cluster::Node;
use crate::kube::machine::{LISTEN, Machine};

fn dashboard() -> Value {
    serde_json::from_str(&read_to_string(repo("packaging/kubernetes/chart/dashboard.json")).unwrap()).unwrap()
}

/// The panels' queries, with Grafana's variables filled in.
fn queries() -> Vec<String> {
    let dashboard = dashboard();
    let targets = dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array());
    let fill = |target: &Value| target["expr"].as_str().unwrap().replace("$__rate_interval", "5m").replace("$job", "a");
    targets.flatten().map(fill).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The metrics of an agent that has written to its Node.
fn agents_page() -> String {
    let node = Node("scraped").create(json!({}));
    let machine = Machine::of(node);
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--listen", LISTEN]);
    node.wait(&agent, "an Event", |node| !node.events("NodeUpdated").is_empty());
    machine.page("/metrics").1
}

/// The metrics of a leader that has the chart's arguments and account, and has reported a Node.
fn controllers_page() -> String {
    let values = "controller.approveServingCerts=true,controller.settings.node-selector=test=scraped";
    let release = Release::of_controller("scraped", &["--set", values]);
    let node = Node("reported").create(json!({
        "metadata": {"labels": {"test": "scraped"}},
        "spec": {"providerID": format!("openstack:///{}", testkit::SERVER2)},
    }));
    let api = OpenStackApi::start();
    let root = Root::empty().cloud_conf(&api.cloud_conf());
    let nodemeta = release.nodemeta(&root);
    let controller = nodemeta.spawn(&release.args());
    node.wait(&controller, "an Event", |node| !node.events("NodeDiffers").is_empty());
    let page =
        |path| run_tool(Command::new("curl").args(["-fsS", "--noproxy", "*", &format!("127.0.0.1:19744{path}")]));
    assert_eq!(page("/readyz"), "ok\n");
    let metrics = page("/metrics");
    assert!(!controller.stderr().contains("may not"), "{}", controller.stderr());
    metrics
}

#[test]
fn the_alert_rules_pass_their_tests() {
    run_tool(with_helm("promtool").args(["test", "rules", "alerts.test.yaml"]));
}

#[test]
fn the_dashboards_queries_are_valid() {
    let rules =
        queries().into_iter().enumerate().map(|(n, expr)| json!({"record": format!("panel_{n}"), "expr": expr}));
    let folder = temp_dir();
    let file = folder.path().join("rules.yaml");
    std::fs::write(&file, json!({"groups": [{"name": "panels", "rules": Vec::from_iter(rules)}]}).to_string()).unwrap();
    run_tool(with_helm("promtool").args(["check", "rules"]).arg(file));
}

#[test]
fn the_dashboard_and_the_alerts_use_only_metrics_and_labels_that_are_served() {
    let page = agents_page() + &controllers_page();
    let alerts = read_to_string(repo("packaging/kubernetes/alerts.yaml")).unwrap();
    let mut all = queries();
    all.extend(alerts.lines().filter_map(|line| Some(line.split_once("expr: ")?.1.to_owned())));
    assert!(all.len() > 30);
    for query in all.iter().filter(|query| !query.starts_with("up{")) {
        let metrics = BTreeSet::from_iter(words(query).filter(|word| word.starts_with("nodemeta_")));
        assert_eq!(metrics.len(), 1, "{query}");
        let series = Vec::from_iter(page.lines().filter(|line| words(line).next() == metrics.first().copied()));
        let series = series.into_iter().filter(|line| !line.starts_with('#')).collect::<String>();
        assert!(!series.is_empty(), "{query}\n{page}");

        let kinds = query.split(['{', ',']).filter_map(|matcher| matcher.strip_prefix("kind")?.split('"').nth(1));
        for kind in kinds.flat_map(|kinds| kinds.split('|')) {
            assert!(series.contains(&format!("kind=\"{kind}\"")), "{kind} in {query}\n{series}");
        }
        let grouped = query.split("by (").skip(1).flat_map(|rest| words(rest.split_once(')').unwrap().0));
        let matchers = query.split('{').skip(1).flat_map(|rest| rest.split_once('}').unwrap().0.split(','));
        for label in grouped.chain(matchers.filter_map(|matcher| words(matcher).next())) {
            // Prometheus adds job and instance, and would rename a label of ours with either name.
            let ours = format!("{label}=\"");
            assert!(label == "job" || (label != "instance" && series.contains(&ours)), "{label} in {query}\n{series}");
        }
    }
}

#[test]
fn each_pod_monitor_finds_its_pods_port_and_grafana_gets_the_dashboard() {
    let values = "podMonitor.enabled=true,podMonitor.labels.release=prometheus,podMonitor.interval=1m,\
                  listen.address=0.0.0.0,controller.listen.address=::,grafanaDashboard.enabled=true";
    let manifest = render(&["--set", CONTROLLER, "--set", values]);
    // The server lacks the operator's CRD.
    let (monitors, others): (Vec<_>, Vec<_>) = manifest.split("\n---\n").partition(|o| o.contains("kind: PodMonitor"));
    let objects = accepted(&others.join("\n---\n"));
    assert_eq!(monitors.len(), 2);
    for (monitor, kind) in monitors.into_iter().zip(["DaemonSet", "Deployment"]) {
        let monitor: Value = serde_saphyr::from_str(monitor).unwrap();
        let workload = &of_kind(&objects, kind)["spec"];
        assert_eq!(monitor["metadata"]["labels"]["release"], "prometheus");
        assert_eq!(monitor["spec"]["selector"], workload["selector"]);
        let endpoint = &monitor["spec"]["podMetricsEndpoints"][0];
        assert_eq!(endpoint["port"], workload["template"]["spec"]["containers"][0]["ports"][0]["name"]);
        assert_eq!(endpoint["interval"], "1m");
    }
    let map = of_kind(&objects, "ConfigMap");
    assert_eq!(map["metadata"]["labels"]["grafana_dashboard"], "1");
    assert_eq!(serde_json::from_str::<Value>(map["data"]["nodemeta.json"].as_str().unwrap()).unwrap(), dashboard());
}
