//! `setup` on a machine that has joined already changes nothing that its Node has.

use serde_json::{Value, json};
use testkit::{Nodemeta, Running, Systemd};

use super::cluster::Node;
use super::machine::{Machine, PROVIDER_ID};
use super::{REGION, TYPE, ZONE};

/// Its default route is on eth0.
fn two_nics() -> Machine {
    let mut machine = Machine::bare();
    machine.vm = machine.vm.nic("eth1", "fa:16:3e:00:02:01", &["198.51.100.20/24"]);
    machine
}

fn with_internal_ip(address: &str) -> Value {
    json!({"metadata": {"labels": {ZONE: "rack-9"}}, "status": {"addresses": [{"type": "InternalIP", "address": address}]}})
}

/// With the default folders, which lie under the root.
fn on(machine: &Machine) -> Nodemeta {
    let node = Nodemeta::inside(&machine.root, &machine.vm.guest);
    node.env_remove("NODEMETA_OUTPUT_DIR").env_remove("NODEMETA_STATE_DIR")
}

fn set_up(machine: &Machine) {
    machine.root.write("usr/bin/nodemeta", "");
    on(machine).run(&["setup"]).success();
}

fn flags(machine: &Machine) -> String {
    std::fs::read_to_string(machine.root.join("run/nodemeta/kubelet.env")).unwrap()
}

/// The agent of a new boot, once it lets the kubelet start.
fn boot(machine: &Machine, args: &[&str]) -> (Running, Nodemeta, Systemd) {
    std::fs::remove_dir_all(machine.root.join("run/nodemeta")).ok();
    let (unit, systemd) = Systemd::supervise(on(machine));
    let agent = unit.spawn(&[&["run", "--live-wait", "60s"], args].concat());
    systemd.until("READY=1");
    (agent, unit, systemd)
}

fn node_ip_at_boot(machine: &Machine, args: &[&str]) -> String {
    boot(machine, args).0.stop().success();
    flags(machine).lines().find_map(|line| line.strip_prefix("NODEMETA_KUBELET_NODE_IP=")).unwrap().to_owned()
}

#[test]
fn the_internal_ip_stays_through_setup_and_an_outage_until_a_setting_moves_it() {
    let machine = two_nics();
    machine.join(Node("second-nic").create(with_internal_ip("198.51.100.20")));
    set_up(&machine);
    assert_eq!(node_ip_at_boot(&machine, &[]), "198.51.100.20");
    assert_eq!(on(&machine).get("node-ip"), "198.51.100.20");
    assert_eq!(node_ip_at_boot(&machine, &["--node-ip-from", "eth0"]), "192.0.2.20");
    machine.relay.cut();
    assert_eq!(node_ip_at_boot(&machine, &[]), "198.51.100.20");
    machine.vm.guest.ip("address delete 198.51.100.20/24 dev eth1");
    assert_eq!(node_ip_at_boot(&machine, &[]), "192.0.2.20");
}

#[test]
fn an_internal_ip_that_looks_like_a_vip_is_left_to_the_kubelet() {
    let machine = two_nics();
    machine.vm.guest.ip("address add 10.0.0.5/24 dev eth1");
    machine.vm.guest.ip("address add 10.0.0.9/24 dev eth1 valid_lft 3600 preferred_lft 3600");
    machine.join(Node("beside-a-lease").create(with_internal_ip("10.0.0.5")));
    set_up(&machine);
    assert_eq!(node_ip_at_boot(&machine, &[]), "");
}

#[test]
fn until_the_node_has_been_read_once_the_kubelet_gets_nothing_that_it_would_overwrite() {
    let machine = two_nics();
    machine.join(Node("never-read").create(with_internal_ip("198.51.100.20")));
    set_up(&machine);
    machine.relay.cut();
    boot(&machine, &[]).0.stop().success();
    let (agent, ..) = &boot(&machine, &[]);
    let unread =
        format!("NODEMETA_KUBELET_ARGS=\"--node-labels=nodemeta/cloud=openstack --provider-id={PROVIDER_ID}\"\n");
    assert!(flags(&machine).starts_with(&unread), "{}", flags(&machine));

    machine.relay.restore();
    agent.wait_until("the flags", || {
        [REGION, TYPE, "--node-ip=198.51.100.20 "].iter().all(|it| flags(&machine).contains(it))
    });
    assert!(!flags(&machine).contains(ZONE));
}

#[test]
fn a_kubeconfig_that_came_after_setup_as_from_kubeadm_init_withholds_nothing() {
    let machine = two_nics();
    set_up(&machine);
    machine.join(Node("first-member"));
    machine.relay.cut();
    let _booted = boot(&machine, &[]);
    let flags = flags(&machine);
    assert!([REGION, TYPE, "zone=zone-b", "--node-ip=192.0.2.20 "].iter().all(|it| flags.contains(it)), "{flags}");
}
