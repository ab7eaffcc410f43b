//! The drop-in for kubelet.service, and the flags that its hook chooses.

use std::os::unix::fs::PermissionsExt;

use testkit::{MockCloud, Proxmox};

use super::*;

fn command(root: &Root) -> String {
    node(root).run(&["setup"]).success();
    format!("ExecStart={}", reload(root, "kubelet.service").unwrap())
}

#[test]
fn a_stock_node_gets_the_shipped_generator_and_drop_in() {
    let root = with_kubeadm();
    command(&root);
    let shipped = |name| fs::read_to_string(repo(name)).unwrap();
    assert_eq!(text(&root, GENERATOR), shipped("systemd/generator"));
    assert_eq!(root.join(GENERATOR).metadata().unwrap().permissions().mode() & 0o777, 0o755);
    assert!(text(&root, DROP_IN).starts_with(&shipped("systemd/drop-in.conf")));
    assert_eq!(link(&root, ENABLED), format!("/{AGENT_UNIT}"));
    assert_eq!(lines(&root, SETTINGS)[1..], ["sync-node = true"]);
}

#[test]
fn the_units_own_command_is_kept() {
    let unit = "\u{feff}[Service]\r\nExecStart = /opt/bin/kubelet \\\r\n\t\t--kubeconfig /var/lib/kubelet/kubeconfig \\\r\n\
                # --v=4 \\\r\n\t\t\"--root-dir=/a  b\" $MORE\r\n[X-Other]\r\nExecStart=/bin/false\r\n";
    let root = packaged().file("etc/systemd/system/kubelet.service", unit);
    let expected = "ExecStart=/opt/bin/kubelet $NODEMETA_KUBELET_ARGS --kubeconfig /var/lib/kubelet/kubeconfig \
                    \"--root-dir=/a  b\" $MORE";
    assert_eq!(command(&root), expected);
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
fn a_command_that_is_not_understood_is_refused_and_never_changed() {
    for (command, why) in [
        ("/usr/bin/kubelet-wrapper $ARGS", "kubelet.service starts /usr/bin/kubelet-wrapper"),
        ("/bin/sh -c 'mkdir /var/lib/kubelet -p; exec hyperkube $ARGS'", "starts /bin/sh"),
        ("/usr/bin/docker run --name kubelet --rm image $ARGS", "starts /usr/bin/docker"),
        ("'/opt/kubelet 1/run' --v=2", "starts /opt/kubelet 1/run"),
        (":/usr/bin/kubelet --v=2", "a prefix"),
        ("@/usr/bin/kubelet name --v=2", "a prefix"),
        ("", "exactly one ExecStart"),
    ] {
        let root = packaged().file(KUBELET_UNIT, format!("[Service]\nExecStart={command}\n"));
        assert_refused(&root, &[], why);
        assert_eq!(reload(&root, "kubelet.service"), None, "{command}");
        assert_eq!(start(&root, "kubelet.service", &[]), "", "{command}");
    }
    let root = with_kubeadm().link("etc/systemd/system/kubelet.service", "/dev/null");
    assert_refused(&root, &[], "systemctl unmask kubelet.service");
}

#[test]
fn a_shell_gets_flags_only_for_what_is_seen_to_be_a_kubelet() {
    let unit = "[Service]\nEnvironmentFile=-/etc/args\nExecStart=/bin/sh -c 'exec kubelet $ARGS'\n";
    let root = packaged().file(KUBELET_UNIT, unit);
    assert_refused(&root, &[], "starts /bin/sh");
    assert_eq!(start(&root, "kubelet.service", &[]), "");
    root.write("etc/args", "ARGS=--kubeconfig /k --node_ip=192.0.2.9");
    assert_eq!(command(&root), "ExecStart=/bin/sh -c 'exec kubelet $NODEMETA_KUBELET_ARGS $ARGS'");
    assert_eq!(start(&root, "kubelet.service", &[]), format!("{LABEL_FLAG} {ID_FLAG}"));
}

#[test]
fn a_wrapper_gets_sync_node_alone_until_the_advice_is_followed() {
    let root = packaged().file(KUBELET_UNIT, "[Service]\nExecStart=/opt/wrapper --kubeconfig=/k --token=fake-secret\n");
    let report = node(&root).run(&["setup"]).success().stdout;
    assert!(report.contains("sync-node alone") && report.contains("put $NODEMETA_KUBELET_ARGS"), "{report}");
    assert!(!report.contains("takes effect"), "{report}");
    assert_doctor(&root, "warning", "every value is left out");
    node(&root).run(&["doctor"]).never_shows("fake-secret");

    root.write(KUBELET_UNIT, text(&root, KUBELET_UNIT).replace("wrapper", "wrapper $NODEMETA_KUBELET_ARGS"));
    assert_eq!(reload(&root, "kubelet.service"), None);
    assert_eq!(start(&root, "kubelet.service", &[]), format!("{LABEL_FLAG} {NODE_IP_FLAG} {ID_FLAG}"));
}

#[test]
fn a_later_command_is_followed_and_a_bare_one_is_not_copied() {
    let root = with_kubeadm().without(KUBEADM);
    node(&root).run(&["setup"]).success();
    assert_eq!(reload(&root, "kubelet.service"), None);
    let command = "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet --v=2\n";
    root.write("etc/systemd/system/kubelet.service.d/override.conf", command);
    assert_eq!(reload(&root, "kubelet.service").unwrap(), "/usr/bin/kubelet $NODEMETA_KUBELET_ARGS --v=2");
    root.write("etc/systemd/system/kubelet.service.d/zzz.conf", command);
    assert_refused(&root, &[], "zzz.conf sets ExecStart after zz-nodemeta.conf");
}

#[test]
fn what_join_writes_after_setup_decides_the_flags() {
    let root = layouts::lay_out(packaged(), "deb");
    node(&root).run(&["setup"]).success();
    let flags = |settings| start(&root, "kubelet.service", settings);
    let join = |more: &str| root.write("var/lib/kubelet/kubeadm-flags.env", format!("KUBELET_KUBEADM_ARGS=\"{more}\""));
    let all = format!("{LABEL_FLAG} {NODE_IP_FLAG} {ID_FLAG}");

    join("--cloud-provider=external");
    assert_eq!(flags(&[]), format!("{LABEL_FLAG} {ID_FLAG}"));
    assert_doctor(&root, "ok", "the node IP is left out: with --cloud-provider=external");
    assert_eq!(flags(&["--ip-family", "ipv4"]), all);
    assert_eq!(flags(&["--node-ip-from", "eth0"]), all);

    join("--config-dir=/etc/kubelet.d");
    let config = "var/lib/kubelet/config.yaml";
    for (path, content, why) in [
        (config, "providerID: openstack://RegionOne/1\n", "config.yaml sets it"),
        ("etc/kubelet.d/more/id.conf", "{\"providerID\": \"x://1\"}", "id.conf sets it"),
        (config, "providerID: [\n", "config.yaml: line"),
    ] {
        root.write(path, content);
        assert_eq!(flags(&[]), format!("{LABEL_FLAG} {NODE_IP_FLAG}"));
        assert!(node(&root).run(&["doctor"]).stdout.contains(why), "{why}");
        root.write(path, "providerID: ''\n");
        assert_eq!(flags(&[]), all);
    }
}

#[test]
fn an_external_kubelet_gets_the_node_ip_where_the_cloud_knows_no_addresses() {
    for (unit, command) in
        [("kubelet", "kubelet --cloud-provider=external"), ("k0sworker", "k0s worker --enable-cloud-provider")]
    {
        for (root, gets_it) in [(Proxmox::guest(), true), (packaged(), false)] {
            root.write(&format!("etc/systemd/system/{unit}.service"), format!("[Service]\nExecStart=/bin/{command}\n"));
            node(&root).run(&["write", "--skip-label", "nodemeta/cloud"]).success();
            assert_eq!(start(&root, &format!("{unit}.service"), &[]).contains(NODE_IP_FLAG), gets_it, "{command}");
        }
    }
}

#[test]
fn a_mistake_in_the_settings_does_not_cost_a_restarting_kubelet_its_flags() {
    let root = with_kubeadm().file(SETTINGS, "timeout = soon\n");
    assert!(reload(&root, "kubelet.service").is_some());
    assert_eq!(start(&root, "kubelet.service", &[]), format!("{LABEL_FLAG} {NODE_IP_FLAG} {ID_FLAG}"));
}

#[test]
fn other_folders_reach_the_drop_in_and_the_sandbox() {
    let root = with_kubeadm();
    assert_refused(&root, &["--output-dir", "/run/100%"], "output-dir");
    node(&root).run(&["setup", "--output-dir", "/run/out/", "--state-dir", "/srv/state"]).success();
    assert!(text(&root, GENERATOR).contains("hook --output-dir /run/out --generate"));
    node(&root).run(&["hook", "--output-dir", "/run/out", "--generate", &root.arg("run/systemd/generator")]).success();
    assert!(lines(&root, DROP_IN).contains(&"EnvironmentFile=-/run/out/start.env".into()));
    assert!(!text(&root, DROP_IN).contains("/run/nodemeta"));
    let sandbox = lines(&root, "etc/systemd/system/nodemeta.service.d/10-folders.conf");
    assert_eq!(sandbox, ["[Service]", "ReadWritePaths=-/run/out -/srv/state"]);
    assert_eq!(lines(&root, "etc/tmpfiles.d/nodemeta.conf"), ["d /run/out", "d /srv/state"]);
}

#[test]
fn doctor_shows_a_running_kubelet_whose_command_is_not_the_next_one() {
    let root = packaged().file(KUBELET_UNIT, "[Service]\nExecStart=/usr/bin/kubelet --v=2\n");
    node(&root).run(&["setup"]).success();
    let flags = start(&root, "kubelet.service", &[]);
    root.write("proc/7/cmdline", "/usr/bin/kubelet\0--v=2\0");
    root.write("proc/8/cmdline", "/usr/bin/kubelet\0--in-a-pod\0");
    root.write("proc/8/cgroup", "0::/kubepods.slice/pod\n");
    root.write("proc/9/cmdline", "/usr/bin/other\0kubelet\0fake-secret\0");
    let report = || node(&root).run(&["doctor"]).never_shows("fake-secret").never_shows("in-a-pod").stdout;

    let before_restart = report();
    for part in ["process 7, was started with:\n         /usr/bin/kubelet --v=2\n", "at its next start, the kubelet's"]
    {
        assert!(before_restart.contains(part), "{before_restart}");
    }
    root.write("proc/7/cmdline", format!("/usr/bin/kubelet {flags} --v=2 ").replace(' ', "\0"));
    let after_restart = report();
    assert!(after_restart.contains(&flags) && !after_restart.contains("next start"), "{after_restart}");
}

#[test]
fn doctor_finds_what_is_missing_or_out_of_date() {
    assert_doctor(&packaged(), "skipped", "the kubelet's setup was not checked");
    let root = with_kubeadm();
    assert_doctor(&root, "warning", "the kubelet is not connected to nodemeta");
    let fix = || {
        command(&root);
        assert_doctor(&root, "ok", "in place and current");
    };
    fix();
    root.write(GENERATOR, format!("{}# A comment\n", text(&root, GENERATOR)));
    assert_doctor(&root, "ok", "in place and current");
    root.remove(ENABLED);
    assert_doctor(&root, "problem", "nodemeta.service is not enabled");
    fix();
    fs::set_permissions(root.join(GENERATOR), fs::Permissions::from_mode(0o644)).unwrap();
    assert_doctor(&root, "problem", "nodemeta is not executable");
    root.remove(GENERATOR);
    assert_doctor(&root, "problem", "system-generators/nodemeta is missing");
    fix();

    // Under a running systemd, what the generator wrote is checked too.
    root.write("run/systemd/system/.keep", "");
    root.write(KUBEADM, text(&root, KUBEADM).replace("$KUBELET_EXTRA_ARGS", "$KUBELET_EXTRA_ARGS $NEW"));
    assert_doctor(&root, "problem", "zz-nodemeta.conf is out of date");
    fix();
}
