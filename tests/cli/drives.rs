//! Finding and reading the config drive.

use serde_json::json;
use testkit::*;

use crate::support::*;

#[test]
fn novas_iso_and_fat_drives_give_the_drives_view() {
    for (server, id) in [("server1", SERVER1), ("server2", SERVER2), ("server3", SERVER3)] {
        for kind in ["iso", "vfat"] {
            let root = Root::empty().drive(nova_drive(server, kind));
            let identity = Nodemeta::offline(&root).show();
            assert_eq!(identity["providerId"], format!("openstack:///{id}"));
            assert_nova_view(&identity, server, "config-drive");
        }
    }
}

/// Devices as the kernel lists them, with no udev to name them.
fn with_devices(devices: &[(&str, &[u8])]) -> Root {
    devices.iter().fold(Root::empty(), |root, (name, image)| {
        root.file(&format!("dev/{name}"), image)
            .file(&format!("sys/class/block/{name}/size"), format!("{}\n", image.len() / 512))
    })
}

#[test]
fn without_udev_the_drive_is_found_by_its_label() {
    let decoy = nova_guest(json!({"uuid": OTHER}));
    let decoy = fat_image("backup", &decoy.join("var/lib/cloud/seed/config_drive"));
    for kind in ["iso", "vfat"] {
        let drive = nova_drive("server1", kind);
        let root = with_devices(&[("sda", &[0; 1 << 16]), ("sdb", &decoy), ("sdc", &drive), ("sr0", &[])]);
        assert_eq!(Nodemeta::offline(&root).get("instance-id"), SERVER1);
    }
}

#[test]
fn an_upper_case_label_gives_the_same_result() {
    let files = nova_guest(json!({}));
    let folder = files.join("var/lib/cloud/seed/config_drive");
    let upper = fat_image("CONFIG-2", &folder);
    let expected = Nodemeta::offline(&Root::empty().drive(fat_image("config-2", &folder))).show();
    assert_eq!(expected["instanceId"], ID);

    let with_udev = (Root::empty().file("dev/vdb", &upper)).link("dev/disk/by-label/CONFIG-2", "../../vdb");
    for root in [with_udev, with_devices(&[("vdb", &upper)])] {
        assert_eq!(Nodemeta::offline(&root).show(), expected);
    }
}

#[test]
fn an_unpacked_drive_is_found_where_cloud_init_seeks_it() {
    for place in ["config-drive", "var/lib/cloud/seed/config_drive"] {
        let document = meta_data(json!({})).to_string();
        let root = Root::openstack(ID).file(&format!("{place}{META_DATA}"), document);
        assert_eq!(Nodemeta::offline(&root).show()["sources"]["zone"], "config-drive");
    }
}

#[test]
fn the_setting_names_an_image_or_a_folder_and_beats_the_search() {
    let elsewhere = nova_guest(json!({})).file("drive.iso", nova_drive("server2", "iso"));
    let root = Root::empty().drive(nova_drive("server1", "iso"));
    for (path, id) in [("drive.iso", SERVER2), ("var/lib/cloud/seed/config_drive", ID)] {
        let node = Nodemeta::offline(&root).with(&["--config-drive", &elsewhere.arg(path)]);
        assert_eq!(node.get("instance-id"), id);
    }
}

#[test]
fn an_unreadable_drive_is_skipped_with_its_reason_when_the_service_works() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::openstack(SERVER1).drive(nova_drive("server1", "iso")).mode("dev/sr0", 0o000);
    let identity = Nodemeta::loopback(&root, &service.url()).unprivileged().show();
    assert_nova_view(&identity, "server1", "metadata-service");
    assert_warns(&identity, &["config-drive", "ermission denied"]);
}

#[test]
fn a_label_link_without_its_device_does_not_fail_the_run() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::openstack(SERVER1).link("dev/disk/by-label/config-2", "../../sr0");
    assert_eq!(Nodemeta::loopback(&root, &service.url()).get("zone"), "zone-a");
}
