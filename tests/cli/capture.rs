//! `capture`, and its replay through `--root`.

use serde_json::{Value, json};
use testkit::*;

use crate::support::*;

/// `CANARY` also as the samples encode it, and the lab's passwords.
const SECRETS: [&str; 4] = ["CANARY", "Q0FOQVJZ", "fake-", "random_seed"];

/// Captures, and checks that the capture is small and holds no secret.
fn capture(node: &Nodemeta) -> Nodemeta {
    let folder = node.path("capture");
    node.run(&["capture", folder.to_str().unwrap()]).success();
    for (name, text) in files_in(&folder) {
        assert!(text.len() < 50_000, "{name} is too big to hold only fields");
        for secret in SECRETS {
            assert!(!text.contains(secret), "{secret} in {name}:\n{text}");
        }
    }
    Nodemeta::replay(&folder)
}

#[track_caller]
fn assert_replays(node: &Nodemeta) -> Value {
    let identity = node.show();
    assert_eq!(capture(node).show(), identity);
    identity
}

#[test]
fn openstack_replays_without_its_service_drive_or_secrets() {
    let service = Mock::start(nova_metadata("server2"));
    let config = "[Global]\nregion = RegionOne\npassword = CANARY\n[Other]\nanything = CANARY\n\
                  [Networking]\nipv6-support-disabled = true\n";
    let root = Root::openstack(SERVER2).drive(nova_drive("server2", "iso")).cloud_conf(config);
    let node = Nodemeta::loopback(&root, &service.url()).with(&["--live-wait", FOREVER]);
    let (identity, replay) = (node.show(), capture(&node));
    assert_fields(&identity["sources"], json!({"zone": "metadata-service", "region": "override"}));

    drop(root);
    let before = service.connections();
    assert_eq!(replay.show(), identity);
    assert_eq!(service.connections(), before);
}

#[test]
fn every_cloud_init_root_of_a_cloud_replays() {
    for (name, expected) in sample_json("cloud-init/expected.json").as_object().unwrap() {
        if !expected["cloud"].is_null() {
            let root = Root::sample(&format!("cloud-init/{name}"));
            assert_eq!(assert_replays(&Nodemeta::offline(&root))["cloud"], expected["cloud"]);
        }
    }
}

#[test]
fn cloudstack_replays() {
    let router = Mock::start(cloudstack_router("shared"));
    let files = Root::sample("cloudstack/configdrive/fresh")
        .file("cloudstack/password/vm_password.txt", "CANARY")
        .file("cloudstack/userdata/user_data.txt", "CANARY");
    let root = Root::cloudstack(ID)
        .drive(fat_image("config-2", files.path()))
        .cloud_conf("[Global]\napi-key = CANARY\nsecret-key = CANARY\nregion = r1\n");
    let node = Nodemeta::loopback(&root, &router.url()).with(&["--live-wait", FOREVER]);
    assert_fields(&assert_replays(&node), json!({"zone": "Zürich 1", "region": "r1"}));
}

#[test]
fn qingcloud_replays() {
    let metadata = json!({"instance_id": "i-abcd1234", "instance_name": "worker", "login_passwd": "CANARY"});
    let root = Root::sample("qingcloud/roots/plain")
        .file("etc/qingcloud/userdata/metadata.json", metadata.to_string())
        .copy("qingcloud/config/qingcloud.yaml", "etc/kubernetes/qingcloud.yaml")
        .copy("qingcloud/config/config-private.yaml", "etc/qingcloud/config.yaml");
    assert_fields(&assert_replays(&Nodemeta::offline(&root)), json!({"name": "worker", "region": "pek3"}));
}

#[test]
fn ovirt_replays() {
    let root = Root::sample("ovirt/roots/ovirt-4.5").copy("ovirt/config/ovirt.conf", "etc/kubernetes/cloud.conf");
    assert_eq!(assert_replays(&Nodemeta::offline(&root))["providerId"], format!("ovirt://{ID}"));
}

#[test]
fn only_named_tags_are_captured() {
    let root = nova_guest(json!({"meta": {"pool": "blue", "join-token": "CANARY"}}));
    let node = Nodemeta::offline(&root).with(&["--label-from-tag", "pool"]);
    let replay = capture(&node).with(&["--label-from-tag", "pool"]);
    assert_eq!(labels(&replay)["tag.nodemeta/pool"], "blue");
}

#[test]
fn the_state_is_part_of_a_capture() {
    let service = Mock::start(nova_metadata("server1"));
    let root = Root::openstack(SERVER1);
    let node = Nodemeta::loopback(&root, &service.url());
    node.run(&["write"]).success();
    assert_eq!(assert_replays(&node.with(&["--offline"]))["sources"]["zone"], "state");
}

#[test]
fn failed_sources_replay_with_their_reasons() {
    let service = Mock::start(|_| Reply::status(503));
    let root = nova_guest(json!({})).file(INSTANCE_DATA, "{\"admin_pass\": \"CANARY");
    let node = Nodemeta::loopback(&root, &service.url());
    let identity = assert_replays(&node);
    assert_warns(&identity, &["metadata-service", "503"]);
    assert_warns(&identity, &["instance-data.json"]);
}

#[test]
fn a_failed_discovery_is_captured_and_replays_without_the_wait() {
    for fault in [Reply::hang, Reply::reset] {
        let service = Mock::start(move |_| fault());
        let root = Root::empty().dmi("product_name", "OpenStack Nova");
        let node = Nodemeta::loopback(&root, &service.url()).with(&["--timeout", "1s"]);
        let replay = capture(&node).with(&["--timeout", FOREVER]);
        replay.run(&["show"]).fails(1).says("metadata-service");
    }
}

#[test]
fn a_machine_on_no_cloud_can_be_captured() {
    let root = Root::sample("ovirt/roots/plain-kvm");
    capture(&Nodemeta::offline(&root)).run(&["show"]).fails(4);
}

#[test]
fn a_damaged_capture_is_an_error_that_names_it() {
    let root = Root::empty().file("capture.json", "{\"cut");
    let output = Nodemeta::offline(&root).run(&["show"]);
    output.fails(2).says("capture.json");
}

#[test]
fn the_example_replays() {
    let identity = Nodemeta::replay(&repo("examples/openstack")).show();
    let expected = json!({
        "providerId": format!("openstack:///{}", identity["instanceId"].as_str().unwrap()),
        "name": "Worker-2",
        "nodeIps": ["192.0.2.20"],
        "labels": {
            TYPE_LABEL: "Big-Memory-8-GB",
            "nodemeta/cloud": "openstack",
            "topology.kubernetes.io/region": "RegionOne",
            ZONE_LABEL: "zone-b",
        },
        "warnings": [],
    });
    assert_fields(&identity, expected);
    assert_eq!(identity["sources"]["zone"], "metadata-service");
    assert_eq!(addresses(&identity, "ExternalIP"), ["203.0.113.20"]);
}
