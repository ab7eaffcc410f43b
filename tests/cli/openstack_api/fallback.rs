//! When the API is asked about this machine, and what it adds.

use serde_json::json;
use testkit::*;

use super::guest;
use crate::support::{FOREVER, TYPE_LABEL, files_in};

#[test]
fn when_local_sources_suffice_the_api_gets_no_request() {
    let (api, service) = (OpenStackApi::start(), Mock::start(nova_metadata("server1")));
    let root = guest(&api, SERVER1);
    assert_eq!(Nodemeta::loopback(&root, &service.url()).get("instance-type"), "m1.large");
    let root = root.drive(nova_drive("server1", "iso"));
    assert_eq!(Nodemeta::without_metadata(&root).get("instance-type"), "m1.large");
    assert_eq!(api.requests(), (0, 0));
}

#[test]
fn one_lookup_costs_a_login_and_one_request_by_id() {
    let api = OpenStackApi::start();
    let root = guest(&api, SERVER1).file("etc/hostname", "worker-1.example.org\n");
    let identity = Nodemeta::without_metadata(&root).with(&["--timeout", FOREVER]).show();
    assert_fields(&identity, json!({"instanceType": "m1.large", "zone": "zone-a", "state": "running"}));
    assert_eq!(identity["sources"]["zone"], "api");
    assert_eq!(api.requests(), (1, 1));
    assert_eq!(api.nova.paths(), [format!("/v2.1/servers/{SERVER1}")]);
}

#[test]
fn the_api_setting_forces_or_forbids_it() {
    let (api, service) = (OpenStackApi::start(), Mock::start(nova_metadata("server1")));
    let root = guest(&api, SERVER1);
    Nodemeta::without_metadata(&root).run(&["get", "zone", "--api", "never", "--timeout", "300ms"]).fails(3);
    Nodemeta::offline(&root).run(&["get", "zone", "--api", "always"]).fails(3);
    assert_eq!(api.requests(), (0, 0));
    let identity = Nodemeta::loopback(&root, &service.url()).with(&["--api", "always"]).show();
    assert_eq!(identity["sources"]["zone"], "api");
}

#[test]
fn the_host_label_and_novas_tags_come_from_the_api() {
    let (api, service) = (OpenStackApi::start(), Mock::start(nova_metadata("server2")));
    let root = guest(&api, SERVER2);
    let node = Nodemeta::loopback(&root, &service.url());
    let labels = node.with(&["--host-label", "--label-from-tag", "pool-blue,role"]).show()["labels"].take();
    let host = &sample_json("openstack/expected.json")["server2"]["api"]["host_id"];
    let expected = json!({"nodemeta/host-id": host, "tag.nodemeta/pool-blue": "true", "tag.nodemeta/role": "worker"});
    assert_fields(&labels, expected);
}

#[test]
fn an_old_nova_is_asked_for_the_flavor_and_a_deleted_one_is_known_by_its_id() {
    let api = OpenStackApi::start();
    api.cloud().microversion = 12;
    let root = guest(&api, SERVER1);
    let identity = Nodemeta::without_metadata(&root).show();
    assert_eq!(identity["labels"][TYPE_LABEL], "m1.large");
    assert_fields(&identity["resources"], json!({"vcpus": 2, "memoryMiB": 2048, "diskGB": 20, "swapMiB": 0}));
    api.cloud().flavors.clear();
    assert_eq!(Nodemeta::without_metadata(&root).show()["labels"][TYPE_LABEL], "42");
}

#[test]
fn as_in_the_old_provider_public_is_external_and_metadata_can_give_the_zone() {
    let api = OpenStackApi::start();
    {
        let server = &mut api.cloud().servers[0];
        server["addresses"]["public"] = json!([{"addr": "203.0.113.9", "OS-EXT-IPS:type": "fixed"}]);
        server["OS-EXT-AZ:availability_zone"] = json!("");
        server["metadata"]["availability_zone"] = json!("noted");
    }
    let root = guest(&api, SERVER1);
    let identity = Nodemeta::without_metadata(&root).show();
    assert_eq!((identity["zone"].as_str(), addresses(&identity, "ExternalIP")), (Some("noted"), vec!["203.0.113.9"]));
    let root = root.cloud_conf(&(api.cloud_conf() + "[Networking]\npublic-network-name = outside\n"));
    assert_internal(&Nodemeta::without_metadata(&root).show(), &["192.0.2.10", "203.0.113.9"]);
}

#[test]
fn a_server_in_an_unreachable_cell_has_no_zone_named_unknown() {
    let api = OpenStackApi::start();
    api.cloud().servers[0] =
        json!({"id": SERVER1, "status": "UNKNOWN", "OS-EXT-AZ:availability_zone": "UNKNOWN", "flavor": {}});
    let root = guest(&api, SERVER1).drive(nova_drive("server1", "iso"));
    assert_eq!(Nodemeta::without_metadata(&root).with(&["--api", "always"]).get("zone"), "zone-a");
}

#[test]
fn a_failing_api_discards_no_local_fact() {
    let api = OpenStackApi::start();
    let root = guest(&api, SERVER1).drive(nova_drive("server1", "iso"));
    for status in [403, 404, 429, 503] {
        api.nova.set_handler(move |_| Reply::status(status));
        let identity = Nodemeta::without_metadata(&root).with(&["--api", "always", "--timeout", "5s"]).show();
        assert_fields(&identity, json!({"zone": "zone-a", "providerId": format!("openstack:///{SERVER1}")}));
        assert_warns(&identity, &["api", &status.to_string()]);
    }
}

#[test]
fn of_twins_the_local_id_picks_one_and_without_it_both_are_named() {
    let api = OpenStackApi::start();
    api.cloud().servers[1]["name"] = json!("worker-1");
    let root = guest(&api, SERVER2).file("etc/hostname", "worker-1\n");
    assert_eq!(Nodemeta::without_metadata(&root).get("zone"), "zone-b");
    let root = root.without("sys/class/dmi/id/product_uuid");
    Nodemeta::without_metadata(&root).run(&["show", "--timeout", "3s"]).fails(1).says(SERVER1).says(SERVER2);
}

#[test]
fn a_namesake_without_this_machines_addresses_is_refused_and_so_is_no_match() {
    let api = OpenStackApi::start();
    api.cloud().servers[0]["addresses"] = json!({"far": [{"addr": "203.0.113.99"}]});
    let root = guest(&api, SERVER1).without("sys/class/dmi/id/product_uuid");
    for (host, reason) in [("worker-1.example.org", "none of its addresses"), ("worker", "no instance is named")] {
        root.write("etc/hostname", host);
        Nodemeta::without_metadata(&root).run(&["show", "--timeout", "3s"]).fails(1).says(reason);
    }
}

#[test]
fn no_secret_reaches_a_log_a_file_or_a_capture() {
    let api = OpenStackApi::start();
    api.cloud().servers[0]["metadata"]["join-token"] = json!("CANARY-join");
    let root = guest(&api, SERVER1);
    let node = Nodemeta::without_metadata(&root).with(&["--log", "trace"]);
    for command in [&["write"][..], &["doctor"], &["capture", "saved"]] {
        node.run(command).never_shows(OpenStackApi::CANARY);
    }
    assert_eq!(Nodemeta::replay(&node.path("saved")).get("zone"), "zone-a");
    let files = files_in(&node.path(""));
    assert!(files.len() >= 4 && !format!("{files:?}").contains(OpenStackApi::CANARY), "{files:?}");

    let echo = |request: &Request| json!({"error": {"message": String::from_utf8_lossy(&request.body)}});
    api.keystone.set_handler(move |request| Reply::json(400, &echo(request)));
    node.run(&["show", "--timeout", "2s"]).says("[secret]").never_shows(OpenStackApi::CANARY);
}

#[test]
fn a_proxy_carries_api_calls() {
    let api = OpenStackApi::start();
    let (keystone, nova) = (api.keystone_handler(), api.nova_handler());
    api.cloud().endpoints[0].2 = "http://nova.invalid/v2.1".into();
    let proxy = Mock::start(move |request| {
        let (host, path) = request.path.split_once(".invalid").unwrap();
        let request = Request { path: path.into(), ..request.clone() };
        if host == "http://nova" { nova(&request) } else { keystone(&request) }
    });
    let root = Root::openstack(SERVER1).cloud_conf(&(api.cloud_conf() + "auth-url = http://keystone.invalid/v3\n"));
    assert_eq!(Nodemeta::without_metadata(&root).env("http_proxy", &proxy.url()).get("zone"), "zone-a");
    assert_eq!(proxy.requests().len(), 2);
}
