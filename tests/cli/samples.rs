//! Every sample gives the answer that its README and `expected.json` state.

use serde_json::{Value, json};
use testkit::*;

fn expectations(cloud: &str, prefix: &str) -> Vec<(String, Value)> {
    let all = sample_json(&format!("{cloud}/expected.json"));
    let chosen: Vec<_> =
        (all.as_object().unwrap().clone().into_iter()).filter(|(name, _)| name.starts_with(prefix)).collect();
    let folders = std::fs::read_dir(sample(&format!("{cloud}/{prefix}"))).unwrap();
    let folders = folders.filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert_eq!(chosen.len(), folders.count(), "a sample has no answer");
    chosen
}

#[test]
fn every_cloud_init_root_gives_its_expected_values() {
    for (name, expected) in expectations("cloud-init", "") {
        println!("{name}");
        let root = Root::sample(&format!("cloud-init/{name}")).file("etc/hostname", "own-name\n");
        let output = Nodemeta::offline(&root).run(&["show", "-o", "json", "--log", "trace"]);
        if expected["cloud"].is_null() {
            output.fails(4);
            continue;
        }
        let identity = output.success().never_shows("CANARY").json();
        // CloudStack has no regions; by its controller's convention the zone stands in.
        let region = if expected["cloud"] == "cloudstack" { "zone" } else { "region" };
        let fields = json!({
            "cloud": expected["cloud"],
            "instanceId": expected["instance_id"],
            "hostname": expected["hostname"].as_str().unwrap_or("own-name"),
            "zone": expected["zone"],
            "region": expected[region],
            "instanceType": expected["instance_type"],
        });
        assert_fields(&identity, fields);
        assert_internal(&identity, &strings(&expected["internal_ips"]));
        let external = strings(&expected["external_ips"]);
        assert_eq!(addresses(&identity, "ExternalIP"), external);
    }
}

#[test]
fn the_files_of_a_real_cloud_init_are_understood() {
    let expected = json!({
        "cloud": "openstack",
        "instanceId": ID,
        "name": "worker-1",
        "hostname": "worker-1.novalocal",
        "zone": "zone-a",
        "projectId": "0123456789abcdef0123456789abcdef",
        "instanceType": null,
        "region": null,
    });
    assert_fields(&Nodemeta::offline(&Root::sample("guest")).show(), expected);
}

#[test]
fn every_ovirt_root_gives_its_id_and_never_the_hosts_serial() {
    for (name, expected) in expectations("ovirt", "roots/") {
        let root = Root::sample(&format!("ovirt/{name}"));
        let node = Nodemeta::offline(&root);
        match expected["instance_id"].as_str() {
            Some(id) => assert_eq!(node.get("provider-id"), format!("ovirt://{id}")),
            None => drop(node.run(&["show"]).fails(4)),
        }
    }
}

#[test]
fn the_false_id_and_zone_of_an_ovirt_drive_are_never_used() {
    let drive = fat_image("config-2", &sample("ovirt/config-drive"));
    let root = Root::sample("ovirt/roots/ovirt-4.5").drive(drive);
    let expected = json!({"cloud": "ovirt", "instanceId": ID, "zone": null});
    assert_fields(&Nodemeta::offline(&root).show(), expected);

    // Not even when nothing else gives an id.
    for root in [root, Root::sample("cloud-init/configdrive-ovirt-23.4")] {
        root.remove("sys/class/dmi/id/product_uuid");
        let node = Nodemeta::offline(&root);
        node.run(&["show", "--timeout", "2s"]).fails(1);
    }
}

#[test]
fn every_qingcloud_root_gives_its_id() {
    for (name, expected) in expectations("qingcloud", "roots/") {
        let root = Root::sample(&format!("qingcloud/{name}"));
        let node = Nodemeta::offline(&root).with(&["--timeout", "2s"]);
        match expected["instance_id"].as_str() {
            Some(id) => {
                let identity = node.show();
                assert_eq!(identity["providerId"], format!("qingcloud://{id}"));
                assert_eq!(identity["sources"]["instanceId"], "instance-id-file");
            }
            None => drop(node.run(&["show"]).fails(1).says("etc/qingcloud/instance-id")),
        }
    }
}

#[test]
fn qingclouds_configured_zone_is_the_region_in_both_formats() {
    for (file, place, region) in
        [("qingcloud.yaml", "qingcloud.yaml", "pek3"), ("qingcloud.conf", "cloud.conf", "pek3a")]
    {
        let root = Root::sample("qingcloud/roots/plain")
            .copy(&format!("qingcloud/config/{file}"), &format!("etc/kubernetes/{place}"));
        let expected = json!({"region": region, "zone": null});
        assert_fields(&Nodemeta::offline(&root).show(), expected);
    }
}

#[test]
fn qingclouds_metadata_file_adds_the_name_and_type() {
    let metadata = json!({"instance_id": "i-abcd1234", "instance_name": "worker 1", "instance_type": "c4m8"});
    let root = Root::sample("qingcloud/roots/plain").file("etc/qingcloud/userdata/metadata.json", metadata.to_string());
    let expected = json!({"name": "worker 1", "nodeName": "worker-1", "instanceType": "c4m8"});
    assert_fields(&Nodemeta::offline(&root).show(), expected);
}

#[test]
fn novas_recorded_answers_give_the_services_view() {
    for (server, id) in [("server1", SERVER1), ("server2", SERVER2), ("server3", SERVER3)] {
        let service = Mock::start(nova_metadata(server));
        let identity = Nodemeta::loopback(&Root::openstack(id), &service.url()).show();
        assert_eq!(identity["instanceId"], id);
        assert_nova_view(&identity, server, "metadata-service");
    }
}

#[test]
fn the_server_metadata_key_hostname_is_a_hostname_address() {
    let identity = Nodemeta::offline(&Root::empty().drive(nova_drive("server2", "iso"))).show();
    assert_eq!(addresses(&identity, "Hostname"), ["worker-2.example.org"]);
}

fn router_identity(name: &str) -> Value {
    let router = Mock::start(cloudstack_router(name));
    Nodemeta::loopback(&Root::cloudstack(ID), &router.url()).show()
}

#[test]
fn the_routers_shared_public_address_is_not_the_vms() {
    let identity = router_identity("isolated");
    let expected = json!({
        "providerId": format!("cloudstack:///{ID}"),
        "name": "worker-1",
        "zone": "Zone A",
        "region": "Zone A",
        "instanceType": "2 vCPU, 4 GB RAM",
    });
    assert_fields(&identity, expected);
    assert_internal(&identity, &["192.0.2.10"]);
    assert!(!identity.to_string().contains("203.0.113.1"));
}

#[test]
fn a_cloudstack_name_keeps_its_capitals_and_escapes_are_decoded() {
    let identity = router_identity("shared");
    let expected = json!({"name": "Prod-Worker-1", "nodeName": "prod-worker-1", "zone": "Zürich 1"});
    assert_fields(&identity, expected);
    assert!(addresses(&identity, "ExternalIP").is_empty());
}

#[test]
fn cloudstacks_internal_names_are_not_ids() {
    let router = Mock::start(cloudstack_router("no-uuid"));
    Nodemeta::loopback(&Root::empty(), &router.url())
        .run(&["show", "--provider", "cloudstack", "--timeout", "2s"])
        .fails(1)
        .says("metadata-service");
}

#[test]
fn cloudstacks_drives_give_their_expected_values() {
    for (name, offering, internal) in [
        ("fresh", Some("2 vCPU, 4 GB RAM"), &["192.0.2.10"][..]),
        // This one holds the offering's name, and a MAC in place of each address.
        ("rebuilt", None, &[]),
    ] {
        let folder = sample(&format!("cloudstack/configdrive/{name}"));
        let root = Root::empty().drive(fat_image("config-2", &folder));
        let identity = Nodemeta::offline(&root).show();
        let expected = json!({
            "cloud": "cloudstack",
            "instanceId": ID,
            "name": "worker-1",
            "zone": "Zone A",
            "instanceType": offering,
        });
        assert_fields(&identity, expected);
        assert_internal(&identity, internal);
        assert!(addresses(&identity, "ExternalIP").is_empty());
    }
}
