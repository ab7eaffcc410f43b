//! The highest source that knows a field gives it.

use serde_json::{Value, json};
use testkit::*;

use crate::support::*;

/// Resized and renamed since its drive was made.
fn resized_server() -> Root {
    Root::openstack(SERVER3).drive(nova_drive("server3", "iso"))
}

#[track_caller]
fn assert_type(identity: &Value, value: &str, source: &str) {
    assert_eq!(identity["instanceType"], value, "{identity:#}");
    assert_eq!(identity["sources"]["instanceType"], source);
}

fn outage(_: &Request) -> Reply {
    // A redirect that leads nowhere is not retried.
    Reply::status(302)
}

#[test]
fn an_override_beats_the_service_which_beats_the_drive() {
    let (root, service) = (resized_server(), Mock::start(nova_metadata("server3")));
    let node = Nodemeta::loopback(&root, &service.url()).with(&["--live-wait", FOREVER]);
    assert_type(&node.show(), "m1.large", "metadata-service");
    assert_type(&node.with(&["--instance-type", "mine"]).show(), "mine", "override");
}

#[test]
fn the_last_live_value_beats_the_drive_but_not_the_service() {
    let (root, service) = (resized_server(), Mock::start(nova_metadata("server3")));
    let node = Nodemeta::loopback(&root, &service.url()).with(&["--live-wait", "30s"]);
    node.run(&["write"]).success();

    service.set_handler(outage);
    assert_type(&node.show(), "m1.large", "state");
    // Saving again during the outage must not lose it.
    node.run(&["write"]).success();
    assert_type(&node.show(), "m1.large", "state");

    service.set_handler(nova_except("server3", INSTANCE_TYPE, |_, _| Reply::ok("m1.xlarge")));
    assert_type(&node.show(), "m1.xlarge", "metadata-service");
}

#[test]
fn overrides_and_snapshots_are_not_kept_as_live_values() {
    let root = resized_server();
    let node = Nodemeta::offline(&root);
    node.run(&["write", "--instance-type", "mine"]).success();
    assert_type(&node.show(), "m1.small", "config-drive");
}

#[test]
fn show_and_get_save_no_state() {
    let (root, service) = (resized_server(), Mock::start(nova_metadata("server3")));
    let node = Nodemeta::loopback(&root, &service.url()).with(&["--live-wait", FOREVER]);
    for command in [&["show"][..], &["get", "zone"]] {
        node.run(command).success();
    }
    assert!(!node.state_dir().exists() && !node.output_dir().exists());
    node.run(&["write"]).success();
    assert!(node.state_dir().join("state.json").is_file());
}

#[test]
fn the_drive_beats_cloud_init_which_fills_what_the_drive_does_not_know() {
    let root = nova_guest(json!({})).copy("cloud-init/openstack-24.4", "");
    let identity = Nodemeta::offline(&root).show();
    assert_eq!(identity["zone"], "zone-a");
    assert_type(&identity, "m1.large", "cloud-init");
}

#[test]
fn on_cloudstack_cloud_init_is_fresh_and_beats_the_state() {
    let router = Mock::start(cloudstack_router("isolated"));
    let root = Root::sample("cloud-init/cloudstack-23.4");
    let node = Nodemeta::loopback(&root, &router.url()).with(&["--live-wait", "30s"]);
    node.run(&["write"]).success();
    assert!(node.output_file("identity.json").contains("2 vCPU, 4 GB RAM"));
    router.set_handler(outage);
    assert_type(&node.show(), "Basic Plan (8 GB / 4 CPU)", "cloud-init");
}

#[test]
fn a_released_floating_address_is_not_brought_back_by_a_snapshot() {
    let root = Root::sample("cloud-init/openstack-24.4");
    assert_eq!(Nodemeta::offline(&root).get("external-ip"), "203.0.113.7");

    let this_server = |_: &Request, _| Reply::json(200, &meta_data(json!({})));
    let service = Mock::start(nova_except("server1", META_DATA, this_server));
    let node = Nodemeta::loopback(&root, &service.url()).with(&["--live-wait", "30s"]);
    node.run(&["get", "external-ip"]).fails(3);

    node.run(&["write"]).success();
    service.set_handler(outage);
    node.run(&["get", "external-ip"]).fails(3);
}

#[test]
fn search_order_chooses_sources_but_the_live_one_still_wins() {
    for order in ["configDrive, metadataService", "metadataService,configDrive"] {
        let service = Mock::start(nova_metadata("server3"));
        let root = resized_server().cloud_conf(&format!("[Metadata]\nsearch-order = {order}\n"));
        let node = Nodemeta::loopback(&root, &service.url()).with(&["--live-wait", FOREVER]);
        assert_type(&node.show(), "m1.large", "metadata-service");
    }
    let root = resized_server().cloud_conf("[Metadata]\nsearch-order = metadataService\n");
    Nodemeta::offline(&root).run(&["get", "zone"]).fails(3);
}

#[test]
fn a_service_or_drive_that_a_setting_names_is_used_whatever_the_search_order() {
    let service = Mock::start(nova_metadata("server3"));
    let root = resized_server().cloud_conf("[Metadata]\nsearch-order = configDrive\n");
    let node = Nodemeta::loopback(&root, &service.url()).with(&["--live-wait", FOREVER]);
    assert_type(&node.show(), "m1.large", "metadata-service");

    let root = resized_server().cloud_conf("[Metadata]\nsearch-order = metadataService\n");
    let node = Nodemeta::offline(&root).with(&["--config-drive", &root.arg("dev/sr0")]);
    assert_type(&node.show(), "m1.small", "config-drive");
}

#[test]
fn the_host_gives_its_name_only_when_the_cloud_gives_none() {
    let root = Root::openstack(ID).file("etc/hostname", "from-file\n");
    let node = Nodemeta::offline(&root);
    assert_eq!(node.get("hostname"), "from-file");
    root.write("proc/sys/kernel/hostname", "from-kernel\n");
    assert_eq!(node.get("hostname"), "from-kernel");
    assert_eq!(node.show()["sources"]["hostname"], "host");

    let root = nova_guest(json!({})).file("etc/hostname", "from-file\n");
    assert_eq!(Nodemeta::offline(&root).get("hostname"), "worker-1.novalocal");
}

#[test]
fn cloudstacks_config_overrides_zone_and_region() {
    for (keys, zone, region) in
        [("zone = z1", "z1", "z1"), ("region = r1", "Rack Row 2", "r1"), ("zone = z1\nregion = r1", "z1", "r1")]
    {
        let root = Root::sample("cloud-init/cloudstack-23.4")
            .file("etc/kubernetes/cloud-config", format!("[Global]\n{keys}\n"));
        assert_fields(&Nodemeta::offline(&root).show(), json!({"zone": zone, "region": region}));
    }
}
