//! What setup does to nodemeta.conf.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use testkit::{CloudApi, ID, Mock, MockCloud, Proxmox, Reply};

use super::*;

#[test]
fn given_settings_replace_the_operators_lines_until_undo() {
    let own = "# Mine\r\nRegion = Old\r\nlabel = example.org/old=1\r\nsync-node = false\r\nzone = mine";
    let root = with_kubeadm().file("srv/own.conf", own).mode("srv/own.conf", 0o600).link(SETTINGS, "/srv/own.conf");
    let labels = ["--label", "example.org/a=1", "--label", "example.org/b=2"];
    node(&root).env("NODEMETA_REGION", "New").with(&labels).run(&["setup"]).success();

    let identity = node(&root).show();
    assert_eq!((&identity["region"], &identity["zone"]), (&"New".into(), &"mine".into()));
    let extra = identity["labels"].as_object().unwrap().keys().filter(|key| key.starts_with("example.org"));
    assert_eq!(extra.collect::<Vec<_>>(), ["example.org/a", "example.org/b"]);
    assert!(!text(&root, "srv/own.conf").contains("sync-node = true"));

    node(&root).run(&["setup", "--undo"]).success();
    assert_eq!((text(&root, "srv/own.conf"), link(&root, SETTINGS)), (own.into(), "/srv/own.conf".into()));
    assert_eq!(root.join("srv/own.conf").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_second_setup_keeps_the_first_ones_settings_and_a_later_line_wins() {
    let root = with_kubeadm();
    node(&root).run(&["setup", "--region", "one", "--zone", "a"]).success();
    node(&root).run(&["setup", "--zone", "b"]).success();
    assert_eq!([node(&root).get("region"), node(&root).get("zone")], ["one", "b"]);
    root.write(SETTINGS, text(&root, SETTINGS) + "zone = c\n");
    assert_eq!(node(&root).get("zone"), "c");
    node(&root).run(&["setup", "--undo"]).success();
    assert_eq!(text(&root, SETTINGS), "zone = c\n");
}

#[test]
fn a_value_reads_back_as_it_was_given_or_is_refused() {
    let root = with_kubeadm();
    for zone in ["Rack #2", "a ; b", "\"quoted\"", "it's", "#1", "\"a\" 'b' #c", "back\\slash", "a = b", "华东 1"] {
        node(&root).run(&["setup", "--zone", zone]).success();
        assert_eq!(node(&root).get("zone"), zone);
    }
    assert_refused(&root, &["--zone", "a\nregion = b"], "--zone: this value cannot stand");
}

#[test]
fn the_settings_of_a_named_file_are_saved() {
    let root = with_kubeadm().file("tmp/mine.conf", "region = Named\n");
    node(&root).run(&["setup", "--config", &root.arg("tmp/mine.conf")]).success();
    assert_eq!(node(&root).get("region"), "Named");
}

#[test]
fn bad_settings_are_refused_but_do_not_block_undo() {
    let root = with_kubeadm();
    assert_refused(&root, &["--timeout", "soon"], "--timeout: bad value");
    assert_refused(&root, &["--cloud-config", "cloud.conf"], "--cloud-config: give the full path");
    node(&root).run(&["setup"]).success();
    root.write(SETTINGS, text(&root, SETTINGS) + "dry-run = true\nzoen = a\n");
    assert_refused(&root, &[], "line 6: zoen is not a setting");
    node(&root).run(&["setup", "--undo"]).success();
    assert_eq!(text(&root, SETTINGS), "dry-run = true\nzoen = a\n");

    root.write(SETTINGS, "");
    node(&root).run(&["setup"]).success();
    root.write(SETTINGS, b"z\xff");
    node(&root).run(&["setup", "--undo"]).success().says("left as it is");
    assert!(!root.join(GENERATOR).exists());
}

#[test]
fn a_setting_is_replaced_in_a_file_whose_lines_end_in_cr() {
    let own = "# ours\rregion = old\rzone = a\r";
    let root = with_kubeadm().file(SETTINGS, own);
    node(&root).run(&["setup", "--region", "new"]).success();
    assert!(text(&root, SETTINGS).ends_with("# ours\r# Replaced by nodemeta setup: region = old\rzone = a\r"));
    node(&root).run(&["setup", "--undo"]).success();
    assert_eq!(text(&root, SETTINGS), own);
}

#[test]
fn audit_and_controller_ignore_what_setup_has_saved() {
    let other = json!({"metadata": {"name": "other"}, "spec": {"providerID": format!("proxmox://{ID}")}});
    let nodes = json!({"kind": "NodeList", "apiVersion": "v1", "metadata": {"resourceVersion": "1"}, "items": [other]});
    let (cloud, cluster) = (CloudApi::<Proxmox>::start(), Mock::start(move |_| Reply::json(200, &nodes)));
    let kubeconfig = format!(
        "current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
         clusters: [{{name: c, cluster: {{server: '{}'}}}}]\nusers: [{{name: u, user: {{}}}}]\n",
        cluster.url()
    );
    let root = cloud.workstation().file("usr/bin/nodemeta", "").file("admin.conf", kubeconfig);
    let own = format!("label = example.org/team=a\nkubeconfig = {}\n", root.arg("admin.conf"));
    root.write(SETTINGS, own);
    let for_this_node = ["--label", "example.org/pool=control", "--kubeconfig", "/absent", "--provider", Proxmox::NAME];
    node(&root).with(&for_this_node).run(&["setup"]).success();

    let by_hand = Nodemeta::without_metadata(&root);
    for file in [&[][..], &["--config", &root.arg(SETTINGS)]] {
        let report = by_hand.run(&[&["audit", "-o", "json"], file].concat()).exits(5).never_shows("example.org/pool");
        assert!(report.stdout.contains("example.org/team"), "{report}");
    }
    let asked = cluster.requests().len();
    let controller = by_hand.spawn(&["controller", "--lease", "none"]);
    controller.wait_until("a request to the operator's cluster", || cluster.requests().len() > asked);

    root.write(SETTINGS, text(&root, SETTINGS) + "zoen = a\n");
    by_hand.run(&["audit"]).fails(2).says(&format!("line {}: zoen", text(&root, SETTINGS).lines().count()));
    root.write(SETTINGS, text(&root, SETTINGS).replace("# END", "#"));
    by_hand.run(&["audit"]).fails(2).says("END nodemeta setup");
}

#[test]
fn a_saved_provider_gives_a_vsphere_guest_its_provider_id() {
    let (root, firmware) = (with_kubeadm().without("sys/class/dmi").without("dev"), testkit::VSphere::firmware(ID));
    for file in ["sys_vendor", "product_serial"].map(|name| format!("sys/class/dmi/id/{name}")) {
        root.write(&file, fs::read(firmware.join(&file)).unwrap());
    }
    node(&root).run(&["write"]).fails(4);
    node(&root).run(&["setup", "--provider", "vsphere"]).success();
    node(&root).run(&["write"]).success();
    assert!(text(&root, "run/nodemeta/kubelet.env").contains(&format!("--provider-id=vsphere://{ID}")));
}
