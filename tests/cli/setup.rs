//! `nodemeta setup`, what `doctor` says of it, and the file for k3s and RKE2.

mod k0s;
mod k3s;
mod kubeadm;
mod layouts;
mod manual;
mod own_files;
mod secrets;
mod settings;
mod upgrade;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use testkit::{Nodemeta, Root, SERVER1, nova_drive, repo};

const AGENT_UNIT: &str = "usr/lib/systemd/system/nodemeta.service";
const ENABLED: &str = "etc/systemd/system/multi-user.target.wants/nodemeta.service";
const KUBELET_UNIT: &str = "usr/lib/systemd/system/kubelet.service";
const KUBEADM: &str = "usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf";
const GENERATOR: &str = "etc/systemd/system-generators/nodemeta";
const DROP_IN: &str = "run/systemd/generator/kubelet.service.d/zz-nodemeta.conf";
const SETTINGS: &str = "etc/nodemeta/nodemeta.conf";

/// What the agent has found.
const KUBELET_ENV: &str = "NODEMETA_KUBELET_LABELS=nodemeta/cloud=openstack,topology.kubernetes.io/zone=a\n\
                           NODEMETA_KUBELET_NODE_IP=192.0.2.10\nNODEMETA_KUBELET_PROVIDER_ID=openstack:///1\n";
const LABEL_FLAG: &str = "--node-labels=nodemeta/cloud=openstack,topology.kubernetes.io/zone=a";
const NODE_IP_FLAG: &str = "--node-ip=192.0.2.10";
const ID_FLAG: &str = "--provider-id=openstack:///1";

/// A VM on which the package is installed.
fn packaged() -> Root {
    let root = Root::openstack(SERVER1).drive(nova_drive("server1", "iso"));
    for folder in ["etc/systemd/system/multi-user.target.wants", "etc/tmpfiles.d", "run/nodemeta"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    root.file("usr/bin/nodemeta", "").file(AGENT_UNIT, fs::read(repo("systemd/nodemeta.service")).unwrap())
}

fn with_kubeadm() -> Root {
    packaged().file(KUBELET_UNIT, "[Service]\nExecStart=/usr/bin/kubelet\n").file(
        KUBEADM,
        "[Service]\n\
         Environment=\"KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
         --kubeconfig=/etc/kubernetes/kubelet.conf\"\n\
         ExecStart=\n\
         ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS \
         $KUBELET_EXTRA_ARGS\n",
    )
}

/// With the default folders, which lie under the root.
fn node(root: &Root) -> Nodemeta {
    Nodemeta::offline(root).env_remove("NODEMETA_OUTPUT_DIR").env_remove("NODEMETA_STATE_DIR")
}

#[track_caller]
fn text(root: &Root, path: &str) -> String {
    fs::read_to_string(root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The lines that are neither empty nor comments.
#[track_caller]
fn lines(root: &Root, path: &str) -> Vec<String> {
    text(root, path).lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned).collect()
}

#[track_caller]
fn link(root: &Root, path: &str) -> String {
    fs::read_link(root.join(path)).unwrap().display().to_string()
}

/// What systemd does at a reload. Returns the `ExecStart` of the unit's drop-in, if it has one.
#[track_caller]
fn reload(root: &Root, unit: &str) -> Option<String> {
    fs::remove_dir_all(root.join("run/systemd/generator")).ok();
    node(root).run(&["hook", "--generate", &root.arg("run/systemd/generator")]).success();
    let drop_in = lines(root, &format!("run/systemd/generator/{unit}.d/zz-nodemeta.conf"));
    assert!(drop_in.iter().any(|line| line.starts_with("ExecStartPre=-") && line.ends_with(unit)), "{drop_in:?}");
    drop_in.last()?.strip_prefix("ExecStart=").map(str::to_owned)
}

/// What systemd does before a start. Returns the flags that the hook has chosen.
#[track_caller]
fn start(root: &Root, unit: &str, settings: &[&str]) -> String {
    root.write("run/nodemeta/kubelet.env", KUBELET_ENV);
    node(root).with(settings).run(&["hook", unit]).success().never_shows("fake-secret");
    start_variable(root, "ARGS").trim_matches('"').to_owned()
}

#[track_caller]
fn start_variable(root: &Root, name: &str) -> String {
    let prefix = format!("NODEMETA_KUBELET_{name}=");
    lines(root, "run/nodemeta/start.env").iter().find_map(|line| line.strip_prefix(&prefix)).unwrap().to_owned()
}

/// Every folder, link and file, with the start of its content.
fn tree(root: &Root) -> BTreeMap<PathBuf, String> {
    fn add(all: &mut BTreeMap<PathBuf, String>, folder: &Path) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let content = if let Ok(target) = fs::read_link(&path) {
                target.display().to_string()
            } else if path.is_dir() {
                add(all, &path);
                "a folder".to_owned()
            } else {
                String::from_utf8_lossy(&fs::read(&path).unwrap()).chars().take(4096).collect()
            };
            all.insert(path, content);
        }
    }
    let mut all = BTreeMap::new();
    add(&mut all, root.path());
    all
}

/// Setup exits 2, says why and changes nothing.
#[track_caller]
fn assert_refused(root: &Root, args: &[&str], why: &str) {
    let before = tree(root);
    node(root).run(&[&["setup"], args].concat()).fails(2).says(why);
    assert_eq!(tree(root), before);
}

#[track_caller]
fn assert_doctor(root: &Root, verdict: &str, text: &str) {
    // Not by its exit code: whether there is a node IP depends on the machine that runs the tests.
    let output = node(root).run(&["doctor"]);
    assert!(output.stdout.lines().any(|line| line.starts_with(verdict) && line.contains(text)), "{output}");
}

#[test]
fn a_dry_run_and_a_second_run_change_nothing_and_undo_removes_all() {
    for distribution in ["kubeadm", "k3s", "rke2", "k0s"] {
        let root = with_kubeadm().without(AGENT_UNIT);
        let (node, before) = (node(&root), tree(&root));
        let setup = ["setup", distribution, "--region", "RegionOne", "--state-dir", "/srv/state"];
        let planned = node.run(&[&setup[..], &["--dry-run"]].concat()).success().stdout;
        assert!(planned.contains("Would write /etc/nodemeta/nodemeta.conf:\n") && planned.contains("RegionOne"));
        assert_eq!(tree(&root), before);

        node.run(&setup).success();
        let after = tree(&root);
        assert_eq!(node.run(&setup).success().stdout, "Nothing to change.\n");
        node.run(&["setup", "--undo", "--dry-run"]).success();
        assert_eq!(tree(&root), after);

        node.run(&["setup", "--undo"]).success();
        assert_eq!(tree(&root), before, "{distribution}");
        assert_eq!(node.run(&["setup", "--undo"]).success().stdout, "Nothing to change.\n");
    }
}

#[test]
fn it_discovers_nothing() {
    let (root, service) = (with_kubeadm(), testkit::Mock::start(testkit::nova_metadata("server1")));
    let node =
        Nodemeta::loopback(&root, &service.url()).env_remove("NODEMETA_OUTPUT_DIR").env_remove("NODEMETA_STATE_DIR");
    node.run(&["setup"]).success().never_shows(SERVER1);
    assert!(service.requests().is_empty());
    assert!(!root.join("run/nodemeta/kubelet.env").exists() && !root.join("var/lib/nodemeta").exists());
}

#[test]
fn the_distribution_is_detected_only_when_there_is_one() {
    assert!(node(&packaged()).run(&["setup"]).success().stdout.contains("No kubelet is installed yet"));
    let both = with_kubeadm().file("etc/systemd/system/k3s-agent.service", "[Service]\nExecStart=/bin/k3s agent\n");
    assert_refused(&both, &[], "kubeadm and k3s");
    let k3s = both.without(KUBELET_UNIT);
    node(&k3s).run(&["setup"]).success();
    assert!(lines(&k3s, SETTINGS).contains(&"target = k3s".into()));
}

#[test]
fn another_distribution_replaces_the_first() {
    let root = with_kubeadm();
    node(&root).run(&["setup", "k3s", "--zone", "a"]).success();
    node(&root).run(&["setup", "kubeadm"]).success();
    let expected = ["offline = true", "zone = a", "sync-node = true"];
    assert_eq!(lines(&root, SETTINGS), expected);
    assert!(!root.join("etc/rancher").exists() && !root.join("etc/tmpfiles.d/nodemeta.conf").exists());
}

#[test]
fn a_binary_that_came_alone_gets_a_unit() {
    let root = with_kubeadm().without("usr/bin/nodemeta");
    assert_refused(&root, &[], "first run: sudo install");
    root.write("usr/local/bin/nodemeta", "");
    node(&root).run(&["setup"]).success();
    let unit = text(&root, "etc/systemd/system/nodemeta.service");
    assert!(unit.contains("ExecStart=/usr/local/bin/nodemeta run\n") && !unit.contains("/usr/bin/"), "{unit}");
    assert_eq!(link(&root, ENABLED), "/etc/systemd/system/nodemeta.service");
}

#[test]
fn the_operators_own_unit_is_used_and_survives_undo() {
    let (path, unit) =
        ("etc/systemd/system/nodemeta.service", "[Service]\nExecStart=/usr/bin/nodemeta run --log debug\n");
    let root = with_kubeadm().file(path, unit);
    node(&root).run(&["setup"]).success();
    assert_eq!(link(&root, ENABLED), format!("/{path}"));
    node(&root).run(&["setup", "--undo"]).success();
    assert_eq!(text(&root, path), unit);
    assert_refused(&root.without(path).link(path, "/dev/null"), &[], "systemctl unmask nodemeta.service");
}

#[test]
fn links_do_not_lead_out_of_the_root() {
    let outside = testkit::temp_dir();
    let inside = &outside.path().to_str().unwrap()[1..];
    let root = with_kubeadm().link("etc/nodemeta", outside.path().to_str().unwrap());
    node(&root).run(&["setup"]).success();
    assert!(root.join(inside).join("nodemeta.conf").is_file());
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

#[test]
fn without_the_right_to_write_it_says_so() {
    let root = with_kubeadm().mode("etc", 0o555);
    node(&root).unprivileged().run(&["setup"]).fails(1).says("/etc/nodemeta/nodemeta.conf").says("run as root");
    root.mode("etc", 0o755);
}

#[test]
fn initialize_node_with_the_kubelets_credential_gets_a_warning() {
    let setup = |flags: &[&str]| node(&with_kubeadm()).with(flags).run(&["setup", "--initialize-node"]).success();
    setup(&[]).says("the DaemonSet").says("nodemeta controller");
    setup(&["--kubeconfig", "/etc/kubernetes/kubelet.conf"]).says("the DaemonSet");
    setup(&["--kubeconfig", "/etc/kubernetes/admin.conf"]).never_shows("the DaemonSet");
}
