//! The node IP, chosen among real interfaces and routes.

use std::sync::Barrier;
use std::time::Duration;

use serde_json::json;
use testkit::*;

const MAC: &str = "fa:16:3e:00:00:0a";

/// Its cloud names 192.0.2.10, and the floating address 203.0.113.7.
fn one_port() -> Root {
    Root::sample("cloud-init/openstack-24.4")
}

/// Its cloud names no address.
fn unnamed() -> Root {
    Root::sample("ovirt/roots/ovirt-4.5")
}

/// Its cloud names 198.51.100.20 first, and 2001:db8:1::20, but not 192.0.2.20.
fn two_ports() -> Root {
    Root::openstack(SERVER2).drive(nova_drive("server2", "iso"))
}

fn one_nic(addresses: &[&str]) -> Vm {
    Vm::without_nics().nic("eth0", MAC, addresses).gateway("eth0", "192.0.2.1/24")
}

fn two_nics() -> Vm {
    Vm::without_nics()
        .nic("eth0", "fa:16:3e:00:02:01", &["198.51.100.20/24"])
        .nic("eth1", "fa:16:3e:00:02:02", &["192.0.2.20/24", "2001:db8:1::20/64"])
        .gateway("eth1", "192.0.2.1/24")
        .gateway("eth1", "2001:db8:1::1/64")
}

fn node(root: &Root, vm: &Vm, args: &[&str]) -> Nodemeta {
    Nodemeta::inside(root, &vm.guest).with(&["--offline"]).with(args)
}

#[test]
fn the_fixed_address_is_the_node_ip_and_the_floating_one_is_only_external() {
    let (root, vm) = (one_port(), one_nic(&["192.0.2.10/24"]));
    let node = node(&root, &vm, &[]);
    let expected = json!({
        "nodeIps": ["192.0.2.10"],
        "addresses": [
            {"type": "InternalIP", "address": "192.0.2.10"},
            {"type": "ExternalIP", "address": "203.0.113.7"},
        ],
    });
    assert_fields(&node.show(), expected);
    node.run(&["write"]).success();
    assert!(node.output_file("kubelet.env").contains(" --node-ip=192.0.2.10 "));
}

#[test]
fn a_floating_address_is_not_the_node_ip_even_when_it_is_put_on_the_nic() {
    let vm = one_nic(&["203.0.113.7/24", "192.0.2.77/24"]);
    assert_eq!(node(&one_port(), &vm, &[]).get("node-ip"), "192.0.2.77");
}

#[test]
fn a_failover_address_is_never_published() {
    for addresses in [["192.0.2.2/32", "192.0.2.10/24"], ["192.0.2.10/24", "192.0.2.2/24"]] {
        let vm = one_nic(&addresses);
        for root in [one_port(), unnamed()] {
            let node = node(&root, &vm, &[]);
            assert_eq!(node.get("node-ip"), "192.0.2.10");
            assert_eq!(node.get("internal-ip"), "192.0.2.10");
        }
    }
}

#[test]
fn the_address_that_the_cloud_names_beats_the_primary() {
    let vm = one_nic(&["192.0.2.2/24", "192.0.2.10/24"]);
    assert_eq!(node(&one_port(), &vm, &[]).get("internal-ip"), "192.0.2.10");
}

#[test]
fn an_address_that_no_interface_holds_is_not_the_node_ip() {
    let vm = one_nic(&["192.0.2.77/24"]);
    assert_eq!(node(&one_port(), &vm, &[]).get("node-ip"), "192.0.2.77");
}

#[test]
fn of_several_nics_the_default_routes_is_chosen_and_comes_first() {
    let (root, vm) = (two_ports(), two_nics());
    let node = node(&root, &vm, &[]);
    assert_eq!(node.get("node-ip"), "192.0.2.20");
    assert_eq!(node.get("internal-ip"), "192.0.2.20,198.51.100.20,2001:db8:1::20");
}

#[test]
fn of_several_default_routes_the_lowest_metric_counts() {
    let (root, vm) = (two_ports(), two_nics());
    vm.guest.ip("route add default via 198.51.100.1 metric 50");
    assert_eq!(node(&root, &vm, &[]).get("node-ip"), "192.0.2.20");
    vm.guest.ip("route delete default via 192.0.2.1");
    vm.guest.ip("route add default via 192.0.2.1 metric 100");
    assert_eq!(node(&root, &vm, &[]).get("node-ip"), "198.51.100.20");
}

#[test]
fn node_ip_from_takes_interfaces_and_cidrs_in_order_of_preference() {
    let (root, vm) = (two_ports(), two_nics());
    for (from, expected) in [
        ("eth0", "198.51.100.20"),
        ("198.51.100.0/24", "198.51.100.20"),
        ("eth9,10.0.0.0/8,eth0,eth1", "198.51.100.20"),
        ("2001:db8::/32", "2001:db8:1::20"),
    ] {
        assert_eq!(node(&root, &vm, &["--node-ip-from", from]).get("node-ip"), expected);
    }
}

#[test]
fn an_excluded_address_is_never_published() {
    let (root, vm) = (two_ports(), two_nics());
    let excluding = |cidr| node(&root, &vm, &["--exclude-address", cidr]).get("internal-ip");
    assert_eq!(excluding("198.51.100.0/24"), "192.0.2.20,2001:db8:1::20");
    assert!(!excluding("192.0.2.0/24").contains("192.0.2.20"));
}

#[test]
fn ip_family_gives_one_address_of_each_family_in_its_order() {
    let (root, vm) = (two_ports(), two_nics());
    for (family, expected) in [
        ("auto", "192.0.2.20"),
        ("ipv4", "192.0.2.20"),
        ("ipv6", "2001:db8:1::20"),
        ("ipv4,ipv6", "192.0.2.20,2001:db8:1::20"),
        ("ipv6,ipv4", "2001:db8:1::20,192.0.2.20"),
    ] {
        let node = node(&root, &vm, &["--ip-family", family]);
        assert_eq!(node.get("node-ip"), expected);
        assert!(node.get("internal-ip").starts_with(expected));
        node.run(&["show", "-o", "json"]).success().never_shows("fe80");
    }
}

#[test]
fn cloud_confs_networking_options_sort_and_filter() {
    let vm = two_nics();
    for (option, expected) in [
        ("address-sort-order = 2001:db8::/32", "2001:db8:1::20,198.51.100.20"),
        ("ipv6-support-disabled = true", "192.0.2.20,198.51.100.20"),
    ] {
        let root = two_ports().cloud_conf(&format!("[Networking]\n{option}\n"));
        assert_eq!(node(&root, &vm, &[]).get("internal-ip"), expected, "{option}");
    }
}

#[test]
fn on_an_ipv6_only_node_the_stable_global_address_is_chosen() {
    let vm = Vm::without_nics().nic("eth0", MAC, &[]);
    vm.guest.sysctl("net/ipv6/conf/eth0/use_tempaddr", "2");
    vm.guest.ip("address add 2001:db8::10/64 dev eth0 mngtmpaddr valid_lft 9000 preferred_lft 9000");
    vm.guest.ip("address add 2001:db8::dead/64 dev eth0 preferred_lft 0");
    vm.guest.ip("address add 169.254.3.4/16 dev eth0");
    vm.guest.ip("-6 route add default via fe80::1 dev eth0");
    wait_until("a temporary address", || vm.guest.ip("address").contains("temporary"));
    let root = unnamed();
    let node = node(&root, &vm, &[]);
    assert_eq!(node.get("node-ip"), "2001:db8::10");
    assert_eq!(node.get("internal-ip"), "2001:db8::10");
}

#[test]
fn with_no_safe_choice_the_kubelet_is_left_to_choose() {
    let no_route = Vm::without_nics().nic("eth0", MAC, &["192.0.2.10/24"]);
    let link_local = Vm::without_nics().nic("eth0", MAC, &["169.254.3.4/16"]).gateway("eth0", "169.254.0.1/16");
    let root = one_port();
    for vm in [&no_route, &link_local] {
        let node = node(&root, vm, &["--timeout", "1h"]);
        node.run(&["get", "node-ip"]).fails(3);
        node.run(&["write"]).success();
        assert!(!node.output_file("kubelet.env").contains("--node-ip"));
    }
    assert_eq!(node(&root, &no_route, &["--node-ip-from", "eth0"]).get("node-ip"), "192.0.2.10");
}

#[test]
fn an_explicit_choice_is_waited_for() {
    let (root, vm) = (one_port(), one_nic(&["192.0.2.10/24"]));
    let by_nic = node(&root, &vm, &["--node-ip-from", "eth1"]);
    let by_family = node(&root, &vm, &["--ip-family", "ipv4,ipv6"]);
    let mut waiting = [&by_nic, &by_family].map(|node| node.spawn(&["get", "node-ip"]));
    std::thread::sleep(Duration::from_secs(1));
    assert!(waiting.iter_mut().all(Running::is_running));

    vm.guest.ip("address add 2001:db8::10/64 dev eth0");
    let _vm = vm.gateway("eth0", "2001:db8::1/64").nic("eth1", "fa:16:3e:00:00:0b", &["198.51.100.10/24"]);
    let chosen = waiting.map(|running| running.wait().success().line().to_owned());
    assert_eq!(chosen, ["198.51.100.10", "192.0.2.10,2001:db8::10"]);
}

#[test]
fn a_late_address_ends_the_wait_although_a_source_is_silent() {
    let (root, vm) = (one_port(), one_nic(&["192.0.2.10/24"]));
    let service = vm.cloud.mock("192.0.2.1:80", |_| Reply::hang());
    let node = Nodemeta::inside(&root, &vm.guest).with(&["--metadata-url", &service.url(), "--timeout=1h"]);
    let running = node.spawn(&["get", "node-ip", "--node-ip-from=eth1", "--live-wait=100ms"]);
    running.wait_for_log("waiting for");
    let _vm = vm.nic("eth1", "fa:16:3e:00:00:0b", &["198.51.100.10/24"]);
    assert_eq!(running.wait().success().line(), "198.51.100.10");
}

#[test]
fn the_agent_notices_a_default_route_that_comes_long_after_the_address() {
    let (root, vm) = (one_port(), Vm::without_nics().nic("eth0", MAC, &["192.0.2.10/24"]));
    let node = node(&root, &vm, &[]);
    let agent = node.spawn(&["run", "--refresh=1h"]);
    agent.wait_for_log("there is no default route");
    let _vm = vm.gateway("eth0", "192.0.2.1/24");
    agent.wait_until("the node IP", || node.has_written("kubelet.env", "--node-ip=192.0.2.10 "));
}

#[test]
fn the_agent_keeps_its_node_ip_while_it_is_held_and_then_chooses_again_without_a_request() {
    let (root, vm) = (Root::openstack(SERVER1), one_nic(&["192.0.2.77/24"]));
    vm.guest.sysctl("net/ipv4/conf/eth0/promote_secondaries", "1");
    let service = vm.cloud.mock("192.0.2.1:80", nova_metadata("server1"));
    let node = Nodemeta::inside(&root, &vm.guest).with(&["--metadata-url", &service.url()]);
    let agent = node.spawn(&["run", "--refresh=1h"]);
    agent.wait_for_log(r#"node-ip "192.0.2.77""#);
    agent.wait_until("the state", || node.state_dir().join("state.json").exists());
    let asked = service.requests().len();

    // The cloud names this one, so a fresh choice takes it.
    vm.guest.ip("address add 192.0.2.10/24 dev eth0");
    std::thread::sleep(Duration::from_secs(3));
    assert!(node.output_file("kubelet.env").contains("--node-ip=192.0.2.77 "));

    vm.guest.ip("address delete 192.0.2.77/24 dev eth0");
    agent.wait_until("the new node IP", || node.has_written("kubelet.env", "--node-ip=192.0.2.10 "));
    assert_eq!(service.requests().len(), asked);
}

#[test]
fn an_explicit_choice_that_never_comes_is_a_warning_and_has_no_fallback() {
    let (root, vm) = (one_port(), one_nic(&["192.0.2.10/24"]));
    for (setting, value) in [("node-ip-from", "eth1"), ("ip-family", "ipv6"), ("ip-family", "ipv4,ipv6")] {
        let identity = node(&root, &vm, &[&format!("--{setting}={value}"), "--timeout=2s"]).show();
        assert!(strings(&identity["nodeIps"]).is_empty(), "{identity:#}");
        assert_warns(&identity, &[setting]);
    }
}

#[test]
fn a_capture_carries_the_interfaces_to_another_machine() {
    let (root, vm) = (two_ports(), two_nics());
    let node = node(&root, &vm, &[]);
    node.run(&["capture", "saved"]).success();
    let replayed = Nodemeta::replay(&node.path("saved")).show();
    assert_eq!(replayed["nodeIps"], json!(["192.0.2.20"]));
    assert_eq!(replayed, node.show());
}

#[test]
fn k3s_gets_no_lone_node_ip_when_the_other_family_is_on_another_nic() {
    let vm = Vm::without_nics().nic("eth0", "02:00:00:00:00:01", &["192.0.2.10/24"]).gateway("eth0", "192.0.2.1/24");
    let root = Root::openstack(ID);
    let has_node_ip = |vm: &Vm| {
        let node = Nodemeta::inside(&root, &vm.guest);
        node.run(&["write", "--offline", "--target", "k3s"]).success();
        node.output_file("k3s.yaml").contains("node-ip:")
    };
    assert!(has_node_ip(&vm));
    let vm = vm.nic("eth1", "02:00:00:00:00:02", &["2001:db8:1::10/64"]).gateway("eth1", "2001:db8:1::1/64");
    assert!(!has_node_ip(&vm));
}

#[test]
fn a_stand_in_gives_way_when_the_lost_address_returns() {
    let with_ipv6 = || one_nic(&["192.0.2.10/24", "2001:db8::10/64"]).gateway("eth0", "2001:db8::1/64");
    let with_second_nic = || {
        let vm = one_nic(&["192.0.2.10/24"]).nic("eth1", "fa:16:3e:00:00:0b", &["198.51.100.10/24"]);
        vm.guest.ip("route add default via 198.51.100.1 metric 500");
        vm
    };
    for (vm, stand_in) in [(with_ipv6(), "2001:db8::10"), (with_second_nic(), "198.51.100.10")] {
        let root = one_port();
        let node = node(&root, &vm, &[]);
        let agent = node.spawn(&["run", "--refresh=1h"]);
        let wait_for = |ip: &str| agent.wait_until(ip, || node.has_written("kubelet.env", &format!("--node-ip={ip} ")));
        wait_for("192.0.2.10");
        vm.guest.ip("address delete 192.0.2.10/24 dev eth0");
        wait_for(stand_in);
        vm.guest.ip("address add 192.0.2.10/24 dev eth0");
        vm.guest.ip("route add default via 192.0.2.1");
        wait_for("192.0.2.10");
    }
}

#[test]
fn a_node_ip_that_was_never_lost_stays_when_the_default_route_moves() {
    let (root, vm) = (two_ports(), two_nics());
    let node = node(&root, &vm, &[]);
    let mut agent = node.spawn(&["run", "--refresh=1h"]);
    agent.wait_for_log(r#"node-ip "192.0.2.20""#);
    vm.guest.ip("route replace default via 198.51.100.1");
    root.write("etc/nodemeta/nodemeta.conf", "label = pass=2\n");
    agent.signal(Signal::Hup);
    agent.wait_for_log("pass");
    agent.wait_until("the files", || node.has_written("kubelet.env", "pass=2"));
    assert!(node.output_file("kubelet.env").contains("--node-ip=192.0.2.20 "));
}

#[test]
fn the_agent_is_ready_after_one_round_of_requests_and_never_gives_a_floating_address() {
    let vm = Vm::without_nics().nic("eth0", MAC, &["203.0.113.7/24"]).gateway("eth0", "203.0.113.1/24");
    // No reply is sent before all five requests have arrived.
    let (nova, all_have_arrived) = (nova_metadata("server1"), Barrier::new(5));
    let answer = move |request: &Request| {
        all_have_arrived.wait();
        if request.path.ends_with("/public-ipv4") { Reply::ok("203.0.113.7") } else { nova(request) }
    };
    let (root, service) = (Root::openstack(SERVER1), vm.guest.enter(|| Mock::start(answer)));
    let (node, systemd) =
        Systemd::supervise(Nodemeta::inside(&root, &vm.guest).with(&["--metadata-url", &service.url()]));
    let _agent = node.spawn(&["run", "--refresh=1h"]);
    systemd.until("READY=1");
    let flags = node.output_file("kubelet.env");
    assert!(flags.contains("zone=zone-a") && !flags.contains("--node-ip"), "{flags}");
    assert!(node.output_file("identity.json").contains("ExternalIP"));
    assert_eq!(service.requests().len(), 5);
}

#[test]
fn a_vpns_default_route_in_a_table_of_its_own_does_not_count() {
    let vm = one_nic(&["192.0.2.10/24", "2001:db8::10/64"]).nic("tailscale0", "02:00:00:00:00:52", &["fd7a::1/128"]);
    vm.guest.ip("-6 route add default dev tailscale0 table 52 metric 1");
    vm.guest.ip("route add default dev tailscale0 table 52");
    let root = unnamed();
    let node = node(&root, &vm, &["--ip-family=ipv4,ipv6"]);
    assert_eq!(node.get("node-ip"), "192.0.2.10,2001:db8::10");
    vm.guest.ip("-6 route add default via 2001:db8::1 dev eth0");
    assert_eq!(node.get("node-ip"), "192.0.2.10,2001:db8::10");
}

#[test]
fn a_leased_address_beats_a_vip_that_came_first() {
    let (root, vm) = (unnamed(), one_nic(&["192.0.2.5/24"]));
    vm.guest.ip("address add 192.0.2.10/24 dev eth0 valid_lft 3600 preferred_lft 3600");
    assert_eq!(node(&root, &vm, &[]).get("internal-ip"), "192.0.2.10");
}

#[test]
fn a_restart_keeps_the_node_ip_in_kubelet_env_unless_a_setting_moves_it() {
    let (root, vm) = (two_ports(), two_nics().nic("vpn0", "02:00:00:00:00:52", &["10.8.0.2/24"]));
    let (node, systemd) = Systemd::supervise(node(&root, &vm, &[]));
    let after_restart = |args: &[&str]| {
        let _agent = node.spawn(&[&["run"], args].concat());
        systemd.until("READY=1");
        let flags = node.output_file("kubelet.env");
        flags.lines().find_map(|line| line.strip_prefix("NODEMETA_KUBELET_NODE_IP=")).unwrap().to_owned()
    };
    assert_eq!(after_restart(&[]), "192.0.2.20");
    vm.guest.ip("route replace default dev vpn0");
    assert_eq!(after_restart(&[]), "192.0.2.20");
    node.run(&["write"]).success();
    assert_eq!(node.get("node-ip"), "192.0.2.20");
    assert_eq!(after_restart(&["--ip-family=ipv4,ipv6"]), "192.0.2.20,2001:db8:1::20");
    assert_eq!(after_restart(&["--node-ip-from=eth0"]), "198.51.100.20");
    assert_eq!(after_restart(&["--exclude-address=198.51.100.0/24"]), "10.8.0.2");
}

#[test]
fn a_vip_is_not_the_node_ip_while_the_lease_is_away() {
    const LEASE: &str = "address add 192.0.2.10/24 dev eth0 valid_lft 3600 preferred_lft 3600";
    for (root, vip) in [(one_port(), "192.0.2.5/32"), (unnamed(), "192.0.2.5/24")] {
        let vm = Vm::without_nics().nic("eth0", MAC, &[vip]);
        vm.guest.ip(LEASE);
        vm.guest.ip("route add default dev eth0");
        let node = node(&root, &vm, &[]);
        let agent = node.spawn(&["run", "--refresh=1h"]);
        let wait_for = |ip: &str| agent.wait_until(ip, || node.has_written("kubelet.env", &format!("NODE_IP={ip}\n")));
        wait_for("192.0.2.10");
        vm.guest.ip("address delete 192.0.2.10/24 dev eth0");
        wait_for("");
        vm.guest.ip(LEASE);
        wait_for("192.0.2.10");
        agent.stop().never_shows("192.0.2.5");
    }
}
