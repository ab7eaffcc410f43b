//! k0s, alone and under k0sctl, which reinstalls a k0s whose arguments are not its own.

use super::*;

const UNIT: &str = "etc/systemd/system/k0sworker.service";

/// What is added to this command.
fn added(command: &str, kubeconfig: Option<&str>, settings: &[&str]) -> String {
    let root = packaged().file(UNIT, format!("[Service]\nExecStart=/usr/local/bin/k0s {command}\n"));
    kubeconfig.inspect(|path| root.write(path, ""));
    start(&root, "k0sworker.service", settings);
    start_variable(&root, "K0S_ARGS").replace(['"', '\\'], "")
}

#[test]
fn a_joined_node_of_k0sctl_runs_with_its_arguments_alone() {
    for (command, kubeconfig) in [
        (
            "worker --data-dir=/var/lib/k0s --kubelet-extra-args=--node-ip=192.0.2.10 --token-file=/etc/k0s/k0stoken",
            "var/lib/k0s/kubelet.conf",
        ),
        ("worker --data-dir=/srv --enable-cloud-provider=true --token-file=/etc/k0s/k0stoken", "srv/kubelet.conf"),
        ("controller --config=/etc/k0s/k0s.yaml --data-dir=/srv --single=true", "srv/kubelet.conf"),
    ] {
        assert_eq!(added(command, Some(kubeconfig), &[]), "", "{command}");
        let first = added(command, None, &[]);
        assert!(first.contains("--labels=nodemeta/cloud=openstack") && first.ends_with(ID_FLAG), "{first}");
        // The next start would take it away.
        assert_eq!(first.matches("--node-ip").count(), command.matches("--node-ip").count(), "{first}");
    }
}

#[test]
fn a_joined_node_keeps_a_node_ip_that_it_got_from_us() {
    let added = added("worker", Some("var/lib/k0s/kubelet.conf"), &["--ip-family", "ipv4"]);
    assert_eq!(added, format!("--kubelet-extra-args={NODE_IP_FLAG}"));
}
