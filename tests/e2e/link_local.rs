//! Nova's metadata service at its own addresses, which here belong to a mock in a sealed namespace.

use std::process::Command;
use std::sync::Once;

use serde_json::json;
use testkit::*;

const SERVER1_MAC: &str = "fa:16:3e:00:01:01";

fn ipv4_guest(mac: &str, address: &str) -> (Vm, Mock) {
    let vm = Vm::without_nics().nic("eth0", mac, &[address]).gateway("eth0", "192.0.2.1/24");
    vm.cloud.ip("address add 169.254.169.254/32 dev eth0");
    let service = vm.cloud.mock("169.254.169.254:80", nova_metadata("server1"));
    (vm, service)
}

/// Evidence of the cloud, but no id.
fn without_uuid() -> Root {
    Root::empty().dmi("product_name", "OpenStack Nova")
}

#[test]
fn the_service_is_found_over_ipv4_with_five_requests_at_most() {
    let (vm, service) = ipv4_guest(SERVER1_MAC, "192.0.2.10/24");
    let identity = Nodemeta::inside(&without_uuid(), &vm.guest).show();
    assert_nova_view(&identity, "server1", "metadata-service");
    assert_fields(&identity, json!({"nodeIps": ["192.0.2.10"], "warnings": []}));
    assert!(service.requests().len() <= 5, "{:?}", service.paths());
}

#[test]
fn a_service_on_both_families_is_asked_on_one() {
    let (vm, ipv4) = ipv4_guest(SERVER1_MAC, "192.0.2.10/24");
    drop(ipv4);
    vm.cloud.ip("address add fe80::a9fe:a9fe/64 dev eth0");
    let service = vm.cloud.mock("[::]:80", nova_metadata("server1"));
    assert_eq!(Nodemeta::inside(&without_uuid(), &vm.guest).get("zone"), "zone-a");
    assert!(service.requests().len() <= 5, "{:?}", service.paths());
}

#[test]
fn a_search_order_without_the_service_sends_it_nothing() {
    let (vm, service) = ipv4_guest(SERVER1_MAC, "192.0.2.10/24");
    let root =
        without_uuid().drive(nova_drive("server1", "iso")).cloud_conf("[Metadata]\nsearch-order = configDrive\n");
    assert_nova_view(&Nodemeta::inside(&root, &vm.guest).show(), "server1", "config-drive");
    assert_eq!(service.connections(), 0);
}

/// The default route is on eth0, and the service on eth1.
fn ipv6_guest() -> (Vm, Mock) {
    let vm = Vm::without_nics()
        .nic("eth0", "fa:16:3e:00:01:02", &["2001:db8:2::10/64"])
        .nic("eth1", SERVER1_MAC, &["2001:db8:1::10/64"])
        .gateway("eth0", "2001:db8:2::1/64");
    vm.cloud.ip("address add fe80::a9fe:a9fe/64 dev eth1");
    let service = vm.cloud.mock("[::]:80", nova_metadata("server1"));
    (vm, service)
}

#[test]
fn a_link_that_could_be_a_pods_is_not_asked() {
    let (vm, service) = ipv6_guest();
    Nodemeta::inside(&without_uuid(), &vm.guest).run(&["show", "--timeout", "2s"]).fails(1);
    assert_eq!(service.connections(), 0);
}

#[test]
fn on_an_ipv6_only_node_the_service_is_found_on_whichever_nic_has_it() {
    let (vm, service) = ipv6_guest();
    // A real NIC has a device in sysfs, and a veth has none.
    let as_hardware = r#"mount -t tmpfs none /sys/class/net; mkdir -p /sys/class/net/eth1/device; exec "$@""#;
    let launcher = ["unshare", "--mount", "sh", "-ec", as_hardware, "sh"];
    let identity = Nodemeta::inside(&without_uuid(), &vm.guest).under(&launcher).show();
    assert_fields(&identity, json!({"instanceId": SERVER1, "nodeIps": ["2001:db8:2::10"]}));
    // The interface means nothing to the server, and some refuse a host name that has one.
    assert_eq!(service.requests()[0].header("Host"), Some("[fe80::a9fe:a9fe]"));
}

#[test]
fn an_ipv4_address_that_swallows_packets_does_not_hide_the_ipv6_one() {
    let vm = Vm::without_nics().nic("eth0", SERVER1_MAC, &["192.0.2.10/24"]).gateway("eth0", "192.0.2.1/24");
    vm.cloud.ip("address add fe80::a9fe:a9fe/64 dev eth0");
    let _service = vm.cloud.mock("[::]:80", nova_metadata("server1"));
    let root = without_uuid();
    assert_eq!(Nodemeta::inside(&root, &vm.guest).get("instance-id"), SERVER1);
}

#[test]
fn a_network_that_comes_up_late_is_waited_for() {
    let (root, vm) = (without_uuid(), Vm::without_nics());
    let node = Nodemeta::inside(&root, &vm.guest);
    let running = node.spawn(&["show", "-o", "json"]);
    std::thread::sleep(std::time::Duration::from_secs(1));
    vm.cloud.ip("address add 169.254.169.254/32 dev lo");
    let _service = vm.cloud.mock("169.254.169.254:80", nova_metadata("server1"));
    let _vm = vm.nic("eth0", SERVER1_MAC, &["192.0.2.10/24"]).gateway("eth0", "192.0.2.1/24");
    let expected = json!({"instanceId": SERVER1, "nodeIps": ["192.0.2.10"]});
    assert_fields(&running.wait().success().json(), expected);
}

#[test]
fn a_route_that_comes_just_before_the_answer_counts() {
    let root = without_uuid();
    // The two must be milliseconds apart to show a fault, which a busy machine does not manage each time.
    for _ in 0..10 {
        let vm = Vm::without_nics().nic("eth0", SERVER1_MAC, &["192.0.2.10/24"]);
        vm.cloud.ip("address add 192.0.2.1/24 dev eth0");
        vm.cloud.ip("address add 169.254.169.254/32 dev eth0");
        vm.guest.ip("route add 169.254.169.254/32 dev eth0");
        let (guest, routed, nova) = (vm.guest.name().to_owned(), Once::new(), nova_metadata("server1"));
        let _service = vm.cloud.mock("169.254.169.254:80", move |request| {
            routed.call_once(|| {
                run_tool(Command::new("ip").args(["-n", &guest, "route", "add", "default", "via", "192.0.2.1"]));
            });
            nova(request)
        });
        assert_fields(&Nodemeta::inside(&root, &vm.guest).show(), json!({"nodeIps": ["192.0.2.10"]}));
    }
}

#[test]
fn a_nested_guest_refuses_its_outer_vms_metadata() {
    let (vm, service) = ipv4_guest("52:54:00:00:00:01", "192.0.2.99/24");
    let root = without_uuid();
    let node = Nodemeta::inside(&root, &vm.guest);
    node.run(&["show", "--timeout", "3s"]).fails(1).says("metadata-service");
    assert!(service.connections() > 0);

    let named = node.with(&["--metadata-url", &service.url()]);
    assert_eq!(named.get("instance-id"), SERVER1);
    let confirmed = Root::openstack(SERVER1);
    assert_eq!(Nodemeta::inside(&confirmed, &vm.guest).get("zone"), "zone-a");
}

#[test]
fn one_local_address_or_mac_shows_that_the_answer_is_ours() {
    for (mac, address) in [(SERVER1_MAC, "192.0.2.99/24"), ("52:54:00:00:00:01", "192.0.2.10/24")] {
        let (vm, _service) = ipv4_guest(mac, address);
        assert_eq!(Nodemeta::inside(&without_uuid(), &vm.guest).get("instance-id"), SERVER1);
    }
}

#[test]
fn a_capture_of_the_service_replays() {
    let (vm, _service) = ipv4_guest(SERVER1_MAC, "192.0.2.10/24");
    let root = without_uuid();
    let node = Nodemeta::inside(&root, &vm.guest);
    node.run(&["capture", "saved"]).success();
    assert_eq!(Nodemeta::replay(&node.path("saved")).show(), node.show());
}

#[test]
fn an_ipv6_link_that_comes_up_late_is_tried_while_ipv4_packets_are_dropped() {
    let vm = Vm::without_nics().nic("eth0", SERVER1_MAC, &["192.0.2.10/24"]).gateway("eth0", "192.0.2.1/24");
    vm.guest.sysctl("net/ipv6/conf/eth0/disable_ipv6", "1");
    vm.cloud.ip("address add fe80::a9fe:a9fe/64 dev eth0");
    let _service = vm.cloud.mock("[::]:80", nova_metadata("server1"));
    let root = without_uuid();
    let node = Nodemeta::inside(&root, &vm.guest);
    let running = node.spawn(&["get", "instance-id", "--timeout=1h"]);
    running.wait_for_log("waiting for");
    vm.guest.sysctl("net/ipv6/conf/eth0/accept_dad", "1");
    vm.guest.sysctl("net/ipv6/conf/eth0/disable_ipv6", "0");
    assert_eq!(running.wait().success().line(), SERVER1);
}

#[test]
fn labels_asks_for_the_addresses_only_to_confirm_whose_the_answer_is() {
    for (root, requests) in [(Root::openstack(SERVER1), 2), (without_uuid(), 5)] {
        let (vm, service) = ipv4_guest(SERVER1_MAC, "192.0.2.10/24");
        assert!(Nodemeta::inside(&root, &vm.guest).run(&["labels"]).success().line().contains("zone=zone-a"));
        assert_eq!(service.requests().len(), requests);
    }
    let (vm, _service) = ipv4_guest("52:54:00:00:00:01", "192.0.2.99/24");
    for root in [Root::openstack(ID), without_uuid()] {
        Nodemeta::inside(&root, &vm.guest).run(&["labels", "--timeout", "1s"]).never_shows("zone-a");
    }
}

#[test]
fn the_kubelet_waits_for_the_addresses_with_or_without_a_vip() {
    for first_address in ["192.0.2.10/24", "192.0.2.5/24"] {
        let (vm, service) = ipv4_guest(SERVER1_MAC, first_address);
        vm.guest.ip("address replace 192.0.2.10/24 dev eth0");
        service.set_handler(nova_metadata("server1"));
        let root = Root::openstack(SERVER1);
        let (node, systemd) = Systemd::supervise(Nodemeta::inside(&root, &vm.guest));
        let _agent = node.spawn(&["run", "--timeout=1h", "--refresh=1h"]);
        systemd.until("READY=1");
        let flags = node.output_file("kubelet.env");
        assert!(flags.contains("--node-ip=192.0.2.10 "), "{flags}");
        assert_nova_view(
            &serde_json::from_str(&node.output_file("identity.json")).unwrap(),
            "server1",
            "metadata-service",
        );
        assert_eq!(service.requests().iter().filter(|request| request.attempt == 0).count(), 5);
    }
}
