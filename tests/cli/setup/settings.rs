//! What setup does to nodemeta.conf.

use std::os::unix::fs::PermissionsExt;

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
    for zone in ["Rack #2", "a ; b", "\"quoted\"", "it's", "back\\slash", "a = b", "华东 1"] {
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
