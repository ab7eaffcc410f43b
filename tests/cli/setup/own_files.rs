//! Setup removes and replaces only what it has made.

use super::*;

const TMPFILES: &str = "etc/tmpfiles.d/nodemeta.conf";
const FOLDERS_DROP_IN: &str = "etc/systemd/system/nodemeta.service.d/10-folders.conf";
const K3S_LINK: &str = "etc/rancher/k3s/config.yaml.d/zz-nodemeta.yaml";
const BY_HAND: &str = "# Ours. See: Written by nodemeta setup; --undo removes it.\n";

#[test]
fn the_operators_files_outlast_setup_the_hook_and_undo() {
    let drop_ins = ["kubelet", "k3s", "k3s-agent", "rke2-server", "rke2-agent"]
        .map(|unit| format!("etc/systemd/system/{unit}.service.d/20-nodemeta.conf"));
    for (distribution, unit) in [("kubeadm", "kubelet.service"), ("k3s", "k3s.service"), ("k0s", "k0sworker.service")] {
        let root = with_kubeadm()
            .file("run/nodemeta/kubelet.env", KUBELET_ENV)
            .file("run/secrets/cluster.yaml", "token: a\n")
            .link("etc/rancher/rke2/config.yaml.d/zz-nodemeta.yaml", "/run/secrets/cluster.yaml");
        drop_ins
            .iter()
            .map(String::as_str)
            .chain([TMPFILES, FOLDERS_DROP_IN])
            .for_each(|path| root.write(path, BY_HAND));
        let before = tree(&root);
        node(&root).run(&["setup", distribution]).success();
        start(&root, unit, &[]);
        let after = tree(&root);
        assert!(before.iter().all(|(path, content)| after.get(path) == Some(content)), "{distribution}");
        if distribution == "k3s" {
            assert_eq!(lines(&root, "etc/tmpfiles.d/nodemeta-setup.conf"), ["f /run/nodemeta/k3s.yaml 0644"]);
        }
        node(&root).run(&["setup", "--undo"]).success();
        assert_eq!(tree(&root), before, "{distribution}");
    }
}

#[test]
fn a_name_that_the_operator_has_taken_is_refused() {
    for path in [GENERATOR, FOLDERS_DROP_IN, K3S_LINK, ENABLED] {
        let masked = (path != ENABLED).then(|| packaged().link(path, "/dev/null"));
        for root in masked.into_iter().chain([packaged().file(path, BY_HAND)]) {
            assert_refused(&root, &["k3s", "--state-dir", "/srv/state"], &format!("needs the name /{path}"));
            assert_eq!(node(&root).run(&["setup", "--undo"]).success().stdout, "Nothing to change.\n");
        }
    }
    let root = packaged().file(K3S_LINK, BY_HAND);
    node(&root).run(&["hook", "k3s.service"]).fails(2).says("rename that file");
    assert_eq!(text(&root, K3S_LINK), BY_HAND);
}

#[test]
fn the_operators_link_to_an_empty_settings_file_stays() {
    let root = with_kubeadm().file("srv/own.conf", "").link(SETTINGS, "/srv/own.conf");
    let before = tree(&root);
    node(&root).run(&["setup"]).success();
    node(&root).run(&["setup", "--undo"]).success();
    assert_eq!(tree(&root), before);
}
