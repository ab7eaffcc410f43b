//! Nodes that an earlier release has set up, and `setup --upgrade`, which the packages run.

use super::*;

const STATIC_DROP_IN: &str = "etc/systemd/system/kubelet.service.d/20-nodemeta.conf";
const K3S_UNIT: (&str, &str) = ("etc/systemd/system/k3s.service", "[Service]\nExecStart=/usr/local/bin/k3s server\n");

fn set_up_by_0_1() -> Root {
    with_kubeadm()
        .copy("release-0.1.0/setup/kubelet-drop-in.conf", STATIC_DROP_IN)
        .copy("release-0.1.0/setup/nodemeta.conf", SETTINGS)
        .link(ENABLED, &format!("/{AGENT_UNIT}"))
}

/// The shell that upgrades the package may have settings of its own.
fn upgrade(root: &Root) -> String {
    node(root).env("NODEMETA_ZONE", "from-the-shell").run(&["setup", "--upgrade"]).success().stdout
}

#[test]
fn a_node_that_has_run_an_earlier_agent_does_not_wait_for_its_node_ip() {
    const RECORD: &str = "var/lib/nodemeta/node-ips.json";
    for has_run in [false, true] {
        let root = if has_run { set_up_by_0_1().file("var/lib/nodemeta/state.json", "{}") } else { set_up_by_0_1() };
        upgrade(&root);
        assert_eq!(root.join(RECORD).exists(), has_run);
    }
}

#[test]
fn undo_removes_the_drop_ins_of_0_1() {
    let root = set_up_by_0_1()
        .copy("release-0.1.0/setup/k3s-drop-in.conf", "etc/systemd/system/k3s.service.d/20-nodemeta.conf");
    node(&root).run(&["setup", "--undo"]).success();
    let names =
        |root: &Root| Vec::from_iter(tree(root).keys().map(|path| path.strip_prefix(root.path()).unwrap().to_owned()));
    assert_eq!(names(&root), names(&with_kubeadm()));
}

#[test]
fn setup_replaces_the_drop_in_and_the_guessed_kubeconfig() {
    let root = set_up_by_0_1();
    assert_doctor(&root, "problem", "system-generators/nodemeta is missing");
    node(&root).run(&["setup"]).success();
    assert!(!root.join(STATIC_DROP_IN).exists());
    assert_eq!(lines(&root, SETTINGS), ["region = RegionOne", "sync-node = true", "offline = true"]);
    assert_doctor(&root, "ok", "in place and current");

    node(&root).run(&["setup", "--kubeconfig", "/etc/kubernetes/kubelet.conf"]).success();
    assert_eq!(node(&root).run(&["setup"]).success().stdout, "Nothing to change.\n");
}

#[test]
fn a_kubelet_of_0_1_keeps_its_flags_even_if_it_is_external_or_beside_another_installer() {
    for (arguments, saved) in [("", None), ("--cloud-provider=external", Some("ip-family = ipv4"))] {
        let root = set_up_by_0_1().file("run/nodemeta/kubelet.env", KUBELET_ENV).file(K3S_UNIT.0, K3S_UNIT.1);
        root.write(KUBEADM, format!("{}Environment=KUBELET_EXTRA_ARGS={arguments}\n", text(&root, KUBEADM)));
        upgrade(&root);
        assert!(!root.join(STATIC_DROP_IN).exists() && root.join(GENERATOR).exists());
        let expected = ["region = RegionOne", "sync-node = true"].into_iter().chain(saved);
        assert_eq!(lines(&root, SETTINGS), Vec::from_iter(expected));
        assert!(reload(&root, "kubelet.service").unwrap().starts_with("/usr/bin/kubelet $NODEMETA_KUBELET_ARGS $"));
        assert_eq!(start(&root, "kubelet.service", &[]), format!("{LABEL_FLAG} {NODE_IP_FLAG} {ID_FLAG}"));
        assert_eq!(upgrade(&root), "");
    }
}

#[test]
fn k3s_of_0_1_keeps_its_link_and_its_file() {
    let (drop_in, config_link) =
        ("etc/systemd/system/k3s.service.d/20-nodemeta.conf", "etc/rancher/k3s/config.yaml.d/zz-nodemeta.yaml");
    let root = with_kubeadm()
        .file(K3S_UNIT.0, K3S_UNIT.1)
        .copy("release-0.1.0/setup/k3s-drop-in.conf", drop_in)
        .file(SETTINGS, "target = k3s\n")
        .file("run/nodemeta/k3s.yaml", "node-ip: 192.0.2.10\n")
        .link(config_link, "/run/nodemeta/k3s.yaml");
    upgrade(&root);
    assert!(!root.join(drop_in).exists() && root.join(GENERATOR).exists());
    assert_eq!(link(&root, config_link), "/run/nodemeta/k3s.yaml");
    assert_eq!(text(&root, "run/nodemeta/k3s.yaml"), "node-ip: 192.0.2.10\n");
}

#[test]
fn an_upgrade_from_0_2_renews_the_generator_and_turns_nothing_on() {
    let root = with_kubeadm().copy("release-0.2.0/generator", GENERATOR).file(SETTINGS, "region = RegionOne\n");
    assert!(upgrade(&root).starts_with("Wrote /etc/systemd/system-generators/nodemeta\nThe setup is up to date."));
    assert_eq!(text(&root, GENERATOR), fs::read_to_string(repo("systemd/generator")).unwrap());
    assert_eq!(text(&root, SETTINGS), "region = RegionOne\n");
    assert!(!root.join(ENABLED).is_symlink());
}

#[test]
fn an_upgrade_sets_up_no_machine_that_was_not_set_up() {
    let root = with_kubeadm().link(ENABLED, &format!("/{AGENT_UNIT}")).file(STATIC_DROP_IN, "[Service]\n");
    let before = tree(&root);
    assert_eq!(upgrade(&root), "");
    assert_eq!(tree(&root), before);
}
