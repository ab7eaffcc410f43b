//! Every layout of `tests/samples/installers`, with a bare `setup` before its files are written, and after.

use super::*;

struct Layout {
    name: &'static str,
    unit: &'static str,
    /// A part of the `ExecStart` that the drop-in gives the unit.
    command: Option<&'static str>,
    flags: &'static [&'static str],
    kubeconfig: &'static str,
}

const ALL: &[&str] = &[LABEL_FLAG, NODE_IP_FLAG, ID_FLAG];
const NO_IP: &[&str] = &[LABEL_FLAG, ID_FLAG];
const NO_ZONE: &[&str] = &["--node-labels=nodemeta/cloud=openstack", NODE_IP_FLAG, ID_FLAG];
const USUAL: &str = "etc/kubernetes/kubelet.conf";

const fn kubelet(
    name: &'static str,
    command: &'static str,
    flags: &'static [&str],
    kubeconfig: &'static str,
) -> Layout {
    Layout { name, unit: "kubelet.service", command: Some(command), flags, kubeconfig }
}

const fn rancher(name: &'static str, unit: &'static str, flags: &'static [&str], kubeconfig: &'static str) -> Layout {
    Layout { name, unit, command: None, flags, kubeconfig }
}

#[rustfmt::skip]
const LAYOUTS: [Layout; 15] = [
    kubelet("deb", "/usr/bin/kubelet $NODEMETA_KUBELET_ARGS $KUBELET_KUBECONFIG_ARGS", ALL, USUAL),
    kubelet("rpm", "/usr/bin/kubelet $NODEMETA_KUBELET_ARGS $KUBELET_KUBECONFIG_ARGS", NO_ZONE, USUAL),
    kubelet("flatcar-sysext", "/usr/bin/kubelet $NODEMETA_KUBELET_ARGS $KUBELET_KUBECONFIG_ARGS", ALL, USUAL),
    kubelet("image-builder", "/opt/bin/kubelet $NODEMETA_KUBELET_ARGS $KUBELET_KUBECONFIG_ARGS", &[LABEL_FLAG], USUAL),
    kubelet("cks", "/opt/bin/kubelet $NODEMETA_KUBELET_ARGS $KUBELET_KUBECONFIG_ARGS", ALL, USUAL),
    kubelet("kubekey", "/usr/local/bin/kubelet $NODEMETA_KUBELET_ARGS $KUBELET_KUBECONFIG_ARGS", NO_IP, USUAL),
    kubelet("kubekey-capi", "$KUBELET_EXTRA_ARGS --provider-id=kk://demo/worker-1", &[LABEL_FLAG], USUAL),
    kubelet("kubespray", "/usr/local/bin/kubelet $NODEMETA_KUBELET_ARGS $KUBE_LOGTOSTDERR", NO_IP, USUAL),
    kubelet("kops", "kubelet $NODEMETA_KUBELET_ARGS \"$DAEMON_ARGS\"", NO_IP, "var/lib/kubelet/kubeconfig"),
    kubelet("gardener", "/opt/bin/kubelet $NODEMETA_KUBELET_ARGS --config=", ALL, "var/lib/kubelet/kubeconfig-real"),
    kubelet("magnum", "} kubelet $NODEMETA_KUBELET_ARGS $KUBELET_API_SERVER", NO_IP, "etc/kubernetes/kubelet-config.yaml"),
    rancher("k3s", "k3s-agent.service", NO_ZONE, "srv/k3s/agent/kubelet.kubeconfig"),
    rancher("k3s-ansible", "k3s-node.service", NO_IP, "var/lib/rancher/k3s/agent/kubelet.kubeconfig"),
    rancher("rke2", "rke2-agent.service", &[LABEL_FLAG, NODE_IP_FLAG], "var/lib/rancher/rke2/agent/kubelet.kubeconfig"),
    Layout {
        name: "k0s",
        unit: "k0sworker.service",
        command: Some(r"=50\x20--v=2 --labels=team=a --token-file=/etc/k0s/token $NODEMETA_KUBELET_K0S_ARGS"),
        flags: ALL,
        kubeconfig: "var/lib/k0s/kubelet.conf",
    },
];

pub fn lay_out(root: Root, name: &str) -> Root {
    let sample = fs::read_to_string(testkit::sample(&format!("installers/{name}.txt"))).unwrap();
    for (path, content) in sample.split("==> /").filter_map(|file| file.split_once(" <==\n")) {
        root.write(path, content);
    }
    root
}

/// One that can read a Node, as far as the credentials go.
fn agent(root: &Root) -> testkit::Running {
    let node = Nodemeta::without_metadata(root).env_remove("NODEMETA_OUTPUT_DIR").env_remove("NODEMETA_STATE_DIR");
    node.spawn(&["run", "--offline=false", "--live-wait", "0s"])
}

fn waiting_for(root: &Root, kubeconfig: &str) -> String {
    format!("waiting for the kubeconfig {}\n", root.arg(kubeconfig))
}

#[test]
fn each_kubelet_gets_what_its_installer_has_not_decided() {
    for (layout, setup_is_first) in LAYOUTS.iter().flat_map(|layout| [(layout, true), (layout, false)]) {
        let Layout { name, unit, .. } = *layout;
        let root = if setup_is_first { packaged() } else { lay_out(packaged(), name) };
        node(&root).run(&["setup"]).success();
        let root = lay_out(root, name);
        match (reload(&root, unit), layout.command) {
            (Some(command), Some(part)) => assert!(command.contains(part), "{name}: {command}"),
            (command, part) => assert_eq!(command.as_deref(), part, "{name}"),
        }
        // k0s would otherwise look at this machine's own addresses.
        let settings: &[&str] = if name == "k0s" { &["--ip-family", "ipv4"] } else { &[] };
        assert_eq!(start(&root, unit, settings), layout.flags.join(" "), "{name}");

        let report = node(&root).run(&["doctor"]).never_shows("fake-secret").stdout;
        for part in ["in place and current", "the kubelet's command is", layout.flags[0]] {
            assert!(report.contains(part), "{name}: no {part} in {report}");
        }
        node(&root).run(&["setup", "--undo"]).success();
        let left =
            tree(&root).into_keys().filter(|path| path.ends_with("zz-nodemeta.yaml") || path.ends_with(GENERATOR));
        assert_eq!(left.count(), 0, "{name}");
    }
}

#[test]
fn a_running_agent_takes_the_kubeconfig_of_a_kubelet_that_comes_later() {
    let others = LAYOUTS.iter().filter(|layout| layout.kubeconfig != USUAL);
    let agents = others.map(|layout| {
        let root = packaged();
        node(&root).run(&["setup"]).success();
        let agent = agent(&root);
        agent.wait_for_log(&waiting_for(&root, USUAL));
        let root = lay_out(root, layout.name);
        node(&root).run(&["hook", layout.unit]).success();
        (agent, waiting_for(&root, layout.kubeconfig), root)
    });
    for (agent, line, _root) in &Vec::from_iter(agents) {
        agent.wait_for_log(line);
    }
}

#[test]
fn k3s_and_rke2_read_our_file_beside_their_config() {
    for (name, unit, folder, file) in [
        ("k3s", "k3s-agent.service", "srv/cluster/agent.yaml.d", "/run/nodemeta/k3s.yaml"),
        ("k3s-ansible", "k3s-node.service", "etc/rancher/k3s/config.yaml.d", "/run/nodemeta/k3s.yaml"),
        ("rke2", "rke2-agent.service", "srv/rke2/config.yaml.d", "/run/nodemeta/rke2.yaml"),
    ] {
        let root = packaged();
        node(&root).run(&["setup"]).success();
        let root = lay_out(root, name);
        let flags = start(&root, unit, &[]);
        assert_eq!(link(&root, &format!("{folder}/zz-nodemeta.yaml")), file);
        assert_eq!(lines(&root, "etc/tmpfiles.d/nodemeta.conf"), [format!("f {file} 0644")]);
        let options = text(&root, &file[1..]);
        assert!(options.contains("nodemeta/cloud=openstack"), "{name}: {options}");
        for value in ["zone=a", "192.0.2.10", "openstack:///1"] {
            assert_eq!(options.contains(value), flags.contains(value), "{name}: {options}");
        }
    }
}

#[test]
fn k0s_keeps_the_operators_extra_arguments_and_labels() {
    let root = lay_out(packaged(), "k0s");
    let unit = "etc/systemd/system/k0sworker.service";
    let arguments = |settings| {
        start(&root, "k0sworker.service", settings);
        start_variable(&root, "K0S_ARGS")
    };
    let labels = "nodemeta/cloud=openstack,topology.kubernetes.io/zone=a";
    assert_eq!(
        arguments(&["--ip-family", "ipv4"]),
        format!(r#""\"--labels={labels}\" \"--kubelet-extra-args=--max-pods=50 --v=2 {NODE_IP_FLAG} {ID_FLAG}\"""#)
    );
    root.write(unit, text(&root, unit).replace("--v=2", "--node-labels=x=y --enable-cloud-provider"));
    assert_eq!(
        arguments(&[]),
        format!(r#""\"--kubelet-extra-args=--max-pods=50 --node-labels={labels},x=y {ID_FLAG}\"""#)
    );
    root.write(unit, text(&root, unit).replace(" worker ", " controller "));
    assert!(node(&root).run(&["setup"]).success().stdout.contains("runs no kubelet"));
}

#[test]
fn microk8s_gets_sync_node_alone() {
    let root = lay_out(packaged(), "microk8s");
    let report = node(&root).run(&["setup"]).success().stdout;
    assert!(report.contains("sync-node alone") && !report.contains("takes effect"), "{report}");
    agent(&root).wait_for_log(&waiting_for(&root, "var/snap/microk8s/current/credentials/kubelet.config"));
}

#[test]
fn a_tls_bootstrap_is_waited_for_without_a_warning() {
    let kubeconfig = "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u}}]\n\
                      clusters: [{name: c, cluster: {server: 'https://127.0.0.1:9'}}]\n\
                      users: [{name: u, user: {client-certificate: /pki/kubelet-client-current.pem, \
                      client-key: /pki/kubelet-client-current.pem}}]\n";
    let root = with_kubeadm().file(USUAL, kubeconfig);
    node(&root).run(&["setup"]).success();
    let agent = agent(&root);
    agent.wait_for_log("TLS bootstrap");
    agent.stop().never_shows("client-certificate");
}

#[test]
fn no_sample_is_left_out() {
    let samples = fs::read_dir(testkit::sample("installers")).unwrap().count();
    assert_eq!(samples, LAYOUTS.len() + ["microk8s.txt", "README.md"].len());
}
