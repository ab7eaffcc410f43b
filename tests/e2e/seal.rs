//! The harness's own promise: nothing that a test starts has a way out.

use std::net::TcpStream;
use std::process::Command;

use testkit::{Reply, RouterLab, Vm, run_tool};

#[test]
fn the_test_process_has_only_loopback() {
    let links = run_tool(Command::new("ip").args(["-oneline", "link"]));
    assert!(links.starts_with("1: lo: <LOOPBACK,UP"), "{links}");
    assert_eq!(links.lines().count(), 1, "{links}");
}

#[test]
fn a_guest_reaches_the_mock_at_the_far_end_of_its_cable() {
    let vm =
        Vm::without_nics().nic("eth0", "02:00:00:00:00:01", &["198.51.100.10/24"]).gateway("eth0", "198.51.100.1/24");
    let mock = vm.cloud.mock("198.51.100.1:80", |_| Reply::ok(""));
    vm.guest.enter(|| TcpStream::connect(mock.address()).unwrap());
    testkit::wait_until("the connection", || mock.connections() == 1);
}

#[test]
fn the_router_labs_vm_has_one_cable() {
    let lab = RouterLab::up(&[]);
    assert_eq!(lab.vm.ip("-oneline link").lines().count(), 2);
}
