//! What the process does not do, as strace sees it.

use testkit::*;

/// Runs `args` on a guest with a route, and returns the traced calls.
fn trace(root: &Root, calls: &str, args: &[&str], code: i32) -> String {
    let vm = Vm::without_nics().nic("eth0", "fa:16:3e:00:01:01", &["192.0.2.10/24"]).gateway("eth0", "192.0.2.1/24");
    let node = Nodemeta::inside(root, &vm.guest).under(&["strace", "-f", "-o", "trace", "-e", calls]);
    node.run(args).exits(code);
    std::fs::read_to_string(node.path("trace")).unwrap()
}

fn opens_a_network_socket(root: &Root, args: &[&str], code: i32) -> bool {
    trace(root, "socket", args, code).contains("AF_INET")
}

#[test]
fn on_no_cloud_no_network_socket_is_opened() {
    let root = Root::sample("cloud-init/none-24.4").copy("cloudstack/leases/dhclient", "");
    assert!(!opens_a_network_socket(&root, &["show", "--timeout=1h"], 4));
    assert!(opens_a_network_socket(&root, &["show", "--timeout=1s", "--provider=cloudstack"], 1));
}

#[test]
fn offline_no_network_socket_is_opened() {
    for root in [Root::openstack(ID), Root::cloudstack(ID).copy("cloudstack/leases/dhclient", "")] {
        assert!(!opens_a_network_socket(&root, &["show", "--offline"], 0));
    }
}

#[test]
fn a_replay_opens_no_network_socket() {
    for cloud in [Root::openstack(ID), Root::cloudstack(ID)] {
        let (netns, saved) = (Netns::sealed(), Root::empty());
        Nodemeta::inside(&cloud, &netns).run(&["capture", &saved.arg(""), "--timeout=1s"]).success();
        assert!(!opens_a_network_socket(&saved, &["show"], 0));
    }
}

#[test]
fn a_drive_is_read_with_no_mount_and_no_other_program() {
    for kind in ["iso", "vfat"] {
        let root = Root::empty().drive(nova_drive("server1", kind));
        let calls = trace(&root, "execve,mount,fsopen", &["get", "zone", "--offline"], 0);
        assert_eq!(calls.lines().filter(|line| line.contains('(')).count(), 1, "{calls}");
    }
}
