//! A node that release 0.1.0 has set up.

use super::*;

const STATIC_DROP_IN: &str = "etc/systemd/system/kubelet.service.d/20-nodemeta.conf";

fn set_up_earlier() -> Root {
    with_kubeadm()
        .copy("release-0.1.0/setup/kubelet-drop-in.conf", STATIC_DROP_IN)
        .copy("release-0.1.0/setup/nodemeta.conf", SETTINGS)
        .link(ENABLED, &format!("/{AGENT_UNIT}"))
}

#[test]
fn doctor_accepts_its_files_while_they_fit() {
    let root = set_up_earlier().file("run/nodemeta/kubelet.env", KUBELET_ENV);
    assert_doctor(&root, "warning", "an earlier release's drop-in");
    let report = node(&root).run(&["doctor"]).stdout;
    assert!(report.contains(&format!("/usr/bin/kubelet {LABEL_FLAG} {NODE_IP_FLAG} {ID_FLAG} --boot")), "{report}");
    assert!(!report.contains("is missing") && !report.contains("out of date"), "{report}");
    root.write(KUBEADM, text(&root, KUBEADM).replace("$KUBELET_EXTRA_ARGS", "$KUBELET_EXTRA_ARGS $NEW"));
    assert_doctor(&root, "problem", "20-nodemeta.conf is out of date");
}

#[test]
fn undo_removes_them() {
    let root = set_up_earlier().file("etc/systemd/system/k3s.service.d/20-nodemeta.conf", "");
    node(&root).run(&["setup", "--undo"]).success();
    let names =
        |root: &Root| Vec::from_iter(tree(root).keys().map(|path| path.strip_prefix(root.path()).unwrap().to_owned()));
    assert_eq!(names(&root), names(&with_kubeadm()));
}

#[test]
fn setup_replaces_the_drop_in_and_the_guessed_kubeconfig() {
    let root = set_up_earlier();
    node(&root).run(&["setup"]).success();
    assert!(!root.join(STATIC_DROP_IN).exists());
    assert_eq!(lines(&root, SETTINGS), ["region = RegionOne", "sync-node = true", "offline = true"]);
    assert_doctor(&root, "ok", "in place and current");

    node(&root).run(&["setup", "--kubeconfig", "/etc/kubernetes/kubelet.conf"]).success();
    assert_eq!(node(&root).run(&["setup"]).success().stdout, "Nothing to change.\n");
}
