use std::collections::BTreeSet;

use serde_json::{Value, json};
use testkit::*;

use super::{cloud_conf, instance, lab};

#[test]
fn addresses_are_those_of_openstacks_controller_under_each_networking_setting() {
    let mut compared = 0;
    for server in 1..=3 {
        let theirs = &sample_json("openstack/expected.json")[format!("server{server}")]["cloud_provider_openstack"];
        let settings = theirs["addresses_with_networking"].as_object().unwrap();
        let settings = settings.iter().map(|(lines, addresses)| (lines.as_str(), addresses));
        for (lines, expected) in settings.chain([("", &theirs["addresses"])]) {
            let root = Root::empty().cloud_conf(&cloud_conf(&format!("[Networking]\n{lines}\n")));
            let identity = instance(&root, &["get", lab().server(server, "ID")]).success().json();
            let text = |entry: &Value| format!("{} {}", entry["type"], entry["address"]).replace('"', "");
            let ours: Vec<String> = identity["addresses"].as_array().unwrap().iter().map(text).collect();
            let set = BTreeSet::from_iter(ours.iter().map(String::as_str));
            assert_eq!(set, BTreeSet::from_iter(strings(expected)), "{lines}");
            if lines.starts_with("address-sort-order") {
                assert_eq!(ours[..2], strings(expected)[..2], "{lines}");
            }
            compared += 1;
        }
    }
    assert_eq!(compared, 11);
}

/// The second server's network, with a mock of Keystone and Nova that lists its networks in either order.
fn two_nics(reversed: bool) -> (Vm, OpenStackApi) {
    let vm = Vm::without_nics()
        .nic("ens3", "fa:16:3e:00:02:01", &["198.51.100.20/24"])
        .nic("ens4", "fa:16:3e:00:02:02", &["192.0.2.20/24"])
        .gateway("ens4", "192.0.2.1/24");
    let api = vm.guest.enter(OpenStackApi::start);
    if reversed {
        let networks = &mut api.cloud().servers[1]["addresses"];
        *networks = networks.as_object().unwrap().clone().into_iter().rev().collect();
    }
    (vm, api)
}

fn node(root: &Root, vm: &Vm) -> Nodemeta {
    Nodemeta::inside(root, &vm.guest).with(&["--metadata-url", "http://127.0.0.1:9"])
}

#[test]
fn of_two_nics_the_default_routes_is_the_node_ip_unless_a_network_is_named() {
    for reversed in [false, true] {
        let (vm, api) = two_nics(reversed);
        let root = Root::openstack(SERVER2).cloud_conf(&api.cloud_conf());
        assert_eq!(node(&root, &vm).get("node-ip"), "192.0.2.20");
        assert_eq!(node(&root, &vm).with(&["--node-ip-from", "storage"]).get("node-ip"), "198.51.100.20");
        let root = root.cloud_conf(&(api.cloud_conf() + "[Networking]\ninternal-network-name = storage\n"));
        assert_eq!(node(&root, &vm).get("node-ip"), "198.51.100.20");
    }
}

#[test]
fn with_no_local_id_the_node_is_found_by_its_host_name() {
    let (vm, api) = two_nics(false);
    let root = Root::empty().cloud_conf(&api.cloud_conf()).file("etc/hostname", "worker-2.example.org\n");
    let expected = json!({"providerId": format!("openstack:///{SERVER2}"), "name": "Worker-2"});
    assert_fields(&node(&root, &vm).show(), expected);
}
