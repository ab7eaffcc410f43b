//! With the kubelet's own credential: which Node is written, and what on it.

use serde_json::json;
use testkit::{Signal, Systemd};

use super::cluster::{Node, cluster};
use super::machine::{FLAVOR, INSTANCE, LISTEN, Machine, PROVIDER_ID};
use super::{NOT_READY, REGION, TYPE, ZONE};

/// Its name differs from the server's and the host's: only the certificate gives it.
#[test]
fn the_node_ends_up_right_and_then_gets_no_request() {
    let node = Node("worker-2.example.org").create(json!({
        "metadata": {"labels": {"example.org/team": "db"}, "annotations": {"example.org/a": "b"}},
        "spec": {"taints": [{"key": "dedicated", "effect": "NoSchedule"}]},
        "status": {"nodeInfo": {"systemUUID": INSTANCE.to_uppercase()}},
    }));
    let machine = Machine::of(node);
    let nodemeta = machine.agent().with(&["--refresh", "1s"]);
    let agent = nodemeta.spawn(&["run", "--listen", LISTEN]);
    node.wait(&agent, "Events", |node| node.events("NodeUpdated").len() == 1);

    let object = node.get();
    let labels = json!({
        "example.org/team": "db",
        "nodemeta/cloud": "openstack",
        REGION: "RegionOne",
        TYPE: FLAVOR,
        ZONE: "zone-b",
    });
    assert_eq!(object["metadata"]["labels"], labels);
    assert_eq!(object["metadata"]["annotations"]["example.org/a"], "b");
    assert_eq!(object["spec"]["providerID"], PROVIDER_ID);
    assert_eq!(object["status"]["addresses"], json!(null));
    assert_eq!(node.taints(), ["dedicated", NOT_READY]);
    let described = cluster().sh(r#"kubectl describe node "$1""#, &[node.0]);
    assert!(described.contains("NodeUpdated"), "{described}");

    let log = agent.stderr();
    machine.refreshes(&agent, 3);
    let mut verbs: Vec<_> = node.requests().iter().map(|r| r["verb"].as_str().unwrap().to_owned()).collect();
    verbs.sort();
    assert_eq!(verbs, ["list", "patch", "watch"]);
    assert_eq!(agent.stderr(), log);
    assert_eq!(machine.page("/readyz").0, 200);
    let metrics = machine.page("/metrics").1;
    assert!(metrics.contains(r#"{kind="labels",result="ok"} 1"#), "{metrics}");
    agent.stop().success();

    let again = nodemeta.spawn(&["run"]);
    machine.refreshes(&again, 3);
    assert_eq!(node.writes().len(), 1);
}

#[test]
fn a_late_node_a_removed_label_and_a_recreated_node_are_fixed() {
    let node = Node("late");
    let machine = Machine::bare();
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--listen", LISTEN]);
    agent.wait_for_log("waiting for the kubeconfig");
    assert_eq!((machine.page("/healthz").0, machine.page("/readyz").0), (200, 503));
    machine.join(node);
    agent.wait_for_log("waiting for the Node");

    node.create(json!({})).wait_for_label(&agent, ZONE, "zone-b");
    node.set_label(ZONE, None);
    node.wait_for_label(&agent, ZONE, "zone-b");
    node.delete();
    node.create(json!({})).wait_for_label(&agent, ZONE, "zone-b");
    assert_eq!(node.get()["spec"]["providerID"], PROVIDER_ID);
    // All of it came through the first watch.
    assert_eq!(node.requests().len() - node.writes().len(), 2);
}

#[test]
fn on_the_first_start_anothers_label_is_out_of_the_flags_before_the_kubelet_may_start() {
    let node = Node("first-start").create(json!({"metadata": {"labels": {TYPE: "43"}}}));
    let machine = Machine::of(node);
    let (nodemeta, systemd) = Systemd::supervise(machine.agent().with(&["--live-wait", "60s"]));
    let _agent = nodemeta.spawn(&["run"]);
    systemd.until("READY=1");
    let env = nodemeta.output_file("kubelet.env");
    assert!(env.contains(ZONE) && !env.contains(TYPE), "{env}");
}

#[test]
fn anothers_label_is_reported_once_and_kept_from_the_kubelet() {
    let node = Node("foreign").create(json!({"metadata": {"labels": {ZONE: "theirs"}}}));
    let machine = Machine::of(node);
    let nodemeta = machine.agent().with(&["--refresh", "1s"]);
    let agent = nodemeta.spawn(&["run", "--listen", LISTEN]);
    node.wait_for_label(&agent, TYPE, FLAVOR);
    machine.refreshes(&agent, 3);
    assert!(machine.page("/metrics").1.contains("\nnodemeta_node_open_differences 1\n"));
    assert_eq!(node.label(ZONE).unwrap(), "theirs");
    node.wait(&agent, "the last Event", |node| node.events("NodeUpdated").len() == 1);
    assert_eq!(node.events("NodeDiffers").len(), 1);
    let env = nodemeta.output_file("kubelet.env");
    assert!(env.contains(TYPE) && !env.contains(ZONE), "{env}");
    let log = agent.stop().success().stderr;
    assert_eq!(log.matches(r#"is "theirs", not "zone-b""#).count(), 1, "{log}");

    // After a reboot, the kubelet starts before the API server can be asked.
    machine.relay.cut();
    std::fs::remove_dir_all(nodemeta.output_dir()).unwrap();
    let agent = nodemeta.spawn(&["run"]);
    agent.wait_until("kubelet.env", || nodemeta.output_dir().join("kubelet.env").exists());
    let env = nodemeta.output_file("kubelet.env");
    assert!(env.contains(TYPE) && !env.contains(ZONE), "{env}");
    agent.stop().success();

    machine.relay.restore();
    let agent = nodemeta.spawn(&["run", "--overwrite-labels"]);
    node.wait_for_label(&agent, ZONE, "zone-b");
    agent.wait_until("the zone", || nodemeta.has_written("kubelet.env", ZONE));
}

#[test]
fn labels_no_longer_wanted_go_and_skipped_ones_stay() {
    let node = Node("unwanted").create(json!({}));
    let machine = Machine::of(node);
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--label", "example.org/pool=blue"]);
    node.wait_for_label(&agent, "example.org/pool", "blue");
    agent.stop().success();

    let agent = nodemeta.spawn(&["run", "--skip-label", ZONE]);
    node.wait(&agent, "the removal", |node| node.label("example.org/pool").is_none());
    let metadata = &node.get()["metadata"];
    assert_eq!(metadata["labels"][ZONE], "zone-b");
    let record = metadata["annotations"]["nodemeta/managed-labels"].as_str();
    assert!(record.is_some_and(|r| r.contains(TYPE) && !r.contains(ZONE)));
}

#[test]
fn a_reload_changes_the_labels_and_can_hand_them_over() {
    let node = Node("reloaded").create(json!({}));
    let machine = Machine::of(node);
    let configure = |text| machine.root.write("etc/nodemeta/nodemeta.conf", text);
    configure("label = pool=blue\n");
    let nodemeta = machine.agent();
    let mut agent = nodemeta.spawn(&["run"]);
    node.wait_for_label(&agent, "pool", "blue");

    node.set_label(ZONE, Some("theirs"));
    configure("label = pool=green\noverwrite-labels = true\n");
    agent.signal(Signal::Hup);
    node.wait_for_label(&agent, "pool", "green");
    let labels = node.get()["metadata"]["labels"].take();
    assert_eq!(labels[ZONE], "zone-b");

    configure("label = pool=green\npublish = provider-id\n");
    agent.signal(Signal::Hup);
    node.wait(&agent, "the record to go", |node| node.get()["metadata"]["annotations"].is_null());
    assert_eq!(node.get()["metadata"]["labels"], labels);
}

#[test]
fn offline_sends_nothing_to_the_api_server() {
    let machine = Machine::of(Node("offline").create(json!({})));
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--offline", "--refresh", "1s", "--listen", LISTEN]);
    agent.wait_for_log("the Node is not synced");
    agent.wait_until("kubelet.env", || nodemeta.output_dir().join("kubelet.env").exists());
    agent.wait_until("a third refresh", || {
        let metrics = machine.page("/metrics").1;
        let count = metrics.lines().find_map(|line| line.strip_prefix(r#"nodemeta_refreshes_total{result="ok"} "#));
        count.is_some_and(|count| count.parse::<u32>().unwrap() >= 3)
    });
    assert_eq!(machine.relay.attempts(), 0);
}

#[test]
fn another_instances_provider_id_stops_every_write() {
    let theirs = "openstack:///11111111-2222-4333-8444-555555555555";
    let node = Node("other-instance").create(json!({"spec": {"providerID": theirs}}));
    let machine = Machine::of(node);
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--initialize-node", "--overwrite-labels", "--log", "debug"]);
    for text in [theirs, PROVIDER_ID, "kubectl delete node other-instance", "restart its kubelet"] {
        agent.wait_for_log(text);
    }
    node.wait_until_reconciled(&agent);
    assert_eq!((node.writes().len(), node.events("NodeDiffers").len()), (0, 0));

    node.delete();
    node.create(json!({"spec": {"providerID": PROVIDER_ID}}));
    node.wait_for_label(&agent, ZONE, "zone-b");
    assert!(node.writes().iter().all(|w| w["requestObject"]["spec"].is_null()));
}

#[test]
fn another_machines_node_gets_no_write() {
    let status = json!({"nodeInfo": {"systemUUID": testkit::ID}});
    let node = Node("other-machine").create(json!({"status": status}));
    let machine = Machine::of(node);
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--log", "debug"]);
    agent.wait_for_log("another machine's");
    node.wait_until_reconciled(&agent);
    assert_eq!(node.writes().len(), 0);
}

#[test]
fn a_kubelets_credential_is_refused_another_node() {
    let other = Node("not-mine").create(json!({}));
    let machine = Machine::of(Node("mine"));
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--node-name", other.0]);
    agent.wait_for_log("403");
    assert_eq!(other.label(ZONE), None);
}

#[test]
fn a_paused_node_is_left_alone_until_resumed() {
    let pause = |value| json!({"metadata": {"annotations": {"nodemeta/paused": value}}});
    let node = Node("paused").create(pause("true"));
    let machine = Machine::of(node);
    let nodemeta = machine.agent();
    let agent = nodemeta.spawn(&["run", "--log", "debug"]);
    agent.wait_for_log("paused by nodemeta/paused: would set label");
    node.wait_until_reconciled(&agent);
    assert_eq!(node.writes().len(), 0);
    node.patch(pause("false"));
    node.wait_for_label(&agent, ZONE, "zone-b");
}

#[test]
fn a_dry_run_only_reports_and_holds_up_no_other_agent() {
    let node = Node("dry").create(json!({"metadata": {"labels": {REGION: "theirs"}}}));
    let machine = Machine::of(node);
    let nodemeta = machine.agent();
    let mut dry = nodemeta.spawn(&["run", "--dry-run", "--initialize-node", "--log", "debug"]);
    for text in ["would set provider ID", "would set addresses", "\"theirs\""] {
        dry.wait_for_log(text);
    }
    node.wait_until_reconciled(&dry);
    assert_eq!((node.writes().len(), node.events("NodeDiffers").len()), (0, 0));

    node.wait_for_label(&nodemeta.spawn(&["run"]), ZONE, "zone-b");
    assert!(dry.is_running());
}
