//! Ids are compared, not ranked: facts about another instance are never mixed in.

use serde_json::json;
use testkit::*;

use crate::support::*;

#[test]
fn a_drive_of_another_instance_is_dropped_whole() {
    let root = Root::openstack(ID).drive(nova_drive("server2", "iso"));
    let identity = Nodemeta::offline(&root).show();
    let expected = json!({"instanceId": ID, "name": null, "zone": null, "instanceType": null, "projectId": null});
    assert_fields(&identity, expected);
    assert_internal(&identity, &[]);
    assert_warns(&identity, &["config-drive", SERVER2]);
}

#[test]
fn a_service_that_describes_another_instance_is_dropped_whole() {
    let service = Mock::start(nova_metadata("server2"));
    let root = Root::openstack(SERVER1).drive(nova_drive("server1", "iso"));
    let node = Nodemeta::loopback(&root, &service.url()).with(&["--live-wait", FOREVER]);
    let identity = node.show();
    assert_nova_view(&identity, "server1", "config-drive");
    assert_warns(&identity, &["metadata-service", SERVER2]);
}

#[test]
fn without_dmi_sources_that_disagree_fail_the_run_and_are_both_named() {
    let service = Mock::start(nova_metadata("server2"));
    let root = Root::empty().drive(nova_drive("server1", "iso"));
    let node = Nodemeta::loopback(&root, &service.url());
    let output = node.run(&["show", "--live-wait", FOREVER]).fails(1);
    output.says(SERVER1).says(SERVER2).says("config-drive").says("metadata-service");
}

#[test]
fn a_dmi_uuid_in_capitals_or_with_swapped_bytes_confirms_the_instance() {
    for uuid in [&SERVER1.to_uppercase(), "67bf4a19-f495-5740-9383-d865b19bb624"] {
        let root = Root::openstack(uuid).drive(nova_drive("server1", "iso"));
        let identity = Nodemeta::offline(&root).show();
        assert_fields(&identity, json!({"instanceId": SERVER1, "zone": "zone-a"}));
        assert_no_warnings(&identity);
    }
}

#[test]
fn an_ec2_style_id_or_a_placeholder_is_never_the_id() {
    for false_id in ["i-0000002a", "iid-datasource-none", "nocloud"] {
        let root = Root::empty()
            .dmi("product_name", "OpenStack Nova")
            .drive(nova_drive("server1", "iso"))
            .file("run/cloud-init/.instance-id", false_id)
            .file("var/lib/cloud/data/instance-id", false_id);
        let node = Nodemeta::offline(&root).with(&["--timeout", "5s"]);
        assert_eq!(node.get("provider-id"), format!("openstack:///{SERVER1}"));

        root.remove("dev");
        node.run(&["get", "instance-id"]).fails(1);
    }
}

#[test]
fn a_clone_takes_nothing_from_its_templates_cloud_init() {
    // With `manual_cache_clean`, even the files under /run are the template's.
    let root =
        Root::sample("cloud-init/openstack-24.4").dmi("product_uuid", SERVER2).drive(nova_drive("server2", "iso"));
    let identity = Nodemeta::offline(&root).show();
    assert_eq!(identity["instanceId"], SERVER2);
    assert_nova_view(&identity, "server2", "config-drive");
    assert_warns(&identity, &["cloud-init", ID]);
}

#[test]
fn an_id_left_on_disk_yields_to_the_drive_even_without_dmi() {
    let root = Root::sample("cloud-init/stale-clone").without("sys").drive(nova_drive("server1", "iso"));
    let identity = Nodemeta::offline(&root).show();
    assert_eq!(identity["providerId"], format!("openstack:///{SERVER1}"));
    assert_warns(&identity, &[OTHER]);
}

#[test]
fn an_id_that_only_the_disk_gives_makes_no_provider_id_until_confirmed() {
    let root = Root::sample("cloud-init/stale-clone").without("sys/class/dmi/id/product_uuid");
    let node = Nodemeta::offline(&root);
    let identity = node.show();
    assert_fields(&identity, json!({"instanceId": OTHER, "providerId": null}));
    assert_warns(&identity, &["cloud-init", "earlier boot", "no provider ID"]);
    node.run(&["write"]).success();
    assert!(!node.output_file("kubelet.env").contains("--provider-id"));

    root.write("sys/class/dmi/id/product_uuid", OTHER);
    assert_eq!(node.get("provider-id"), format!("openstack:///{OTHER}"));
}

#[test]
fn a_drive_that_was_unpacked_on_the_disk_makes_no_provider_id_alone() {
    let root = nova_guest(json!({})).without("sys/class/dmi/id/product_uuid");
    let identity = Nodemeta::offline(&root).show();
    assert_fields(&identity, json!({"instanceId": ID, "providerId": null}));
    assert_warns(&identity, &["config-drive", "no provider ID"]);
}

#[test]
fn the_state_counts_only_when_another_source_confirms_its_id() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::openstack(SERVER1);
    let node = Nodemeta::loopback(&root, &service.url());
    node.run(&["write"]).success();
    service.set_handler(|_| Reply::status(503));
    let node = node.with(&["--timeout", "3s"]);
    assert_eq!(node.get("zone"), "zone-a");

    root.write("sys/class/dmi/id/product_uuid", OTHER);
    assert_fields(&node.show(), json!({"instanceId": OTHER, "zone": null, "name": null}));

    root.remove("sys/class/dmi/id/product_uuid");
    node.run(&["get", "instance-id"]).fails(1);
}

#[test]
fn an_overriding_id_drops_sources_that_contradict_it() {
    let root = Root::empty().drive(nova_drive("server1", "iso"));
    let node = Nodemeta::offline(&root).with(&["--instance-id", ID]);
    let identity = node.show();
    assert_fields(&identity, json!({"providerId": format!("openstack:///{ID}"), "zone": null}));
    assert_warns(&identity, &["config-drive", SERVER1]);
}

#[test]
fn an_overriding_id_that_dmi_contradicts_makes_no_provider_id() {
    let root = Root::openstack(SERVER1);
    let identity = Nodemeta::offline(&root).with(&["--instance-id", ID]).show();
    assert_fields(&identity, json!({"instanceId": ID, "providerId": null}));
    assert_warns(&identity, &[SERVER1]);
}

#[test]
fn an_overriding_id_must_have_its_clouds_shape() {
    let (openstack, qingcloud) = (Root::openstack(ID), Root::sample("qingcloud/roots/plain"));
    for (root, id) in [(openstack, "i-0000002a"), (qingcloud, ID)] {
        let node = Nodemeta::offline(&root);
        node.run(&["show", "--instance-id", id]).fails(2).says(id);
    }
}

#[test]
fn qingclouds_metadata_file_of_another_instance_is_not_used() {
    let metadata = json!({"instance_id": "i-template", "instance_name": "template"});
    let root = Root::sample("qingcloud/roots/plain").file("etc/qingcloud/userdata/metadata.json", metadata.to_string());
    assert_fields(&Nodemeta::offline(&root).show(), json!({"instanceId": "i-abcd1234", "name": null}));
}
