//! `--root`: default paths and symlinks stay inside it; paths given as settings do not.

use serde_json::json;
use testkit::*;

use crate::support::*;

#[test]
fn absolute_links_resolve_inside_the_root() {
    let root = Root::empty()
        .file("dev/sr0", nova_drive("server1", "iso"))
        .link("dev/disk/by-label/config-2", "/dev/sr0")
        .file("srv/kubernetes/cloud.conf", REGION_ONE)
        .link("etc/kubernetes", "/srv/kubernetes");
    assert_fields(&Nodemeta::offline(&root).show(), json!({"instanceId": SERVER1, "region": "RegionOne"}));
}

#[test]
fn cloud_inits_absolute_instance_link_is_followed() {
    let root = Root::empty()
        .copy("cloud-init/stale-clone/var/lib/cloud/data", "var/lib/cloud/data")
        .copy("cloud-init/stale-clone/var/lib/cloud/instance", "var/lib/cloud/instances/x")
        .link("var/lib/cloud/instance", "/var/lib/cloud/instances/x");
    assert_eq!(Nodemeta::offline(&root).get("cloud"), "openstack");
}

#[test]
fn no_link_leads_out_of_the_root() {
    let outside = Root::empty().file("cloud.conf", REGION_ONE);
    let absolute = outside.arg("cloud.conf");
    for target in [absolute.clone(), "../".repeat(20) + &absolute[1..]] {
        let root = nova_guest(json!({})).link("etc/kubernetes/cloud.conf", &target);
        Nodemeta::offline(&root).run(&["get", "region"]).fails(3);
    }
}

#[test]
fn a_link_loop_fails_only_its_source() {
    let root = nova_guest(json!({})).link("run/cloud-init", "/run/cloud-init");
    assert_eq!(Nodemeta::offline(&root).get("zone"), "zone-a");
}

#[test]
fn a_path_given_as_a_setting_is_taken_as_it_is() {
    let outside = Root::empty().file("cloud.conf", REGION_ONE);
    let path = outside.arg("cloud.conf");
    let root = nova_guest(json!({})).file(&path[1..], "[Global]\nregion = inside\n");
    let node = Nodemeta::offline(&root).with(&["--cloud-config", &path]);
    assert_eq!(node.get("region"), "RegionOne");
}

#[test]
fn the_default_output_and_state_folders_are_inside_the_root() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::openstack(SERVER1);
    let node =
        Nodemeta::loopback(&root, &service.url()).env_remove("NODEMETA_OUTPUT_DIR").env_remove("NODEMETA_STATE_DIR");
    node.run(&["write"]).success();
    for file in ["run/nodemeta/identity.json", "run/nodemeta/kubelet.env", "var/lib/nodemeta/state.json"] {
        assert!(root.join(file).is_file(), "{file}");
    }
}
