//! The kubelet's drop-in.

use super::*;

fn command(root: &Root) -> String {
    node(root).run(&["setup"]).success();
    lines(root, DROP_IN).pop().unwrap()
}

#[test]
fn a_stock_node_gets_the_shipped_drop_in() {
    let root = with_kubeadm();
    node(&root).run(&["setup"]).success();
    assert_eq!(text(&root, DROP_IN), fs::read_to_string(repo("systemd/kubelet-drop-in.conf")).unwrap());
    assert_eq!(link(&root, ENABLED), format!("/{AGENT_UNIT}"));
    assert_eq!(lines(&root, SETTINGS)[1..], ["sync-node = true", "kubeconfig = /etc/kubernetes/kubelet.conf"]);
}

#[test]
fn the_units_own_command_and_kubeconfig_are_kept() {
    let unit = "\u{feff}[Service]\r\nExecStart = /opt/bin/kubelet \\\r\n\t\t--kubeconfig /var/lib/kubelet/kubeconfig \\\r\n\
                # --v=4 \\\r\n\t\t\"--root-dir=/a  b\" $MORE\r\n[X-Other]\r\nExecStart=/bin/false\r\n";
    let root = packaged().file("etc/systemd/system/kubelet.service", unit);
    let expected = "ExecStart=/opt/bin/kubelet $NODEMETA_KUBELET_ARGS --kubeconfig /var/lib/kubelet/kubeconfig \
                    \"--root-dir=/a  b\" $MORE";
    assert_eq!(command(&root), expected);
    assert!(lines(&root, SETTINGS).contains(&"kubeconfig = /var/lib/kubelet/kubeconfig".into()));
}

#[test]
fn drop_ins_apply_by_name_and_etc_hides_usr() {
    let restart = |flag: &str| format!("[Service]\nExecStart=\nExecStart=/usr/bin/kubelet {flag}\n");
    let root = with_kubeadm()
        .file("etc/systemd/system/kubelet.service.d/05-early.conf", restart("--early"))
        .file("etc/systemd/system/kubelet.service.d/10-kubeadm.conf", restart("--etc"))
        .file("etc/systemd/system/kubelet.service.d/15-old.conf.bak", restart("--backup"))
        .file("usr/lib/systemd/system/kubelet.service.d/16-masked.conf", restart("--masked"))
        .link("etc/systemd/system/kubelet.service.d/16-masked.conf", "/dev/null");
    assert_eq!(command(&root), "ExecStart=/usr/bin/kubelet $NODEMETA_KUBELET_ARGS --etc");
}

#[test]
fn a_unit_that_it_does_not_recognise_is_refused() {
    for (start, why) in [
        ("/bin/sh -c 'exec kubelet $ARGS'", "does not start the kubelet directly"),
        ("/usr/bin/kubelet-wrapper $ARGS", "does not start the kubelet directly"),
        (":/usr/bin/kubelet --v=2", "does not start the kubelet directly"),
        ("/usr/bin/kubelet", "install kubeadm first"),
        ("", "exactly one ExecStart"),
    ] {
        assert_refused(&packaged().file(KUBELET_UNIT, format!("[Service]\nExecStart={start}\n")), &[], why);
    }
    assert_refused(&packaged(), &["kubeadm"], "there is no kubelet.service");
}

#[test]
fn a_later_command_is_refused_until_the_advice_is_followed() {
    let later = "etc/systemd/system/kubelet.service.d/override.conf";
    let root = with_kubeadm().file(later, "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet --v=2\n");
    assert_refused(&root, &[], "override.conf sets ExecStart after 20-nodemeta.conf. Put $NODEMETA_KUBELET_ARGS");
    root.write(later, text(&root, later).replace("--v", "$NODEMETA_KUBELET_ARGS --v"));
    assert_eq!(command(&root), "EnvironmentFile=-/run/nodemeta/kubelet.env");
}

#[test]
fn other_folders_reach_the_drop_in_and_the_sandbox() {
    let root = with_kubeadm();
    assert_refused(&root, &["--output-dir", "/run/100%"], "output-dir");
    node(&root).run(&["setup", "--output-dir", "/run/out/", "--state-dir", "/srv/state"]).success();
    assert!(lines(&root, DROP_IN).contains(&"EnvironmentFile=-/run/out/kubelet.env".into()));
    let sandbox = lines(&root, "etc/systemd/system/nodemeta.service.d/10-folders.conf");
    assert_eq!(sandbox, ["[Service]", "ReadWritePaths=-/run/out -/srv/state"]);
    assert_eq!(lines(&root, "etc/tmpfiles.d/nodemeta.conf"), ["d /run/out", "d /srv/state"]);
}

#[test]
fn doctor_finds_what_is_missing_or_out_of_date() {
    assert_doctor(&packaged(), "skipped", "the kubelet's setup was not checked");
    let root = with_kubeadm();
    assert_doctor(&root, "warning", "the kubelet is not connected to nodemeta");
    let mend = || {
        node(&root).run(&["setup"]).success();
        assert_doctor(&root, "ok", "in place and current");
    };
    mend();
    root.write(DROP_IN, format!("# A comment\n{}", text(&root, DROP_IN)));
    assert_doctor(&root, "ok", "in place and current");

    root.write(KUBEADM, text(&root, KUBEADM).replace("$KUBELET_EXTRA_ARGS", "$KUBELET_EXTRA_ARGS $NEW"));
    assert_doctor(&root, "problem", "20-nodemeta.conf is out of date");
    mend();
    root.remove(ENABLED);
    assert_doctor(&root, "problem", "nodemeta.service is not enabled");
    mend();
    root.remove(DROP_IN);
    assert_doctor(&root, "problem", "20-nodemeta.conf is missing");
}
