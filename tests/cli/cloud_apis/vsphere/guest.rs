//! What a guest knows without credentials.

use serde_json::json;
use testkit::*;

const CONFIG: &str = "vcenter:\n  vcenter.invalid:\n    datacenters: [DC0]\n";

#[test]
fn the_serial_number_is_the_id_whichever_byte_order_the_firmwares_uuid_has() {
    for uuid in ["743F0E42-84EA-A2F9-7736-6106BB5DBF6B", "420e3f74-ea84-f9a2-7736-6106bb5dbf6b"] {
        let root = VSphere::guest()
            .dmi("product_serial", "VMware-42 0e 3f 74 ea 84 f9 a2-77 36 61 06 bb 5d bf 6b")
            .dmi("product_uuid", uuid);
        assert_eq!(Nodemeta::offline(&root).get("provider-id"), "vsphere://420e3f74-ea84-f9a2-7736-6106bb5dbf6b");
    }
}

#[test]
fn a_serial_number_that_is_odd_or_contradicted_gives_no_id() {
    for (file, value, cause) in [
        ("product_serial", "CZ1234", "not VMware's"),
        ("product_serial", "VMware-11 11 11 11 22 22 43 33-84 44 55 55 55 55 55", "no VM's UUID"),
        ("product_serial", "VMware-1111111é2222433384445555555555555", "no VM's UUID"),
        ("product_uuid", SERVER1, "but the firmware's UUID is"),
    ] {
        Nodemeta::offline(&VSphere::guest().dmi(file, value)).run(&["get", "provider-id"]).fails(1).says(cause);
    }
}

#[test]
fn neither_the_firmware_nor_a_config_is_evidence_alone() {
    let root = VSphere::firmware(ID);
    Nodemeta::offline(&root).run(&["show"]).fails(4).says("provider = vsphere");
    assert_eq!(Nodemeta::offline(&root).with(&["--provider", "vsphere"]).get("instance-id"), ID);
    let physical = VSphere::guest().dmi("sys_vendor", "Dell Inc.");
    Nodemeta::offline(&physical).run(&["show"]).fails(4);
}

#[test]
fn either_dialect_is_evidence_at_each_path() {
    for config in [CONFIG, "global:\n  server: vcenter.invalid\n", "[VirtualCenter \"a\"]\n", "[Global]\nserver = a\n"]
    {
        for path in ["etc/kubernetes/vsphere.conf", "etc/cloud/vsphere.conf", "etc/kubernetes/cloud.conf"] {
            assert_eq!(Nodemeta::offline(&VSphere::firmware(ID).file(path, config)).get("cloud"), "vsphere");
        }
    }
}

#[test]
fn a_guest_of_another_cloud_on_esxi_keeps_that_clouds_id() {
    let on_esxi = || VSphere::firmware(SERVER2).file(VSphere::CONFIG_PATH, CONFIG);
    for (root, expected) in [
        (on_esxi().copy("cloud-init/cloudstack-23.4", ""), json!({"cloud": "cloudstack", "instanceId": ID})),
        (on_esxi().drive(nova_drive("server1", "iso")), json!({"providerId": format!("openstack:///{SERVER1}")})),
    ] {
        assert_fields(&Nodemeta::offline(&root.dmi("product_name", "VMware Virtual Platform")).show(), expected);
    }
    // Only its config tells of OpenStack, or a drive that cannot be read may.
    let by_config = on_esxi().cloud_conf("[Global]\nauth-url = http://127.0.0.1:9/v3\n");
    Nodemeta::offline(&by_config).run(&["get", "provider-id"]).fails(1).says("on openstack");
    let damaged = on_esxi().drive(&nova_drive("server1", "iso")[..40_000]);
    Nodemeta::offline(&damaged).run(&["get", "provider-id"]).fails(4).says("config drive");
}
