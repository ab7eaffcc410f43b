//! The agent after `setup`: with the kubelet's own credentials, and beside a second agent.

use serde_json::json;
use testkit::{Nodemeta, Systemd};

use super::cluster::{Node, cluster};
use super::machine::{FLAVOR, INSTANCE, KUBECONFIG, Machine};
use super::{TYPE, UNINITIALIZED, ZONE};

/// With the default folders, which lie under the root.
fn on(machine: &Machine) -> Nodemeta {
    Nodemeta::inside(&machine.root, &machine.vm.guest)
        .env_remove("NODEMETA_OUTPUT_DIR")
        .env_remove("NODEMETA_STATE_DIR")
}

fn set_up(machine: &Machine, settings: &[&str]) {
    machine.root.write("usr/bin/nodemeta", "");
    on(machine).with(settings).run(&["setup"]).success();
}

#[test]
fn placeholders_give_way_on_a_node_whose_installer_came_after_setup() {
    let beta = "beta.kubernetes.io/instance-type";
    for (name, id, unit, command, kubeconfig) in [
        ("made-up-k3s", "k3s://made-up-k3s", "k3s-node", "k3s agent -d /srv", "srv/agent/kubelet.kubeconfig"),
        ("made-up-kk", "kk://demo/made-up-kk", "kubelet", "kubelet --kubeconfig /srv/kk", "srv/kk"),
    ] {
        let node = Node(name).create(json!({
            "metadata": {"labels": {TYPE: "k3s", beta: "k3s"}},
            "spec": {"providerID": id},
            "status": {"nodeInfo": {"systemUUID": INSTANCE}},
        }));
        let machine = Machine::bare();
        set_up(&machine, &[]);
        let nodemeta = on(&machine);
        let agent = nodemeta.spawn(&["run"]);
        agent.wait_for_log("waiting for the kubeconfig");
        machine
            .root
            .write(&format!("etc/systemd/system/{unit}.service"), format!("[Service]\nExecStart=/bin/{command}"));
        machine.root.write(kubeconfig, node.kubeconfig());
        node.wait_for_label(&agent, TYPE, FLAVOR);
        assert_eq!([node.label(beta).unwrap(), node.label(ZONE).unwrap()], [FLAVOR, "zone-b"]);
    }
}

#[test]
fn the_kubelets_hostname_override_names_the_node_whatever_its_certificate_says() {
    let node = Node("overridden-1").create(json!({}));
    // MicroK8s names the certificate after the host, and by default lets it write any Node.
    let kubeconfig = cluster().sh("_kube_cert_config /O=system:masters/CN=system:node:overridden_1", &[]);
    let machine = Machine::bare();
    machine.root.write("etc/systemd/system/snap.microk8s.daemon-kubelite.service", "[Service]\nExecStart=/bin/snap\n");
    machine.root.write("var/snap/microk8s/current/args/kubelet", "--hostname-override=Overridden-1\n");
    machine.root.write("var/snap/microk8s/current/credentials/kubelet.config", kubeconfig);
    set_up(&machine, &[]);
    let nodemeta = on(&machine);
    node.wait_for_label(&nodemeta.spawn(&["run"]), ZONE, "zone-b");
}

#[test]
fn the_unit_owns_the_labels_and_the_files_while_it_restarts() {
    let (node, pool) = (Node("owned").create(json!({})), "example.org/pool");
    let machine = Machine::of(node);
    let kubelet_env = || std::fs::read_to_string(machine.root.join("run/nodemeta/kubelet.env")).unwrap();
    let kubeconfig = machine.root.arg(KUBECONFIG);
    let pod =
        on(&machine).with(&["--sync-node", "--kubeconfig", &kubeconfig, "--label=", "--refresh=1s", "--log=debug"]);
    let pod = pod.spawn(&["run"]);
    node.wait_for_label(&pod, ZONE, "zone-b");

    set_up(&machine, &["--label", "example.org/pool=gpu"]);
    let (unit, _systemd) = Systemd::supervise(on(&machine));
    let first = unit.spawn(&["run"]);
    node.wait_for_label(&first, pool, "gpu");
    let report = on(&machine).run(&["doctor"]).stdout;
    assert!(report.contains(&format!("sync.lock, for the labels, is held by process {}", first.pid())), "{report}");
    assert!(report.contains("the agent's Node is owned"), "{report}");

    first.stop().success();
    node.set_label("example.org/other", Some("1"));
    machine.refreshes(&pod, 3);
    node.wait_until_reconciled(&pod);
    assert_eq!(node.label(pool).as_deref(), Some("gpu"));
    assert!(kubelet_env().contains("pool=gpu"));

    on(&machine).run(&["setup", "--undo"]).success();
    node.wait(&pod, "the pod to take over", |node| node.label(pool).is_none() && !kubelet_env().contains("pool=gpu"));
}

#[test]
fn doctor_names_the_uninitialized_taint_and_who_can_remove_it() {
    let taint = json!({"key": UNINITIALIZED, "value": "true", "effect": "NoSchedule"});
    let machine = Machine::of(Node("left-tainted").create(json!({"spec": {"taints": [taint]}})));
    for flags in [&[][..], &["--initialize-node", "--kubeconfig", &machine.root.arg(KUBECONFIG)]] {
        let report = on(&machine).with(flags).run(&["doctor"]).exits(1).stdout;
        let mut lines = report.lines().skip_while(|line| !line.contains(UNINITIALIZED));
        assert!(lines.next().is_some_and(|line| line.starts_with("problem")), "{report}");
        assert!(lines.next().is_some_and(|remedy| remedy.contains("the DaemonSet or nodemeta controller")), "{report}");
    }
}
