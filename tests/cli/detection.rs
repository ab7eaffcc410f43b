//! Evidence first: which cloud this is, and that nothing is sent without a reason.

use serde_json::json;
use testkit::*;

use crate::support::*;

#[test]
fn on_no_cloud_it_exits_4_without_connecting_and_says_what_it_sought() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::sample("ovirt/roots/plain-kvm");
    let node = Nodemeta::loopback(&root, &service.url()).with(&["--timeout", FOREVER]);
    for command in [&["show"][..], &["labels"], &["get", "cloud"], &["write"]] {
        let output = node.run(command).fails(4);
        output.says("DMI").says("cloud-init").says("drive").says("--provider");
    }
    assert_eq!(service.connections(), 0);
}

#[test]
fn a_dhcp_lease_is_no_evidence_of_cloudstack() {
    let root = Root::sample("cloudstack/leases/dhclient");
    Nodemeta::offline(&root).run(&["show"]).fails(4);
}

#[test]
fn the_provider_setting_stands_in_for_evidence() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::empty();
    let node = Nodemeta::loopback(&root, &service.url()).with(&["--provider", "openstack"]);
    assert_eq!(node.get("instance-id"), SERVER1);
}

#[test]
fn a_public_clouds_asset_tag_is_evidence_but_its_dmi_uuid_is_no_id() {
    let service = Mock::start(nova_metadata("server1"));
    for tag in ["OpenTelekomCloud", "SAP CCloud VM", "HUAWEICLOUD", "OpenStack Compute"] {
        let root = Root::empty().dmi("product_name", "Server").dmi("chassis_asset_tag", tag);
        assert_eq!(Nodemeta::loopback(&root, &service.url()).get("instance-id"), SERVER1);
    }
    let root = (Root::empty().dmi("product_name", "Server"))
        .dmi("chassis_asset_tag", "HUAWEICLOUD")
        .dmi("product_uuid", OTHER);
    assert_eq!(Nodemeta::loopback(&root, &service.url()).get("instance-id"), SERVER1);
}

#[test]
fn the_keys_of_a_cloud_config_are_evidence() {
    for (cloud, id, config) in [
        ("openstack", ID, "[Global]\nauth-url = http://127.0.0.1:9/v3\n"),
        ("cloudstack", ID, "[Global]\napi-url = http://127.0.0.1:9/client/api\n"),
        ("qingcloud", "i-abcd1234", "[Global]\nqyConfigPath = /etc/qingcloud/client.yaml\n"),
        ("ovirt", ID, "[connection]\nuri = http://127.0.0.1:9/ovirt-engine/api\n"),
    ] {
        let root = Root::empty().cloud_conf(config);
        let node = Nodemeta::offline(&root).with(&["--instance-id", id]);
        assert_eq!(node.get("cloud"), cloud);
    }
}

#[test]
fn on_generic_firmware_cloud_inits_datasource_names_cloudstack() {
    for product in ["VMware Virtual Platform", "HVM domU"] {
        let root = Root::sample("cloud-init/cloudstack-23.4").dmi("product_name", product);
        let identity = Nodemeta::offline(&root).show();
        assert_fields(&identity, json!({"cloud": "cloudstack", "instanceId": ID}));
        assert_no_warnings(&identity);
    }
}

#[test]
fn the_provider_setting_beats_all_evidence() {
    let root = Root::sample("cloud-init/openstack-24.4").copy("qingcloud/roots/plain", "");
    let identity = Nodemeta::offline(&root).with(&["--provider", "qingcloud"]).show();
    let expected = json!({"providerId": "qingcloud://i-abcd1234", "zone": null});
    assert_fields(&identity, expected);
}

#[test]
fn this_boots_evidence_beats_files_that_the_image_carries() {
    let root = Root::cloudstack(ID).copy("cloud-init/stale-clone/var", "var").copy("qingcloud/roots/plain", "");
    assert_eq!(Nodemeta::offline(&root).get("provider-id"), format!("cloudstack:///{ID}"));
}

#[test]
fn another_clouds_config_does_not_outweigh_the_firmware() {
    let root = Root::openstack(ID).copy("ovirt/config/ovirt.conf", "etc/kubernetes/cloud.conf");
    assert_eq!(Nodemeta::offline(&root).get("cloud"), "openstack");
}

#[test]
fn a_config_2_drive_without_novas_marks_does_not_prove_openstack() {
    let files = Root::empty().file(&META_DATA[1..], json!({"uuid": ID, "hostname": "by-hand"}).to_string());
    Nodemeta::offline(&Root::empty().drive(fat_image("config-2", files.path()))).run(&["show"]).fails(4);
}

#[test]
fn the_engines_drive_names_ovirt_but_gives_no_id() {
    let drive = Root::empty().drive(fat_image("config-2", &sample("ovirt/config-drive")));
    let copy = Root::sample("cloud-init/configdrive-ovirt-23.4").without("sys");
    for root in [drive, copy] {
        Nodemeta::offline(&root).run(&["show"]).fails(1).says("instance-id on ovirt");
    }
}

#[test]
fn cloud_inits_copy_of_a_drive_with_novas_marks_proves_openstack() {
    let root = Root::sample("cloud-init/configdrive-22.4").without("sys");
    assert_eq!(Nodemeta::offline(&root).get("provider-id"), format!("openstack:///{ID}"));
}

#[test]
fn equal_evidence_of_two_clouds_fails_and_names_both() {
    let root = Root::cloudstack(ID).dmi("chassis_asset_tag", "OpenStack Nova");
    let output = Nodemeta::offline(&root).run(&["show"]).fails(1).says("--provider");
    let message = output.stderr.to_lowercase();
    assert!(message.contains("openstack") && message.contains("cloudstack"), "{output}");
}

#[test]
fn without_qingclouds_id_file_the_error_names_it_and_the_override() {
    let root = Root::empty();
    let node = Nodemeta::offline(&root).with(&["--provider", "qingcloud", "--timeout", "2s"]);
    let output = node.run(&["show"]).fails(1);
    output.says("etc/qingcloud/instance-id").says("--instance-id");
    let node = node.with(&["--instance-id", "i-abcd1234"]);
    assert_eq!(node.get("provider-id"), "qingcloud://i-abcd1234");
}

#[test]
fn ovirts_config_on_another_kind_of_machine_does_not_make_its_uuid_an_id() {
    let root = Root::empty().dmi("sys_vendor", "Dell Inc.").dmi("product_uuid", ID);
    let root = root.cloud_conf("[connection]\nuri = https://engine.invalid/api\n");
    Nodemeta::offline(&root).run(&["get", "provider-id"]).fails(1).says("not QEMU's");
    assert_eq!(Nodemeta::offline(&root.dmi("sys_vendor", "Red Hat")).get("instance-id"), ID);
}

#[test]
fn the_provider_setting_does_not_make_the_uuid_of_another_kind_of_machine_an_id() {
    let physical =
        || Root::empty().dmi("sys_vendor", "Dell Inc.").dmi("bios_vendor", "Dell Inc.").dmi("product_uuid", ID);
    for cloud in ["ovirt", "proxmox"] {
        let get = |root: Root| Nodemeta::offline(&root).run(&["get", "provider-id", "--provider", cloud]);
        get(physical()).fails(1).says("not QEMU's");
        get(Root::openstack(ID).dmi("bios_vendor", "SeaBIOS")).fails(1).says("openstack's");
        // A VM's vendor is a setting of its own.
        assert_eq!(get(physical().dmi("bios_vendor", "SeaBIOS")).success().line(), format!("{cloud}://{ID}"));
    }
}
