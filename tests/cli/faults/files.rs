//! Each fault, in each file that a source reads.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use testkit::*;

use super::{PORTAL, capped, deep_json, each, wide_json};
use crate::support::*;

/// Spoils a file that may have `limit` bytes.
type Spoil = fn(&Path, usize);

const FAULTS: &[(&str, Spoil)] = &[
    ("empty", |path, _| write(path, "")),
    ("cut", |path, _| write(path, &fs::read(path).unwrap()[..5])),
    ("oversized", |path, _| fs::File::create(path).unwrap().set_len(1 << 32).unwrap()),
    ("wide", |path, limit| write(path, wide_json(limit))),
    ("as wide as is parsed", |path, limit| write(path, wide_json(limit.min(100_000)))),
    ("deep", |path, limit| write(path, deep_json(limit))),
    ("blank lines", |path, limit| write(path, "\n".repeat(limit))),
    ("HTML", |path, _| write(path, PORTAL.replace("CANARY", ""))),
    ("not text", |path, limit| write(path, vec![0xff; limit])),
    ("hung", |path, _| {
        fs::remove_file(path).unwrap();
        run_tool(Command::new("mkfifo").arg(path));
    }),
    ("link loop", |path, _| {
        fs::remove_file(path).unwrap();
        std::os::unix::fs::symlink(path.file_name().unwrap(), path).unwrap();
    }),
];

fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::write(path, content).unwrap();
}

/// `file` alone knows `field` under this root. Spoilt, it must leave the field unknown and the id right.
fn survives(root: fn() -> Root, file: &str, limit: usize, field: &str) {
    let get = |root: &Root, field: &str| {
        let node = Nodemeta::offline(root).env_remove("NODEMETA_STATE_DIR");
        // A drive that hangs may yet answer, so only the timeout ends the wait for it.
        let drive_hangs = root.join("dev/sr0").metadata().is_ok_and(|drive| !drive.is_file());
        capped(node).run(&["get", field, "--timeout", if drive_hangs { "2s" } else { FOREVER }])
    };
    let sound = root();
    get(&sound, field).success();
    let id = get(&sound, "instance-id").success().stdout;
    each(
        FAULTS,
        |(name, _)| (*name).into(),
        |(_, spoil)| {
            let root = root();
            spoil(&root.join(file), limit);
            if field == "instance-id" {
                get(&root, field).fails(1).says(file.rsplit('/').next().unwrap());
            } else {
                get(&root, field).fails(3);
                assert_eq!(get(&root, "instance-id").success().stdout, id);
            }
        },
    );
}

#[test]
fn the_firmwares_uuid() {
    survives(Ovirt::guest, "sys/class/dmi/id/product_uuid", 4 << 10, "instance-id");
}

#[test]
fn qingclouds_files() {
    const METADATA: &str = "etc/qingcloud/userdata/metadata.json";
    let root = || QingCloud::guest().file("etc/kubernetes/qingcloud.yaml", "zone: pek3");
    survives(root, "etc/qingcloud/instance-id", 4 << 10, "instance-id");
    survives(|| QingCloud::guest().file(METADATA, r#"{"zone_id": "pek3b"}"#), METADATA, 1 << 20, "zone");
}

#[test]
fn cloud_inits_data() {
    let root = || Root::openstack(ID).copy(&format!("cloud-init/openstack-24.4/{INSTANCE_DATA}"), INSTANCE_DATA);
    survives(root, INSTANCE_DATA, 4 << 20, "zone");
}

#[test]
fn a_drive_and_a_document_on_one() {
    survives(|| Root::openstack(SERVER1).drive(nova_drive("server1", "iso")), "dev/sr0", 1 << 20, "zone");
    survives(|| nova_guest(json!({})), &format!("var/lib/cloud/seed/config_drive{META_DATA}"), 1 << 20, "zone");
}

#[test]
fn an_iso_whose_tables_have_no_end() {
    const SECTOR: usize = 2048;
    const PRIMARY: usize = 16 * SECTOR;
    const SIZE: usize = 80 << 20;
    let both_orders = |number: usize| [(number as u32).to_le_bytes(), (number as u32).to_be_bytes()].concat();
    let sound = nova_drive("server1", "iso");

    // The path table's size, and its place, which is now the zeros after the image.
    let mut path_table = sound.clone();
    path_table[PRIMARY + 132..][..8].copy_from_slice(&both_orders(SIZE));
    path_table[PRIMARY + 140..][..4].copy_from_slice(&both_orders(sound.len() / SECTOR)[..4]);
    path_table.resize(SIZE, 0);
    let descriptors = [&sound[..PRIMARY], &sound[PRIMARY..][..SECTOR].repeat(SIZE / SECTOR)].concat();

    for image in [path_table, descriptors] {
        let root = Root::openstack(SERVER1).drive(image);
        let identity = capped(Nodemeta::offline(&root)).show();
        assert_fields(&identity, json!({"instanceId": SERVER1, "zone": null}));
        assert_warns(&identity, &["config-drive", "damaged"]);
    }
}

#[test]
fn the_state() {
    const STATE: &str = "var/lib/nodemeta/state.json";
    let root = || {
        let state = json!({"stateVersion": 1, "cloud": "openstack", "facts": {"instanceId": ID, "zone": "a"}});
        Root::openstack(ID).file(STATE, state.to_string())
    };
    survives(root, STATE, 1 << 20, "zone");
}

#[test]
fn a_capture() {
    each(
        FAULTS,
        |(name, _)| (*name).into(),
        |(_, spoil)| {
            let root = Root::empty().file("capture.json", fs::read(repo("examples/openstack/capture.json")).unwrap());
            let node = capped(Nodemeta::replay(root.path()).with(&["--offline"]));
            spoil(&root.join("capture.json"), 8 << 20);
            let output = node.run(&["show"]);
            // What is no file makes the root no capture.
            assert!(matches!(output.code, Some(2 | 4)), "{output}");
        },
    );
}
